"""What one row of a manifest asks to be read from its files."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from vox2d.errors import CaseError
from vox2d.formats.tables import is_blank
from vox2d.sources.labels import number_in
from vox2d.sources.manifest.options import ManifestOptions
from vox2d.sources.modality import modality_named, modality_of_sequence, names_two_kinds

POINT = ("x_mm", "y_mm", "z_mm")
SPACING = ("spacing_x_mm", "spacing_y_mm", "spacing_z_mm")

Cells = Mapping[str, str]


class Request(NamedTuple):
    modalities: dict[str, str | None]  # by image column
    series: dict[str, str]  # by image column, where the row chooses
    folders: list[str]  # the columns whose path is a folder
    segment: str
    point_mm: list[float] | None  # in DICOM's patient coordinates
    size_mm: float | None
    spacing_mm: list[float] | None

    @classmethod
    def of(
        cls, row: Cells, images: Sequence[str], folders: Collection[str], options: ManifestOptions
    ) -> Request:
        has_mask = bool(row.get("mask")) and not options.whole_scan
        point = None if has_mask or options.whole_scan else _numbers(row, POINT)
        if not (has_mask or point or options.whole_scan or options.nonzero_mask):
            raise CaseError(
                "a row has neither a mask nor a point; give one, or use --whole-scan for all rows"
            )
        size = _numbers(row, ["size_mm"], positive=True) if point else None
        is_array = any(row[image].lower().endswith(".npy") for image in images)
        columns = {image: image.replace("image", "series", 1) for image in images}
        return cls(
            modalities(row, images, options.modality),
            {image: row[column] for image, column in columns.items() if not is_blank(row.get(column, ""))},
            sorted(folders),
            (row.get("segment") or options.segment or "") if has_mask else "",
            point,
            size[0] if size else None,
            _numbers(row, SPACING, positive=True) if is_array else None,
        )


def modalities(row: Cells, images: Sequence[str], for_all_rows: str | None) -> dict[str, str | None]:
    """Each image's: from its own column, its name, the row, or the option."""
    stated = for_all_rows if is_blank(row.get("modality", "")) else row["modality"]
    if list(images) == ["image"]:
        return {"image": modality_named(stated)}
    usual, found = None if names_two_kinds(stated) else modality_named(stated), {}
    for image in images:
        name = image.removeprefix("image_")
        own = row.get(f"modality_{name}", "")
        found[image] = modality_of_sequence(name, usual) if is_blank(own) else modality_named(own)
    return found


def _numbers(row: Cells, columns: Sequence[str], positive: bool = False) -> list[float] | None:
    """None if the row has none of them."""
    cells = {column: row.get(column, "") for column in columns}
    if all(map(is_blank, cells.values())):
        return None
    numbers = []
    for column, cell in cells.items():
        number = number_in(cell.replace("\u2212", "-"))
        if number is None or (positive and number <= 0):
            raise CaseError(
                f"a cell in the manifest is not a {'positive ' if positive else ''}number; correct it: "
                f"{column} is {cell!r}"
            )
        numbers.append(number)
    return numbers

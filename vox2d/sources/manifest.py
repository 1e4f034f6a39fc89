"""A user's own scans, listed in a CSV file."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np

from vox2d.errors import CaseError, Refused, some
from vox2d.settings import ManifestSettings
from vox2d.sources.case import Case, Sample, Skipped
from vox2d.sources.raw import Raw
from vox2d.sources.scans import Scan, masked, read_scan
from vox2d.sources.tables import Table, class_names, column_name, is_blank, read_table
from vox2d.storage import File, join

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(["val", "valid", "validation"], "val")
_CT = re.compile(r"(?<![A-Z])((CB|CE|D|DE|HR|LD|MD|NC|NE)?CT(A|P|PA)?(?![A-Z])|COMPUTED TOMO)")
RESCALED_CT = 20  # a CT scan of fractions that are all smaller than this has been normalised


@dataclass(frozen=True)
class Manifest:
    settings: ManifestSettings
    name = "manifest"

    def cases(self, raw: Raw) -> Iterator[Case | Skipped]:
        table = read_table(raw.url, _is_header, "the columns id, patient, image and mask")
        images = self._image_columns(table)
        kept = [column_name(name) for name in self.settings.keep_columns]
        self._check(raw.url, table, [*images, *kept])
        rows = table.rows.values()
        folder = raw.url.rpartition("/")[0]
        paths = [
            {role: join(folder, row[role].replace("\\", "/")) for role in [*images, "mask"] if row.get(role)}
            for row in rows
        ]
        found = _find(raw, {url for urls in paths for url in urls.values()})
        labels = class_names(row.get("label", "") for row in rows)
        required = images if self.settings.nonzero_mask else [*images, "mask"]
        for row, urls in zip(rows, paths, strict=True):
            if empty := [role for role in required if role not in urls]:
                yield Skipped(row["id"], "failed", f"a cell in the manifest is empty; fill it: {some(empty)}")
            elif lost := [role for role, url in urls.items() if not found[url]]:
                reason = f"a file is missing; paths are relative to the manifest: {some(lost)}"
                yield Skipped(row["id"], "failed", reason, urls[lost[0]])
            else:
                patient = row.get("patient") or row["id"]
                yield Case(
                    row["id"],
                    patient,
                    {f"{role}/{n}": file for role, url in urls.items() for n, file in enumerate(found[url])},
                    labels[row.get("label", "")],
                    _SPLITS.get(row.get("split", "").casefold()),
                    {name: row[name] for name in kept},
                    aliases=[patient.casefold()] if row.get("patient") else [],
                    details=self._modality(row),
                )

    def load(self, case: Case) -> Iterator[Sample]:
        files = defaultdict(list)
        for role, file in case.files.items():
            files[role.rpartition("/")[0]].append(file)
        scans = {role: read_scan(parts, role) for role, parts in files.items()}
        first = next(iter(scans.values()))
        labels = scans.pop("mask", None) or _nonzero(scans.values())
        modality = case.details or first.modality
        if first.modality and (first.modality == "CT") != (modality == "CT"):
            raise CaseError(f"the DICOM header has another modality: {first.modality}, not {modality}")
        if modality == "CT" and np.abs(first.glimpse).max() < RESCALED_CT and (first.glimpse % 1).any():
            raise CaseError("a CT scan is rescaled, not in HU; give the original, or the modality `other`")
        volume = masked(scans, labels, ct=modality == "CT")
        if modality is None and any(_has_negative(scan) for scan in scans.values()):
            raise CaseError(
                "negative values and no modality; add a modality column or --modality (CT, MR, ...), "
                "since CT needs its shift"
            )
        names = [role.removeprefix("image_") for role in scans]
        channels = names if len(names) == len(volume.channels) else ()
        yield Sample(volume, case.label, columns={"scan_id": first.fingerprint}, channels=channels)

    def _modality(self, row: dict[str, str]) -> str | None:
        stated = row.get("modality", "")
        modality = (self.settings.modality or "" if is_blank(stated) else stated).upper()
        if not _CT.search(modality):
            return modality or None
        if re.search("PET|SPECT|MR", modality):
            raise Refused(f"the modality {modality} names two kinds of scan. Give the one that the image is")
        return "CT"

    def _image_columns(self, table: Table) -> list[str]:
        if chosen := self.settings.sequences:
            return [name if name == "image" else f"image_{column_name(name)}" for name in chosen]
        # Beside `image`, columns such as `image_date` are no sequences.
        return ["image"] if "image" in table.columns else [c for c in table.columns if c.startswith("image_")]

    def _check(self, url: str, table: Table, needed: list[str]) -> None:
        def refuse_if(lines: Iterable[object], problem: str) -> None:
            if lines := list(lines):
                raise Refused(f"{url}: {problem} (lines {some(lines, 10)})")

        if not table.rows:
            raise Refused(f"{url} has no rows")
        if absent := [name for name in needed if name not in table.columns]:
            raise Refused(f"{url} has no column {some(absent)}. It has {some(table.columns, 20)}")
        if "mask" not in table.columns and not self.settings.nonzero_mask:
            raise Refused(
                f"{url} has no mask column. Add one, or use the non-zero voxels with --nonzero-mask"
            )
        rows = table.rows
        refuse_if((line for line, row in rows.items() if not row["id"]), "the id is empty")
        if not self.settings.one_row_per_patient:
            remedy = (
                "Name each row's patient, or state with --one-row-per-patient that each is another person"
            )
            if "patient" not in table.columns:
                raise Refused(f"{url} has no patient column. {remedy}")
            refuse_if((line for line, row in rows.items() if not row["patient"]), f"no patient. {remedy}")
        for name, lines in _lines_by(table, "id", str).items():
            refuse_if(lines if len(lines) > 1 else [], f"the id {name!r} is repeated")
        if any(row.get("split") for row in rows.values()):
            split = {line: _SPLITS.get(row["split"].casefold()) for line, row in rows.items()}
            refuse_if((line for line in rows if not split[line]), "the split must be train, val or test")
            for name, lines in _lines_by(table, "patient", str.casefold).items():
                several = len({split[line] for line in lines}) > 1
                refuse_if(lines if several else [], f"the patient {name!r} is in more than one split")
        ct = [line for line, row in rows.items() if self._modality(row) == "CT"]
        if len(ct) < sum(self._modality(row) is not None for row in rows.values()):
            refuse_if(ct, "CT is mixed with other modalities, which have another scale. Build them apart")


def _is_header(columns: list[str]) -> bool:
    return "id" in columns and any(name == "image" or name.startswith("image_") for name in columns)


def _lines_by(table: Table, column: str, plain: Callable[[str], str]) -> dict[str, list[int]]:
    lines = defaultdict(list)
    for line, row in table.rows.items():
        if row.get(column):
            lines[plain(row[column])].append(line)
    return lines


def _find(raw: Raw, urls: set[str]) -> dict[str, list[File]]:
    """The files behind each path: one file, a header with its data file, or a folder's files."""
    listings = raw.listings(sorted({url.rpartition("/")[0] for url in urls}))
    # Tables are read as composed Unicode, while macOS may store names decomposed.
    files = {normalize("NFC", file.url): file for found, _ in listings for file in found}
    folders = sorted(urls & {folder for _, found in listings for folder in found})
    result = {
        folder: sorted(file for file in found if not file.name.startswith("."))
        for folder, (found, _) in zip(folders, raw.listings(folders), strict=True)
    }
    for url in urls - result.keys():
        stem, _, ending = url.rpartition(".")
        data = [f"{stem}.{end}" for end in ("raw", "zraw", "raw.gz")] if ending in ("mhd", "nhdr") else []
        names = [normalize("NFC", name) for name in [url, *data]]
        result[url] = [files[name] for name in names if name in files] if names[0] in files else []
    return result


def _nonzero(scans: Iterable[Scan]) -> Scan:
    first, *others = scans
    inside = np.nan_to_num(first.array()) != 0
    for scan in [first, *others]:
        if scan.grid.shape == first.grid.shape:  # otherwise `masked` names the grids
            for channel in range(len(scan.channels)):
                inside |= np.nan_to_num(scan.array(channel)) != 0
    return Scan([inside], first.grid)


def _has_negative(scan: Scan) -> bool:
    arrays = (scan.array(channel) for channel in range(len(scan.channels)))
    return any(array.dtype.kind != "u" and (array < 0).any() for array in arrays)

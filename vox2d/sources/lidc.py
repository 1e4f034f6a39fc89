"""LIDC-IDRI lung CT: DICOM series joined to their XML by series UID, one sample per nodule."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from vox2d.errors import CaseError, Refused
from vox2d.settings import LidcSettings
from vox2d.sources.case import Case, Sample, Skipped
from vox2d.sources.lidc_nodules import Nodule, draw, group
from vox2d.sources.lidc_xml import Outline, Reading, parse_readings, read_series_uids
from vox2d.sources.limits import MAX_TEXT_BYTES, read_whole, reading
from vox2d.sources.raw import Raw
from vox2d.storage import File, sha256
from vox2d.volume import Grid, Mask, Volume

if TYPE_CHECKING:
    from vox2d.sources.dicom import Series

SAME_Z_MM = 0.1  # the XML rounds positions; the thinnest slices are 0.45 mm apart
MAX_OUTLINE_POINTS = 5000
_NOT_DICOM = re.compile(r"\.(xml|csv|txt|json|md|pdf|zip|tcia|xlsx?|png|jpe?g|nii|gz|html)$", re.I)


@dataclass(frozen=True)
class Lidc:
    settings: LidcSettings
    name = "lidc"

    def cases(self, raw: Raw) -> Iterator[Case | Skipped]:
        from vox2d.sources.dicom import Header, read_headers

        beside, apart = _annotations(raw, raw.files), {}
        if raw.annotations and not (apart := _annotations(raw, raw.tree(raw.annotations)[0])):
            raise Refused(f"{raw.annotations} holds no LIDC annotation XML")
        slices, damaged = defaultdict(list), {}
        candidates = (file for file in raw.files if not _NOT_DICOM.search(file.name))
        for file, found in raw.headers(read_headers, candidates).items():
            if isinstance(found, str):
                damaged[file] = found
            elif found and (header := Header(*found)).modality == "CT":
                slices[header.series].append((file, header))
        for uid, series in slices.items():
            patient = series[0][1].patient or uid
            name = f"{patient}_{sha256(uid.encode())[:8]}"  # some patients have two scans
            folders = {file.folder for file, _ in series}
            annotations = sorted({*beside.pop(uid, []), *apart.get(uid, [])})
            if broken := [file for file in damaged if file.folder in folders]:
                yield Skipped(name, "failed", damaged[broken[0]], broken[0].url)
            elif not annotations:
                reason = (
                    "no readable annotation XML names this CT series; give the XML download as --annotations"
                )
                yield Skipped(name, "failed", reason, min(folders))
            else:
                files = {f"slice {n}": file for n, (file, _) in enumerate(series)}
                files |= {f"xml {n}": file for n, file in enumerate(annotations)}
                columns = {"series_uid": uid, "site": series[0][1].maker or None}
                yield Case(name, patient, files, columns=columns, details=[header for _, header in series])
        scanned = {file.folder for series in slices.values() for file, _ in series}
        for file in {file.folder: file for file in damaged if file.folder not in scanned}.values():
            yield Skipped(file.name, "failed", damaged[file], file.url)
        for uid, files_left in beside.items():
            yield Skipped(uid, "excluded", "annotations of a CT series that is not in RAW", files_left[0].url)

    def load(self, case: Case) -> Iterator[Sample | Skipped]:
        from vox2d.sources.dicom import Series

        files = list(case.files.values())
        series = Series(zip(files, case.details, strict=False))
        readings = agreed_readings(files[len(case.details) :])
        if not readings:
            yield Skipped(case.name, "excluded", "no reader outlined a nodule of 3 mm or more")
        nodules = group([draw(one, partial(_slice_of, series), series.pixel_mm) for one in readings])
        for number, nodule in enumerate(sorted(nodules, key=partial(_centre, series.grid))):
            mask, ratings = nodule.consensus(self.settings.consensus), nodule.ratings
            if (reason := exclusion(nodule, mask, self.settings)) or mask is None:
                yield Skipped(f"{case.name}_{number}", "excluded", reason)
                continue
            columns = {
                "nodule": number,
                "ratings": ratings,
                "malignancy": fmean(ratings) if ratings else None,
                "readers": len(nodule.readers),
                "diameter_mm": nodule.diameter_mm,
            }
            volume = Volume([series], mask.to_ras(series.grid), series.grid, ct=True)
            yield Sample(volume, label_of(nodule), str(number), columns, channels=["image"])


def label_of(nodule: Nodule) -> str | None:
    mean = round(fmean(nodule.ratings or [3]), 9)
    return None if mean == 3 else "malignant" if mean > 3 else "benign"


def exclusion(nodule: Nodule, mask: Mask | None, settings: LidcSettings) -> str:
    """The first rule that leaves a nodule out, or an empty string."""
    if label_of(nodule) is None and settings.uncertain == "exclude":
        return "the mean rating is exactly 3" if nodule.ratings else "no reader gave a rating"
    if nodule.diameter_mm < settings.min_diameter_mm:
        return f"the mean diameter is under {settings.min_diameter_mm:g} mm: {nodule.diameter_mm:.2f} mm"
    if len(nodule.readers) < settings.min_readers:
        return f"fewer than {settings.min_readers} readers drew it: {len(nodule.readers)}"
    return "" if mask else f"the {settings.consensus} mask is empty"


def agreed_readings(files: list[File]) -> list[Reading]:
    """The readings of one series. A file named as a correction wins; any other conflict is an error."""
    versions = []
    for file in [file for file in files if "correction" in file.name.lower()] or files:
        with reading(file, "annotation"):
            versions.append(parse_readings(read_whole(file, MAX_TEXT_BYTES)))
        if len(versions) > 1 and _content(versions[-1]) != _content(versions[0]):
            raise CaseError("two XML files give different readings of one series; remove one", file.url)
    return versions[0]


def _content(readings: list[Reading]) -> list[str]:
    return sorted(repr((one.rating, sorted(one.outlines))) for one in readings)


def _annotations(raw: Raw, files: list[File]) -> dict[str, list[File]]:
    by_series = defaultdict(list)
    candidates = (file for file in files if file.size and file.name.lower().endswith(".xml"))
    for file, uid in raw.headers(read_series_uids, candidates).items():
        if uid:
            by_series[uid].append(file)
    return by_series


def _slice_of(series: "Series", outline: Outline) -> int:
    columns, rows, _ = series.grid.file_shape
    xs, ys = outline.xs, outline.ys
    if len(xs) > MAX_OUTLINE_POINTS or min(xs + ys) < 0 or max(xs) >= columns or max(ys) >= rows:
        raise CaseError(f"an outline does not fit its slice; check the annotations: z = {outline.z:g} mm")
    if outline.slice_uid in series.index_of:
        return series.index_of[outline.slice_uid]
    distance = np.abs(series.z - outline.z)
    if not distance.min() <= SAME_Z_MM:
        raise CaseError(
            f"an outlined slice is missing; download the series again: z = {outline.z:g} mm",
            series.files[0].folder,
        )
    return int(distance.argmin())


def _centre(grid: Grid, nodule: Nodule) -> list[float]:
    """The z, y and x of what any reader drew, so that a nodule's number depends on no setting."""
    drawn = (nodule.consensus("union") or Mask(nodule.box, np.ones((1, 1, 1), bool))).to_ras(grid)
    centre = [span.start + axis.mean() for span, axis in zip(drawn.box, drawn.inside.nonzero(), strict=True)]
    return centre[::-1]

"""Read one row of a manifest: its scans, and a sample for each region that it asks for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from vox2d.errors import CaseError
from vox2d.formats.align import Reference, reach
from vox2d.formats.label_maps import label_map
from vox2d.formats.scan import Scan
from vox2d.formats.scans import is_array_file, read_array_file
from vox2d.formats.segments import Mask
from vox2d.sources.case import Case, Sample, Skipped
from vox2d.sources.manifest.options import ManifestOptions
from vox2d.sources.manifest.regions import Found, around_point, check_gaps, nonzero, of_segments
from vox2d.sources.manifest.request import Request
from vox2d.sources.modality import checked_modalities
from vox2d.sources.sharing import shared
from vox2d.storage import File
from vox2d.volume import AIR_HU, HIGHEST_HU, Array, Box, Region, Volume, Voxels

if TYPE_CHECKING:
    from vox2d.formats.dicom.folder import DicomFolder


def load_case(case: Case, options: ManifestOptions) -> Iterator[Sample | Skipped]:
    request, files = Request(*case.details), _Files(case)
    mask = files.mask() if "mask" in files.of else None
    scans = {image: files.scan(image, mask) for image in request.modalities}
    first_role, first = next(iter(scans.items()))
    reference = Reference(first, first_role, options.resample)
    modalities = checked_modalities(request.modalities, scans)

    def sample(found: Found) -> Sample:
        volume, notes = _volume(reference, scans, modalities, found.region)
        names = [role.removeprefix("image_") for role in scans]
        return Sample(
            replace(volume, subregion_names=found.subregion_names),
            columns={"modality": "+".join(filter(None, modalities.values())) or None, **found.columns},
            channels=names if len(names) == len(volume.channels) else (),
            diameter_mm=found.diameter_mm,
            scan=first,
            notes=[*found.notes, *notes],
        )

    check_gaps(first, None)
    if options.whole_scan:
        yield sample(Found(Region.whole_scan(first.grid)))
    elif request.point_mm:
        yield sample(around_point(first, request.point_mm, request.size_mm))
    elif mask is None:
        yield sample(nonzero(scans, modalities))
    else:
        with files.blamed("mask"):
            chosen = mask.choose(request.segment)
        for segments in chosen:
            part = str(segments[0].value) if request.segment.casefold() == "each" else ""
            try:
                with files.blamed("mask"):
                    found = of_segments(mask, segments, reference, request.segment)
                yield replace(sample(found), part=part)
            except CaseError as error:
                if not part:
                    raise
                # The rest may be fine.
                yield Skipped(f"{case.name}_{part}", "failed", error.reason, error.file)


class _Files:
    """Reads a row's files, unless the row before has."""

    def __init__(self, case: Case) -> None:
        self._request, self.of = Request(*case.details), defaultdict[str, list[File]](list)
        for role, file in case.files.items():
            self.of[role.rpartition("/")[0]].append(file)

    def scan(self, role: str, mask: Mask | None) -> Scan:
        if self._is_array(role):
            return self._array(role)
        # Of several sequences of one kind, nothing says which the mask was drawn on.
        kinds = self._request.modalities
        is_alone = len(kinds) == 1 or (kinds[role] and list(kinds.values()).count(kinds[role]) == 1)
        referred = mask.identity.uids if mask and mask.identity and is_alone else ()
        with self.blamed(role):
            return self._dicom(role).scan(self._request.series.get(role, ""), referred, kinds[role])

    def mask(self) -> Mask:
        def read() -> Mask:
            return label_map(self._array("mask")) if self._is_array("mask") else self._dicom("mask").mask()

        with self.blamed("mask"):
            return shared("segments", (self.of["mask"], self._request.spacing_mm), read)

    @contextmanager
    def blamed(self, role: str) -> Iterator[None]:
        """Name this column's path in an error that names none."""
        try:
            yield
        except CaseError as error:
            files = self.of[role]
            path = files[0].folder if role in self._request.folders else files[0].url
            while role in self._request.folders and not files[-1].url.startswith(f"{path}/"):
                path = path.rpartition("/")[0]  # the files are sorted, so this holds them all
            error.file = error.file or path
            raise

    def _is_array(self, role: str) -> bool:
        return role not in self._request.folders and is_array_file(self.of[role][0].name)

    def _array(self, role: str) -> Scan:
        files, spacing = self.of[role], self._request.spacing_mm
        return shared(role, (files, spacing), lambda: read_array_file(files, role, spacing))

    def _dicom(self, role: str) -> DicomFolder:
        from vox2d.formats.dicom.folder import DicomFolder  # pydicom takes a while to load

        return shared(role, self.of[role], lambda: DicomFolder(self.of[role], role))


def _volume(
    reference: Reference, scans: Mapping[str, Scan], modalities: Mapping[str, str | None], region: Region
) -> tuple[Volume, Sequence[str]]:
    """With the scans' notes. Beside other modalities, CT gets its shift here, so that 0 is air."""
    all_ct = set(modalities.values()) == {"CT"}
    channels: list[Voxels] = []
    with_unit: list[int] = []
    notes, grid = [], reference.scan.grid
    regions = [] if region.kind == "scan" else [region]
    for role, scan in scans.items():
        is_ct = modalities[role] == "CT"
        box = region.box if scan.grid is grid or not scan.gaps else reach(scan.grid, grid, region.box)
        notes += check_gaps(scan, box if regions else None)
        if role != reference.role:
            scan = reference.sequence(scan, role, regions, AIR_HU if is_ct else 0)
        if modalities[role] not in (None, "MR"):
            with_unit += range(len(channels), len(channels) + len(scan.channels))
        channels += map(_Shifted, scan.channels) if is_ct and not all_ct else scan.channels
        notes += scan.notes
    arbitrary = len(with_unit) < len(channels)
    return Volume(channels, region, grid, all_ct, arbitrary, with_unit if arbitrary else ()), notes


@dataclass(frozen=True)
class _Shifted:
    hu: Voxels

    def __getitem__(self, box: Box) -> Array:
        return self.hu[box].astype(np.float32).clip(AIR_HU, HIGHEST_HU) - AIR_HU

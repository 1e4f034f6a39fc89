"""Read scans and masks in any format, and make sure that they lie on one grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vox2d.errors import CaseError, require
from vox2d.sources.limits import read_whole, reading
from vox2d.storage import File, sha256
from vox2d.volume import Array, Grid, Mask, Volume, Voxels

NIFTI_ENDINGS = (".nii", ".nii.gz")
ITK_ENDINGS = (".mha", ".nrrd", ".mhd", ".nhdr")


@dataclass(frozen=True)
class Scan:
    channels: Sequence[Voxels]
    grid: Grid
    modality: str | None = None

    def array(self, channel: int = 0) -> Array:
        return self.channels[channel][tuple(slice(0, length) for length in self.grid.shape)]

    @cached_property
    def glimpse(self) -> Array:
        """A lattice of voxels from three axial planes, which is cheap to read in any format."""
        width, height, depth = self.grid.shape
        boxes = [(slice(0, width), slice(0, height), slice(z, z + 1)) for z in np.arange(1, 4) * depth // 4]
        planes = [self.channels[0][box][:: 1 + width // 128, :: 1 + height // 128, 0] for box in boxes]
        return np.nan_to_num(np.array(planes, np.float32, order="C"))

    @property
    def fingerprint(self) -> str | None:
        """Recognises the scan under another name, in another format and in another orientation."""
        return sha256(self.glimpse.tobytes())[:16] if np.ptp(self.glimpse) else None


def read_scan(files: Sequence[File], role: str) -> Scan:
    """One file, a header with its data file, or the files of a DICOM folder."""
    name = files[0].name.lower()
    if not name.endswith(NIFTI_ENDINGS + ITK_ENDINGS):
        return _read_dicom(files, role)
    with reading(files[0], role):
        if name.endswith(NIFTI_ENDINGS):
            from vox2d.sources.nifti import read_nifti

            voxels, affine = read_nifti(read_whole(files[0]))
        else:
            require("SimpleITK", "formats", "Reading NRRD or MetaImage")
            from vox2d.sources.itk import read_itk

            voxels, affine = read_itk(files)
        if voxels.ndim < 3 or sum(length > 1 for length in voxels.shape[3:]) > 1:
            raise CaseError(f"an image is not a 3D scan; give the whole volume: shape {voxels.shape}")
        grid = Grid(voxels.shape[:3], affine)
        channels = np.moveaxis(voxels.reshape(*voxels.shape[:3], -1, order="A"), 3, 0)
        return Scan([grid.to_ras(channel) for channel in channels], grid)


def _read_dicom(files: Sequence[File], role: str) -> Scan:
    from vox2d.sources.dicom import Header, Series, read_headers

    slices = []
    for file, header in zip(files, read_headers(list(files)), strict=True):
        if isinstance(header, str):
            raise CaseError(header, file.url)
        if isinstance(header, Header):
            slices.append((file, header))
    if (count := len({header.series for _, header in slices})) != 1:
        raise CaseError(
            f"expected NIfTI, NRRD, MetaImage or one DICOM series: the {role} holds {count} series",
            files[0].folder,
        )
    series = Series(slices)
    if series.repeats >= len(series.files):
        raise CaseError(f"a DICOM folder holds several echoes or time points; keep one: the {role}")
    return Scan([series], series.grid, series.header.modality)


def masked(scans: Mapping[str, Scan], labels: Scan, ignore: int | None = None, ct: bool = False) -> Volume:
    """The volume of some scans, named by their roles, within the non-zero `labels`."""
    first, *_ = scans.values()
    for role, scan in scans.items():
        if not scan.grid.matches(labels.grid):
            raise CaseError(
                "an image and its mask lie on different grids; resample one to the other: "
                f"the {role} has {scan.grid}, the mask {labels.grid}"
            )
    if len(labels.channels) != 1:
        raise CaseError(f"a mask has several volumes; merge them into one: {len(labels.channels)}")
    if (mask := Mask.of(labels.grid.to_file(labels.array()), ignore)) is None:
        raise CaseError("the mask is empty; draw the region or remove the case")
    channels = [channel for scan in scans.values() for channel in scan.channels]
    return Volume(channels, mask.to_ras(labels.grid), first.grid, ct)

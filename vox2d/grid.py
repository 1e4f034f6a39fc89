"""Where a scan's voxels lie. Arrays are indexed [x, y, z] in the nearest RAS+ orientation."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vox2d.errors import CaseError

Array = NDArray[Any]
Box = tuple[slice, ...]

SAME_GRID_VOXELS = 0.1  # grids whose corners lie closer than this differ only by rounding
SLAB_VOXELS = 1 << 21
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # DICOM's and ITK's coordinates to NIfTI's, and back
_FAR = 1e9


def slabs(box: Box) -> list[Box]:
    """The box, cut along z into pieces that take little memory even as float64."""
    x, y, z = box
    step = max(1, SLAB_VOXELS // ((x.stop - x.start) * (y.stop - y.start)))
    return [(x, y, slice(start, min(start + step, z.stop))) for start in range(z.start, z.stop, step)]


class Grid:
    """Where a file's voxels lie, and how its axes turn into RAS+."""

    def __init__(self, shape: Sequence[int], affine: Array, slice_mm: Array | None = None) -> None:
        """`slice_mm` holds the true positions along the file's last axis, if they may be uneven."""
        turn, self.affine, self.spacing = _in_ras(tuple(shape), tuple(affine.flat))
        self.file_shape, self.file_affine, self._slice_mm = tuple(shape), affine, slice_mm
        self._axes = np.argsort(turn[:, 0]).tolist()  # the file's axis behind each RAS axis
        self._steps = [int(step) for step in turn[:, 1]]  # -1 where a file's axis is flipped
        self.shape = tuple(int(shape[axis]) for axis in self._axes)
        self.slice_axis = self._axes.index(2)

    @property
    def box(self) -> Box:
        return tuple(slice(0, length) for length in self.shape)

    def to_ras(self, array: Array) -> Array:
        return array[tuple(slice(None, None, step) for step in self._steps)].transpose(self._axes)

    def to_file(self, array: Array) -> Array:
        return array.transpose(np.argsort(self._axes))[tuple(slice(None, None, s) for s in self._steps)]

    def box_to_ras(self, box: Box) -> Box:
        return tuple(self._flip(box[axis], axis) for axis in self._axes)

    def box_to_file(self, box: Box) -> Box:
        return tuple(self._flip(box[self._axes.index(axis)], axis) for axis in range(3))

    def _flip(self, span: slice, axis: int) -> slice:
        length = self.file_shape[axis]
        return span if self._steps[axis] == 1 else slice(length - span.stop, length - span.start)

    def edges(self, axis: int) -> Array:
        """The borders of the voxels along one axis, in mm from the first."""
        if axis != self.slice_axis or self._slice_mm is None or self.shape[axis] == 1:
            return np.arange(self.shape[axis] + 1) * self.spacing[axis]
        gaps = np.diff(self._slice_mm)[:: self._steps[2]]
        widths = (np.r_[gaps[0], gaps] + np.r_[gaps, gaps[-1]]) / 2
        return np.r_[0, widths.cumsum()]

    @cached_property
    def is_even(self) -> bool:
        places = self.slice_places(self.slice_axis)
        return bool(np.abs(places - np.arange(len(places))).max() < 1e-3)

    def slice_places(self, axis: int) -> Array:
        """Where the slices across an axis truly lie, in mean steps from the first."""
        if axis != self.slice_axis or self._slice_mm is None:
            return np.arange(self.shape[axis], dtype=float)
        return np.r_[0, np.diff(self._slice_mm)[:: self._steps[2]].cumsum()] / self.spacing[axis]

    def points(self, indices: Array) -> Array:
        """From (..., 3) voxel indices to RAS+ mm."""
        return self._evened(indices, back=False) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def indices(self, points: Array) -> Array:
        """From (..., 3) RAS+ mm to voxel indices, which need not be whole or within the scan."""
        return self._evened((points - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T, back=True)

    def _evened(self, indices: Array, back: bool) -> Array:
        """Between voxel indices and those that the affine takes, which has only the mean step."""
        if self.is_even:
            return indices
        axis, result = self.slice_axis, indices.astype(float)
        numbers, places = (
            np.r_[-_FAR, own, own[-1] + _FAR]
            for own in (np.arange(self.shape[axis]), self.slice_places(axis))
        )
        result[..., axis] = np.interp(result[..., axis], *((places, numbers) if back else (numbers, places)))
        return result

    def offset_in(self, other: Grid) -> list[int] | None:
        """Where its first voxel is in the `other`, if all of its voxels lie on that one's lattice."""
        if self.matches(other):
            return [0, 0, 0]
        corners = np.array(list(product(*((0, length - 1) for length in self.shape))))
        offsets = other.indices(self.points(corners)) - corners
        offset = np.rint(offsets[0])
        return offset.astype(int).tolist() if np.abs(offsets - offset).max() <= SAME_GRID_VOXELS else None

    def matches(self, other: Grid) -> bool:
        if self.shape != other.shape:
            return False
        furthest = np.abs(self.affine - other.affine)[:3] @ (*self.shape, 1)
        return bool((furthest <= SAME_GRID_VOXELS * self.spacing).all())

    def __str__(self) -> str:
        def triple(values: Any, joint: str) -> str:
            return joint.join(f"{value + 0:g}" for value in values)

        origin = triple(self.affine[:3, 3].round(3), ", ")
        return f"{triple(self.shape, 'x')} voxels of {triple(self.spacing, 'x')} mm from RAS ({origin})"


@lru_cache(16)  # a case's files share one affine, and this takes longer than reading a small file
def _in_ras(shape: tuple[int, ...], numbers: tuple[float, ...]) -> tuple[Array, Array, Array]:
    """How a file's axes turn into RAS+, and the affine and voxel size after that."""
    from nibabel.orientations import inv_ornt_aff

    affine = np.reshape(numbers, (4, 4))
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3])) < 1e-15:
        raise CaseError("the header's voxel size or orientation is invalid; export the scan again")
    directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    turn = _orientation(tuple(directions.flat))
    turned = affine @ inv_ornt_aff(turn, shape)
    spacing = np.linalg.norm(turned[:3, :3], axis=0).round(6)
    turned.flags.writeable = spacing.flags.writeable = False  # grids share them
    return turn, turned, spacing


@lru_cache(16)  # most scans of a cohort have the same directions
def _orientation(directions: tuple[float, ...]) -> Array:
    from nibabel.affines import from_matvec
    from nibabel.orientations import io_orientation

    return io_orientation(from_matvec(np.reshape(directions, (3, 3))))

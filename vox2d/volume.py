"""A scan with one region of interest: what sources make and transforms take.

Arrays are indexed [x, y, z] in the nearest RAS+ orientation, whatever order the file has.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vox2d.errors import CaseError

Array = NDArray[Any]
Box = tuple[slice, ...]

SAME_GRID_VOXELS = 0.1  # grids whose corners lie closer than this differ only by rounding


class Grid:
    """Where a file's voxels lie, and how its axes turn into RAS+."""

    def __init__(self, shape: Sequence[int], affine: Array, slice_mm: Array | None = None) -> None:
        """`slice_mm` holds the true positions along the file's last axis, if they may be uneven."""
        from nibabel.orientations import inv_ornt_aff

        if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3])) < 1e-15:
            raise CaseError("the header's voxel size or orientation is invalid; export the scan again")
        turn = _orientation(tuple(affine.flat))
        self.file_shape, self.file_affine, self._slice_mm = tuple(shape), affine, slice_mm
        self._axes = np.argsort(turn[:, 0]).tolist()  # the file's axis behind each RAS axis
        self._steps = [int(step) for step in turn[:, 1]]  # -1 where a file's axis is flipped
        self.shape = tuple(int(shape[axis]) for axis in self._axes)
        self.affine = affine @ inv_ornt_aff(turn, shape)
        self.spacing = np.linalg.norm(self.affine[:3, :3], axis=0).round(6)
        self.slice_axis = self._axes.index(2)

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

    def matches(self, other: "Grid") -> bool:
        if self.shape != other.shape:
            return False
        furthest = np.abs(self.affine - other.affine)[:3] @ (*self.shape, 1)
        return bool((furthest <= SAME_GRID_VOXELS * self.spacing).all())

    def __str__(self) -> str:
        def triple(values: Any, joint: str) -> str:
            return joint.join(f"{value + 0:g}" for value in values)

        origin = triple(self.affine[:3, 3].round(2), ", ")
        return f"{triple(self.shape, 'x')} voxels of {triple(self.spacing, 'x')} mm from ({origin})"


@lru_cache(16)  # a case's files share one affine, and this takes longer than reading a small file
def _orientation(affine: tuple[float, ...]) -> Array:
    from nibabel.orientations import io_orientation

    return io_orientation(np.reshape(affine, (4, 4)))


@dataclass(frozen=True)
class Mask:
    """A region, kept as its bounding box and the booleans inside that."""

    box: Box
    inside: Array

    @classmethod
    def of(cls, labels: Array, ignore: int | None = None) -> "Mask | None":
        """The non-zero voxels of `labels`, or None if there are none."""
        if labels.dtype.kind == "f":
            if not np.isfinite(labels).all():
                raise CaseError("the mask holds NaN or infinity; save it with whole numbers")
            labels = np.rint(labels).astype(np.int32)  # scaled files hold 0.9999 and 1e-5
        if labels.size == 0 or (box := _bounds(labels)) is None:
            return None
        if ignore is None:
            return cls(box, labels[box] != 0)
        rest = cls.of((labels[box] != 0) & (labels[box] != ignore))
        return rest and rest.moved([span.start for span in box])

    def moved(self, by: Sequence[int]) -> "Mask":
        box = tuple(slice(span.start + d, span.stop + d) for span, d in zip(self.box, by, strict=True))
        return Mask(box, self.inside)

    def to_ras(self, grid: Grid) -> "Mask":
        return Mask(grid.box_to_ras(self.box), grid.to_ras(self.inside))

    def __getitem__(self, box: Box) -> Array:
        """The mask within any box of the scan."""
        result = np.zeros([span.stop - span.start for span in box], bool, order="F")
        there, here = [], []
        for own, other in zip(self.box, box, strict=True):
            start, stop = max(own.start, other.start), min(own.stop, other.stop)
            if start >= stop:
                return result
            there.append(slice(start - other.start, stop - other.start))
            here.append(slice(start - own.start, stop - own.start))
        result[tuple(there)] = self.inside[tuple(here)]
        return result


def _bounds(labels: Array) -> Box | None:
    # Folding whole planes together, along the axis that is slowest in memory, runs at memory speed.
    slow, *others = np.argsort([-abs(stride) for stride in labels.strides]).tolist()
    planes = labels.transpose(slow, *others)
    shadow = np.bitwise_or.reduce(planes.view(np.uint8) if planes.dtype == bool else planes, axis=0)
    if not shadow.any():
        return None
    rows, columns = _span(shadow.any(axis=1)), _span(shadow.any(axis=0))
    spans = [_span(planes[:, rows, columns].any(axis=(1, 2))), rows, columns]
    return tuple(spans[[slow, *others].index(axis)] for axis in range(3))


def _span(flags: Any) -> slice:
    where = np.flatnonzero(flags)
    return slice(int(where[0]), int(where[-1]) + 1)


class Voxels(Protocol):
    """An array, or a reader that decodes only the box it is asked for."""

    def __getitem__(self, box: Box, /) -> Array: ...


@dataclass(frozen=True)
class Volume:
    channels: Sequence[Voxels]
    mask: Mask
    grid: Grid
    ct: bool = False

    @classmethod
    def from_arrays(
        cls, channels: Array, mask: Array, affine: Array | None = None, ct: bool = False
    ) -> "Volume":
        """From (C, X, Y, Z) values and an (X, Y, Z) mask, on a NIfTI-style affine (default: 1 mm RAS+)."""
        if mask.ndim != 3 or len(channels) == 0 or any(channel.shape != mask.shape for channel in channels):
            raise CaseError(f"expected (C, X, Y, Z) and (X, Y, Z): got {np.shape(channels)}, {mask.shape}")
        grid = Grid(mask.shape, np.eye(4) if affine is None else np.asarray(affine, float))
        if (region := Mask.of(mask)) is None:
            raise CaseError("the mask is empty; draw the region or remove the case")
        return cls([grid.to_ras(channel) for channel in channels], region.to_ras(grid), grid, ct)

    def read(self, box: Box | None = None) -> list[Array]:
        """Each channel within `box` (default: the mask's). NaN is an error inside the mask, 0 outside."""
        box = box or self.mask.box
        crops = [channel[box] for channel in self.channels]
        for index, crop in enumerate(crops):
            if crop.dtype.kind == "f" and not (finite := np.isfinite(crop)).all():
                if count := np.count_nonzero(self.mask[box] & ~finite):
                    raise CaseError(
                        f"NaN or infinity inside the mask; fill or unmask it: {count} in image {index + 1}"
                    )
                crops[index] = np.where(finite, crop, 0)
        return crops

    @cached_property
    def volume_mm3(self) -> float:
        axis, spacing = self.grid.slice_axis, self.grid.spacing
        thickness = np.diff(self.grid.edges(axis))[self.mask.box[axis]]
        areas = [np.count_nonzero(plane) for plane in np.moveaxis(self.mask.inside, axis, 0)]
        return float((areas * thickness).sum() * spacing.prod() / spacing[axis])

    @cached_property
    def diameter_mm(self) -> float:
        """The longest distance between the centres of two mask voxels in one axial slice."""
        planes = np.ascontiguousarray(self.mask.inside.T)
        filled: Any = planes.any(axis=2)
        left = np.where(filled, planes.argmax(axis=2), np.inf) * self.grid.spacing[0]
        right = np.where(filled, planes.shape[2] - 1 - planes[..., ::-1].argmax(axis=2), -np.inf)
        right *= self.grid.spacing[0]
        rows = np.arange(planes.shape[1]) * self.grid.spacing[1]
        rise = (rows[:, None] - rows) ** 2
        longest = 0.0
        for starts, ends, used in zip(left, right, filled, strict=True):
            if len(at := np.flatnonzero(used)) and (
                (ends.max() - starts.min()) ** 2 + rise[at[0], at[-1]] > longest
            ):
                squares = (ends[at, None] - starts[at]) ** 2 + rise[at][:, at]
                longest = max(longest, squares.max())
        return float(np.sqrt(longest))

"""The part of a scan that a sample is about: a mask, a box around a point, or the whole scan."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from vox2d.errors import CaseError
from vox2d.grid import Array, Box, Grid

POINT_SIZE_MM = 32.0  # a lung nodule is at most 30 mm wide


@dataclass(frozen=True)
class Region:
    """Kept as its bounding box and the booleans inside that."""

    box: Box
    inside: Array
    kind: Literal["mask", "point", "scan"] = "mask"
    values: Array | None = None  # the mask's own within the box, which tell its sub-regions apart

    @classmethod
    def of_mask(cls, labels: Array, ignore: int | None = None) -> Region | None:
        """The voxels of `labels` that are neither 0 nor `ignore`, or None if there are none."""
        if labels.dtype.kind == "f":
            if not np.isfinite(labels).all():
                raise CaseError("the mask holds NaN or infinity; save it with whole numbers")
            labels = np.rint(labels).astype(np.int32)  # scaled files hold 0.9999 and 1e-5
        if labels.size == 0 or (box := _bounds(labels)) is None:
            return None
        if ignore is None:
            return cls(box, labels[box] != 0, values=None if labels.dtype == bool else labels[box])
        rest = cls.of_mask(labels[box] * (labels[box] != ignore))
        return None if rest is None else rest.moved([span.start for span in box])

    @classmethod
    def around_point(cls, grid: Grid, point_mm: Sequence[float], size_mm: float = POINT_SIZE_MM) -> Region:
        """A box `size_mm` wide around a point in RAS+ coordinates, cut at the scan's borders."""
        if not size_mm > 0:
            raise CaseError(f"the size around a point must be above 0: {size_mm}")
        voxel, box = np.linalg.solve(grid.affine, [*point_mm, 1])[:3], []
        for axis in range(3):
            edges = grid.edges(axis)
            centres = edges[1] / 2 + grid.slice_places(axis) * grid.spacing[axis]
            place = centres[0] + voxel[axis] * grid.spacing[axis]
            if not edges[0] <= place <= edges[-1]:
                corners = grid.points(np.array([(0, 0, 0), np.subtract(grid.shape, 1)])) * (-1, -1, 1)
                spans = (
                    f"{name} {min(own):.0f} to {max(own):.0f}"
                    for name, own in zip("xyz", corners.T, strict=True)
                )
                raise CaseError(
                    f"the point lies outside the scan; check its coordinates: "
                    f"in LPS it spans {', '.join(spans)} mm"
                )
            distance = np.abs(centres - place).round(3)  # formats round positions differently
            near = distance <= size_mm / 2
            near[distance.argmin()] = True
            box.append(_span(near))
        return cls._filling(tuple(box), "point")

    @classmethod
    def whole_scan(cls, grid: Grid) -> Region:
        return cls._filling(grid.box, "scan")

    @classmethod
    def _filling(cls, box: Box, kind: Literal["point", "scan"]) -> Region:
        return cls(box, np.broadcast_to(True, [span.stop - span.start for span in box]), kind)

    @classmethod
    def union(cls, regions: Sequence[Region], values: Sequence[int] | None = None) -> Region | None:
        """With `values`, each region's voxels get its own. Where they overlap, the later one's."""
        if not regions:
            return None
        if len(regions) == 1 and values in (None, [1]):  # a copy of a large mask would take much memory
            return cls(regions[0].box, regions[0].inside)
        box = common_box(region.box for region in regions)
        dtype = bool if values is None else np.min_scalar_type(max(values))
        labels = np.zeros([span.stop - span.start for span in box], dtype, order="F")
        for region, value in zip(regions, values or [1] * len(regions), strict=True):
            np.copyto(
                labels[region.moved([-span.start for span in box]).box],
                labels.dtype.type(value),
                where=region.inside,
            )
        return cls(box, labels) if values is None else cls(box, labels != 0, values=labels)

    def tight(self) -> Region | None:
        """In the smallest box that holds it."""
        found = self.of_mask(self.inside if self.values is None else self.values * self.inside)
        return found and found.moved([span.start for span in self.box])

    def moved(self, by: Sequence[int]) -> Region:
        box = tuple(slice(span.start + d, span.stop + d) for span, d in zip(self.box, by, strict=True))
        return replace(self, box=box)

    def to_ras(self, grid: Grid) -> Region:
        values = None if self.values is None else grid.to_ras(self.values)
        return replace(self, box=grid.box_to_ras(self.box), inside=grid.to_ras(self.inside), values=values)

    def to_file(self, grid: Grid) -> Region:
        values = None if self.values is None else grid.to_file(self.values)
        return replace(self, box=grid.box_to_file(self.box), inside=grid.to_file(self.inside), values=values)

    def part(self, values: Sequence[int]) -> Region:
        """Where the mask has one of these values, in the same box. A mask without values is all 1."""
        own = self.inside if self.values is None else self.values
        return Region(
            self.box, (own == values[0] if len(values) == 1 else np.isin(own, values)) & self.inside
        )

    def value_counts(self) -> dict[int, int]:
        """How many voxels have each of the mask's values."""
        if self.values is None:
            return {1: int(np.count_nonzero(self.inside))}
        own = self.values.ravel("K")  # a box's short rows are slow to pass over again and again
        low, high = int(own.min()), int(own.max())
        if high - low < 8:  # counting each of a few values is far quicker than sorting the voxels
            counts = {value: int(np.count_nonzero(own == value)) for value in range(low, high + 1)}
        else:
            values, numbers = np.unique(own, return_counts=True)
            counts = dict(zip(values.tolist(), numbers.tolist(), strict=True))
        return {value: count for value, count in counts.items() if value and count}

    def __getitem__(self, box: Box) -> Array:
        """The region within any box of the scan."""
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


def common_box(boxes: Iterable[Box]) -> Box:
    """The smallest that holds them all."""
    return tuple(
        slice(min(s.start for s in axis), max(s.stop for s in axis)) for axis in zip(*boxes, strict=True)
    )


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

"""Undo a gantry's tilt, which shears a scan: each slice lies a little beside the one before.

Slices are moved by whole pixels. So no value changes, and no voxel is more than half a pixel from its place.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from vox2d.volume import AIR_HU, Array, Box, Grid, Region, Volume, Voxels

SQUARE = np.sin(np.radians(1))  # axes are at right angles if their cosine is below this
STEEPEST = np.sin(np.radians(40))  # a gantry tilts by 30 degrees at most


def straightened(volume: Volume) -> Volume:
    """On a grid whose axes are at right angles. Any other volume is returned as it is."""
    grid, region = volume.grid, volume.region
    columns = grid.affine[:3, :3]
    cosines = np.abs(np.triu((columns / grid.spacing).T @ (columns / grid.spacing), 1))
    if not SQUARE < cosines.max() < STEEPEST:
        return volume
    candidates = (2, 1, 0) if grid.is_even else (grid.slice_axis,)
    axis = next((n for n in candidates if np.delete(np.delete(cosines, n, 0), n, 1).max() <= SQUARE), None)
    if axis is None:
        return volume
    order = [*(n for n in range(3) if n != axis), axis]
    lean = columns.T @ columns[:, axis] / grid.spacing**2  # in pixels, from one slice to the next
    lean[axis] = 0
    places = grid.slice_places(axis)
    # Measured from the region, so that its shape does not depend on where the scan was cut.
    middle = places[(region.box[axis].start + region.box[axis].stop) // 2]
    shifts = np.rint(np.outer(places - middle, lean).round(6)).astype(int)
    affine = grid.affine.copy()
    affine[:3, axis] -= columns @ lean
    affine[:3, 3] += columns @ (middle * lean + shifts.min(axis=0))
    shifts -= shifts.min(axis=0)
    shape = grid.shape + shifts.max(axis=0)
    square = Grid(shape[order].tolist(), affine[:, [*order, 3]], places * np.linalg.norm(affine[:3, axis]))

    own = shifts[region.box[axis]]
    box = tuple(
        slice(s.start + a, s.stop + b)
        for s, a, b in zip(region.box, own.min(0).tolist(), own.max(0).tolist(), strict=True)
    )
    labels = region.inside if region.values is None else region.values
    moved = Region.of_mask(_Shifted(labels, region.box, axis, shifts, 0, labels.dtype)[box])
    assert moved is not None
    fill = AIR_HU if volume.ct else 0
    return replace(
        volume,
        channels=[_Shifted(channel, grid.box, axis, shifts, fill, float) for channel in volume.channels],
        region=replace(moved.moved([span.start for span in box]), kind=region.kind),
        grid=square,
    )


@dataclass(frozen=True)
class _Shifted:
    source: Voxels
    extent: Box  # the part of the scan that the source holds
    axis: int
    shifts: Array  # (slices, 3)
    fill: int
    dtype: DTypeLike

    def __getitem__(self, box: Box) -> Array:
        (starts, stops), (lows, highs) = (
            np.array([(s.start, s.stop) for s in own]).T for own in (box, self.extent)
        )
        result = np.full(stops - starts, self.fill, self.dtype)
        for index in range(starts[self.axis], stops[self.axis]):
            shift = self.shifts[index]
            low, high = np.maximum(starts - shift, lows), np.minimum(stops - shift, highs)
            low[self.axis], high[self.axis] = index, index + 1
            if (low < high).all():
                here, there = (
                    tuple(map(slice, (low + by).tolist(), (high + by).tolist(), strict=True))
                    for by in (shift - starts, -lows)
                )
                result[here] = self.source[there]
        return result

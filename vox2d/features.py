"""A region's plain shape, intensity and texture, for the linear model that every run is compared with."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from vox2d.grid import slabs
from vox2d.volume import Array, Volume

FEATURES = "region_features"  # the column that holds them
SUBREGION = "subregion_"  # the start of each column that holds a sub-region's share

SHAPE = (
    *("log_surface", "sphericity", "log_largest_area", "log_major_axis", "log_least_axis"),
    *("elongation", "flatness", "box_fill", "log_ellipsoid_fill", "radial_spread"),
)
PER_CHANNEL = (
    *("mean", "deviation", "p10", "median", "p90", "skewness", "log_kurtosis", "core_mean"),
    *("dissimilarity", "neighbour_correlation"),
)
SAMPLED_VOXELS = 4096  # a larger region is measured on a lattice of about this many
SPACINGS = ("spacing_x_mm", "spacing_y_mm", "spacing_z_mm")
DIGITS = 5  # further ones could differ between processors


def measurements(volume: Volume, diameter_mm: float | None = None) -> dict[str, Any]:
    """A sample's columns about its region."""
    region, grid = volume.region, volume.grid
    return {
        "region_kind": region.kind,
        "mask_voxels": int(np.count_nonzero(region.inside)),
        "volume_mm3": round(volume.volume_mm3, 3),
        "diameter_mm": round(float(diameter_mm or volume.stated_diameter_mm or volume.diameter_mm), 3),
        **{name: float(mm) for name, mm in zip(SPACINGS, grid.spacing, strict=True)},
        # What places the sample back in its scan.
        "scan_shape": list(grid.shape),
        "affine": (grid.affine[:3].round(6) + 0).ravel().tolist(),
        "box_start": [int(span.start) for span in region.box],
        "box_stop": [int(span.stop) for span in region.box],
        FEATURES: region_features(volume),
        **{SUBREGION + name: round(share, 6) for name, share in volume.subregion_shares().items()},
    }


def subregions_in(columns: Iterable[str]) -> list[str]:
    """The names of the sub-regions that have one of these columns."""
    return [name.removeprefix(SUBREGION) for name in columns if name.startswith(SUBREGION)]


def spacings_in(column: Callable[[str], Array]) -> Array:
    """Each sample's voxel size in mm, as (N, 3). `column` gives one of their table's by its name."""
    return np.column_stack([column(name) for name in SPACINGS])


def region_features(volume: Volume) -> list[float]:
    """SHAPE, and then PER_CHANNEL for each channel. Values in arbitrary units have their gain divided out."""
    inside = volume.region.inside
    count = int(np.count_nonzero(inside))
    voxels = _lattice(inside, count)
    features = _shape(volume, voxels, count)
    # Texture is taken within axial planes, since slices are often far apart.
    ahead, behind = ([_step(inside, voxels, axis, by) for axis in (0, 1)] for by in (1, -1))
    core = np.all([is_inside for _, is_inside in (*ahead, *behind)], axis=0)
    levels = volume.intensity_levels if volume.arbitrary_units else [1.0] * len(volume.channels)
    found = _values_at(volume, np.hstack([voxels, *(there for there, _ in ahead)]))
    for own, level in zip(found, levels, strict=True):
        values, *neighbours = np.split(own / level, 3)
        steps = [(there - values)[is_inside] for there, (_, is_inside) in zip(neighbours, ahead, strict=True)]
        features += _intensity(values, core, np.concatenate(steps))
    return [float(f"{feature:.{DIGITS}g}") for feature in np.round(features, 9) + 0]


def _values_at(volume: Volume, voxels: Array) -> Array:
    """Each channel at some (3, N) voxels of the region's box."""
    values, first = np.empty((len(volume.channels), voxels.shape[1])), volume.region.box[2].start
    for slab in slabs(volume.region.box):
        z = voxels[2] + first - slab[2].start
        here = np.flatnonzero((z >= 0) & (z < slab[2].stop - slab[2].start))
        for own, crop in zip(values, volume.read(slab), strict=True):
            own[here] = crop[voxels[0, here], voxels[1, here], z[here]]
    return values


def _lattice(inside: Array, count: int) -> Array:
    """The (3, N) indices of evenly spaced voxels of the region."""
    stride = math.ceil((count / SAMPLED_VOXELS) ** (1 / 3))
    # The lattice passes through a voxel of the region, so it cannot miss a thin one.
    start = np.array([0, *np.unravel_index(inside[0].argmax(), inside.shape[1:])]) % stride
    found = np.nonzero(inside[tuple(slice(first, None, stride) for first in start)])
    return np.array(found) * stride + start[:, None]


def _step(inside: Array, voxels: Array, axis: int, by: int) -> tuple[Array, Array]:
    """Each voxel's neighbour along an axis, and whether that belongs to the region."""
    there = voxels.copy()
    there[axis] = np.minimum(np.maximum(voxels[axis] + by, 0), inside.shape[axis] - 1)
    return there, (there[axis] != voxels[axis]) & inside[*there]


def _shape(volume: Volume, voxels: Array, count: int) -> list[float]:
    inside, spacing = volume.region.inside, volume.grid.spacing
    # These counts do not depend on the direction, and NumPy is slow to walk an axis backwards.
    inside = np.flip(inside, tuple(axis for axis, stride in enumerate(inside.strides) if stride < 0))
    voxel_mm3, surface = spacing.prod(), 0.0
    for axis in range(3):
        planes = inside.swapaxes(0, axis)
        surface += 2 * (count - np.count_nonzero(planes[1:] & planes[:-1])) * voxel_mm3 / spacing[axis]
    offsets = (voxels - voxels.mean(axis=1, keepdims=True)) * spacing[:, None]
    spread = offsets @ offsets.T / offsets.shape[1] + np.diag(spacing**2 / 12)  # a voxel has a width too
    least, minor, major = np.sqrt(np.linalg.eigvalsh(spread))
    radii = np.linalg.norm(offsets, axis=0)
    largest_area = max(map(np.count_nonzero, inside.T)) * spacing[0] * spacing[1]
    return [
        math.log(surface),
        (36 * math.pi * (count * voxel_mm3) ** 2) ** (1 / 3) / surface,
        math.log(largest_area),
        math.log(major),
        math.log(least),
        minor / major,
        least / major,
        count / inside.size,
        math.log(count * voxel_mm3 / (least * minor * major)),
        radii.std() / (radii.mean() or 1),
    ]


def _intensity(values: Array, core: Array, steps: Array) -> list[float]:
    """`core` marks the values away from the edge. `steps` are the differences between neighbours."""
    ordered = np.sort(values)
    mean, deviation = values.mean(), values.std() if ordered[0] < ordered[-1] else 0.0
    scores = (values - mean) / deviation if deviation else np.zeros(1)
    squares, pairs = scores * scores, max(1, len(steps))
    return [
        mean,
        deviation,
        *(ordered[round(share * (len(values) - 1))] for share in (0.1, 0.5, 0.9)),
        (squares * scores).mean(),
        math.log1p((squares * squares).mean()),
        values[core].mean() if core.any() else mean,
        np.abs(steps).sum() / pairs,
        1 - (steps * steps).sum() / pairs / (2 * deviation**2) if deviation else 1.0,
    ]

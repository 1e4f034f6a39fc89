"""The 2D-ID image (3t2FTS-v2): a row for each texture feature, a column for each axial slice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vox2d.settings import BuildSettings, IdentitySettings, Normalize
from vox2d.transforms.cube import Cube
from vox2d.volume import Array, Mask, Volume

FIRST_ORDER = ("mean", "deviation", "skewness", "kurtosis", "energy", "entropy")
RUN_LENGTH = ("SRE", "LRE", "GLN", "RLN", "RP", "LGRE")


def feature_names(settings: IdentitySettings) -> tuple[str, ...]:
    return FIRST_ORDER + RUN_LENGTH if settings.features == "all" else FIRST_ORDER


def identity_image(
    volumes: ArrayLike, mask: ArrayLike, region: str = "slice", normalize: str = "zscore", **options: Any
) -> Array:
    """(C, X, Y, Z) values and an (X, Y, Z) mask -> a float32 (12 C, 155) image.

    Further options are `features="first-order"` and `columns`.
    """
    settings = IdentitySettings.of(region=region, normalize=normalize, **options)
    volumes, mask = np.asarray(volumes), np.asarray(mask)
    if volumes.shape[1:] == mask.shape and not mask.any():  # every slice is a null slice
        return np.zeros((len(volumes) * len(feature_names(settings)), settings.columns), np.float32)
    volume = Volume.from_arrays(volumes, mask)
    return _image(volume.read(), volume.mask, volume.grid.shape, settings)


@dataclass(frozen=True)
class Identity:
    settings: BuildSettings
    name = "2did"

    def __call__(self, volume: Volume) -> Array:
        if self.settings.identity_of != "cube":
            return _image(volume.read(), volume.mask, volume.grid.shape, self.settings)[None]
        cube = Cube(volume, self.settings)
        return _image(list(cube.values(cube.inner)), cube.mask, (cube.side,) * 3, self.settings)[None]


def _image(crops: Sequence[Array], mask: Mask, shape: Sequence[int], settings: IdentitySettings) -> Array:
    from vox2d.transforms import texture  # Numba takes a while to load

    xs, ys, starts = texture.voxels_of(np.ascontiguousarray(mask.inside.T))
    in_slice = xs + mask.box[0].start, ys + mask.box[1].start
    filled = np.flatnonzero(np.diff(starts))
    rows = np.zeros((len(crops), len(feature_names(settings)), shape[2]))
    for features, crop in zip(rows, crops, strict=True):
        if not crop.dtype.isnative or crop.dtype == np.float16:
            crop = crop.astype(np.float64)
        voxels = texture.gather(crop, xs, ys, starts)
        levels = texture.quantise(voxels, min(0.0, float(voxels.min())), float(voxels.max()))
        counts = texture.count_slices(levels, *in_slice, starts, *shape[:2], settings.region == "slice")
        pixels, by_level, by_length = (count[filled] for count in counts)
        values = [*_first_order(pixels), *_run_length(by_level, by_length, pixels.sum(axis=1))]
        features[:, mask.box[2].start + filled] = values[: len(features)]
    image = _resample(rows.reshape(-1, shape[2]), settings.columns)
    return normalize_rows(image, settings.normalize)


def _first_order(pixels: Array) -> list[Array]:
    p = pixels / pixels.sum(axis=1, keepdims=True)
    levels = np.arange(p.shape[1], dtype=float)
    mean = (p * levels).sum(axis=1)
    offset = levels - mean[:, None]
    squares = p * offset * offset
    cubes = squares * offset
    variance = squares.sum(axis=1)
    spread = np.where(variance > 0, variance, 1)
    skewness = cubes.sum(axis=1) / spread**1.5
    kurtosis = np.where(variance > 0, (cubes * offset).sum(axis=1) / spread**2 - 3, 0)
    entropy = 0 - (p * np.log2(np.where(p > 0, p, 1))).sum(axis=1)
    return [mean, np.sqrt(variance), skewness, kurtosis, (p * p).sum(axis=1), entropy]


def _run_length(by_level: Array, by_length: Array, pixels: Array) -> list[Array]:
    runs = by_level.sum(axis=1)
    lengths, levels = np.arange(1, by_length.shape[1] + 1) ** 2, np.arange(1, by_level.shape[1] + 1) ** 2
    sre, lre, gln, rln, lgre = (
        terms.sum(axis=1) / runs
        for terms in (by_length / lengths, by_length * lengths, by_level**2, by_length**2, by_level / levels)
    )
    return [sre, lre, gln, rln, runs / (4 * pixels), lgre]


def _resample(rows: Array, columns: int) -> Array:
    depth = rows.shape[1]
    if depth == columns:
        return rows
    positions = np.linspace(0, depth - 1, columns)
    return np.array([np.interp(positions, np.arange(depth), row) for row in rows])


def normalize_rows(image: Array, method: Normalize) -> Array:
    """Scale each row along its slices. A constant row becomes zeros."""
    if method == "none":
        return image.astype(np.float32)
    image = image.astype(np.float64)
    low, high = image.min(axis=-1, keepdims=True), image.max(axis=-1, keepdims=True)
    varies = high - low > 1e-12 * np.maximum(abs(low), abs(high))  # more than rounding
    if method == "minmax":
        shifted, unit = image - low, high - low
    else:
        shifted = image - image.mean(axis=-1, keepdims=True)
        unit = np.sqrt((shifted**2).sum(axis=-1, keepdims=True) / max(1, image.shape[-1] - 1))
    return np.divide(shifted, unit, out=np.zeros_like(image), where=varies).astype(np.float32)

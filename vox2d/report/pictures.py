"""Arrays as small pictures."""

import base64
import io

import numpy as np
from PIL import Image

from vox2d.volume import Array, Volume

_BLUE_WHITE_RED = np.array([[33, 102, 172], [247, 247, 247], [178, 24, 43]])
_GREEN = (60, 220, 90)
_LUNG_WINDOW = (-1024, 400)


def grey(values: Array, limits: tuple[float, float] | None = None) -> Array:
    if limits is None:
        shown = values[values != 0]
        limits = (min(0, values.min()), float(np.percentile(shown, 99.5))) if shown.size else (0, 1)
    low, high = map(float, limits)
    return (np.clip((values.astype(np.float32) - low) / (high - low or 1), 0, 1) * 255).astype(np.uint8)


def diverging(values: Array, limit: float) -> Array:
    """Blue below zero, red above."""
    channels = [np.interp(values, [-limit, 0, limit], colour) for colour in _BLUE_WHITE_RED.T]
    return np.stack(channels, axis=-1).astype(np.uint8)


def strength(values: Array) -> Array:
    """White at zero, red at the largest value."""
    return diverging(values, values.max() or 1)


def upright(plane: Array) -> Array:
    """A plane of an RAS+ array with its first axis to the right and its second upward."""
    return plane.swapaxes(0, 1)[::-1]


def three_planes(cube: Array) -> Array:
    """The middle axial, coronal and sagittal planes, side by side."""
    middle = len(cube) // 2
    return np.hstack([upright(p) for p in (cube[:, :, middle], cube[:, middle], cube[middle])])


def scan_plane(volume: Volume, z: int | None = None, heat: Array | None = None, side: int = 320) -> Array:
    """An axial plane around the mask, with its outline. By default the plane where the mask is largest."""
    mask, shape = volume.mask, volume.grid.shape
    if z is None:
        z = mask.box[2].start + int(np.count_nonzero(mask.inside, axis=(0, 1)).argmax())
    reach = max(24, *(span.stop - span.start for span in mask.box[:2]))
    middles = [(span.start + span.stop) // 2 for span in mask.box[:2]]
    box = (
        *(slice(max(0, m - reach), min(n, m + reach)) for m, n in zip(middles, shape, strict=False)),
        slice(z, z + 1),
    )
    values = grey(volume.read(box)[-1][..., 0], _LUNG_WINDOW if volume.ct else None)
    picture = np.repeat(values[..., None], 3, axis=2).astype(float)
    if heat is not None:
        picture += 0.85 * heat[box] * ([255, 40, 0] - picture)
    extent = np.array(values.shape) * volume.grid.spacing[:2]
    size = tuple(np.maximum(1, extent * side / extent.max()).astype(int).tolist())
    shown, inside = (
        np.array(Image.fromarray(upright(plane.astype(np.uint8))).resize(size, Image.Resampling.NEAREST))
        for plane in (picture, mask[box][..., 0])
    )
    padded = np.pad(inside, 1)
    surrounded = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    shown[inside > surrounded] = _GREEN
    return shown


def png(pixels: Array) -> bytes:
    Image.fromarray(np.ascontiguousarray(pixels)).save(buffer := io.BytesIO(), "PNG", compress_level=3)
    return buffer.getvalue()


def data_url(pixels: Array) -> str:
    return "data:image/png;base64," + base64.b64encode(png(pixels)).decode()

"""Volume -> 2D image. Arrays in, arrays out, no I/O."""

from collections.abc import Callable
from typing import Protocol

from vox2d.settings import BuildSettings
from vox2d.transforms.hilbert import Hilbert, hilbert_layout
from vox2d.transforms.identity import Identity
from vox2d.transforms.layout import Layout
from vox2d.transforms.montage import Montage, montage_layout
from vox2d.transforms.slice import Slice, slice_layout
from vox2d.volume import Array, Volume


class Transform(Protocol):
    @property
    def name(self) -> str: ...

    def __call__(self, volume: Volume, /) -> Array:
        """A (C, H, W) image, of the same shape and type for every volume."""


TRANSFORMS: dict[str, Callable[[BuildSettings], Transform]] = {
    "2did": Identity,
    "hilbert": Hilbert,
    "slice": Slice,
    "montage": Montage,
}

# For the images whose pixels are the cube's cells: which cell each pixel is, by level.
LAYOUTS: dict[str, Callable[[int], Layout]] = {
    "hilbert": hilbert_layout,
    "slice": slice_layout,
    "montage": montage_layout,
}

"""Mirror and turn the scans behind a batch of images, by rearranging the images' values on the device.

Flipping a Hilbert matrix as a picture would mean nothing in the scan.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from vox2d.errors import Refused
from vox2d.transforms.base import Turnable
from vox2d.transforms.symmetry import Symmetry

TABLE_BYTES = 1 << 30


class Turner:
    def __init__(self, transform: Turnable, shape: Sequence[int], device: torch.device) -> None:
        self._shape, kept = tuple(shape), max(1, TABLE_BYTES // (4 * math.prod(shape)))
        # Not a method: that cycle would hold the GPU's memory until the next garbage collection.
        self.table = lru_cache(kept)(partial(_table, transform, self._shape, device))

    def __call__(self, images: Tensor, symmetries: Sequence[Symmetry]) -> Tensor:
        """Each image under its own symmetry."""
        turned = torch.empty_like(flat := images.flatten(1))
        for source, target, symmetry in zip(flat, turned, symmetries, strict=True):
            torch.index_select(source, 0, self.table(symmetry), out=target)
        return turned.view(-1, *self._shape)


def _table(transform: Turnable, shape: tuple[int, ...], device: torch.device, symmetry: Symmetry) -> Tensor:
    """Where each value comes from, found by turning an image of its own pixels' numbers."""
    numbers = np.arange(math.prod(shape), dtype=np.int32)
    table = np.asarray(transform.turn(numbers.reshape(shape).copy(), symmetry))
    if table.shape != shape or not np.array_equal(np.sort(table, axis=None), numbers):
        raise Refused(
            "a transform's `turn` may only rearrange a (C, H, W) image's values. For more, use `augment`"
        )
    return torch.from_numpy(table.astype(np.int32).ravel()).to(device)

"""A dataset's images as batches for a user's own PyTorch code."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.utils.data import DataLoader, default_convert

from vox2d.dataset.images import Images
from vox2d.errors import Refused
from vox2d.grid import Array
from vox2d.transforms import transform_for
from vox2d.transforms.base import Turnable
from vox2d.transforms.symmetry import Symmetry

if TYPE_CHECKING:
    from vox2d.dataset.reader import Dataset

SPOOL_BYTES = 4 << 30  # for more, the first batch would wait too long


@dataclass(frozen=True)
class _Batches:
    images: Images
    labels: Array
    rows: Array
    turning: Turnable | None
    symmetries: Sequence[Symmetry]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Array, int]:
        images, labels = self.__getitems__([index])
        return images[0], int(labels[0])

    def __getitems__(self, indices: list[int]) -> tuple[Array, Array]:
        images = self.images.take(self.rows[indices], np.float32)
        if self.turning:  # by torch's generator, which each of a loader's workers seeds anew in every epoch
            drawn = torch.randint(len(self.symmetries), [len(images)]).tolist()
            images = np.array(
                [self.turning.turn(image, self.symmetries[n]) for image, n in zip(images, drawn, strict=True)]
            )
        return images, self.labels[self.rows[indices]]


def make_loader(
    dataset: Dataset, name: str, rows: Array, augment: bool, options: dict[str, Any]
) -> DataLoader[Any]:
    transform, turning = transform_for(name, dataset.record.settings), None
    if augment:
        if not isinstance(transform, Turnable):
            raise Refused(f"{name} images cannot be augmented, since no scan can be turned behind them")
        turning = transform
    symmetries = transform.symmetries(dataset.spacings)
    (images := dataset.images(name)).spool(rows, SPOOL_BYTES)
    batches: Any = _Batches(images, dataset.labels, rows, turning, symmetries)
    options.setdefault("collate_fn", default_convert)
    if options.get("num_workers") and sys.platform == "linux":
        # Python's default would run the user's script again, and leave the fetched images behind.
        options.setdefault("multiprocessing_context", "fork")
    return DataLoader(batches, **options)

"""What all models of a run learn from and are scored on. It is read and set up once."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from vox2d.grid import Array
from vox2d.models.infer import Mirrorings
from vox2d.models.network import prepare
from vox2d.train import distributed
from vox2d.train.augmentation import Augmentation
from vox2d.train.batches import Batches
from vox2d.train.images import TrainingImages
from vox2d.train.job import Job
from vox2d.transforms.base import INTENSITY_LEVELS, Proportional


class Feed:
    def __init__(self, job: Job, device: torch.device) -> None:
        images = TrainingImages(job.dataset, job.transform)
        each = [(one.train, distributed.share(one.val), distributed.share(one.test)) for one in job.rounds]
        images.spool(rows := np.unique(np.concatenate([rows for own in each for rows in own])))
        self.batches = Batches(images, rows, partial(_prepared, job, _gains(job, len(images))), device)
        self.augmentation = Augmentation(job.transform, job.dataset, job.takes, job.settings.jitter, device)
        self.unmirrored, self.mirrorings = (
            Mirrorings(job.transform, images.kind.shape, mirrored).to(device)
            for mirrored in (False, job.settings.average_mirrors)
        )


def _gains(job: Job, samples: int) -> Tensor:
    if not (job.takes.removes_gain and isinstance(job.transform, Proportional)):
        return torch.ones(samples, 1)
    levels = job.dataset.table[INTENSITY_LEVELS].to_pylist()
    ones = [1.0] * len(next(filter(None, levels)))  # for scans whose values have a unit
    return torch.tensor(job.transform.gains(np.array([own or ones for own in levels]))).float()


def _prepared(job: Job, gains: Tensor, images: Tensor, rows: Array) -> Tensor:
    return prepare(images, gains[rows], job.takes, job.settings.normalize)

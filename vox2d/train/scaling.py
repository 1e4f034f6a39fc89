"""Fit a network's input scaling and batch norm to its training samples, and to no others."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from vox2d.grid import Array
from vox2d.models.network import Network
from vox2d.train import distributed

OUTLIER = 50  # times the usual image's largest value
BATCH_NORM_SAMPLES = 512


def fit_input_scaling(network: Network, batches: Iterable[Tensor], scales_rows: bool) -> Array:
    """From this worker's share of the training images. Returns which of them are outliers, and left out."""
    axes = (3,) if scales_rows else (2, 3)
    moments: list[Tensor] = []
    peaks: list[float] = []
    for batch in batches:
        images = batch.double()
        moments += torch.stack([power.mean(axes, keepdim=True) for power in (images, images**2)], dim=1).cpu()
        peaks += batch.abs().flatten(1).amax(dim=1).tolist()
    everyones = np.concatenate(distributed.gather(peaks))
    # Features of very different sizes are normal where each row is another quantity.
    highest = np.inf if scales_rows or not everyones.any() else OUTLIER * np.median(everyones[everyones > 0])
    outliers = ~(np.array(peaks) <= highest)
    usual = everyones[everyones <= highest]

    total = torch.zeros(2, *network.mean.shape, dtype=torch.float64)
    total += sum(own for own, outlier in zip(moments, outliers, strict=True) if not outlier)
    mean, square = torch.stack(distributed.gather(total)).sum(dim=0) / len(usual)
    deviation = (square - mean**2).clamp(min=0).sqrt()
    network.mean.copy_(mean)
    network.deviation.copy_(torch.where(deviation > 1e-6 * mean.abs(), deviation, 1))
    network.limit.fill_(highest if np.isinf(highest) else 4 * usual.max())
    return outliers


@torch.no_grad()
def fit_batch_norm(network: Network, batches: Iterable[Tensor]) -> None:
    """Its running statistics trail behind the weights, and after a short training far behind."""
    norms = {norm: norm.momentum for norm in network.modules() if isinstance(norm, _BatchNorm)}
    if not norms:
        return
    network.eval()
    for norm in norms:
        norm.reset_running_stats()
        norm.train()
    for count, images in enumerate(batches, 1):
        for norm in norms:
            norm.momentum = 1 / count  # a plain mean. With None, each layer would wait for the GPU's count
        network(images)
    for norm, momentum in norms.items():
        norm.momentum = momentum

"""One optimiser step, the same on one worker as on many, and as fast as the device allows."""

import math
from functools import partial
from typing import Any

import torch
from timm.optim import param_groups_weight_decay
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from vox2d.models.network import Network
from vox2d.settings import DROP_EPOCHS, TrainSettings
from vox2d.train import distributed
from vox2d.train.cuda_graph import GraphedStep
from vox2d.train.precision import half_type, mixed_precision

WARM_UP = 0.1  # the share of a cosine schedule spent rising


def learning_rate(settings: TrainSettings, epochs_done: float) -> float:
    if settings.drop_factor:
        return settings.learning_rate * settings.drop_factor ** (epochs_done // DROP_EPOCHS)
    done = epochs_done / settings.epochs
    falling = (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
    return settings.learning_rate * (done / WARM_UP if done < WARM_UP else falling)


class Stepper:
    def __init__(self, network: Network, settings: TrainSettings, device: torch.device) -> None:
        on_gpu = device.type == "cuda"
        self._graph = GraphedStep() if on_gpu and settings.compile and distributed.size() == 1 else None
        self.optimizer = _optimizer(network, settings, graphed=self._graph is not None)
        self._device, self.half = device, half_type(device) if settings.mixed_precision else None
        self._scaler = torch.GradScaler(device.type, enabled=self.half == torch.float16)
        self._loss = network.loss
        self._model: Any = network
        if distributed.size() > 1:
            self._model = DistributedDataParallel(
                network, [device] if on_gpu else None, gradient_as_bucket_view=True
            )

    def step(self, images: Tensor, truth: Tensor, batch_size: int, rate: float) -> Tensor:
        """Learn from this worker's part of a batch. Returns its part of the batch's mean loss."""
        learn = partial(self._learn, batch_size)
        for group in self.optimizer.param_groups:
            group["lr"] = group["lr"].fill_(rate) if self._graph else rate
        return self._graph(learn, images, truth) if self._graph else learn(images, truth)

    def close(self) -> None:
        if self._graph:
            self._graph.close()

    def _learn(self, batch_size: int, images: Tensor, truth: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        with mixed_precision(self._device, self.half):
            outputs = self._model(images)
        loss = self._loss(outputs, truth) / batch_size
        # Gradients are averaged over workers, whose parts may differ in size.
        self._scaler.scale(loss * distributed.size()).backward()
        self._scaler.step(self.optimizer)
        self._scaler.update()
        return loss.detach()


def _optimizer(network: Network, settings: TrainSettings, graphed: bool) -> torch.optim.Optimizer:
    exempt = {f"body.{name}" for name in getattr(network.body, "no_weight_decay", tuple)()}
    # Norms and biases are not decayed either.
    common: dict[str, Any] = {
        "params": param_groups_weight_decay(network, settings.weight_decay, no_weight_decay_list=exempt)
    }
    if graphed:  # a graph would keep a number as it was at the capture
        common["lr"] = torch.zeros((), device=network.mean.device)
    if settings.optimizer == "sgdm":
        optimizer = torch.optim.SGD(**common, momentum=0.9, fused=True)
        # Left to itself it keeps uninitialised memory here, if float16 overflows in the first step.
        for weight in network.parameters():
            optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        return optimizer
    common["capturable"] = graphed
    if settings.optimizer == "rmsprop":
        return torch.optim.RMSprop(**common, alpha=0.9, foreach=True)  # it has no fused form
    return (torch.optim.Adam if settings.optimizer == "adam" else torch.optim.AdamW)(**common, fused=True)

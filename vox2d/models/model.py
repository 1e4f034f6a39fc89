"""All of a run's models as one: each member's answers are averaged, and then the members'."""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from typing import Self

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor, nn

from vox2d.grid import Array
from vox2d.models.folding import fold_batch_norms
from vox2d.models.infer import Mirrorings, default_device, inference
from vox2d.models.inputs import FEATURES_INPUT, Inputs, Reader
from vox2d.models.linear import LINEAR_MODELS, Baselines
from vox2d.models.network import Network, prepare
from vox2d.models.run import Member, NetworkInput, Run, weights_name
from vox2d.settings import TrainSettings
from vox2d.transforms import Transform, TransformLike
from vox2d.transforms.base import INTENSITY_LEVELS, Proportional

Batch = Mapping[str, Tensor]  # Inputs, with samples along the first axis
Voters = Collection[int] | None  # the numbers of the models that answer; None for all


class Networks(nn.Module):
    def __init__(self, run: Run, member: Member, takes: NetworkInput, transform: Transform) -> None:
        super().__init__()
        settings = TrainSettings.taken_from(member.settings)
        self.transform, self.numbers = transform, member.models
        self.takes, self.row_scaling = takes, settings.normalize
        self.mirrorings = Mirrorings(transform, takes.image.shape, settings.average_mirrors)
        first = Network(settings, takes, run.target, pretrained=False)
        # Copying is quicker than drawing random weights again.
        self.each = [first, *(deepcopy(first) for _ in self.numbers[1:])]
        for number, network in zip(self.numbers, self.each, strict=True):
            network.load_weights(load(run.read(weights_name(number))))
            self.add_module(str(number), network)

    def voting(self, voters: Voters) -> list[Network]:
        return [net for n, net in zip(self.numbers, self.each, strict=True) if voters is None or n in voters]

    def prepared(self, batch: Batch) -> Tensor:
        images = batch[self.transform.name]
        gains = torch.ones(1, 1, device=images.device)
        if self.takes.removes_gain and isinstance(self.transform, Proportional):
            gains = self.transform.gains(batch[INTENSITY_LEVELS])
        return prepare(images, gains, self.takes, self.row_scaling)

    def forward(self, batch: Batch, voters: Voters) -> Tensor:
        images = self.prepared(batch)
        return torch.stack([self.mirrorings.answers(net, images) for net in self.voting(voters)]).mean(dim=0)


class LinearModels(nn.Module):
    def __init__(self, run: Run, member: Member) -> None:
        super().__init__()
        self.name, self.target = LINEAR_MODELS[member.settings["model"]], run.target
        self.each = {number: run.baselines[number % len(run.baselines)] for number in member.models}

    def voting(self, voters: Voters) -> list[Baselines]:
        return [one for number, one in self.each.items() if voters is None or number in voters]

    def forward(self, batch: Batch, voters: Voters) -> Tensor:
        features = batch[FEATURES_INPUT].double()
        each = [one.linear_answers(self.name, self.target, features) for one in self.voting(voters)]
        return torch.stack(each).mean(dim=0)


class Model(nn.Module):
    def __init__(self, run: Run, own: TransformLike | None = None) -> None:
        super().__init__()
        self.reader, self.device = Reader.of(run, own), torch.device("cpu")
        self.members: list[Networks | LinearModels] = [
            Networks(run, member, member.takes, self.reader.transforms[member.settings["transform"]])
            if member.takes
            else LinearModels(run, member)
            for member in run.record.members
        ]
        for number, member in enumerate(self.members):
            self.add_module(str(number), member)
        self.eval()

    @property
    def networks(self) -> list[Networks]:
        return [member for member in self.members if isinstance(member, Networks)]

    def on_device(self, gpu: bool | None = None) -> Self:
        """Ready to answer there. It can no longer be trained."""
        self.device = default_device(gpu)
        for member in self.networks:
            for network in member.each:
                fold_batch_norms(network.body)
                network.on(self.device)
        return self.to(self.device)

    def forward(self, batch: Batch, voters: Voters = None) -> Tensor:
        return torch.stack([member(batch, voters) for member in self.members]).mean(dim=0)

    def batch(self, samples: Sequence[Inputs]) -> Batch:
        arrays = {name: np.array([sample[name] for sample in samples], np.float32) for name in samples[0]}
        return {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}

    def answers(self, samples: Sequence[Inputs], voters: Voters = None) -> Array:
        size = min((own.mirrorings.batch_size(own.each[0]) for own in self.networks), default=len(samples))
        with inference():
            each = [self(self.batch(samples[n : n + size]), voters) for n in range(0, len(samples), size)]
        return torch.cat(each).cpu().numpy()

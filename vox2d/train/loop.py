"""The training loop. It is plain PyTorch: every worker runs it, under Ray Train or alone."""

import math
import time
from dataclasses import dataclass

import numpy as np
import torch
from safetensors.torch import save

from vox2d.build.lease import Lease
from vox2d.build.staging import BUILD, Staging
from vox2d.dataset.reader import Dataset
from vox2d.dataset.record import Stored
from vox2d.errors import Vox2dError
from vox2d.progress import log
from vox2d.settings import TrainSettings
from vox2d.train import team
from vox2d.train.batches import Batches, epoch_order, in_batches, to_device
from vox2d.train.checkpoint import restore_checkpoint, save_checkpoint, weights_of
from vox2d.train.curves import write_curves
from vox2d.train.infer import probabilities, symmetries_of
from vox2d.train.network import Network
from vox2d.train.rounds import Round
from vox2d.train.run import weights_name
from vox2d.train.stepper import Stepper, learning_rate
from vox2d.train.symmetry import swappable_axes
from vox2d.volume import Array

_REMEDY = "Try a lower --learning-rate, in a new folder"


class Diverged(Vox2dError):
    """The loss is no longer a number."""


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    lease: Lease  # on the run's folder
    settings: TrainSettings
    rounds: list[Round]
    weights: str | None
    keep_weights: bool
    checkpoint_seconds: float


def train_rounds(job: Job, device: torch.device) -> None:
    """Train each model that is not finished, and stage its predictions in the run's folder."""
    job.lease.check()
    torch.backends.cudnn.benchmark = True
    for number in range(len(job.rounds)):
        if not all(team.gather(Staging(job.lease.folder).load(f"round-{number}") is not None)):
            try:
                Training(job, number, device).run()
            except torch.OutOfMemoryError:
                raise Vox2dError("the GPU's memory is full. Try a lower --batch-size") from None


class Training:
    """One model."""

    def __init__(self, job: Job, number: int, device: torch.device) -> None:
        self.job, self.number, self.device = job, number, device
        self.settings, self.round, self.folder = job.settings, job.rounds[number], job.lease.folder
        dataset, images = job.dataset, job.dataset.images(job.settings.transform)
        self.labels, self.swappable = dataset.labels, swappable_axes(dataset)
        torch.manual_seed(self.settings.seed)
        self.network = Network(
            self.settings, images.kind, len(dataset.classes), self.settings.pretrained, job.weights
        )
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        rows = np.concatenate([self.round.train, team.share(self.round.val), team.share(self.round.test)])
        self.batches = Batches(images, rows, self.network.prepare, device)
        self.symmetries = symmetries_of(self.settings, dataset.record.settings.level, device)
        self.stepper = Stepper(self.network, self.settings, device)
        # Batch norm needs two samples on every worker.
        self.batch_size = max(min(self.settings.batch_size, len(self.round.train)), 2 * team.size())

    def run(self) -> None:
        checkpoint = f"{BUILD}/checkpoint-{self.number}.safetensors"
        progress = restore_checkpoint(self.folder, checkpoint, self.network, self.stepper.optimizer)
        history, saved = progress.history, time.monotonic()
        if history:
            self._say(f"going on after epoch {len(history)}")
        else:
            self._fit_scaling()
        for epoch in range(len(history), self.settings.epochs):
            history.append({"loss": self.train_epoch(epoch)} | self._validate())
            if not math.isfinite(history[-1]["loss"]):
                raise Diverged(f"training diverged in epoch {epoch + 1}. {_REMEDY}")
            self._say(f"epoch {epoch + 1}: " + ", ".join(f"{k} {v:.3f}" for k, v in history[-1].items()))
            if len(self.round.val) and _best_epoch(history) == epoch + 1:
                progress.best = weights_of(self.network)
            if team.rank() == 0 and time.monotonic() - saved >= self.job.checkpoint_seconds:
                self.job.lease.check()
                write_curves(self.folder, self.number, history)  # first: they mark a run as begun
                save_checkpoint(self.folder, checkpoint, self.network, self.stepper.optimizer, progress)
                saved = time.monotonic()
        if progress.best:
            self.network.load_state_dict(progress.best)
        scores = self._predict(self.round.test, self.settings.average_mirrors)
        if not np.isfinite(scores).all():
            raise Diverged(f"the trained model gives no numbers. {_REMEDY}")
        if team.rank() == 0:
            self._finish(history, scores)
            self.folder.remove(checkpoint)

    def train_epoch(self, epoch: int) -> float:
        # Seeded by the epoch alone, so neither a resume nor the number of workers changes the batches.
        random = np.random.default_rng([self.settings.seed, self.number, epoch])
        torch.manual_seed(int(random.integers(2**62)) + team.rank())
        order = epoch_order(self.round.train, self.labels, self.batch_size, self.settings.balance, random)
        labels = to_device(self.labels[team.share(order)], self.device)
        total = torch.zeros((), device=self.device)
        self.network.train()
        for step, images in enumerate(self.batches(team.share(order))):
            if self.symmetries and self.settings.augment:
                moves = self.symmetries.draw(self.batch_size, self.swappable, random)
                images = self.symmetries.apply(images, team.share(moves.T).T)
            middle = epoch + (step + 0.5) / len(order)
            total += self.stepper.step(
                images, labels[step], self.batch_size, learning_rate(self.settings, middle)
            )
        team.copy_from_first(self.network.buffers())  # so that every worker scores with the weights we keep
        return sum(team.gather(total.item())) / len(order)

    def _fit_scaling(self) -> None:
        """The mean and deviation of the training samples, and of no others."""
        axes = (0, 3) if self.network.mean.shape[1] > 1 else (0, 2, 3)
        sums = torch.zeros(2, *self.network.mean.shape, dtype=torch.float64, device=self.device)
        for images in self.batches(in_batches(team.share(self.round.train), self.settings.batch_size)):
            powers = images.double(), images.double() ** 2
            sums += len(images) * torch.cat([values.mean(axes, keepdim=True) for values in powers])
        mean, square = torch.stack(team.gather(sums.cpu())).sum(dim=0) / len(self.round.train)
        deviation = (square - mean**2).clamp(min=0).sqrt()
        self.network.mean.copy_(mean)
        self.network.deviation.copy_(torch.where(deviation > 1e-6 * mean.abs(), deviation, 1))

    def _validate(self) -> dict[str, float]:
        if not len(rows := self.round.val):
            return {}
        scores = np.nan_to_num(self._predict(rows, mirrored=False))
        right = scores[np.arange(len(rows)), self.labels[rows]]
        accuracy = np.mean(scores.argmax(axis=1) == self.labels[rows])
        return {"val_loss": float(-np.log(right.clip(1e-12)).mean()), "val_accuracy": float(accuracy)}

    def _predict(self, rows: Array, mirrored: bool) -> Array:
        """The probabilities of `rows`. Each is scored once, by one worker."""
        batches = self.batches(in_batches(team.share(rows), self.settings.batch_size))
        own = [
            row
            for images in batches
            for row in probabilities(self.network, images, self.symmetries if mirrored else None)
        ]
        parts = team.gather(own)
        return np.array([parts[index % len(parts)][index // len(parts)] for index in range(len(rows))])

    def _finish(self, history: list[dict[str, float]], scores: Array) -> None:
        self.job.lease.check()
        write_curves(self.folder, self.number, history)
        files = {}
        if self.job.keep_weights:
            name = weights_name(self.number)
            files[name] = Stored.write(self.folder, name, save(weights_of(self.network))).model_dump()
        epoch = _best_epoch(history) if len(self.round.val) else len(history)
        result = {"files": files, "history": history, "epoch": epoch, "scores": scores}
        Staging(self.folder).save(f"round-{self.number}", result)

    def _say(self, text: str) -> None:
        if team.rank() == 0:
            log.info(f"Model {self.number + 1} of {len(self.job.rounds)}, {text}")


def _best_epoch(history: list[dict[str, float]]) -> int:
    return 1 + int(np.argmin([epoch["val_loss"] for epoch in history]))

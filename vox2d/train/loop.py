"""The training loop. It is plain PyTorch: every worker runs it, under Ray Train or alone."""

import math
import time
from collections.abc import Iterable
from contextlib import closing

import numpy as np
import torch
from safetensors.torch import save

from vox2d.errors import Vox2dError, some
from vox2d.evaluate.rounds import picks_epoch
from vox2d.grid import Array
from vox2d.models.infer import Mirrorings, inference
from vox2d.models.metrics import History, TrainedModel
from vox2d.models.network import Network
from vox2d.models.run import weights_name
from vox2d.progress import SECONDS_BETWEEN_LINES, log
from vox2d.records import StoredFile
from vox2d.runtime.state import STATE
from vox2d.train import distributed
from vox2d.train.batches import epoch_order, in_batches, to_device
from vox2d.train.checkpoint import restore_checkpoint, save_checkpoint, weights_of
from vox2d.train.curves import write_curves
from vox2d.train.environment import hardware
from vox2d.train.feed import Feed
from vox2d.train.job import PROGRESS, SHARE_DONE, Diverged, Job, RoundResult
from vox2d.train.scaling import BATCH_NORM_SAMPLES, fit_batch_norm, fit_input_scaling
from vox2d.train.stepper import Stepper, learning_rate

_REMEDY = "Try a lower --learning-rate, in a new folder"


def train_rounds(job: Job, device: torch.device) -> None:
    """Train each model that is not finished, and leave its result in the run's state."""
    job.work.check()
    numbers = range(len(job.rounds))
    left = [n for n in numbers if not all(distributed.gather(RoundResult.load(job.work, n) is not None))]
    if not left:
        return
    try:
        feed = Feed(job, device)
        for number in left:
            Training(job, feed, number, device).run()
    except torch.OutOfMemoryError:
        raise Vox2dError("the GPU's memory is full. Try a lower --batch-size") from None


class Training:
    """One model."""

    def __init__(self, job: Job, feed: Feed, number: int, device: torch.device) -> None:
        self.job, self.number, self.device, self.started = job, number, device, time.monotonic()
        self.settings, self.round, self.work = job.settings, job.rounds[number], job.work
        self.picks_epoch = picks_epoch(self.settings, self.round)
        torch.manual_seed(self.round.seed)
        self.network = Network(self.settings, job.takes, job.target, self.settings.pretrained, job.weights)
        self.network.on(device)
        self.feed = feed
        self._noted = self.started
        self.stepper = Stepper(self.network, self.settings, device)
        # Batch norm needs two samples on every worker.
        self.batch_size = max(min(self.settings.batch_size, len(self.round.train)), 2 * distributed.size())

    def run(self) -> None:
        with closing(self.stepper):
            self._run()

    def _run(self) -> None:
        checkpoint = f"{STATE}/{PROGRESS}/checkpoint-{self.number}.safetensors"
        progress = restore_checkpoint(self.work, checkpoint, self.network, self.stepper.optimizer)
        history, saved = progress.history, time.monotonic()
        self.started -= progress.seconds
        if history:
            self._say(f"going on after epoch {len(history)}")
        else:
            self._fit_scaling()
        for epoch in range(len(history), self.settings.epochs):
            history.append({"loss": self.train_epoch(epoch)} | self._validate(epoch))
            if not math.isfinite(history[-1]["loss"]):
                raise Diverged(f"training diverged in epoch {epoch + 1}. {_REMEDY}")
            self._say(f"epoch {epoch + 1}: " + ", ".join(f"{k} {v:.3f}" for k, v in history[-1].items()))
            self._note_progress(epoch + 1)
            if self.picks_epoch and _best_epoch(history) == epoch + 1:
                progress.best = weights_of(self.network)
            if distributed.rank() == 0 and time.monotonic() - saved >= self.job.checkpoint_seconds:
                self.work.check()
                progress.seconds = time.monotonic() - self.started
                save_checkpoint(self.work, checkpoint, self.network, self.stepper.optimizer, progress)
                write_curves(self.work, self.number, history)
                saved = time.monotonic()
        if progress.best:
            self.network.load_state_dict(progress.best)
        held_out = self._predict(self.round.test, self.feed.mirrorings)
        if not np.isfinite(held_out).all():
            raise Diverged(f"the trained model gives no numbers. {_REMEDY}")
        if distributed.rank() == 0:
            self._finish(history, held_out)
            self.work.remove(checkpoint)

    def train_epoch(self, epoch: int) -> float:
        order, batches = self._training_batches(epoch)
        truth = to_device(self.job.truth[order].astype(np.float32), self.device)
        total = torch.zeros((), device=self.device)
        self.network.train()
        for step, images in enumerate(batches):
            rate = learning_rate(self.settings, epoch + (step + 0.5) / len(order))
            total += self.stepper.step(images, truth[step], self.batch_size, rate)
        return sum(distributed.gather(total.item())) / len(order)

    def _training_batches(self, epoch: int, most: int | None = None) -> tuple[Array, Iterable[torch.Tensor]]:
        """This worker's rows of each step of an epoch, and their augmented images."""
        # Seeded by the epoch alone, so neither a resume nor the number of workers changes the batches.
        random = np.random.default_rng([self.round.seed, self.round.index, epoch])
        torch.manual_seed(int(random.integers(2**62)) + distributed.rank())
        order = epoch_order(self.round.train, self.job.truth, self.batch_size, self.settings.balance, random)
        seeds = distributed.share(random.integers(2**62, size=order.shape))[:most]
        batches = self.feed.batches(own := distributed.share(order)[:most])
        if not self.settings.augment:
            return own, batches
        return own, map(self.feed.augmentation, batches, seeds, strict=True)

    def _fit_scaling(self) -> None:
        own = distributed.share(self.round.train)
        batches = self.feed.batches(in_batches(own, self.settings.batch_size))
        outliers = distributed.gather(
            own[fit_input_scaling(self.network, batches, self.job.takes.scales_rows)]
        )
        if keys := sorted(self.job.dataset.column("key")[np.concatenate(outliers)]):
            self._say(f"these have values far beyond the others', which are cut off: {some(keys, 20)}")
        scaling = self.job.target.scaling(self.job.truth[self.round.train])
        self.network.output_scaling.copy_(torch.tensor(scaling))

    def _fit_batch_norm(self) -> None:
        batches = self._training_batches(self.settings.epochs, -(-BATCH_NORM_SAMPLES // self.batch_size))[1]
        fit_batch_norm(self.network, batches)
        # Every worker must score with the statistics that are kept.
        distributed.average(buffer for buffer in self.network.body.buffers() if buffer.is_floating_point())

    def _validate(self, epoch: int) -> dict[str, float]:
        if self.picks_epoch or epoch + 1 == self.settings.epochs:  # these weights may be kept
            self._fit_batch_norm()
        if not len(rows := self.round.val):
            return {}
        return self.job.target.validation(self.job.truth[rows], self._predict(rows, self.feed.unmirrored))

    def _predict(self, rows: Array, mirrorings: Mirrorings) -> Array:
        """The answers for `rows`. Each is scored once, by one worker."""
        batches = self.feed.batches(in_batches(distributed.share(rows), mirrorings.batch_size(self.network)))
        with inference():
            own = [mirrorings.answers(self.network.eval(), images).cpu().numpy() for images in batches]
        parts = distributed.gather([row for answers in own for row in answers])
        return np.array([parts[index % len(parts)][index // len(parts)] for index in range(len(rows))])

    def _finish(self, history: History, held_out: Array) -> None:
        self.work.check()
        write_curves(self.work, self.number, history)
        files = {}
        if self.job.keep_weights:
            name, data = weights_name(self.number), save(weights_of(self.network))
            self.work.write(name, data)
            files[name] = StoredFile.of(data)
        epoch = _best_epoch(history) if self.picks_epoch else len(history)
        cost = time.monotonic() - self.started, hardware(self.device, distributed.size(), self.stepper.half)
        RoundResult(TrainedModel(epoch=epoch, history=history), held_out, files, *cost).save(
            self.work, self.number
        )

    def _note_progress(self, epochs: int) -> None:
        is_due = epochs == self.settings.epochs or time.monotonic() - self._noted > SECONDS_BETWEEN_LINES
        if distributed.rank() == 0 and is_due:
            self.work.save(SHARE_DONE, (self.number + epochs / self.settings.epochs) / len(self.job.rounds))
            self._noted = time.monotonic()

    def _say(self, text: str) -> None:
        if distributed.rank() == 0:
            log.info(f"Model {self.number + 1} of {len(self.job.rounds)}, {text}")


def _best_epoch(history: History) -> int:
    return 1 + int(np.argmin([epoch["val_loss"] for epoch in history]))

"""Train many settings side by side. Each is an ordinary run in its own folder, so they resume as runs do."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from vox2d.dataset.reader import Dataset
from vox2d.errors import DatasetUpdated
from vox2d.models.infer import default_device
from vox2d.models.run import Run, RunRecord, open_run
from vox2d.models.score_text import score_title
from vox2d.progress import duration, log
from vox2d.runtime.engines import Engine, choose_engine, open_engine
from vox2d.runtime.engines.workers import TRAINING_BYTES, usable_cores, usable_workers
from vox2d.runtime.state import load_state
from vox2d.runtime.work_folder import WorkFolder
from vox2d.settings import TrainSettings
from vox2d.storage import Folder
from vox2d.train.job import SHARE_DONE, Diverged
from vox2d.train.pipeline import train_model
from vox2d.train.plan import TrainingPlan

DIVERGED = "diverged"  # the part of the state that marks such trials
SECONDS_BETWEEN_ESTIMATES = 30


class Trial(NamedTuple):
    settings: TrainSettings
    cost: float  # pixels that pass through a network: enough to order trials and to guess the time left

    @classmethod
    def of(cls, plan: TrainingPlan) -> Trial:
        pixels = math.prod(plan.takes.fit.padded) if plan.takes and plan.takes.fit else 0
        return cls(plan.settings, pixels * plan.settings.epochs * sum(len(one.train) for one in plan.rounds))


@contextmanager
def trial_engine(
    name: str | None, address: str | None, workers: int | None, gpu: bool | None, per_gpu: int
) -> Iterator[tuple[Engine, int]]:
    """An engine on which `per_gpu` trials share a GPU, and the cores that they share, if this machine's."""
    if (name := choose_engine(name, workers)) != "ray":
        cores = (workers or usable_cores()) * (name == "local")
        if name == "local" and not workers:
            workers = min(
                usable_workers(TRAINING_BYTES), per_gpu if default_device(gpu).type == "cuda" else cores
            )
        with open_engine(name, address, workers) as engine:
            yield engine, cores
        return
    from vox2d.runtime.engines.ray import connect
    from vox2d.runtime.engines.ray_resources import usable_gpus, wait_for_nodes

    with connect(address, workers) as ray_engine:
        gpu = usable_gpus() > 0 if gpu is None else gpu
        wait_for_nodes(1, {"CPU": 1, "GPU": 1} if gpu else {"CPU": 1}, ray_engine.own)
        ray_engine.gpu_share = 1 / per_gpu if gpu else 0
        yield ray_engine, 0


@dataclass(frozen=True)
class Trials:
    dataset: Dataset
    work: WorkFolder
    weights: str | None
    gpu: bool | None
    cores: int
    keep_weights: bool = True
    shows_scores: bool = True

    def finish(self, engine: Engine, trials: Mapping[str, Trial], later: float = 0) -> dict[str, Run | None]:
        """Each trial's run, or None where it diverged. `later` is the cost of any that will follow."""
        waiting = sorted((name for name in trials if not self._is_over(name)), key=lambda n: -trials[n].cost)
        if waiting:
            log.info(f"Runs to train: {len(waiting):,} of {len(trials):,}")
            # Finished ones count too: with more threads, a resumed trial would round differently.
            threads = max(1, self.cores // (sum(trial.cost > 0 for trial in trials.values()) or 1))
            tasks = [(name, trials[name].settings, threads) for name in waiting]
            worker = replace(self, dataset=Dataset(self.dataset.folder, self.dataset.record))  # not its table
            with self._telling_time_left({name: trials[name].cost for name in waiting}, later):
                engine.map(worker._train, tasks, "Trained", largest_batch=1)
            if self.dataset.successor() is not None:
                raise DatasetUpdated(
                    "the dataset was updated during the training. Start again, in a new folder"
                )
        return {name: None if self._diverged(name) else open_run(self.work / name) for name in trials}

    def _train(self, task: tuple[str, TrainSettings, int]) -> None:
        name, settings, threads = task
        if self.dataset.successor() is not None:
            return
        torch.set_num_threads(threads)
        level = log.level
        log.setLevel(logging.WARNING)
        try:
            scores = train_model(
                self.dataset.folder.url,
                self.work / name,
                settings,
                engine="local",
                gpu=self.gpu,
                weights=self.weights,
                keep_weights=self.keep_weights,
            ).scores
        except Diverged:
            self.work.save(f"{DIVERGED}/{name}", True)
            return
        finally:
            log.setLevel(level)
        if self.shows_scores and (score := scores.value(scores.main_score)) is not None:
            log.info(f"{name}: {score_title(scores.main_score)} {score:.3f}")

    def _diverged(self, name: str) -> bool:
        return bool(self.work.load(f"{DIVERGED}/{name}"))

    def _is_over(self, name: str) -> bool:
        return self._diverged(name) or RunRecord.is_finished_in(Folder(self.work / name))

    @contextmanager
    def _telling_time_left(self, costs: Mapping[str, float], later: float) -> Iterator[None]:
        def done() -> float:
            shares = (load_state(Folder(self.work / name), SHARE_DONE) or 0 for name in costs)
            return sum(share * cost for share, cost in zip(shares, costs.values(), strict=True))

        def tell() -> None:
            with suppress(OSError):  # the trials will report a store that stays down
                started, first, total = time.monotonic(), done(), sum(costs.values()) + later
                while not stop.wait(SECONDS_BETWEEN_ESTIMATES):
                    if first < (now := done()) < total:
                        left = (total - now) * (time.monotonic() - started) / (now - first)
                        log.info(f"{now / total:.0%} done; about {duration(left)} left")

        stop = threading.Event()
        (thread := threading.Thread(target=tell, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

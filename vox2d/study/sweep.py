"""A grid of settings, chosen without the test fold and then scored on it once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Unpack

from vox2d.dataset.reader import Dataset, open_dataset
from vox2d.errors import Refused, some
from vox2d.keywords import TrainKeywords
from vox2d.models.metrics import Metrics
from vox2d.models.results import METRICS
from vox2d.models.run import CHOSEN
from vox2d.models.targets import Classes
from vox2d.records import ChecksummedRecord
from vox2d.report.methods import held_out, methods
from vox2d.report.results import json_bytes
from vox2d.report.run import run_report
from vox2d.runtime.engines import choose_engine
from vox2d.runtime.engines.workers import PROCESSES_PER_GPU
from vox2d.runtime.work_folder import claim, output_folder
from vox2d.settings import TrainSettings
from vox2d.storage import Folder, Location
from vox2d.study.grid_results import GridResults
from vox2d.study.trials import Trial, Trials, trial_engine
from vox2d.train.job import FIRST_WEIGHTS, Diverged, shared_weights
from vox2d.train.plan import plan_training
from vox2d.transforms import transform_for

Grid = Mapping[str, Sequence[Any]]

PAPER_GRID: Grid = {
    "batch_size": (16, 32),
    "drop_factor": (0.2, 0.4, 0.6, 0.8),
    "optimizer": ("adam", "sgdm", "rmsprop"),
    "learning_rate": (1e-3, 1e-4),
}
MOST_TRIALS = 10_000
_PROTOCOL = ("target", "cv", "test_folds", "val_folds", "locked_folds", "positive", "resamples")


class SweepRecord(ChecksummedRecord):
    FILE = "sweep.json"
    KIND = "sweep"

    settings: dict[str, Any]
    grid: dict[str, list[Any]]
    dataset_checksum: str

    def request(self) -> list[Any]:
        return [
            TrainSettings.taken_from(self.settings).plain() | {"compile": None},  # it decides only the speed
            list(self.grid.items()),
            self.dataset_checksum,
        ]


@dataclass(frozen=True)
class Sweep:
    folder: Folder
    results: dict[str, Any]  # as in metrics.json

    def __str__(self) -> str:
        return f"{GridResults(**self.results)}\nReport: {self.folder.url}/report.html"


def sweep_settings(
    dataset: Location,
    run: Location,
    settings: TrainSettings | None = None,
    *,
    grid: Grid | None = None,
    transform: str | None = None,
    engine: str | None = None,
    address: str | None = None,
    gpu: bool | None = None,
    trials_per_gpu: int = PROCESSES_PER_GPU,
    weights: Location | None = None,
    **options: Unpack[TrainKeywords],
) -> Sweep:
    """Cross-validate every cell of a grid without the test folds, then score the best on those.

    Args:
        dataset: A folder or a URL.
        run: A new folder, or a sweep to finish.
        grid: The values to try for each setting. By default the 3t2FTS paper's.
        engine: "local" or "ray". By default Ray inside a Ray job or with an `address`, and else local.
        trials_per_gpu: How many trials share a GPU.
        settings, transform, address, gpu, weights, options: As for `train_model`.

    Example:
        >>> grid = {"learning_rate": [1e-3, 1e-4]}
        >>> sweep_settings("datasets/mine", "runs/grid", grid=grid).results["best"]  # doctest: +SKIP
        {'learning_rate': 0.001}
    """
    engine = choose_engine(engine or ("ray" if address else None), None, ("local", "ray"))
    if address and engine == "local":
        raise Refused("--address needs --engine ray")
    data, folder = open_dataset(dataset), output_folder(run)
    base = TrainSettings.of(settings, **options)
    base = TrainSettings.of(base, transform=transform or base.transform).with_test_folds()
    axes = _axes(grid, base, data)
    cells = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    planned = {f"trials/{n:04}": _trial(base, cell, data, bool(weights)) for n, cell in enumerate(cells)}
    first = transform_for(base.transform or data.transform_name(None), data.record.settings)
    record = SweepRecord(
        settings=base.with_defaults(first.training).plain(), grid=axes, dataset_checksum=data.record.identity
    )
    if trials_per_gpu < 1:
        raise Refused("--trials-per-gpu must be at least 1")
    with claim(folder, "sweep") as work:
        if work.has(record.FILE) and SweepRecord.read(work).request() != record.request():
            raise Refused(
                f"{folder.url} holds a sweep with another grid, dataset or settings. Choose a new folder"
            )
        with trial_engine(engine, address, None, gpu, trials_per_gpu) as (pool, cores):
            work.check_shared(pool)
            work.write(record.FILE, record.to_bytes())
            trials = Trials(data, work, shared_weights(work, weights), gpu, cores)
            runs = replace(trials, keep_weights=False).finish(pool, planned)
            metrics = [None if one is None else one.scores for one in runs.values()]
            best = max(range(len(cells)), key=lambda number: _rank(metrics[number]))
            if (optimistic := metrics[best]) is None:
                raise Diverged("training diverged under every setting. Try lower learning rates")
            val_folds = base.val_folds if data.record.own_splits else ()
            chosen = TrainSettings.of(base, **cells[best], cv=None, val_folds=val_folds)
            if (final := trials.finish(pool, {CHOSEN: Trial(chosen, 1)})[CHOSEN]) is None:
                raise Diverged("training diverged under the best setting too. Try lower learning rates")
        accuracies = [None if found is None else found.value("accuracy") for found in metrics]
        results = GridResults(
            grid=axes, accuracies=accuracies, best=cells[best], optimistic=optimistic, chosen=final.scores
        )
        work.clear(FIRST_WEIGHTS)
        work.write(METRICS, json_bytes(results.plain()))
        predictions = final.predictions.to_pylist()
        scoring = f"{results.in_words()} {held_out(final.record, final.scores)}"
        values = {"grid": results.section(), "methods": methods(final.record, final.scores, scoring)}
        run_report(final.record, final.scores, predictions, "sweep.html", **values).write(work)
    return Sweep(folder, results.plain())


def _rank(metrics: Metrics | None) -> tuple[float, float]:
    return (-1, -1) if metrics is None else (metrics.value("accuracy") or 0, metrics.value("auc") or 0)


def _axes(grid: Grid | None, base: TrainSettings, dataset: Dataset) -> dict[str, list[Any]]:
    if grid is None:
        grid = PAPER_GRID
        if transform_for(
            base.transform or dataset.transform_name(None), dataset.record.settings
        ).unscaled_rows:
            grid = {"normalize": ("none", "minmax", "zscore"), **grid}
    if fixed := [name for name in grid if name in _PROTOCOL]:
        raise Refused(f"{some(fixed)} decides how cells are scored, so it cannot be an axis of the grid")
    if not grid or not 0 < math.prod(map(len, grid.values())) <= MOST_TRIALS:
        raise Refused(f"a grid has from 1 to {MOST_TRIALS:,} cells")
    return {
        name: list(dict.fromkeys(getattr(TrainSettings.of(**{name: value}), name) for value in values))
        for name, values in grid.items()
    }


def _trial(base: TrainSettings, cell: dict[str, Any], dataset: Dataset, own_weights: bool) -> Trial:
    """Refuses now what would fail in the trial."""
    protocol: dict[str, Any] = {"cv": base.cv or 2}
    if dataset.record.own_splits:
        protocol = {"test_folds": base.val_folds, "val_folds": ()}
    locked = (*base.locked_folds, *base.test_folds)
    plan = plan_training(
        dataset, TrainSettings.of(base, **cell, **protocol, locked_folds=locked), own_weights=own_weights
    )
    if not isinstance(plan.target, Classes):
        raise Refused(
            f"a sweep ranks settings by accuracy, so it needs classes, and {base.target} holds numbers"
        )
    return Trial.of(plan)

"""A grid of settings on Ray Tune, chosen without the test fold and then scored on it once."""

import io
import json
import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import product
from tempfile import TemporaryDirectory
from typing import Any

from vox2d.build.engines import lasting_folder
from vox2d.build.engines.ray_session import ray_session
from vox2d.build.lease import lease
from vox2d.build.staging import BUILD, Staging
from vox2d.dataset.reader import Dataset, open_dataset
from vox2d.dataset.record import Sealed
from vox2d.errors import Refused, Vox2dError, some
from vox2d.progress import log
from vox2d.report.run import sweep_page
from vox2d.report.scores import sweep_text
from vox2d.settings import TrainSettings
from vox2d.storage import Folder, Location, absolute
from vox2d.train.loop import Diverged
from vox2d.train.network import check_model
from vox2d.train.pipeline import has_unscaled_rows, settled, train_model
from vox2d.train.rounds import plan_rounds
from vox2d.train.run import RunRecord, open_run

PAPER_GRID: dict[str, Sequence[Any]] = {
    "batch_size": (16, 32),
    "drop_factor": (0.2, 0.4, 0.6, 0.8),
    "optimizer": ("adam", "sgdm", "rmsprop"),
    "learning_rate": (1e-3, 1e-4),
}
MOST_TRIALS = 10_000
_PROTOCOL = ("cv", "test_folds", "val_folds", "locked_folds", "positive", "resamples")


class SweepRecord(Sealed):
    FILE = "sweep.json"
    KIND = "sweep"

    settings: TrainSettings
    grid: dict[str, list[Any]]
    dataset_checksum: str


@dataclass(frozen=True)
class Sweep:
    folder: Folder
    results: dict[str, Any]  # as in metrics.json

    def __str__(self) -> str:
        return f"{sweep_text(self.results)}\nReport: {self.folder.url}/report.html"


def sweep_settings(
    dataset: Location,
    run: Location,
    settings: TrainSettings | None = None,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    address: str | None = None,
    gpu: bool | None = None,
    trials_per_gpu: int = 4,
    weights: Location | None = None,
    **options: Any,
) -> Sweep:
    """Cross-validate every cell of `grid` without the test folds, then score the best on those."""
    data, folder = open_dataset(dataset), lasting_folder(run)
    base = TrainSettings.of(settings, **options)
    axes = _axes(grid, base, data)
    cells = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    trials = {f"trials/{n:04}": _trial_settings(base, cell, data) for n, cell in enumerate(cells)}
    record = SweepRecord(settings=base, grid=axes, dataset_checksum=data.record.checksum)
    if folder.has(record.FILE) and folder.read(record.FILE) != record.to_bytes():
        raise Refused(
            f"{folder.url} holds a sweep with another grid, dataset or settings. Choose a new folder"
        )
    if not folder.has(record.FILE) and not folder.is_empty(but=BUILD):
        raise Refused(f"{folder.url} is not empty and is not a vox2d sweep. Choose a new or empty folder")
    if trials_per_gpu < 1:
        raise Refused("--trials-per-gpu must be at least 1")
    tuner = _Trials(data.folder.url, folder, absolute(weights) if weights else None, gpu, trials_per_gpu)
    with lease(folder) as held, ray_session(address) as own:
        from vox2d.build.engines.ray import RayEngine

        held.check_shared(RayEngine(None, own))
        folder.write(record.FILE, record.to_bytes())
        metrics = tuner.finish(trials)
        accuracies = [found["accuracy"] if found else None for found in metrics]
        best = max(range(len(cells)), key=lambda n: (accuracies[n] or 0, (metrics[n] or {}).get("auc") or 0))
        val_folds = base.val_folds if data.record.own_splits else ()
        chosen = TrainSettings.of(base, **cells[best], cv=None, val_folds=val_folds)
        if metrics[best] is None or (final := tuner.finish({"chosen": chosen})[0]) is None:
            raise Diverged("training diverged under the best setting too. Try lower learning rates")
        results = {
            "grid": axes,
            "accuracies": accuracies,
            "best": cells[best],
            "optimistic": metrics[best],
            "chosen": final,
        }
        folder.write("metrics.json", json.dumps(results, indent=1).encode())
        folder.write("report.html", sweep_page(results, open_run(folder / "chosen").predictions.to_pylist()))
    return Sweep(folder, results)


def _axes(
    grid: Mapping[str, Sequence[Any]] | None, base: TrainSettings, dataset: Dataset
) -> dict[str, list[Any]]:
    if grid is None:
        unscaled = has_unscaled_rows(dataset, base.transform)
        grid = ({"normalize": ("none", "minmax", "zscore")} if unscaled else {}) | PAPER_GRID
    if fixed := [name for name in grid if name in _PROTOCOL]:
        raise Refused(f"{some(fixed)} decides how cells are scored, so it cannot be an axis of the grid")
    if not grid or not 0 < math.prod(map(len, grid.values())) <= MOST_TRIALS:
        raise Refused(f"a grid has from 1 to {MOST_TRIALS:,} cells")
    return {
        name: list(dict.fromkeys(getattr(TrainSettings.of(**{name: value}), name) for value in values))
        for name, values in grid.items()
    }


def _trial_settings(base: TrainSettings, cell: dict[str, Any], dataset: Dataset) -> TrainSettings:
    protocol: dict[str, Any] = {"cv": base.cv or 2}
    if dataset.record.own_splits:
        protocol = {"test_folds": base.val_folds, "val_folds": ()}
    locked = (*base.locked_folds, *base.test_folds)
    settings = settled(TrainSettings.of(base, **cell, **protocol, locked_folds=locked), dataset)
    check_model(settings.model)
    plan_rounds(dataset, settings)  # refuses now what would fail in every trial
    return settings


@dataclass(frozen=True)
class _Trials:
    """Each trial is an ordinary run in its own folder, so a sweep resumes as runs do."""

    dataset: str
    folder: Folder
    weights: str | None
    gpu: bool | None
    per_gpu: int

    def finish(self, trials: Mapping[str, TrainSettings]) -> list[dict[str, Any] | None]:
        """Each trial's metrics, or None where it diverged."""
        if waiting := [name for name in trials if not self._is_over(name)]:
            log.info(f"Running {len(waiting):,} of {len(trials):,} trials")
            errors = self._tune({name: trials[name] for name in waiting})
            if failed := [name for name in waiting if not self._is_over(name)]:
                cause = str(errors[0]).strip().splitlines()[-1] if errors else "it was stopped"
                raise Vox2dError(f"{some(failed)} failed: {cause}. The same command goes on from here")
        return [None if self._diverged(name) else open_run(self.folder / name).metrics for name in trials]

    def _tune(self, trials: Mapping[str, TrainSettings]) -> list[Exception]:
        import ray
        from ray import tune

        gpu = bool(ray.cluster_resources().get("GPU")) if self.gpu is None else self.gpu
        resources = {"cpu": 1, "gpu": 1 / self.per_gpu if gpu else 0}
        logging.getLogger("ray.tune").setLevel(logging.ERROR)
        # Tune's banner would send users to results in the scratch folder.
        with TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
            tuner = tune.Tuner(
                tune.with_resources(
                    lambda config: self._train(config["name"], trials[config["name"]]), resources
                ),
                param_space={"name": tune.grid_search(list(trials))},
                tune_config=tune.TuneConfig(reuse_actors=True),
                run_config=tune.RunConfig(
                    storage_path=scratch, verbose=0, failure_config=tune.FailureConfig(2)
                ),
            )
            return tuner.fit().errors

    def _train(self, name: str, settings: TrainSettings) -> None:
        log.setLevel(logging.WARNING)
        run = self.folder / name
        try:
            done = train_model(
                self.dataset,
                run,
                settings,
                engine="local",
                weights=self.weights,
                keep_weights=name == "chosen",
            )
            log.warning(f"{name}: accuracy {done.metrics['accuracy']:.1%}")
        except Diverged:
            Staging(Folder(run)).save("diverged", True)

    def _diverged(self, name: str) -> bool:
        return bool(Staging(Folder(self.folder / name)).load("diverged"))

    def _is_over(self, name: str) -> bool:
        folder = Folder(self.folder / name)
        return self._diverged(name) or (folder.has(RunRecord.FILE) and bool(RunRecord.read(folder).files))

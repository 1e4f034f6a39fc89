"""A whole run: settle the settings, train each model, score, report."""

import json
from typing import Any

import numpy as np

from vox2d import __version__
from vox2d.build.engines import choose_engine, lasting_folder
from vox2d.build.lease import lease
from vox2d.build.staging import BUILD, Staging
from vox2d.dataset.reader import Dataset, open_dataset
from vox2d.dataset.record import Stored
from vox2d.dataset.table import to_parquet
from vox2d.errors import Refused, some
from vox2d.progress import log
from vox2d.report.run import run_page
from vox2d.settings import TrainSettings
from vox2d.storage import Folder, Location, absolute, sha256
from vox2d.train.evaluation import evaluate
from vox2d.train.infer import default_device
from vox2d.train.loop import Job, train_rounds
from vox2d.train.network import Network, read_weights
from vox2d.train.rounds import Round, plan_rounds
from vox2d.train.run import METRICS, PREDICTIONS, Run, RunRecord, Seen, open_run
from vox2d.transforms import LAYOUTS

_DISEASE = ("HGG", "malignant")


def train_model(
    dataset: Location,
    run: Location,
    settings: TrainSettings | None = None,
    *,
    engine: str | None = None,
    address: str | None = None,
    workers: int | None = None,
    gpu: bool | None = None,
    weights: Location | None = None,
    keep_weights: bool = True,
    checkpoint_seconds: float = 60,
    **options: Any,
) -> Run:
    """Train on `dataset` and score on patients that the model never saw, or finish the run in `run`.

    `options` are fields of TrainSettings.
    """
    engine = choose_engine(engine, workers, ("local", "ray"))
    if engine == "local" and (address or (workers or 1) > 1):
        raise Refused("several workers and --address need --engine ray")
    data, folder = open_dataset(dataset), lasting_folder(run)
    settings = settled(TrainSettings.of(settings, **options), data)
    rounds, start = plan_rounds(data, settings), absolute(weights) if weights else None
    record = _record(data, settings, rounds, start)
    if _is_finished(folder, record):
        log.info("This run is already finished")
        return open_run(folder.url)
    Network(settings, record.image, len(data.classes), settings.pretrained, start)  # refuses before any work
    with lease(folder) as held:
        if _is_finished(folder, record):  # another job may have come in between
            return open_run(folder.url)
        folder.write(RunRecord.FILE, record.to_bytes())
        job = Job(data, held, settings, rounds, start, keep_weights, checkpoint_seconds)
        try:
            _train(job, engine, address, workers, gpu)
        except Exception:
            if held.is_held() and not folder.files("tensorboard"):  # nothing is saved, so free the folder
                folder.remove(RunRecord.FILE)
            raise
        _finish(job, record)
    return open_run(folder.url)


def _train(job: Job, engine: str, address: str | None, workers: int | None, gpu: bool | None) -> None:
    if engine == "ray":
        from vox2d.train.ray_train import train_on_ray

        train_on_ray(job, address, workers, gpu)
    else:
        device = default_device(gpu)
        log.info(f"Training {job.settings.model} on {job.settings.transform} images, on {device}")
        train_rounds(job, device)


def settled(settings: TrainSettings, dataset: Dataset) -> TrainSettings:
    """The settings with the dataset's defaults filled in. Refuses those that do not suit it."""
    transform, classes = dataset.images(settings.transform).name, dataset.classes
    if settings.normalize != "none" and not has_unscaled_rows(dataset, transform):
        raise Refused("--normalize is for 2D-ID images that were built with --normalize none")
    if settings.average_mirrors and transform not in LAYOUTS:
        raise Refused(f"--average-mirrors is for {some(LAYOUTS)}, not {transform}")
    if settings.positive and settings.positive not in classes:
        raise Refused(f"--positive must be one of {some(classes)}")
    usual = max(classes, key=lambda name: (name in _DISEASE, name)) if len(classes) == 2 else None
    return TrainSettings.of(settings, transform=transform, positive=settings.positive or usual)


def has_unscaled_rows(dataset: Dataset, transform: str | None) -> bool:
    return dataset.images(transform).name == "2did" and dataset.record.settings.normalize == "none"


def _record(dataset: Dataset, settings: TrainSettings, rounds: list[Round], weights: str | None) -> RunRecord:
    if weights and not settings.pretrained:
        raise Refused("--weights and --no-pretrained contradict each other")

    def seen(column: str, one: Round) -> list[str]:
        if column not in dataset.table.column_names:
            return []
        return sorted(set(dataset.column(column)[np.r_[one.train, one.val]]) - {None})

    return RunRecord(
        vox2d_version=__version__,
        settings=settings,
        start_weights=sha256(read_weights(weights)) if weights else None,
        dataset_checksum=dataset.record.checksum,
        dataset_settings=dataset.record.settings,
        classes=dataset.classes,
        channels=dataset.record.channels,
        ct=dataset.record.ct,
        image=dataset.images(settings.transform).kind,
        training=[Seen(patients=seen("patient", one), scans=seen("scan_id", one)) for one in rounds],
        files={},
    )


def _is_finished(folder: Folder, record: RunRecord) -> bool:
    """Refuses a folder that holds anything but this very run."""
    if not folder.has(RunRecord.FILE):
        if (
            not folder.is_empty(but=BUILD)
            or Staging(folder).load("round-0")
            or folder.files(f"{BUILD}/cases")
        ):
            raise Refused(f"{folder.url} is not empty and is not a vox2d run. Choose a new or empty folder")
        return False
    old = RunRecord.read(folder)
    changes = record.settings.changes_from(old.settings)
    changes += ["the dataset"] * (old.dataset_checksum != record.dataset_checksum)
    changes += ["the first weights"] * (old.start_weights != record.start_weights)
    if changes:
        raise Refused(
            f"{folder.url} holds a run with other settings ({'; '.join(changes)}). Choose a new folder"
        )
    return bool(old.files)


def _finish(job: Job, record: RunRecord) -> None:
    folder = job.lease.folder
    results = [Staging(folder).load(f"round-{number}") for number in range(len(job.rounds))]
    predictions, metrics = evaluate(job.dataset, job.settings, job.rounds, results)
    job.lease.check()
    files = {name: Stored(**stored) for result in results for name, stored in result["files"].items()}
    files[PREDICTIONS] = Stored.write(folder, PREDICTIONS, to_parquet(predictions, first=()))
    files[METRICS] = Stored.write(folder, METRICS, json.dumps(metrics, indent=1).encode())
    folder.write("report.html", run_page(job.settings, metrics, predictions))
    folder.write(RunRecord.FILE, record.model_copy(update={"files": files}).to_bytes())

"""A whole run: settle the settings, train each model, score, report."""

import time
from collections.abc import Sequence
from typing import Unpack

import numpy as np

from vox2d.dataset.reader import Dataset, open_dataset
from vox2d.errors import Refused
from vox2d.evaluate.held_out import held_out
from vox2d.evaluate.rounds import protocol
from vox2d.keywords import TrainKeywords
from vox2d.models.infer import default_device
from vox2d.models.linear import BASELINES, LINEAR_MODELS, STORED_BASELINES
from vox2d.models.run import Run, RunRecord, open_run
from vox2d.progress import log
from vox2d.records import StoredFile
from vox2d.report.results import write_results
from vox2d.report.run import run_report
from vox2d.runtime.engines import choose_engine
from vox2d.runtime.state import STATE
from vox2d.runtime.work_folder import WorkFolder, claim, output_folder, refuse_foreign
from vox2d.settings import TrainSettings
from vox2d.storage import Folder, Location, absolute
from vox2d.train.job import PROGRESS, Job, RoundResult
from vox2d.train.loop import train_rounds
from vox2d.train.plan import TrainingPlan, plan_training
from vox2d.train.record import differences, new_record
from vox2d.transforms import AbsentTransform, TransformLike


def train_model(
    dataset: Location,
    run: Location,
    settings: TrainSettings | None = None,
    *,
    transform: str | TransformLike | None = None,
    engine: str | None = None,
    address: str | None = None,
    workers: int | None = None,
    gpu: bool | None = None,
    weights: Location | None = None,
    keep_weights: bool = True,
    checkpoint_seconds: float = 60,
    **options: Unpack[TrainKeywords],
) -> Run:
    """Train on a dataset and score on patients that the model never saw, or finish a stopped run.

    Args:
        dataset: A folder or a URL.
        run: A new folder, or a run to finish.
        settings: Settings as one object. Keywords change it.
        transform: The images to train on; by default the dataset's first. For your own transform, pass
            its object, so that its augmentation is used.
        engine: "local" or "ray". By default Ray inside a Ray job, and else local.
        address: A running Ray cluster to join.
        workers: Ray Train's workers. By default one for each GPU, or one.
        gpu: Whether to use GPUs. By default, if there is one.
        weights: A folder or URL with timm's model.safetensors, in place of a download.
        keep_weights: Whether to store the trained models.
        checkpoint_seconds: The least time between checkpoints.
        options: Any further setting, such as `model`, `epochs` or `cv`.

    Example:
        >>> run = train_model("datasets/mine", "runs/short", model="resnet18", pretrained=False, epochs=1)
        >>> run.metrics["baselines"].keys() >= {"majority", "size_only"}
        True
    """
    engine = choose_engine(engine, workers, ("local", "ray"))
    if engine == "local" and (address or (workers or 1) > 1):
        raise Refused("several workers and --address need --engine ray")
    data, folder = open_dataset(dataset), output_folder(run)
    plan = plan_training(data, TrainSettings.of(settings, **options), transform, own_weights=bool(weights))
    first_weights = absolute(weights) if weights else None
    record = new_record(data, plan, first_weights)
    refuse_foreign(folder, "run")
    if _is_finished(folder, record):
        log.info("This run is already finished")
        return open_run(folder.url)
    if isinstance(plan.transform, AbsentTransform) and plan.settings.augment:
        log.info(f"{plan.transform.name} is augmented only if you pass its object to train_model")
    plan.fetch_weights(first_weights)
    with claim(folder, "run") as work:
        if _is_finished(folder, record):  # another job may have come in between
            return open_run(folder.url)
        if is_new := not work.has(RunRecord.FILE):
            work.clear(PROGRESS)
        elif RunRecord.read(work).format_version == 1:
            log.warning("This run was begun by vox2d 0.1.0, which trained differently. It starts again")
            for name in work.files(STATE):
                if name.startswith((f"{STATE}/checkpoint-", f"{STATE}/round-")):
                    work.remove(name)
        work.write(RunRecord.FILE, record.to_bytes())
        results = []
        if plan.transform and plan.takes:
            parts = plan.settings, plan.transform, plan.target, plan.truth, plan.rounds, plan.takes
            job = Job(data, work, *parts, first_weights, keep_weights, checkpoint_seconds)
            try:
                _train(job, engine, address, workers, gpu)
            except Exception:
                if is_new and work.is_held() and not work.state_files(PROGRESS):
                    work.remove(RunRecord.FILE)  # nothing is saved, so free the folder
                    work.disown()
                raise
            results = [result for n in range(len(plan.rounds)) if (result := RoundResult.load(work, n))]
        _finish(data, work, plan, record, results)
    return open_run(folder.url)


def _train(job: Job, engine: str, address: str | None, workers: int | None, gpu: bool | None) -> None:
    if engine == "ray":
        from vox2d.train.ray_train import train_on_ray

        train_on_ray(job, address, workers, gpu)
    else:
        device = default_device(gpu)
        log.info(f"Training {job.settings.model} on {job.transform.name} images, on {device}")
        train_rounds(job, device)


def _is_finished(folder: Folder, record: RunRecord) -> bool:
    """Refuses a folder that holds another run."""
    if not folder.has(RunRecord.FILE):
        return False
    if changed := differences(old := RunRecord.read(folder), record):
        raise Refused(
            f"{folder.url} holds a run with other settings ({'; '.join(changed)}). Choose a new folder"
        )
    return bool(old.files)


def _finish(
    dataset: Dataset, work: WorkFolder, plan: TrainingPlan, record: RunRecord, results: Sequence[RoundResult]
) -> None:
    """A linear model has no `results`: it is fitted as one of the baselines."""
    settings, started = plan.settings, time.monotonic()
    rounds = [one for one in plan.rounds if one.seed == settings.seed]
    scorer, fitted, baselines = held_out(dataset, plan.target, plan.truth, rounds, settings.resamples)
    if results:
        by_seed = np.split(np.concatenate([result.answers for result in results]), settings.seeds)
    else:
        by_seed = [baselines[LINEAR_MODELS[settings.model]]]
    record = record.model_copy(
        update={
            "hardware": sorted({result.hardware for result in results}),
            "seconds": round(sum(result.seconds for result in results) or time.monotonic() - started, 2),
        }
    )
    metrics = scorer.metrics(
        by_seed,
        baselines,
        fitted,
        protocol=protocol(settings, rounds[0]),
        regions=dataset.region_kinds,
        models=[result.model for result in results],
    )
    work.check()
    work.write(BASELINES, stored := STORED_BASELINES.dump_json(fitted))
    files = {name: file for result in results for name, file in result.files.items()}
    predictions = scorer.predictions(np.mean(by_seed, axis=0))
    report = run_report(record, metrics, predictions)
    write_results(work, record, metrics, predictions, report, files | {BASELINES: StoredFile.of(stored)})

"""Run the training loop on Ray Train's workers."""

import logging
import secrets
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import ray
import torch
from ray.train import FailureConfig, LoggingConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.torch import config as torch_backend

from vox2d.errors import Refused, Vox2dError, counted
from vox2d.progress import log
from vox2d.runtime.engines.ray import RayEngine
from vox2d.runtime.engines.ray_resources import usable_gpus, wait_for_nodes
from vox2d.runtime.engines.ray_session import ray_session
from vox2d.runtime.engines.workers import usable_cores
from vox2d.train.job import FIRST_WEIGHTS, Diverged, Job, shared_weights
from vox2d.train.loop import train_rounds

RESTARTS = 5
STARTS = 120  # each waits a minute for workers that other jobs are using, or that were lost


def train_on_ray(job: Job, address: str | None, workers: int | None, gpu: bool | None) -> None:
    with ray_session(address, max(workers or 1, usable_cores())) as own, TemporaryDirectory() as scratch:
        job.work.check_shared(RayEngine(None, own))
        scaling = _scaling(workers, gpu, own)
        job = replace(job, weights=shared_weights(job.work, job.weights))
        trainer = TorchTrainer(
            _work,
            train_loop_config={"job": job, "gpu": scaling.use_gpu},
            scaling_config=scaling,
            torch_config=_OneMachine(folder=scratch) if own else None,
            # Checkpoints go to the run's own folder. A fresh name keeps Ray from resuming anything itself.
            run_config=RunConfig(  # type: ignore[call-arg]  # mypy sees Ray Train's old class
                name=f"vox2d-{secrets.token_hex(6)}",
                storage_path=scratch if own else gettempdir(),
                failure_config=FailureConfig(max_failures=RESTARTS, controller_failure_limit=STARTS),  # type: ignore[call-arg]
                logging_config=LoggingConfig(log_level="WARNING"),
            ),
        )
        logging.getLogger("ray.train").setLevel(logging.WARNING)
        try:
            trainer.fit()
        except TrainingFailedError as error:
            raise Vox2dError(
                f"training kept failing, or got no workers. The same command goes on from here.\n{error}"
            ) from None
    job.work.clear(FIRST_WEIGHTS)
    if stopped := job.work.load(f"stopped-{job.work.number}"):
        refused, message = stopped
        raise Refused(message) if refused else Diverged(message)


def _work(config: dict[str, Any]) -> None:
    job = config["job"]
    logging.getLogger("timm").setLevel(logging.WARNING)
    try:
        train_rounds(job, get_device() if config["gpu"] else torch.device("cpu"))
    except (Diverged, Refused) as error:
        # Every worker sees these at once, and a restart would only repeat them.
        job.work.save(f"stopped-{job.work.number}", [isinstance(error, Refused), str(error)])


def _scaling(workers: int | None, gpu: bool | None, own: bool) -> ScalingConfig:
    gpus = 0 if gpu is False else usable_gpus()
    if gpu and not gpus and (own or ray.cluster_resources().get("GPU")):
        raise Refused("a GPU was asked for, but PyTorch finds none that it can use")
    if gpu or gpus:
        workers, each = workers or max(1, gpus), {"GPU": 1.0, "CPU": 1.0}
        wait_for_nodes(workers, each, own)
        log.info(f"Training on {counted(workers, 'GPU worker')}")
        return ScalingConfig(num_workers=workers, use_gpu=True, resources_per_worker=each)
    wait_for_nodes(workers := workers or 1, {"CPU": 1}, own)
    log.info(f"Training on {counted(workers, 'CPU worker')}")
    nodes = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    cores = max(
        n for n in range(1, max(1, *nodes) + 1) if n == 1 or sum(size // n for size in nodes) >= workers
    )
    return ScalingConfig(num_workers=workers, resources_per_worker={"CPU": cores})


class _FileBackend(torch_backend._TorchBackend):
    def on_start(self, workers: Any, config: Any) -> None:
        backend = "nccl" if workers.get_resources_per_worker().get("GPU") else "gloo"
        meeting, count = f"file://{config.folder}/{secrets.token_hex(6)}", len(workers)
        workers.execute(torch_backend._set_torch_distributed_env_vars)
        join = torch_backend._setup_torch_process_group
        ray.get([workers.execute_single_async(n, join, backend, n, count, meeting) for n in range(count)])


@dataclass
class _OneMachine(TorchConfig):
    """Workers meet through a file. PyTorch's usual meeting port listens on every address."""

    folder: str = ""

    @property
    def backend_cls(self) -> type[_FileBackend]:
        return _FileBackend

"""Ray core tasks."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import (
    LocalRayletDiedError,
    NodeDiedError,
    ObjectLostError,
    OutOfMemoryError,
    WorkerCrashedError,
)
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from vox2d.runtime.engines.base import Engine
from vox2d.runtime.engines.ray_session import ray_session
from vox2d.runtime.engines.workers import WORKER_ENVIRONMENT, tasks_in_flight


@ray.remote(max_retries=0)  # the engine retries, so that it can tell which case kills its worker
def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


class RayEngine(Engine):
    lost_errors = (WorkerCrashedError, NodeDiedError, LocalRayletDiedError, ObjectLostError, OutOfMemoryError)

    def __init__(self, workers: int | None, own: bool) -> None:
        self._workers = workers or (int(ray.cluster_resources()["CPU"]) if own else None)
        self.own, self.gpu_share = own, 0.0  # of a GPU, for each task
        self._running: set[Any] = set()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._running.add(task := _call.options(num_gpus=self.gpu_share).remote(function, *arguments))
        future = task.future()
        future.add_done_callback(lambda _: self._running.discard(task))
        return future

    def window(self) -> int:
        return tasks_in_flight(self._workers, self.own, lambda: ray.cluster_resources().get("CPU", 0))

    def on_every_node[T](self, function: Callable[[], T]) -> list[T]:
        nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        strategies = [NodeAffinitySchedulingStrategy(node, soft=True) for node in nodes]
        task = _call.options
        return ray.get(
            [task(num_cpus=0, max_retries=3, scheduling_strategy=s).remote(function) for s in strategies]
        )

    def close(self) -> None:
        for task in list(self._running):
            ray.cancel(task, force=True)


@contextmanager
def connect(address: str | None, workers: int | None) -> Iterator[RayEngine]:
    with ray_session(address, workers, WORKER_ENVIRONMENT) as own:
        engine = RayEngine(workers, own)
        try:
            yield engine
        finally:
            engine.close()

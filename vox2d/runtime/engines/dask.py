"""A Dask cluster: one of our own on loopback, or one that is running."""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster

from vox2d.errors import Refused
from vox2d.runtime.engines.base import Engine
from vox2d.runtime.engines.workers import (
    CONVERTING_BYTES,
    WORKER_ENVIRONMENT,
    tasks_in_flight,
    usable_workers,
)

# Dask puts its workers' variables into this process's environment, and leaves them there.
_SET_BY_DASK = [
    *WORKER_ENVIRONMENT,
    *dask.config.get("distributed.nanny.pre-spawn-environ"),
    "PYTHONHASHSEED",
]


class DaskEngine(Engine):
    lost_errors = (KilledWorker, CancelledError)

    def __init__(self, client: Client, workers: int | None, own: bool) -> None:
        self._client, self._workers, self.own = client, workers, own
        self._executor = client.get_executor(pure=False)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        # Bound together, or Dask would search the arguments for tasks of its own and rebuild each tuple.
        return self._executor.submit(lambda: function(*arguments))

    def window(self) -> int:
        return tasks_in_flight(self._workers, self.own, lambda: sum(self._client.nthreads().values()))

    def on_every_node[T](self, function: Callable[[], T]) -> list[T]:
        return list(self._client.run(function).values())


@contextmanager
def connect(address: str | None, workers: int | None) -> Iterator[Engine]:
    with ExitStack() as stack:
        if not address:
            workers = workers or usable_workers(CONVERTING_BYTES)
            stack.callback(_restore, {name: os.environ.get(name) for name in _SET_BY_DASK})
            stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": WORKER_ENVIRONMENT}))
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=0,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",  # its health endpoint listens even without a dashboard
                scheduler_kwargs={"dashboard": False, "allowed_failures": 0},
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
        try:
            client = stack.enter_context(Client(address or cluster, timeout=15, set_as_default=False))
        except (OSError, ValueError) as error:
            raise Refused(f"no Dask scheduler answers at {address}: {error}") from None
        yield DaskEngine(client, workers, own=not address)


def _restore(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value

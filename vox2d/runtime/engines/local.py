"""Processes on this machine."""

import gc
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from typing import Any

from vox2d.errors import Refused
from vox2d.progress import track
from vox2d.runtime.engines.base import Engine
from vox2d.runtime.engines.batching import Batching
from vox2d.runtime.engines.workers import CONVERTING_BYTES, WORKER_ENVIRONMENT, usable_workers
from vox2d.runtime.spared_imports import are_imports_spared, spare_imports
from vox2d.storage import REQUESTS_AT_ONCE

BRIEF_THREADS, BRIEF_TASKS = 4, 24


class LocalEngine(Engine):
    lost_errors = (BrokenExecutor,)

    def __init__(self, workers: int | None) -> None:
        self._workers = workers
        self._pool: Any = None  # started on first use: a build with nothing to do needs none

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        # Unlike multiprocessing, loky neither forks nor runs the user's script again.
        from loky import ProcessPoolExecutor

        try:
            if self._pool:
                return self._pool.submit(function, *arguments)
        except BrokenExecutor:
            self.close()
        # loky replaces a worker that has grown, which is no news after a large scan or a training.
        warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while")
        self._pool = ProcessPoolExecutor(
            self._size(),
            initializer=_follow,
            initargs=(os.getpid(), gc.get_threshold(), are_imports_spared()),
            env=WORKER_ENVIRONMENT,
        )
        return self._pool.submit(function, *arguments)

    def window(self) -> int:
        return 2 * self._size()

    def _size(self) -> int:
        self._workers = self._workers or usable_workers(CONVERTING_BYTES)
        return self._workers

    def on_every_node[T](self, function: Callable[[], T]) -> list[T]:
        return [function()]

    def map[T](
        self,
        function: Callable[[Any], T],
        items: Sequence[Any],
        title: str,
        *,
        light: bool = False,
        **more: Any,
    ) -> list[T]:
        if not light:
            return super().map(function, items, title, **more)
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            return list(threads.map(function, items))

    def map_batches[T](
        self,
        function: Callable[[list[Any]], list[T]],
        items: Sequence[Any],
        title: str,
        batching: Batching,
        if_fatal: Callable[[Any], T] | None = None,
    ) -> Iterator[tuple[int, T]]:
        if self._pool or not batching.is_brief:
            return super().map_batches(function, items, title, batching, if_fatal)
        size = 1 + len(items) // BRIEF_TASKS
        batches = [list(items[first : first + size]) for first in range(0, len(items), size)]
        with ThreadPoolExecutor(min(self._size(), BRIEF_THREADS)) as threads:  # inflating lets go of the GIL
            results = chain.from_iterable(threads.map(function, batches))
            return enumerate(list(track(results, len(items), title)))

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)


@contextmanager
def connect(address: str | None, workers: int | None) -> Iterator[Engine]:
    if address:
        raise Refused("--address names a cluster. Add --engine ray or --engine dask")
    engine = LocalEngine(workers)
    try:
        yield engine
    finally:
        engine.close()


def _follow(driver: int, thresholds: tuple[int, int, int], imports_spared: bool) -> None:
    """Leave Ctrl-C to the driver, and do not outlive it even if it is killed."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.1)
        os._exit(1)

    gc.set_threshold(*thresholds)
    if imports_spared:
        spare_imports()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()

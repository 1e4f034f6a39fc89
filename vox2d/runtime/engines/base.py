"""What all engines share: a bound on tasks in flight, and what happens when a worker is lost."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Any

from vox2d.errors import Vox2dError
from vox2d.progress import log, track
from vox2d.runtime.engines.batching import LARGEST_BATCH, Batching
from vox2d.runtime.engines.workers import usable_memory

TRIES_ALONE = 2


class Engine(ABC):
    """Maps a function over items on some workers."""

    lost_errors: tuple[type[BaseException], ...]  # what a future raises when its worker dies
    own = True  # whether its workers are processes that vox2d started on this machine

    @abstractmethod
    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]: ...

    @abstractmethod
    def window(self) -> int:
        """How many tasks may be in flight now."""

    @abstractmethod
    def on_every_node[T](self, function: Callable[[], T]) -> list[T]: ...

    def map[T](
        self,
        function: Callable[[Any], T],
        items: Sequence[Any],
        title: str,
        *,
        light: bool = False,
        largest_batch: int = LARGEST_BATCH,
    ) -> list[T]:
        """`function` of each item, in order.

        `light` work is mostly waiting, and is not worth starting processes for.
        """
        batching = Batching(len(items), largest_batch)
        return in_order(self.map_batches(partial(_each, function), items, title, batching))

    def map_batches[T](
        self,
        function: Callable[[list[Any]], list[T]],
        items: Sequence[Any],
        title: str,
        batching: Batching,
        if_fatal: Callable[[Any], T] | None = None,
    ) -> Iterator[tuple[int, T]]:
        """Of a function of several items: each result as it comes, after its item's index.

        `if_fatal` answers for an item that keeps killing its worker.
        """
        return track(self._results(function, items, batching, if_fatal), len(items), title)

    def _results[T](
        self,
        function: Callable[[list[Any]], list[T]],
        items: Sequence[Any],
        batching: Batching,
        if_fatal: Callable[[Any], T] | None,
    ) -> Iterator[tuple[int, T]]:
        # A death takes other tasks with it, so nothing is blamed until it has died running alone.
        done, room = 0, usable_memory() if self.own and batching.sizes else math.inf
        singles: deque[int] = deque()
        suspects: list[int] = []
        flying: dict[Future[Any], Sequence[int]] = {}
        while done < len(items) or singles or flying:
            window = self.window()
            while len(flying) < window and (singles or done < len(items)):
                batch: Sequence[int] = [singles[0]] if singles else batching.starting_at(done, window)
                if flying and sum(map(batching.memory, [batch, *flying.values()])) > room:
                    break
                if singles:
                    singles.popleft()
                else:
                    done += len(batch)
                flying[self.submit(_run, function, [items[index] for index in batch])] = batch
            for future in wait(flying, timeout=5, return_when=FIRST_COMPLETED).done:
                batch = flying.pop(future)
                if (results := self._results_of(future)) is not None:
                    yield from zip(batch, results, strict=True)
                elif len(batch) > 1:
                    singles.extend(batch)
                else:
                    suspects.extend(batch)
        if suspects:
            log.warning(f"Workers were lost. Trying {len(suspects):,} of their tasks again, one at a time")
        for index in suspects:
            tries = (
                self._results_of(self.submit(_run, function, [items[index]])) for _ in range(TRIES_ALONE)
            )
            if results := next(filter(None, tries), None):
                yield index, results[0]
            elif if_fatal:
                yield index, if_fatal(items[index])
            else:
                raise Vox2dError("workers keep dying. Give them more memory, then run the same command again")

    def _results_of(self, future: Future[Any]) -> list[Any] | None:
        try:
            results = future.result()
        except self.lost_errors:
            return None
        if isinstance(results, Exception):
            raise results
        return results


def in_order[T](results: Iterable[tuple[int, T]]) -> list[T]:
    return [result for _, result in sorted(results, key=lambda pair: pair[0])]


def _each[T](function: Callable[[Any], T], batch: list[Any]) -> list[T]:
    return list(map(function, batch))


def _run[T](function: Callable[[list[Any]], list[T]], batch: list[Any]) -> list[T] | Exception:
    """The body of every task. Expected errors travel as values, so no engine wraps or retries them."""
    try:
        return function(batch)
    except (Vox2dError, OSError) as error:
        return error

"""Compressed images from a store, kept in a file that has no name and goes with its process."""

import mmap
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vox2d.progress import track

STEP_BYTES = 64 << 20


def spare_disk() -> int:
    """Several workers may each want as much."""
    return shutil.disk_usage(tempfile.gettempdir()).free // 8


@dataclass(frozen=True)
class Spool:
    data: bytes | mmap.mmap = b""
    places: dict[int, slice] = field(default_factory=dict)  # by row

    @classmethod
    def of(cls, rows: list[int], sizes: Sequence[int], fetch: Callable[[list[int]], list[bytes]]) -> Spool:
        ends = np.cumsum(sizes)
        steps = np.split(rows, np.flatnonzero(np.diff(ends // STEP_BYTES)) + 1)
        with tempfile.TemporaryFile() as file:
            for step in track(steps, len(steps), "Fetching"):
                file.writelines(fetch(step.tolist()))
            file.flush()
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        spans = map(slice, (ends - sizes).tolist(), ends.tolist(), strict=True)
        return cls(data, dict(zip(rows, spans, strict=True)))

    def chunks(self, rows: Iterable[int]) -> list[bytes] | None:
        """None unless it has them all."""
        try:
            return [self.data[self.places[row]] for row in rows]
        except KeyError:
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, ()  # a process that is spawned, not forked, reads the store

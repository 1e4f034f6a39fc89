"""Cases of one scan are converted one after another, so that each file of theirs is read once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from vox2d.formats.limits import unpacked_bytes
from vox2d.sources.case import Case
from vox2d.storage import fetched_ahead

LARGEST_GROUP = 64  # or an atlas that every case shares would keep all the work on one worker
FEW_FILES, AHEAD_BYTES = 12, 128 << 20

_last_read: ContextVar[dict[str, tuple[Any, Any]] | None] = ContextVar("last_read", default=None)


def by_scan[T](items: Iterable[T], case_of: Callable[[T], Case]) -> list[list[T]]:
    groups: dict[str | int, list[T]] = defaultdict(list)
    for number, item in enumerate(items):
        groups[case_of(item).scan or number].append(item)
    return [own[n : n + LARGEST_GROUP] for own in groups.values() for n in range(0, len(own), LARGEST_GROUP)]


@contextmanager
def sharing_files() -> Iterator[None]:
    token = _last_read.set({})
    try:
        yield
    finally:
        _last_read.reset(token)


def shared[T](role: str, key: Any, read: Callable[[], T]) -> T:
    """What was last read for this role, if `key` is the same. Only that is kept, since scans are large."""
    if (last := _last_read.get()) is None:
        return read()
    if role not in last or last[role][0] != key:
        last.pop(role, None)
        last[role] = key, read()
    return last[role][1]


def scan_bytes(cases: Sequence[Case]) -> int:
    """About how many the largest of these cases has, once unpacked."""
    return max(sum(map(unpacked_bytes, case.files.values())) for case in cases)


def reading_ahead(groups: Iterable[Sequence[Case]]) -> AbstractContextManager[None]:
    """Have their files fetched all at once, if they lie in a store. A DICOM series is not needed whole."""
    files = {
        file
        for group in groups
        for case in group
        if len(case.files) <= FEW_FILES
        for file in case.files.values()
    }
    fits = sum(file.size for file in files) <= AHEAD_BYTES
    return fetched_ahead([file.url for file in files] if fits else [])

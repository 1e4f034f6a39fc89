"""A list that keeps all but its first few items in a temporary file, so that a driver stays small."""

import pickle
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any

HELD = 4000  # the weight of the items that stay in memory


class Spilled[T](Sequence[T]):
    """Changing an item that was read from it need not change the list. One thread may use it at a time."""

    def __init__(self, items: Iterable[T] = (), weight: Callable[[T], float] = lambda _: 1) -> None:
        self._weight, self._room = weight, float(HELD)
        self._held: dict[int, T] = {}
        self._starts, self._end = array("q"), 0
        self._file: IO[bytes] | None = None
        for item in items:
            self.append(item)

    def append(self, item: T) -> None:
        self._starts.append(0)
        self[len(self) - 1] = item

    def __setitem__(self, index: int, item: T) -> None:
        self._room -= (weight := self._weight(item))
        if self._room >= 0 or not weight:
            self._held[index] = item
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        try:
            data = pickle.dumps(item)
        except pickle.PicklingError, AttributeError, TypeError:  # it holds a user's own object
            self._held[index] = item
            return
        self._held.pop(index, None)
        self._starts[index] = self._file.seek(self._end)
        self._end += self._file.write(data)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index := range(len(self))[index], range):
            return [self[number] for number in index]
        if index in self._held:
            return self._held[index]
        assert self._file is not None
        self._file.seek(self._starts[index])
        return pickle.load(self._file)

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return len(self._starts)

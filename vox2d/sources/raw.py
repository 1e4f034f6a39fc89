"""The user's raw files. Listing them and reading their headers is spread over the engine's workers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeVar

import msgpack

from vox2d.storage import File, Listing, list_folder, list_tree, sha256

T = TypeVar("T")
ENOUGH_FOLDERS = 16  # list level by level until there are this many folders to share out
FILES_PER_TASK = 128


class Mapper(Protocol):
    def map(
        self, function: Callable[[Any], T], items: Sequence[Any], title: str, *, light: bool = ...
    ) -> list[T]:
        """`function` of each item, in order."""


@dataclass
class Raw:
    url: str
    engine: Mapper
    labels: str | None = None
    annotations: str | None = None
    remembered: dict[str, Any] = field(default_factory=dict)  # headers that an earlier build read
    headers_read: dict[str, Any] = field(default_factory=dict)

    @property
    def files(self) -> list[File]:
        """Every file below RAW, sorted, without hidden files and archive litter."""
        return self._tree[0]

    @property
    def folders(self) -> list[str]:
        return self._tree[1]

    @cached_property
    def _tree(self) -> Listing:
        return self.tree(self.url)

    def tree(self, url: str) -> Listing:
        def visible(path: str) -> bool:
            return "/." not in path[len(url) :] and "/__MACOSX" not in path[len(url) :]

        files, level = list_folder(url)
        folders = []
        while level := list(filter(visible, level)):
            folders += level
            deep = len(level) >= ENOUGH_FOLDERS
            listings = self.engine.map(list_tree if deep else list_folder, level, "Listing", light=True)
            files += [file for found, _ in listings for file in found]
            level = [folder for _, found in listings for folder in found]
            if deep:
                folders += filter(visible, level)
                break
        return sorted(file for file in files if visible(file.url)), sorted(folders)

    def listings(self, folders: Sequence[str]) -> list[Listing]:
        return self.engine.map(list_folder, folders, "Listing", light=True)

    def headers(self, read: Callable[[list[File]], list[Any]], files: Iterable[File]) -> dict[File, Any]:
        """What `read` finds in each file, as plain values. Unchanged files are not read again."""
        groups: list[list[File]] = []
        for file in files:
            if not groups or len(groups[-1]) == FILES_PER_TASK or groups[-1][0].folder != file.folder:
                groups.append([])
            groups[-1].append(file)
        keyed = {sha256(msgpack.packb([read.__name__, group])): group for group in groups}
        new = [key for key in keyed if key not in self.remembered]
        found = self.engine.map(read, [keyed[key] for key in new], "Reading headers")
        known = self.remembered | dict(zip(new, found, strict=True))
        self.headers_read |= {key: known[key] for key in keyed}
        return {file: header for key in keyed for file, header in zip(keyed[key], known[key], strict=True)}

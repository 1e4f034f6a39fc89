"""The user's raw files. Listing them and reading their headers is spread over the engine's workers."""

import errno
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol

import msgpack

from vox2d.errors import some
from vox2d.progress import log
from vox2d.sources.label_table import LabelColumns
from vox2d.storage import File, Listing, list_folder, list_tree, sha256

ENOUGH_FOLDERS = 16  # list level by level until there are this many folders to share out
FILES_PER_TASK = 128
LOCKED_FOLDER = "a folder is locked; get permission to read it"
_LITTER = re.compile(r"/(\.|__MACOSX|lost\+found|System Volume Information|\$RECYCLE\.BIN)")


class Mapper(Protocol):
    def map[T](
        self, function: Callable[[Any], T], items: Sequence[Any], title: str, *, light: bool = ...
    ) -> list[T]:
        """`function` of each item, in order."""


@dataclass
class Raw:
    url: str
    engine: Mapper
    labels: str | None = None
    annotations: str | None = None
    label_columns: LabelColumns = field(default_factory=LabelColumns)
    remembered: dict[str, bytes] = field(default_factory=dict)  # headers that an earlier build read
    headers_read: dict[str, bytes] = field(default_factory=dict)
    locked: list[str] = field(default_factory=list)  # folders that a listing could not enter
    notes: list[str] = field(default_factory=list)  # what a source wants the user to know

    @property
    def files(self) -> list[File]:
        """Every file below RAW, sorted, without hidden files and archive litter."""
        return self._tree.files

    @property
    def folders(self) -> list[str]:
        return self._tree.folders

    @cached_property
    def _tree(self) -> Listing:
        return self.tree(self.url)

    def tree(self, url: str) -> Listing:
        def visible(path: str) -> bool:
            return not _LITTER.search(path, len(url))

        files, level, locked = list_folder(url)
        if locked:
            raise PermissionError(errno.EACCES, "you may not read this folder", url)
        folders = []
        while level := list(filter(visible, level)):
            folders += level
            deep = len(level) >= ENOUGH_FOLDERS
            listings = self.engine.map(list_tree if deep else list_folder, level, "Listing", light=True)
            files += [file for listing in listings for file in listing.files]
            locked += [folder for listing in listings for folder in listing.locked]
            level = [folder for listing in listings for folder in listing.folders]
            if deep:
                folders += filter(visible, level)
                break
        self.locked += sorted(filter(visible, locked))
        files = sorted(file for file in files if visible(file.url))
        return Listing(files, sorted(set(folders) - set(locked)), [])

    def listings(self, folders: Sequence[str]) -> list[Listing]:
        return self.engine.map(list_folder, folders, "Listing", light=True)

    def trees(self, folders: Sequence[str]) -> list[Listing]:
        """Every file below each of some folders, sorted, without hidden files and archive litter."""
        return [
            tree._replace(
                files=sorted(file for file in tree.files if not _LITTER.search(file.url, len(folder)))
            )
            for folder, tree in zip(
                folders, self.engine.map(list_tree, folders, "Listing", light=True), strict=True
            )
        ]

    def ignore(self, files: Collection[File], kinds: Mapping[File, str] | None = None) -> None:
        """Say that some files are not used. A name may identify someone, so only their kinds are stored."""
        counts = Counter((kinds or {}).get(file) or _ending(file) for file in files)
        if counts:
            log.info(f"Ignored: {some(file.url.removeprefix(f'{self.url}/') for file in files)}")
            self.notes.append(
                f"Ignored files: {some((f'{n:,} {kind}' for kind, n in sorted(counts.items())), 12)}"
            )

    def headers(
        self, read: Callable[[list[File]], list[Any]], files: Iterable[File]
    ) -> Iterator[tuple[File, Any]]:
        """What `read` finds in each file: plain values, None, or text that says what is wrong.

        Unchanged files are not read again, unless something was wrong.
        """
        groups: list[list[File]] = []
        for file in files:
            if not groups or len(groups[-1]) == FILES_PER_TASK or groups[-1][0].folder != file.folder:
                groups.append([])
            groups[-1].append(file)
        keys = [_key(read, group) for group in groups]
        new = {key: group for key, group in zip(keys, groups, strict=True) if key not in self.remembered}
        found = self.engine.map(partial(_compressed, read), list(new.values()), "Reading headers")
        known = self.remembered | dict(zip(new, found, strict=True))
        for key, group in zip(keys, groups, strict=True):
            headers = msgpack.unpackb(zlib.decompress(known[key]))
            if str not in map(type, headers):
                self.headers_read[key] = known[key]
            yield from zip(group, headers, strict=True)


def _compressed(read: Callable[[list[File]], list[Any]], files: list[File]) -> bytes:
    """A series' headers are nearly alike, and there may be millions."""
    return zlib.compress(msgpack.packb(read(files)), 1)


def _ending(file: File) -> str:
    found = re.search(r"\.[a-z]{2,4}(\.gz)?$", file.name.lower())
    return found[0] if found else "other"


def _key(read: Callable[..., Any], files: list[File]) -> str:
    return sha256(msgpack.packb([read.__name__, [(file.name, file.size, file.stamp) for file in files]]))

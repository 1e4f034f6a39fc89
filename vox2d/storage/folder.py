"""The folder of a dataset or a run."""

import errno
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from vox2d.errors import Damaged
from vox2d.storage.files import exists, remove, write
from vox2d.storage.listing import File, list_tree
from vox2d.storage.reads import read
from vox2d.storage.urls import Location, absolute, is_local


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class Folder:
    """It may come from a stranger, so no name or link may lead out of it."""

    url: str

    @staticmethod
    def at(location: Location) -> Folder:
        return Folder(absolute(location))

    def __truediv__(self, name: str) -> str:
        url = f"{self.url}/{name}"
        if ".." in name.split("/") or (is_local(url) and not self._holds(url)):
            raise Damaged(f"{name} leads out of {self.url}. If you trust its links, copy it with `cp -rL`")
        return url

    def _holds(self, url: str) -> bool:
        while len(url) > len(self.url):
            if os.path.islink(url) and not Path(url).resolve().is_relative_to(Path(self.url).resolve()):
                return False
            url = url.rpartition("/")[0]
        return True

    def has(self, name: str) -> bool:
        return exists(self / name)

    def find(self, name: str) -> bytes | None:
        """The file's bytes, or None if there is no such file."""
        try:
            return read(self / name)
        except FileNotFoundError, NotADirectoryError:
            return None

    def read(self, name: str, checksum: str | None = None) -> bytes:
        if (data := self.find(name)) is None:
            raise Damaged(f"{name} is missing from {self.url}")
        if checksum is not None and sha256(data) != checksum:
            raise Damaged(f"{name} in {self.url} does not match its checksum")
        return data

    def write(self, name: str, data: bytes) -> None:
        write(self / name, data)

    def remove(self, name: str) -> None:
        remove(self / name)

    def files(self, below: str = "") -> dict[str, File]:
        """The files under one subfolder, or all, by their names in this folder."""
        files, _, locked = list_tree(self / below if below else self.url)
        if locked:
            raise PermissionError(errno.EACCES, "you may not read this folder", locked[0])
        return {file.url[len(self.url) + 1 :]: file for file in files}

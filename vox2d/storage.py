"""Files on a local disk or in any fsspec store, addressed by plain strings that workers can share."""

import hashlib
import os
import posixpath
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from vox2d.errors import Damaged, Refused, require

Location = str | os.PathLike[str]


class File(NamedTuple):
    """A file as a listing saw it. `stamp` changes when the file does."""

    url: str
    size: int
    stamp: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def folder(self) -> str:
        return self.url.rpartition("/")[0]


Listing = tuple[list[File], list[str]]  # files and folders


def is_local(url: str) -> bool:
    return "://" not in url


def absolute(location: Location) -> str:
    """The form of a path or URL that means the same on every worker."""
    url = os.fspath(location).removeprefix("file://")
    return Path(os.path.abspath(os.path.expanduser(url))).as_posix() if is_local(url) else url.rstrip("/")


def join(folder: str, path: str) -> str:
    """Where `path` leads when it is read from `folder`."""
    if not is_local(path) or os.path.isabs(path):
        return absolute(path)
    scheme, separator, rest = folder.rpartition("://")
    return scheme + separator + posixpath.normpath(f"{rest}/{path}")


@lru_cache(maxsize=256)
def locate(url: str) -> tuple[Any, str]:
    """The fsspec file system of `url`, and the path in it."""
    import fsspec

    if is_local(url):  # url_to_fs would take a "::" in a folder's name for a chain of protocols
        return fsspec.filesystem("file"), url
    if url.startswith("s3://"):
        require("s3fs", "s3", "S3")
    try:
        return fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise Refused(f"cannot open {url}: {error}") from error


def read(url: str) -> bytes:
    if is_local(url):
        with open(url, "rb") as file:
            return file.read()
    system, path = locate(url)
    return system.cat_file(path)


def read_ranges(ranges: Sequence[tuple[str, int, int]]) -> list[bytes]:
    """The bytes at each (url, start, length). Object stores are asked for all of them at once."""
    if not ranges:
        return []
    system = locate(ranges[0][0])[0]
    paths = [url if is_local(url) else locate(url)[1] for url, _, _ in ranges]
    starts, ends = [start for _, start, _ in ranges], [start + length for _, start, length in ranges]
    parts = system.cat_ranges(paths, starts, ends)
    for part in parts:
        if isinstance(part, Exception):  # asynchronous stores return their errors
            raise part
    return parts


def write(url: str, data: bytes) -> None:
    """Write a whole file, so that a reader sees the old bytes or the new ones."""
    if not is_local(url):
        system, path = locate(url)
        if not system.async_impl:  # object stores have no folders, and would make a bucket instead
            system.makedirs(posixpath.dirname(path), exist_ok=True)
        system.pipe_file(path, data)
        return
    partial = Path(f"{url}.{secrets.token_hex(4)}.partial")
    try:
        partial.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(data)
        partial.replace(url)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise OSError(error.errno, error.strerror, url) from None


def exists(url: str) -> bool:
    if is_local(url):
        return os.path.exists(url)
    system, path = locate(url)
    return system.exists(path)


def list_folder(url: str) -> Listing:
    """The files and the folders directly in `url`; none if it is no folder."""
    try:
        return _list_local(url) if is_local(url) else _list_remote(url)
    except (FileNotFoundError, NotADirectoryError):
        return [], []


def list_tree(url: str) -> Listing:
    """Every file below `url` and, on a disk, every folder."""
    if not is_local(url):
        system, path = locate(url)
        found = system.find(path, detail=True).items()
        return [_remote_file(url + name[len(path) :], info) for name, info in found if name[-1] != "/"], []
    files, folders = list_folder(url)
    for more_files, more_folders in [list_tree(folder) for folder in folders]:
        files += more_files
        folders += more_folders
    return files, folders


def _list_local(url: str) -> Listing:
    files, folders = [], []
    with os.scandir(url) as entries:
        for entry in entries:
            path = f"{url}/{entry.name}"
            if entry.is_dir():
                if not (entry.is_symlink() and _leads_back(path)):
                    folders.append(path)
            elif entry.is_file():
                status = entry.stat()
                files.append(File(path, status.st_size, str(status.st_mtime_ns)))
    return files, folders


def _leads_back(link: str) -> bool:
    target = Path(link).resolve()
    return any(parent.resolve() == target for parent in Path(link).parents)


def _list_remote(url: str) -> Listing:
    system, path = locate(url)
    files, folders = [], []
    for info in system.ls(path, detail=True):
        if name := info["name"][len(path) :].strip("/"):
            if info["type"] == "directory":
                folders.append(f"{url}/{name}")
            else:
                files.append(_remote_file(f"{url}/{name}", info))
    return files, folders


def _remote_file(url: str, info: dict[str, Any]) -> File:
    stamps = (info.get(key) for key in ("ETag", "etag", "mtime", "modify", "last_modified", "created"))
    # A store that tells nothing about changes gets a fresh stamp, so its files always count as changed.
    return File(url, info["size"], str(next(filter(None, stamps), None) or secrets.token_hex()))


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class Folder:
    """A dataset or a run. It may come from a stranger, so no name or link may lead out of it."""

    url: str

    @classmethod
    def at(cls, location: Location) -> "Folder":
        return cls(absolute(location))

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

    def read(self, name: str, checksum: str | None = None) -> bytes:
        try:
            data = read(self / name)
        except FileNotFoundError:
            raise Damaged(f"{name} is missing from {self.url}") from None
        if checksum is not None and sha256(data) != checksum:
            raise Damaged(f"{name} in {self.url} does not match its checksum")
        return data

    def write(self, name: str, data: bytes) -> None:
        write(self / name, data)

    def remove(self, name: str) -> None:
        system, path = locate(self / name)
        with suppress(FileNotFoundError):
            system.rm_file(path)

    def files(self, below: str) -> dict[str, File]:
        """The files under one subfolder, by their names in this folder."""
        return {file.url[len(self.url) + 1 :]: file for file in list_tree(self / below)[0]}

    def is_empty(self) -> bool:
        files, folders = list_folder(self.url)
        leftovers = (".DS_Store", ".partial", "/lost+found")
        return all(url.endswith(leftovers) for url in [*folders, *(file.url for file in files)])

"""Files on a local disk or in any fsspec store, addressed by plain strings that workers can share."""

import errno
import hashlib
import os
import posixpath
import secrets
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from vox2d.errors import Damaged, require

Location = str | os.PathLike[str]
REQUESTS_AT_ONCE = 10  # as many as botocore keeps connections for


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


@contextmanager
def remote(url: str) -> Iterator[tuple[Any, str]]:
    """The fsspec file system of `url` and the path in it. Whatever the store raises becomes an OSError."""
    import fsspec

    if url.startswith("s3://"):
        require("s3fs", "s3", "S3")
    try:
        yield fsspec.url_to_fs(url, use_listings_cache=False)
    except (FileNotFoundError, FileExistsError, NotADirectoryError):
        raise
    except Exception as error:
        raise OSError(errno.EIO, str(error) or type(error).__name__, url) from None


def read(url: str, start: int = 0, length: int | None = None) -> bytes:
    if is_local(url):
        with open(url, "rb") as file:
            file.seek(start)
            return file.read(length)
    with remote(url) as (system, path):
        return system.cat_file(path, **{} if length is None else {"start": start, "end": start + length})


def read_ranges(ranges: Sequence[tuple[str, int, int]]) -> list[bytes]:
    """The bytes at each (url, start, length). An object store is asked for several at once."""
    if not ranges or is_local(ranges[0][0]):
        return [read(*span) for span in ranges]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        return list(threads.map(lambda span: read(*span), ranges))


def write(url: str, data: bytes, only_if_new: bool = False) -> None:
    """Write a whole file, so that a reader sees the old bytes or the new ones.

    With `only_if_new`, an object store raises FileExistsError to all but one of several writers.
    """
    if not is_local(url):
        with remote(url) as (system, path):
            if not system.async_impl:  # object stores have no folders, and would make a bucket instead
                system.makedirs(posixpath.dirname(path), exist_ok=True)
            system.pipe_file(path, data, mode="create" if only_if_new else "overwrite")
        return
    partial = f"{url}.{secrets.token_hex(4)}.partial"
    try:
        os.makedirs(os.path.dirname(url), exist_ok=True)
        with open(partial, "wb") as file:
            file.write(data)
        os.replace(partial, url)
    except OSError as error:
        with suppress(OSError):
            os.remove(partial)
        raise OSError(error.errno, error.strerror, url) from None


def remove(url: str) -> None:
    with suppress(FileNotFoundError):
        if is_local(url):
            os.remove(url)
        else:
            with remote(url) as (system, path):
                system.rm_file(path)


def remove_empty_folders(url: str) -> None:
    for folder in sorted(list_tree(url)[1], reverse=True):  # the deepest first
        with suppress(OSError):
            os.rmdir(folder)


def exists(url: str) -> bool:
    if is_local(url):
        return os.path.exists(url)
    with remote(url) as (system, path):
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
        with remote(url) as (system, path):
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
    with remote(url) as (system, path):
        entries = system.ls(path, detail=True)
    files, folders = [], []
    for info in entries:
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
        remove(self / name)

    def files(self, below: str) -> dict[str, File]:
        """The files under one subfolder, by their names in this folder."""
        return {file.url[len(self.url) + 1 :]: file for file in list_tree(self / below)[0]}

    def is_empty(self, but: str) -> bool:
        files, folders = list_folder(self.url)
        if is_local(self.url) and os.path.isfile(self.url):
            return False
        leftovers = (".DS_Store", ".partial", "/lost+found", f"/{but}")
        return all(url.endswith(leftovers) for url in [*folders, *(file.url for file in files)])

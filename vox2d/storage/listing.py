"""What a folder holds."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from vox2d.storage.stores import store
from vox2d.storage.urls import is_local


class File(NamedTuple):
    """A file as a listing saw it. `stamp` changes when the file does, but not when its folder moves."""

    url: str
    size: int
    stamp: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def folder(self) -> str:
        return self.url.rpartition("/")[0]


class Listing(NamedTuple):
    files: list[File]
    folders: list[str]
    locked: list[str]  # folders that this user may not read


def list_folder(url: str) -> Listing:
    """What lies directly in `url`; nothing if it is no folder."""
    try:
        return _list_local(url) if is_local(url) else _list_remote(url)
    except FileNotFoundError, NotADirectoryError:
        return Listing([], [], [])
    except PermissionError:
        return Listing([], [], [url])


def list_tree(url: str) -> Listing:
    """Every file below `url` and, outside object stores, every folder."""
    if not is_local(url):
        try:
            with store(url) as (system, path):
                if system.async_impl:
                    found = system.find(path, detail=True).items()
                    files = [_remote_file(url + name[len(path) :], i) for name, i in found if name[-1] != "/"]
                    return Listing(files, [], [])
        except PermissionError:
            return Listing([], [], [url])
    listing = list_folder(url)
    for below in [list_tree(folder) for folder in listing.folders]:
        listing.files.extend(below.files)
        listing.folders.extend(below.folders)
        listing.locked.extend(below.locked)
    return listing


def remove_empty_folders(url: str) -> None:
    """`url` and the folders below it, where they are empty. Object stores have none."""
    if is_local(url):
        for folder in sorted([url, *list_tree(url).folders], reverse=True):  # the deepest first
            with suppress(OSError):
                os.rmdir(folder)


def _list_local(url: str) -> Listing:
    listing = Listing([], [], [])
    with os.scandir(url) as entries:
        for entry in entries:
            path = f"{url}/{entry.name}"
            if entry.is_symlink() and (not os.path.exists(path) or _leads_back(path)):
                continue
            if entry.is_dir():
                listing.folders.append(path)
            elif entry.is_file():
                with suppress(FileNotFoundError):  # removed just now
                    # Programs can set the modification time back, but not the change time.
                    status = entry.stat()
                    stamp = f"{status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
                    listing.files.append(File(path, status.st_size, stamp))
    return listing


def _leads_back(link: str) -> bool:
    if not os.path.isdir(link):
        return False
    target = Path(link).resolve()
    return any(parent.resolve() == target for parent in Path(link).parents)


def _list_remote(url: str) -> Listing:
    with store(url) as (system, path):
        entries = system.ls(path, detail=True)
    listing = Listing([], [], [])
    for info in entries:
        if name := info["name"][len(path) :].strip("/"):
            if info["type"] == "directory":
                listing.folders.append(f"{url}/{name}")
            else:
                listing.files.append(_remote_file(f"{url}/{name}", info))
    return listing


def _remote_file(url: str, info: dict[str, Any]) -> File:
    # Without an ETag nothing proves that a file is unchanged, so it gets a fresh stamp each time.
    return File(url, info["size"], info.get("ETag") or info.get("etag") or secrets.token_hex())

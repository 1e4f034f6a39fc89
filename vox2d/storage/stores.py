"""Reach an fsspec store, and tell its failures from those of one file."""

import errno
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from vox2d.errors import require
from vox2d.storage.urls import is_local

REQUESTS_AT_ONCE = 32
BYTES_AT_ONCE = 256 << 20

_EXTRAS = {"s3": ("s3fs", "s3"), "sftp": ("paramiko", "sftp")}
_STORE_ERRORS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EMFILE, errno.ENFILE)
_connections: dict[tuple[str, str], Any] = {}
_one_at_a_time = threading.RLock()


def is_store_failure(error: BaseException) -> bool:
    """Whether a disk or a store failed. That says nothing about the file that was asked for."""
    return isinstance(error, OSError) and error.errno in _STORE_ERRORS


def overlapped[T](url: str, function: Callable[[Any], T], items: Collection[Any]) -> list[T]:
    """`function` of each item. Where `url` is in a store, their waits for it overlap."""
    if len(items) < 2 or is_local(url):
        return list(map(function, items))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        return list(threads.map(function, items))


def threads_for(each_bytes: int) -> int:
    """How many may wait on a store at once, if each holds this much."""
    return min(max(1, BYTES_AT_ONCE // max(1, each_bytes)), REQUESTS_AT_ONCE)


def is_object_store(url: str) -> bool:
    if is_local(url):
        return False
    with store(url) as (system, _):
        return bool(system.async_impl)


@contextmanager
def store(url: str) -> Iterator[tuple[Any, str]]:
    """The fsspec file system of `url` and the path in it. Whatever the store raises becomes an OSError."""
    import fsspec

    scheme, server, *_ = urlsplit(url)
    if scheme in _EXTRAS:
        require(*_EXTRAS[scheme], f"{scheme}://")
    try:
        kind = fsspec.get_filesystem_class(scheme)
        if kind.async_impl:
            yield fsspec.url_to_fs(url, use_listings_cache=False, **_options(scheme))
            return
        # SFTP and its like have one connection, which threads cannot use at once.
        with _one_at_a_time:
            if (scheme, server) not in _connections:
                _connections[scheme, server] = fsspec.url_to_fs(url, skip_instance_cache=True)[0]
            _connections[scheme, server].invalidate_cache()
            yield _connections[scheme, server], kind._strip_protocol(url)
    except (FileNotFoundError, FileExistsError, NotADirectoryError) as error:
        if "bucket" in str(error) and server not in str(error):
            raise FileNotFoundError(errno.ENOENT, str(error), url) from None
        raise
    except Exception as error:
        if _is_one_files_lock(error):
            raise PermissionError(errno.EACCES, str(error), url) from None
        _connections.pop((scheme, server), None)
        raise OSError(errno.EIO, str(error) or type(error).__name__, url) from None


def _options(scheme: str) -> dict[str, Any]:
    from fsspec.config import conf

    if scheme != "s3":
        return {}
    connections = {"max_pool_connections": REQUESTS_AT_ONCE} | conf.get(scheme, {}).get("config_kwargs", {})
    return {"config_kwargs": connections, "max_concurrency": 1}  # or s3fs asks for each file's size first


def _is_one_files_lock(error: Exception) -> bool:
    """s3fs raises PermissionError for bad or expired keys too, and then no file is to blame."""
    reply = getattr(error.__cause__, "response", None)
    return isinstance(error, PermissionError) and (reply is None or reply["Error"]["Code"] == "AccessDenied")

"""One writer at a time in a folder, without a killed writer locking out the next.

Each writer takes the next number in the lock folder. Where there are file locks it also holds one, which
dies with it. Elsewhere it keeps rewriting its number's file, and the next writer takes over once that has
stopped. Whoever no longer has the highest number stops writing.
"""

import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from vox2d.errors import Refused
from vox2d.progress import log
from vox2d.runtime.state import STATE
from vox2d.storage import Folder, is_local, list_folder, write

LOCKS = f"{STATE}/lock"
HEARTBEAT_SECONDS, SILENCE_SECONDS = 1.0, 8.0
_RELEASED = b"released"


class Busy(Refused):
    """Another job holds the lease."""


@contextmanager
def lease(folder: Folder) -> Iterator[int]:
    """Be the folder's only writer. Yields this writer's number."""
    busy = Busy(f"another vox2d job is writing to {folder.url}. Wait for it to end, or choose another folder")
    with ExitStack() as stack:
        try:
            locked = is_local(folder.url) and stack.enter_context(_file_lock(folder / f"{LOCKS}/file"))
        except BlockingIOError:
            raise busy from None
        earlier = _numbers(folder)
        if earlier and not locked and _is_beating(folder, max(earlier)):
            raise busy
        mine = max(earlier, default=0) + 1
        if not _take(folder, mine):
            raise busy
        if not locked:
            stack.enter_context(_heartbeat(folder, mine))
        for number in earlier:
            folder.remove(f"{LOCKS}/{number}")
        yield mine


def holder(folder: Folder) -> int:
    """The number of the last writer to take the lease, or 0."""
    return max(_numbers(folder), default=0)


def _numbers(folder: Folder) -> list[int]:
    return [int(file.name) for file in list_folder(folder / LOCKS).files if file.name.isdecimal()]


@contextmanager
def _file_lock(path: str) -> Iterator[bool]:
    """Yields False where the system has no file locks. Raises BlockingIOError if another job has it."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "ab") as file:
        try:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            locked = True
        except BlockingIOError:
            raise
        except ImportError, OSError:
            locked = False
        yield locked


def _take(folder: Folder, number: int) -> bool:
    name, token = f"{LOCKS}/{number}", secrets.token_hex().encode()
    try:
        write(folder / name, token, only_if_new=True)
    except OSError as error:
        # When a store's reply is lost, the client's second try finds the file of its first.
        if folder.find(name) == token:
            return True
        if isinstance(error, FileExistsError):
            return False
        raise
    return True


def _is_beating(folder: Folder, number: int) -> bool:
    if (first := folder.find(f"{LOCKS}/{number}")) == _RELEASED:
        return False
    log.info(f"Watching for up to {SILENCE_SECONDS:g} s whether another job still writes to {folder.url}")
    deadline = time.monotonic() + SILENCE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(HEARTBEAT_SECONDS)
        if holder(folder) != number or folder.find(f"{LOCKS}/{number}") not in (first, _RELEASED):
            return True
    return False


@contextmanager
def _heartbeat(folder: Folder, number: int) -> Iterator[None]:
    name, stop = f"{LOCKS}/{number}", threading.Event()

    def beat() -> None:
        while not stop.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):  # the job's own writes will report a store that stays down
                folder.write(name, secrets.token_hex().encode())

    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        with suppress(OSError):
            folder.write(name, _RELEASED)

"""One writer at a time in a folder, without a killed writer locking out the next.

Each writer takes the next number in the lock folder. On a disk it also holds a file lock, which dies
with it. In an object store it keeps rewriting its number's object, and the next writer takes over once
that has stopped. Whoever no longer has the highest number stops writing.
"""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from vox2d.build.engines import Engine
from vox2d.errors import Refused
from vox2d.progress import log
from vox2d.storage import Folder, is_local, list_folder, write

LOCKS = ".build/lock"
HEARTBEAT_SECONDS, SILENCE_SECONDS = 1, 8
_RELEASED = b"released"


@dataclass(frozen=True)
class Lease:
    folder: Folder
    number: int

    def is_held(self) -> bool:
        return max(_numbers(self.folder), default=0) == self.number

    def check(self) -> None:
        if not self.is_held():
            raise Refused(
                f"another job has taken over {self.folder.url}, or a worker cannot see it. "
                "It must be storage that all nodes share"
            )

    def check_shared(self, engine: Engine) -> None:
        if not all(engine.on_every_node(self.is_held)):
            raise Refused(
                f"some nodes cannot see {self.folder.url}. Use storage that all nodes share, such as S3"
            )


@contextmanager
def lease(folder: Folder) -> Iterator[Lease]:
    busy = Refused(
        f"another vox2d job is writing to {folder.url}. Wait for it to end, or choose another folder"
    )
    with ExitStack() as stack:
        earlier = _numbers(folder)
        if is_local(folder.url):
            from filelock import FileLock, Timeout

            try:
                stack.enter_context(FileLock(folder / f"{LOCKS}/file", timeout=0))
            except Timeout:
                raise busy from None
            earlier = _numbers(folder)
        elif earlier and _is_beating(folder, max(earlier)):
            raise busy
        mine = Lease(folder, max(earlier, default=0) + 1)
        try:
            write(folder / f"{LOCKS}/{mine.number}", b"taken", only_if_new=True)
        except FileExistsError:
            raise busy from None
        for number in earlier:
            folder.remove(f"{LOCKS}/{number}")
        if not is_local(folder.url):
            stack.enter_context(_heartbeat(mine))
        yield mine


def _numbers(folder: Folder) -> list[int]:
    return [int(file.name) for file in list_folder(folder / LOCKS)[0] if file.name.isdigit()]


def _is_beating(folder: Folder, number: int) -> bool:
    if (first := folder.read(f"{LOCKS}/{number}")) == _RELEASED:
        return False
    log.info(f"Watching for up to {SILENCE_SECONDS} s whether another job still writes to {folder.url}")
    for _ in range(SILENCE_SECONDS):
        time.sleep(1)
        if max(_numbers(folder)) != number or folder.read(f"{LOCKS}/{number}") not in (first, _RELEASED):
            return True
    return False


@contextmanager
def _heartbeat(mine: Lease) -> Iterator[None]:
    name, stop = f"{LOCKS}/{mine.number}", threading.Event()

    def beat() -> None:
        while not stop.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):  # the job's own writes will report a store that stays down
                mine.folder.write(name, secrets.token_hex().encode())
        with suppress(OSError):
            mine.folder.write(name, _RELEASED)

    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()

"""Messages and progress: a bar on a terminal, plain lines in a job log."""

import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator

SECONDS_BETWEEN_LINES = 10

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|\?[\w%-]+=\S*")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """`text` without the credentials in its URLs or codes that would steer a terminal."""
    return _CONTROL.sub(lambda code: repr(code[0])[1:-1], _CREDENTIALS.sub("", text))


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        clear_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
        sys.stderr.write(f"{clear_bar}{printable(record.getMessage())}\n")  # Ray Train would echo a print


# A job script should show progress without setting up logging first.
log = logging.getLogger("vox2d")
log.addHandler(_Handler())
log.setLevel(logging.INFO)
log.propagate = False


def track[T](items: Iterable[T], total: int, title: str) -> Iterator[T]:
    """Pass `items` through while showing how many have gone by."""
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        from tqdm import tqdm

        yield from tqdm(items, title, total, leave=False, delay=0.3)
        return
    shown = time.monotonic()
    for done, item in enumerate(items, 1):
        if time.monotonic() - shown > SECONDS_BETWEEN_LINES:
            log.info(f"{title}: {done:,} of {total:,}")
            shown = time.monotonic()
        yield item


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds >= 1 else "under 1 s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"

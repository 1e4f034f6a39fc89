"""The errors that users meet. Each one says what was found and what to do."""

import sys
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any


class Vox2dError(Exception):
    """An error that the command line prints without a traceback."""

    status = 1


class Refused(Vox2dError, ValueError):
    """The request cannot be carried out as it stands."""

    status = 2


class Damaged(Vox2dError):
    """A stored file is missing, or is not what was written."""


class DatasetUpdated(Damaged):
    """The dataset was updated after it was opened, and no longer holds what was asked for."""


class CasesFailed(Vox2dError):
    """Some cases failed. The others were written, and `result` describes them."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class CaseError(Vox2dError, ValueError):
    """One case cannot be used.

    `reason` is stored in the dataset, so it holds no path; `file` goes to the log only.
    Write it as "the kind of fault and its remedy: the particulars". Summaries group by the first part.
    """

    def __init__(self, reason: str, file: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.file = file


def require(module: str, extra: str, purpose: str) -> None:
    """Refuse, with the install command, unless an optional library is there."""
    if find_spec(module) is None:
        where = " with Python 3.14" if extra in ("ray", "export") and sys.version_info >= (3, 15) else ""
        remedy = f'In the vox2d checkout, run `pip install ".[{extra}]"`{where}'
        raise Refused(f"{purpose} needs {module}. {remedy}")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def some(names: Iterable[object], most: int = 5) -> str:
    """A list short enough for one line of a message."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest

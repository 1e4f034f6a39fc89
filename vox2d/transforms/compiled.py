"""Compile a function with Numba, and cache it on disk in a way that workers can share.

Numba numbers a function's cached variants in the order that they are saved. Two processes that save at once
take the same number, and from then on one type of array is read with the code for another. So here each
variant is a function of its own, named after all that its code depends on.
"""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite.binding import get_host_cpu_features
from xxhash import xxh3_64_hexdigest


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """For calls from Python. Those from compiled code need a plain `njit`."""
    source = Path(inspect.getfile(function)).read_bytes()

    @cache
    def variant(*types: Any) -> Callable[..., Any]:
        made_for = repr([types, numba.__version__, get_host_cpu_features().flatten()])
        own = FunctionType(function.__code__, function.__globals__)
        own.__qualname__ = f"{function.__name__}_{xxh3_64_hexdigest(source + made_for.encode())}"
        try:
            return numba.njit(own, cache=True, nogil=True, error_model="numpy")
        except RuntimeError:  # a read-only install and home: compile in each process instead
            return numba.njit(own, nogil=True, error_model="numpy")

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return variant(*map(numba.typeof, arguments))(*arguments)

    return call

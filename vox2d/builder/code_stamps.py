"""Hashes of the code that converts a case, so that no image outlives the code that made it."""

import dis
import inspect
import io
import pickle
import secrets
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from xxhash import xxh3_128, xxh3_128_hexdigest

_PACKAGE = Path(__file__).parent.parent
_CONVERTING = [
    *(
        "grid.py",
        "region.py",
        "volume.py",
        "features.py",
        "tilt.py",
        "tensors.py",
        "formats/**/*.py",
        "sources/**/*.py",
        "transforms/*.py",
    ),
    *("builder/convert.py", "builder/conversion.py", "dataset/codec.py"),
]


@cache
def our_code() -> str:
    digest = xxh3_128()
    for file in sorted(file for pattern in _CONVERTING for file in _PACKAGE.glob(pattern)):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def users_code(part: object) -> str:
    """A user's source or transform: the file that defines it, its state, and all of theirs that it uses."""
    text = ""
    with suppress(OSError, TypeError, KeyError):  # typed into a notebook
        text = inspect.getsource(sys.modules[type(part).__module__])
    return users_value([text, users_behaviour(part)])


def users_behaviour(part: object) -> str:
    """The same without the file, so that it survives edits to the code around it."""
    return users_value(part, _package_of(part))


def users_modules(part: object) -> list[ModuleType]:
    """Those of the user's own that it uses."""
    describer = _ModuleFinder(io.BytesIO(), _package_of(part))
    with suppress(Exception):
        describer.describe(part)
    return [sys.modules[name] for name in sorted(describer.modules - {"__main__"}) if name in sys.modules]


def _package_of(part: object) -> str:
    return type(part).__module__.partition(".")[0]


def users_value(value: object, package: str = "") -> str:
    """Different whenever the value is. What cannot be described is taken to be new each time.

    `package` is the user's own, even if it is installed.
    """
    try:
        _Describer(buffer := io.BytesIO(), package).describe(value)
    except Exception:  # pickling raises anything
        return secrets.token_hex(16)
    return xxh3_128_hexdigest(buffer.getbuffer())


class _Describer(pickle.Pickler):
    """Pickles a user's functions, classes and modules by their content rather than by their names."""

    def __init__(self, file: io.BytesIO, package: str) -> None:
        super().__init__(file, protocol=4)
        self.fast = True  # equal values give equal bytes, whichever of them are one object
        self._package, self._described = package, set[int]()
        self._own_classes: tuple[type, ...] = ()
        self.modules: set[str] = set()

    def describe(self, value: object) -> None:
        self._own_classes = type(value).__mro__
        self.dump(value)

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return sorted(users_value(member, self._package) for member in value)
        if isinstance(value, CodeType):
            counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
            arguments = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
            return [value.co_code, value.co_consts, value.co_names, counts, arguments]
        if isinstance(value, staticmethod | classmethod) or type(value).__name__ == "_lru_cache_wrapper":
            return [value.__wrapped__]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, cached_property):
            return [value.func]
        if not isinstance(value, FunctionType | type | ModuleType):
            return None
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        if id(value) in self._described or not self._is_users(module):
            return [value.__name__]
        self._described.add(id(value))
        self.modules.add(module)
        if isinstance(value, FunctionType):
            return self._function(value)
        return _members(value, is_set_up=value in self._own_classes)

    def _function(self, function: FunctionType) -> list[Any]:
        steps, scope = list(_instructions(function.__code__)), function.__globals__
        names = (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
        used = {name: resolved(scope[name]) for name in names if name in scope and name != "__name__"}
        imported = []
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME" and (level.argval or self._is_users(step.argval)):
                with suppress(ImportError):  # an optional one
                    imported.append(
                        __import__(step.argval, scope, None, members.argval or ["_"], level.argval)
                    )
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, used, imported]

    def _is_users(self, module: str) -> bool:
        """Whether a module comes from outside Python, its installed packages and vox2d."""
        package = module.partition(".")[0]
        if package == "vox2d" or package in sys.stdlib_module_names:
            return False
        if package in (self._package, "__main__"):
            return True
        spec = (
            getattr(sys.modules[package], "__spec__", None) if package in sys.modules else find_spec(package)
        )
        places = "" if spec is None else f"{spec.origin} {spec.submodule_search_locations}"
        return "site-packages" not in places and "dist-packages" not in places


class _ModuleFinder(_Describer):
    """It goes on past a lock, a file or whatever else cannot be pickled."""

    def reducer_override(self, value: Any) -> Any:
        if callable(value):
            return NotImplemented
        try:
            value.__reduce_ex__(4)
        except Exception:
            return tuple, ()
        return NotImplemented


def resolved(value: Any) -> Any:
    """What a `lazy import` of Python 3.15 stands for. Any other value is itself."""
    return value.resolve() if type(value) is getattr(types, "LazyImportType", None) else value


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _members(owner: type | ModuleType, is_set_up: bool) -> list[Any]:
    """Of a class whose object `is_set_up` already, the work of __init__ is in that object's state."""
    members = {name: resolved(own) for name, own in list(vars(owner).items()) if _is_behaviour(name, own)}
    if is_set_up:
        members.pop("__init__", None)
    return [members, getattr(owner, "__bases__", ())]


def _is_behaviour(name: str, member: object) -> bool:
    """Python's own bookkeeping is not."""
    if name.startswith("__"):
        is_method = isinstance(member, FunctionType | staticmethod | classmethod)
        always = name in ("__call__", "__getitem__", "__getattr__")  # however they are wrapped
        return always or (is_method and not name.startswith("__annotate"))
    return name != "_abc_impl" and not inspect.ismemberdescriptor(member)

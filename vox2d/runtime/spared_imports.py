"""Keep libraries from loading optional partners that a build never uses.

They take a quarter of a small build's time. Each library then works as if its partner were not installed,
so this is only for a process that runs no one else's code.
"""

import inspect
import sys

# A package -> how the names of the modules start that are told it is absent. Others import it as usual.
_ABSENT_FOR = {
    "pydicom": ("nibabel.optpkg",),
    "scipy": ("nibabel.optpkg", "numba"),
    "cffi": ("numba",),
    "pandas": ("pyarrow", "vox2d"),  # Arrow's compiled code imports in its caller's name
}


class _Finder:
    def find_spec(self, name: str, *_: object) -> None:
        if (importers := _ABSENT_FOR.get(name)) and _importer().startswith(importers):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def spare_imports() -> None:
    sys.meta_path.insert(0, _Finder())


def are_imports_spared() -> bool:
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)


def _importer() -> str:
    """The name of the module whose import is under way."""
    frame = inspect.currentframe()
    while frame:
        name = frame.f_globals.get("__name__", "")
        if name != __name__ and not name.startswith(("importlib", "_frozen_importlib")):
            return name
        frame = frame.f_back
    return ""

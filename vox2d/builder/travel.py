"""Send a user's code to workers as their script left it. Imported afresh, it would lose what was set."""

import io
import pickle
from abc import ABCMeta
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Collection
from contextlib import ExitStack, suppress
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from vox2d.builder.code_stamps import resolved


def with_modules(value: object, modules: Collection[ModuleType]) -> bytes:
    """A pickle that holds these modules' code. It raises if that uses a lock, a connection or the like."""
    with ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return pickle.dumps(([], _dumps(value)))


def with_variables(value: object, modules: Collection[ModuleType]) -> bytes:
    """A pickle that imports these modules, and then sets those of their variables that can be pickled."""
    variables = []
    for module in modules:
        # An enum's or a pydantic model's attributes cannot simply be set.
        classes = (one for one in vars(module).values() if type(one) in (type, ABCMeta))
        for owner in (module, *(one for one in classes if one.__module__ == module.__name__)):
            for name, own in list(vars(owner).items()):
                is_code = owner is not module and hasattr(type(own), "__get__")
                if not name.startswith("__") and not is_code and resolved(own) is own:
                    with suppress(Exception):  # pickling raises anything
                        variables.append(_dumps((owner, name, own)))
    return pickle.dumps((variables, _dumps(value)))


def arrived(data: bytes) -> Any:
    """On a worker: the value that was sent in either way."""
    variables, value = pickle.loads(data)
    for variable in variables:
        setattr(*pickle.loads(variable))
    return pickle.loads(value)


def _dumps(value: object) -> bytes:
    _Pickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):
    """cloudpickle fails on annotations and imports that Python has not evaluated yet."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ForwardRef):
            return str, (value.__forward_arg__,)
        if (imported := resolved(value)) is not value:
            return _same, (imported,)
        if isinstance(value, FunctionType):
            try:
                get_annotations(value)
            except NameError:
                value.__annotations__ = get_annotations(value, format=Format.STRING)
        return super().reducer_override(value)


def _same(value: object) -> object:
    return value

"""Engines map a function over items: on this machine, on Dask or on Ray."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from importlib import import_module

from vox2d.build.engines.base import Engine
from vox2d.errors import Refused, require
from vox2d.storage import Folder, Location, is_local

ENGINES = {"local": "loky", "dask": "distributed", "ray": "ray"}  # and the library that each needs


def inside_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def choose_engine(name: str | None, workers: int | None, choices: Sequence[str] = tuple(ENGINES)) -> str:
    name = name or ("ray" if inside_ray_job() else "local")
    if name not in choices:
        raise Refused(f"unknown engine {name!r}. Choose from {', '.join(choices)}")
    if workers is not None and workers < 1:
        raise Refused(f"--workers must be at least 1, not {workers}")
    require(ENGINES[name], name, f"The {name} engine")
    return name


def open_engine(name: str | None, address: str | None, workers: int | None) -> AbstractContextManager[Engine]:
    return import_module(f"{__name__}.{choose_engine(name, workers)}").connect(address, workers)


def lasting_folder(location: Location) -> Folder:
    """A folder to write results to. A Ray job's working directory is a copy that is thrown away."""
    folder = Folder.at(location)
    if inside_ray_job() and is_local(folder.url):
        relative = not os.path.isabs(os.path.expanduser(location).removeprefix("file://"))
        if relative or "/runtime_resources/" in folder.url:
            raise Refused(
                f"{os.fspath(location)} is in the job's temporary working directory, and would be lost. "
                "Give an absolute path that all nodes share, or a URL such as s3://bucket/name"
            )
    return folder

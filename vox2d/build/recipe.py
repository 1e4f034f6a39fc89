"""A build's source and transforms, chosen from its settings or given as the user's own objects."""

import inspect
import re
import secrets
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgpack

from vox2d import __version__
from vox2d.dataset.record import TRANSFORM_NAME
from vox2d.errors import Refused
from vox2d.settings import BuildSettings, LidcSettings, ManifestSettings, Settings
from vox2d.sources import SOURCES, recognise
from vox2d.sources.case import Case, Source
from vox2d.sources.raw import Raw
from vox2d.storage import sha256
from vox2d.transforms import TRANSFORMS, Transform

_SETTINGS_OF: dict[str, type[Settings]] = {"lidc": LidcSettings, "manifest": ManifestSettings}


@dataclass(frozen=True)
class Recipe:
    settings: BuildSettings  # with every default settled
    source: Source
    transforms: Sequence[Transform]

    @classmethod
    def of(
        cls,
        raw: Raw,
        settings: BuildSettings,
        source: str | Source | None = None,
        transforms: str | Sequence[str | Transform] | None = None,
    ) -> "Recipe":
        source = source or settings.source or recognise(raw)
        name = _name(source, SOURCES, "source")
        transforms = [transforms] if isinstance(transforms, str) else transforms or settings.transforms
        chosen = {
            _name(t, TRANSFORMS, "transform"): t
            for t in transforms or ["2did" if name == "brats" else "hilbert"]
        }
        identity_of = settings.identity_of or ("cube" if name == "lidc" else "scan")
        settings = BuildSettings.of(settings, source=name, transforms=tuple(chosen), identity_of=identity_of)
        _refuse_unused(settings, raw)
        return cls(
            settings,
            SOURCES[source](settings) if isinstance(source, str) else source,
            [TRANSFORMS[t](settings) if isinstance(t, str) else t for t in chosen.values()],
        )

    def stamp(self, case: Case) -> str:
        """Changes whenever converting `case` could give another result."""
        fields = [self._stamp, case.name, case.label, case.files, case.columns, case.details]
        return sha256(msgpack.packb(fields, default=repr))[:32]

    @cached_property
    def _stamp(self) -> str:
        own = [_code(part) for part in (self.source, *self.transforms) if not _is_ours(part)]
        return sha256(repr([__version__, self.settings.model_dump(exclude={"seed"}), own]).encode())


def _name(choice: str | Source | Transform, table: dict[str, Any], kind: str) -> str:
    if isinstance(choice, str):
        if choice not in table:
            raise Refused(f"unknown {kind} {choice!r}. Choose from {', '.join(table)}")
        return choice
    if choice.name in table or not re.fullmatch(TRANSFORM_NAME, choice.name):
        raise Refused(f"your {kind} needs a name of its own in a-z, 0-9, - and _, not {choice.name!r}")
    return choice.name


def _refuse_unused(settings: BuildSettings, raw: Raw) -> None:
    """An option that would do nothing is a misunderstanding, so it is not passed over."""
    given = [("labels", "brats")] * bool(raw.labels) + [("annotations", "lidc")] * bool(raw.annotations)
    for source, group in _SETTINGS_OF.items():
        given += [
            (n, source) for n, field in group.model_fields.items() if getattr(settings, n) != field.default
        ]
    for name, source in given:
        if settings.source != source and settings.source in SOURCES:
            raise Refused(
                f"--{name.replace('_', '-')} is for the {source} source, but this is {settings.source}"
            )


def _is_ours(part: object) -> bool:
    return type(part).__module__.startswith("vox2d.")


def _code(part: object) -> str:
    """A user's object as text, so that editing it converts the cases again."""
    try:
        return inspect.getsource(sys.modules[type(part).__module__]) + repr(getattr(part, "__dict__", part))
    except (OSError, TypeError):  # typed into a notebook: nothing can be reused safely
        return secrets.token_hex()

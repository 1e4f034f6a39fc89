"""A build's source and transforms, chosen from its settings or given as the user's own objects."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from xxhash import xxh3_128_hexdigest

from vox2d.builder.code_stamps import our_code, users_behaviour, users_code, users_modules, users_value
from vox2d.builder.settings import BuildSettings
from vox2d.dataset.names import TRANSFORM_NAME
from vox2d.errors import Refused, some
from vox2d.runtime.state import pack
from vox2d.sources import SOURCES, OwnSource, Source, SourceLike, recognise, source_for, source_kind
from vox2d.sources.case import Case
from vox2d.sources.label_table import LabelColumns
from vox2d.sources.raw import Raw
from vox2d.transforms import TRANSFORMS, OwnTransform, Transform, TransformLike, transform_for


def stamp(*values: Any) -> str:
    return xxh3_128_hexdigest(pack(values))


@dataclass(frozen=True)
class Recipe:
    source: Source
    transforms: Sequence[Transform]
    seed: int
    modules_travel: bool = True  # whether workers get a user's modules as they are, or import them

    @classmethod
    def of(
        cls,
        raw: Raw,
        settings: BuildSettings,
        source: str | SourceLike | None = None,
        transforms: str | Sequence[str | TransformLike] | None = None,
        stored: bool = False,
    ) -> Recipe:
        """`stored` settings are a run's or a dataset's, and were checked when it was made."""
        raw.label_columns = LabelColumns(settings.id_column, settings.label_column)
        if any(raw.label_columns) and not raw.labels:
            raise Refused("--id-column and --label-column are about a table. Give it as --labels")
        source = source or settings.source or recognise(raw)
        kind = source_kind(_name(source, SOURCES, "source"))
        if isinstance(transforms, str):
            transforms = [transforms]
        # None or an empty list leaves a setting open too.
        given = {
            name: value
            for name in settings.model_fields_set
            if (value := getattr(settings, name)) not in (None, ())
        }
        values = dict(BuildSettings.of(kind.defaults_for(raw), **given))
        chosen = {
            _name(choice, TRANSFORMS, "transform", stored): choice
            for choice in transforms or values["transforms"]
        }
        if isinstance(source, str):
            _refuse_unused(kind, values, raw)
        made = [transform_for(choice, values) for choice in chosen.values()]
        recipe = cls(source_for(source, values), made, settings.seed)
        for name in ("window", "subregions"):
            if values[name] and name not in recipe.settings and not stored:
                raise Refused(f"--{name} does nothing to {some(chosen)} images. Choose another --transform")
        return recipe

    def without_images(self) -> Recipe:
        """For when only the regions' measurements are needed."""
        return replace(self, transforms=[])

    @property
    def own_code(self) -> list[object]:
        """The user's source and transforms."""
        parts = (self.source, *self.transforms)
        return [part.code for part in parts if isinstance(part, OwnSource | OwnTransform)]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        from vox2d.builder import travel  # a build without workers needs no cloudpickle

        parts = (self.source, self.transforms, self.seed, self.transform_stamps)
        modules = {module for part in self.own_code for module in users_modules(part)}
        if self.modules_travel:
            with suppress(Exception):  # pickling raises anything
                return travel.with_modules(parts, modules)
        return travel.with_variables(parts, modules)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Those that apply to this source and these transforms, as a dataset records them."""
        settings = {"source": self.source.name, "transforms": [t.name for t in self.transforms]}
        for transform in self.transforms:
            settings |= transform.applied_options()
        return settings | self.source.options.plain() | {"seed": self.seed}

    @cached_property
    def transform_stamps(self) -> dict[str, str]:
        """Each changes whenever its transform could give another image of the same volume."""
        return {
            t.name: users_code(t.code) if isinstance(t, OwnTransform) else stamp(t.applied_options())
            for t in self.transforms
        }

    def own_behaviours(self) -> dict[str, str]:
        """A hash of what each of the user's transforms does."""
        return {t.name: users_behaviour(t.code) for t in self.transforms if isinstance(t, OwnTransform)}

    def weight(self, case: Case) -> int:
        """In a Spilled list. A user's own cases stay in memory, since they may hold anything."""
        return 0 if isinstance(self.source, OwnSource) else max(1, len(case.files) // 4)

    def case_stamp(self, case: Case) -> str:
        """Changes whenever loading `case` could give another result from files with the same bytes."""
        files = [(role, file.name, file.size) for role, file in case.files.items()]
        if isinstance(self.source, OwnSource):  # which may look at anything
            fields = {name: value for name, value in vars(case).items() if name != "files"}
            return stamp(self._source_stamp, files, users_value(fields))
        return stamp(self._source_stamp, files, case.name, case.details)

    @cached_property
    def _source_stamp(self) -> str:
        if isinstance(self.source, OwnSource):
            return stamp(our_code(), users_code(self.source.code))
        options = {
            n: v for n, v in self.source.options.plain().items() if n not in self.source.planning_options
        }
        return stamp(our_code(), self.source.name, options)


def _unpickled(data: bytes) -> Recipe:
    from vox2d.builder import travel

    *fields, stamps = travel.arrived(data)
    vars(recipe := Recipe(*fields))["transform_stamps"] = stamps  # the driver's, which are the ones stored
    return recipe


def _name(
    choice: str | SourceLike | TransformLike, table: Mapping[str, Any], kind: str, stored: bool = False
) -> str:
    if isinstance(choice, str):
        if choice not in table:
            raise Refused(f"unknown {kind} {choice!r}. Choose from {', '.join(table)}")
        return choice
    if (choice.name in table and not stored) or not re.fullmatch(TRANSFORM_NAME, choice.name):
        raise Refused(f"your {kind} needs a name of its own in a-z, 0-9, - and _, not {choice.name!r}")
    return choice.name


def _refuse_unused(source: type[Source], settings: Mapping[str, Any], raw: Raw) -> None:
    """Another source's option would do nothing. That is a misunderstanding, so it is not passed over."""
    takers = defaultdict(list)
    for kind in SOURCES.values():
        given = [name for name in kind.further_inputs if getattr(raw, name)]
        given += [
            name for name, field in kind.Options.model_fields.items() if settings[name] != field.default
        ]
        for name in given:
            takers[name].append(kind.name)
    for name, sources in takers.items():
        if source.name not in sources:
            flag = "--" + name.replace("_", "-")
            raise Refused(f"{flag} is for the {' or '.join(sources)} source, but this is {source.name}")

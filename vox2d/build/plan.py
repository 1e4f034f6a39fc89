"""Find out what is to be converted, without writing anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgpack

from vox2d.build.convert import Converted, failure
from vox2d.build.engines import Engine
from vox2d.build.recipe import Recipe
from vox2d.errors import CaseError, Refused
from vox2d.sources.case import Case, Skipped
from vox2d.sources.raw import Raw
from vox2d.storage import Location, absolute, exists, sha256


def open_raw(raw: Location, engine: Engine, labels: Location | None, annotations: Location | None) -> Raw:
    urls = [path if path is None else absolute(path) for path in (raw, labels, annotations)]
    for url in filter(None, urls):
        if not exists(url):
            raise Refused(f"{url} does not exist")
    url = absolute(raw)
    if not all(engine.on_every_node(lambda: exists(url))):
        raise Refused(f"some nodes cannot see {url}. Put it on storage that all nodes share, such as S3")
    return Raw(url, engine, urls[1], urls[2])


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    cases: Sequence[Case]
    skipped: Sequence[Skipped]

    @classmethod
    def of(cls, recipe: Recipe, raw: Raw) -> "Plan":
        found = list(recipe.source.cases(raw))
        if not found:
            raise Refused(f"{raw.url} holds no {recipe.source.name} cases")
        cases = [item for item in found if isinstance(item, Case)]
        return cls(recipe, cases, [item for item in found if isinstance(item, Skipped)])

    @cached_property
    def stamps(self) -> list[str]:
        return [self.recipe.stamp(case) for case in self.cases]

    @cached_property
    def digest(self) -> str:
        """Changes with anything that could change the dataset."""
        people = [(case.patient, case.aliases, case.split) for case in self.cases]
        return sha256(msgpack.packb([self.recipe.settings.seed, self.stamps, people, self.skipped]))


def fatal(case: Case) -> Converted:
    reason = "it killed its worker every time, even running alone; check its size against the worker's memory"
    return Converted([], [failure(case, CaseError(reason))], [])

"""Find out what is to be converted, without writing anything."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from vox2d import __version__
from vox2d.builder.code_stamps import users_modules
from vox2d.builder.recipe import Recipe, stamp
from vox2d.errors import Refused
from vox2d.runtime.engines import Engine
from vox2d.sources import OwnSource
from vox2d.sources.case import Case, Skipped
from vox2d.sources.label_table import with_labels
from vox2d.sources.labels import Spellings
from vox2d.sources.raw import LOCKED_FOLDER, Raw
from vox2d.spilled import Spilled
from vox2d.storage import Location, absolute, exists


def open_raw(raw: Location, engine: Engine, labels: Location | None, annotations: Location | None) -> Raw:
    urls = [path if path is None else absolute(path) for path in (raw, labels, annotations)]
    for url in filter(None, urls):
        if not exists(url):
            raise Refused(f"{url} does not exist")
    url = absolute(raw)
    if not engine.own and not all(engine.on_every_node(lambda: exists(url))):
        raise Refused(f"some nodes cannot see {url}. Put it on storage that all nodes share, such as S3")
    return Raw(url, engine, urls[1], urls[2])


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    cases: Sequence[Case]
    skipped: Sequence[Skipped]
    notes: Sequence[str]

    @classmethod
    def of(cls, recipe: Recipe, raw: Raw) -> Plan:
        skipped: list[Skipped] = []

        def kept(found: Iterable[Case | Skipped]) -> Iterator[Case]:
            for item in found:
                if isinstance(item, Case):
                    yield item
                else:
                    skipped.append(item)

        cases = Spilled(kept(recipe.source.cases(raw)), recipe.weight)
        skipped += [Skipped(url.rpartition("/")[2], "failed", LOCKED_FOLDER, url) for url in raw.locked]
        if not cases and not skipped:
            raise Refused(f"{raw.url} holds no {recipe.source.name} cases")
        if cases and raw.labels and not recipe.source.reads_labels(raw):
            cases = Spilled(kept(with_labels(cases, raw.labels, raw.label_columns, raw.notes)), recipe.weight)
        if isinstance(recipe.source, OwnSource) and users_modules([vars(case) for case in cases]):
            # Cases travel apart, so their classes would no longer be those of a module that travelled.
            recipe = replace(recipe, modules_travel=False)
        return cls(recipe, cases, skipped, raw.notes)

    def spellings(self, known: Sequence[str]) -> Spellings:
        """The classes of the cases' labels. Those from a user's own code are taken as they are."""
        is_own = isinstance(self.recipe.source, OwnSource)
        cases = (case for case in self.cases if not is_own or case.given_labels is not None)
        labels = (label for case in cases for label in (case.label, *(case.given_labels or {}).values()))
        return Spellings.of(
            (label for label in labels if label is not None), known, self.recipe.source.synonyms
        )

    def with_classes(self, spellings: Spellings) -> Plan:
        changed: dict[str | None, str | None] = {
            label: name for label, name in spellings.class_of.items() if label != name
        }

        def respelt(case: Case) -> Case:
            given = case.given_labels and {
                part: changed.get(own, own) for part, own in case.given_labels.items()
            }
            return replace(case, label=changed.get(case.label, case.label), given_labels=given)

        cases = Spilled(map(respelt, self.cases), self.recipe.weight) if changed else self.cases
        return replace(self, cases=cases, notes=list(dict.fromkeys([*self.notes, *spellings.notes()])))

    @property
    def stamps(self) -> list[str]:
        """One for each case. It holds no path or time, so it is the same wherever RAW lies."""
        return self._stamps_and_signatures[0]

    @property
    def signatures(self) -> list[str]:
        """One for each case. While it stays the same, so do the case's files."""
        return self._stamps_and_signatures[1]

    def digest(self, given_folds: Mapping[str, int] | None) -> str:
        """Changes with anything that could change the dataset."""
        recipe = [__version__, self.recipe.settings, self.recipe.transform_stamps]
        digest = stamp(recipe, self.skipped, self.notes, given_folds)
        for case, _, signature in self._stamped():
            about = case.patient, case.aliases, case.label, case.given_labels, case.split, dict(case.columns)
            digest = stamp(digest, signature, about)
        return digest

    @cached_property
    def _stamps_and_signatures(self) -> tuple[list[str], list[str]]:
        stamps, signatures = [], []
        for _, own, signature in self._stamped():
            stamps.append(own)
            signatures.append(signature)
        return stamps, signatures

    def _stamped(self) -> Iterator[tuple[Case, str, str]]:
        """Each case with its stamp and signature. Reading a spilled case back takes longer than both."""
        seen = Counter[str]()
        for case in self.cases:
            plain = self.recipe.case_stamp(case)
            own = stamp(plain, seen[plain]) if seen[plain] else plain  # two folders may hold one name
            seen[plain] += 1
            yield case, own, stamp(own, [file.stamp for file in case.files.values()])

"""From labels as people type them to classes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from vox2d.errors import Refused, some
from vox2d.formats.tables import is_blank

MOST_NUMBERS = 10  # more different numbers than this are measurements, unless they count up from 0 or 1

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d\d?)?")


@dataclass(frozen=True)
class Spellings:
    """The class of each label. Labels that differ only in case, spacing or a full stop are one class."""

    class_of: dict[str, str | None]  # None where the label says that it is missing

    @classmethod
    def of(
        cls, labels: Iterable[str], known: Sequence[str] = (), synonyms: Iterable[tuple[str, str]] = ()
    ) -> Spellings:
        """A class keeps its name, or its synonym's, among the `known` ones.

        A new class takes its commonest spelling.
        """
        counts = Counter(labels)
        names = {_meaning(name): name for name in reversed(known)}
        for name, other in synonyms:
            if _meaning(other) in names:
                names.setdefault(_meaning(name), names[_meaning(other)])
        for label in sorted(counts, key=lambda label: (-counts[label], label)):
            names.setdefault(_meaning(label), _tidy(label))
        missing = set(filter(is_blank, counts))
        if "+" in counts or "+" in known:
            missing.discard("-")
        return cls({label: None if label in missing else names[_meaning(label)] for label in counts})

    @property
    def classes(self) -> set[str]:
        return {name for name in self.class_of.values() if name is not None}

    def notes(self) -> list[str]:
        """Every label that is not taken as it was typed."""
        others = defaultdict(list)
        for label, name in sorted(self.class_of.items()):
            if label and label != name:
                others["unlabelled" if name is None else f"the class {name!r}"].append(repr(label))
        return [f"Counted as {name}: {some(labels, 20)}" for name, labels in others.items()]

    def refuse_if_merged_into_one(self) -> None:
        spelt = sorted({_tidy(label) for label, name in self.class_of.items() if name is not None})
        if len(self.classes) == 1 and len(spelt) > 1:
            raise Refused(
                f"the labels {some(map(repr, spelt))} differ only in spelling, and as one class they would "
                "leave no other. Spell them alike, or give each class a distinct name"
            )

    def refuse_if_measurements(self) -> None:
        if are_measurements(self.classes):
            raise Refused(
                f"the labels look like measurements, not {len(self.classes):,} classes: "
                f"{some(sorted(self.classes))}. To predict a number, put it in a manifest's column such as "
                "age, build with `--keep-columns age` and train with the numeric target `--target age`. "
                "If they are classes, put a letter before each"
            )


def number_in(label: str) -> float | None:
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None


def are_measurements(classes: set[str]) -> bool:
    numbers = [number for name in classes if (number := number_in(name)) is not None]
    if len(numbers) <= MOST_NUMBERS or len(numbers) < 0.9 * len(classes):  # a few may read "90+"
        return False
    counted_up = min(numbers) <= 1 and max(numbers) - min(numbers) < 2 * len(numbers)
    return not (counted_up and all(number.is_integer() for number in numbers))


def _tidy(label: str) -> str:
    return re.sub(r"^([+-]?\d+)[.,]0+$", r"\1", " ".join(label.replace("\0", " ").split()))


def _meaning(label: str) -> str:
    text = unicodedata.normalize("NFKC", _tidy(label)).casefold().removesuffix(".").replace("\u2212", "-")
    text = re.sub(r" ?([^\w ]) ?", r"\1", text)
    return str(Decimal(text.replace(",", ".")).normalize() + 0) if _NUMBER.fullmatch(text) else text

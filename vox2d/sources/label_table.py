"""--labels: give any source's cases their labels from a clinical table, as it is."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from vox2d.errors import Refused, counted, some
from vox2d.formats.tables import Table, column_name, is_blank, read_table
from vox2d.progress import log
from vox2d.sources.case import Case, Skipped
from vox2d.sources.labels import Spellings
from vox2d.sources.patient_names import comparable

_OF_CASES = ("id", "case", "key")
_ID_COLUMNS = (*_OF_CASES, "patient", "patient_id", "patientid")
_OF_PEOPLE = ("patient", "subject", "mrn")


class LabelColumns(NamedTuple):
    """As the user typed them. None leaves one to its usual names."""

    id: str | None = None
    label: str | None = None


def with_labels(
    cases: Sequence[Case], url: str, columns: LabelColumns, notes: list[str]
) -> Iterator[Case | Skipped]:
    """The table replaces the cases' own labels. It names cases, their samples, or patients."""
    table, id_column, label_column = _read(url, columns)
    rows = [(row[id_column], row[label_column]) for row in table.rows.values() if row[id_column]]
    if all(is_blank(label) for _, label in rows):
        raise Refused(f"the column {label_column} of {url} is empty. Fill it, or leave out --labels")
    of_cases = _matches(rows, (case.name for case in cases), with_parts=True)
    of_patients = _matches(rows, (case.patient for case in cases), with_parts=False)
    if not (of_cases.used or of_patients.used):
        raise Refused(
            f"the column {id_column} of {url} names none of the cases or patients in RAW, such as "
            f"{some((case.name for case in cases), 2)}. Choose another with --id-column"
        )

    def labelled(by_patient: bool) -> Iterator[Case | Skipped]:
        for case in cases:
            labels = of_patients.labels.get(case.patient) if by_patient else of_cases.labels.get(case.name)
            yield _labelled(case, labels or {})

    differ = map(operator.ne, labelled(False), labelled(True), strict=True)
    by_patient = len(of_patients.used) > len(of_cases.used)
    if of_patients.used and any(word in id_column for word in _OF_PEOPLE):
        by_patient = True
    elif len(of_patients.used) == len(of_cases.used) and id_column not in _OF_CASES and any(differ):
        raise Refused(
            f"the ids in the column {id_column} of {url} fit both the cases and the patients, who then get "
            "different labels. Name that column `id` or `patient`"
        )
    matches = of_patients if by_patient else of_cases
    notes.append(
        f"The labels are the column {label_column} of --labels, by {'patient' if by_patient else 'case'}"
    )
    if absent := [
        case.name for case in cases if (case.patient if by_patient else case.name) not in matches.labels
    ]:
        notes.append(f"Not in --labels, and so unlabelled: {counted(len(absent), 'case')}: {some(absent)}")
    if unused := sorted({name for name, _ in rows} - matches.used):
        # Logged and not stored: they are no part of the dataset.
        log.info(f"In --labels, but not in RAW: {some(unused)}")
        notes.append(f"--labels has {counted(len(unused), 'further id')}, matching nothing in RAW")
    return labelled(by_patient)


def expected_columns(id_column: str, label_column: str) -> str:
    return f"the columns {id_column} and {label_column}; name yours with --id-column and --label-column"


def _read(url: str, columns: LabelColumns) -> tuple[Table, str, str]:
    ids = [column_name(columns.id)] if columns.id else _ID_COLUMNS
    label = column_name(columns.label or "label")
    expected = expected_columns(ids[0], label)
    table = read_table(url, lambda names: label in names and any(name in names for name in ids), expected)
    return table, next(name for name in ids if name in table.columns), label


class _Matches(NamedTuple):
    labels: dict[str, dict[str, list[str]]]  # by name, then by part; "" is all of a case
    used: set[str]  # the table's ids


def _matches(rows: Sequence[tuple[str, str]], names: Iterable[str], with_parts: bool) -> _Matches:
    exact, alike = set(names), defaultdict(list)
    for name in exact:
        alike[comparable(name)].append(name)
    typed = {text for text, _ in rows}

    def named(text: str) -> str | None:
        """A spreadsheet may have dropped a number's zeros. That is undone only where it cannot be wrong."""
        if text in exact:
            return text
        candidates = alike.get(comparable(text), [])
        return candidates[0] if len(candidates) == 1 and candidates[0] not in typed else None

    matches = _Matches({}, set())
    for text, label in rows:
        owner, part = named(text), ""
        if owner is None and with_parts and (part := text.rpartition("_")[2]).isdecimal():
            owner = named(text.rpartition("_")[0])
        if owner is not None:
            matches.labels.setdefault(owner, {}).setdefault(part and str(int(part)), []).append(label)
            matches.used.add(text)
    return matches


def _labelled(case: Case, by_part: dict[str, list[str]]) -> Case | Skipped:
    labels: dict[str, str | None] = {}
    for part, cells in by_part.items():
        if len(classes := Spellings.of(cells).classes if len(cells) > 1 else {cells[0]}) > 1:
            return Skipped(
                case.name, "failed", f"the tables give several labels; keep one: {some(sorted(classes))}"
            )
        labels[part] = min(classes, default="") or None
    return replace(case, label=labels.pop("", None), given_labels=labels)

"""Somebody else's predictions, from a table."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from vox2d.dataset.table import Row, as_written, from_parquet
from vox2d.errors import Refused, some
from vox2d.formats.tables import TABLE_ENDINGS, column_name, is_blank, read_table
from vox2d.grid import Array
from vox2d.models.targets import Classes, Target
from vox2d.sources.labels import number_in
from vox2d.sources.patient_names import comparable
from vox2d.storage import read

ENDINGS = (*TABLE_ENDINGS, ".parquet")
_IDS = ("key", "id", "case")
_ROUNDING = 0.02

Cells = dict[str, str]


def their_answers(url: str, target: Target, samples: Sequence[Row]) -> tuple[Array, str]:
    """The table's answer for each of a run's held-out samples, and a remark if it has no probabilities."""
    rows = _matched(url, _read(url), samples)
    if target.column == "label" and "label" in rows[0]:
        theirs, ours = (
            target.truth([row["label"] for row in rows]),
            target.truth([s["label"] for s in samples]),
        )
        # Where its labels are codes of its own, they cannot be checked.
        if other := [
            samples[n]["key"] for n in np.flatnonzero((theirs != ours) & ~np.isnan(theirs)).tolist()
        ]:
            raise Refused(f"{url} has other labels than the run for {some(map(as_written, other))}")
    if not isinstance(target, Classes):
        return _numbers(url, rows, "predicted")[:, None], ""
    columns = list(map(column_name, target.output_columns))
    if "probability" in rows[0] and not set(columns) & set(rows[0]):
        if target.positive is None or len(columns) > 2:
            raise Refused(
                f"{url}: `probability` names no class. Call the columns {some(target.output_columns)}"
            )
        names = ["probability" if name == target.positive else "" for name in target.classes]
        if _contradicted(target, rows, chances := _probabilities(url, rows, names)):
            raise Refused(
                f"{url}: `predicted` does not follow from `probability`. If that is the probability of "
                f"{target.positive}, call it p_{target.positive}; otherwise remove it"
            )
        return chances, ""
    if set(columns) & set(rows[0]):
        chances = _probabilities(url, rows, columns)
        remark = "is scored by its most probable class, which is not always its `predicted`."
        return chances, remark if _contradicted(target, rows, chances) else ""
    if "predicted" not in rows[0]:
        raise Refused(f"{url} needs the columns {some(target.output_columns)}, or probability, or predicted")
    if np.isnan(said := target.truth([row["predicted"] for row in rows])).any():
        odd = rows[int(np.isnan(said).argmax())]["predicted"]
        raise Refused(f"{url} predicts {odd!r}, which is none of the classes {some(target.classes)}")
    return np.eye(len(columns))[said.astype(int)], "has no probabilities, so its AUC is that of its classes."


def _contradicted(target: Target, rows: Sequence[Cells], chances: Array) -> bool:
    said = target.truth([row.get("predicted") for row in rows])
    known = np.flatnonzero(~np.isnan(said))
    return bool((chances[known, said[known].astype(int)] < chances[known].max(axis=1)).any())


def _read(url: str) -> list[Cells]:
    if not url.lower().endswith(".parquet"):
        table = read_table(url, lambda columns: bool({*_IDS} & {*columns}), "a column id, key or case")
        return list(table.rows.values())
    return [
        {column_name(name): "" if value is None else str(value) for name, value in row.items()}
        for row in from_parquet(read(url)).to_pylist()
    ]


def _matched(url: str, rows: Sequence[Cells], samples: Sequence[Row]) -> list[Cells]:
    """Each sample's row. A spreadsheet may have respelt an id, as 7 for 007."""
    if not rows or not (column := next((name for name in _IDS if name in rows[0]), None)):
        raise Refused(f"{url} has no rows with a column id, key or case")
    exactly, loosely = defaultdict(list), defaultdict(list)
    for row in rows:
        exactly[row[column]].append(row)
        loosely[comparable(row[column])].append(row)
    alike = Counter(comparable(as_written(sample["key"])) for sample in samples)
    found = {}
    for sample in samples:
        name = as_written(sample["key"])
        found[name] = exactly[name] or exactly[sample["key"]]
        if not found[name] and alike[comparable(name)] == 1:
            found[name] = loosely[comparable(name)]
    if absent := [name for name, own in found.items() if not own]:
        raise Refused(f"{url} lacks {len(absent):,} of the {len(samples):,} held-out samples: {some(absent)}")
    if twice := [name for name, own in found.items() if len(own) > 1]:
        raise Refused(f"{url} has more than one row for {some(twice)}")
    return [own[0] for own in found.values()]


def _numbers(url: str, rows: Sequence[Cells], column: str) -> Array:
    if column not in rows[0]:
        raise Refused(f"{url} has no column {column}. It has {some(rows[0], 20)}")
    for row in rows:
        if number_in(cell := row[column]) is None:
            found = "nothing" if is_blank(cell) else repr(cell)
            raise Refused(f"{url}: {column} must hold numbers, but has {found} for {_id(row)}")
    return np.array([number_in(row[column]) for row in rows])


def _probabilities(url: str, rows: Sequence[Cells], columns: Sequence[str]) -> Array:
    if len(set(columns)) < len(columns):
        raise Refused(f"{url}: the classes' names are too alike to tell their columns apart")
    if len(columns) == 2 and len(given := [name for name in columns if name and name in rows[0]]) == 1:
        own = _numbers(url, rows, given[0])
        chances = np.column_stack([own if name in given else 1 - own for name in columns])
    else:
        chances = np.column_stack([_numbers(url, rows, name) for name in columns])
    wrong = (chances.min(axis=1) < 0) | (np.abs(chances.sum(axis=1) - 1) > _ROUNDING)
    if wrong.any():
        raise Refused(
            f"{url}: probabilities lie from 0 to 1 and sum to 1, unlike {_id(rows[int(wrong.argmax())])}'s"
        )
    return chances


def _id(row: Cells) -> str:
    return next(row[name] for name in _IDS if name in row)

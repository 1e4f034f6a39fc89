"""A sweep's results, and their tables."""

from itertools import product
from typing import Any, NamedTuple

from vox2d.models.metrics import Metrics
from vox2d.models.score_text import Table, method, scores_text, table_text
from vox2d.records import Record


class GridSection(NamedTuple):
    best: str
    method: str
    tables: dict[str, Table]


class GridResults(Record):
    """A sweep's metrics.json."""

    grid: dict[str, list[Any]]
    accuracies: list[float | None]  # of each cell; None where training diverged
    best: dict[str, Any]
    optimistic: Metrics  # the best cell's own
    chosen: Metrics  # that setting's on the test folds

    def section(self) -> GridSection:
        cell = ", ".join(f"{name}={value}" for name, value in self.best.items())
        accuracy, cells = self.optimistic.value("accuracy"), len(self.accuracies)
        best = f"The best cell is {cell}. "
        best += f"Its accuracy of {accuracy:.2%} is optimistic, being the best of {cells:,}."
        return GridSection(best, method({"best": self.optimistic}), self._tables())

    def in_words(self) -> str:
        """For the methods paragraph."""
        return (
            f"These settings were the most accurate of {len(self.accuracies):,} combinations of "
            f"{', '.join(self.grid)}, compared without the test patients ({self.optimistic.protocol})."
        )

    def __str__(self) -> str:
        section = self.section()
        tables = [f"{title}\n{table_text(table)}\n" for title, table in section.tables.items()]
        advice = (
            "The score to report is that setting's on the test folds, which played no part in choosing it:"
        )
        return "\n".join([section.method, "", *tables, section.best, advice, scores_text(self.chosen)])

    def _tables(self) -> dict[str, Table]:
        """Accuracies as in the 3t2FTS paper: a table for each normalisation, and the last axis across."""
        *down, last = self.grid
        tables: dict[str, Table] = {}
        accuracies = iter(self.accuracies)
        for values in product(*(self.grid[name] for name in down)):
            cell, title = dict(zip(down, map(str, values), strict=True)), "Accuracy %"
            if "normalize" in cell:
                title += f" with normalize={cell.pop('normalize')}"
            table = tables.setdefault(title, [[*cell, *(f"{last}={value}" for value in self.grid[last])]])
            found = [next(accuracies) for _ in self.grid[last]]
            table.append([*cell.values(), *("diverged" if a is None else f"{100 * a:.2f}" for a in found)])
        return tables

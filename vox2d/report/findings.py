"""What deserves a second look in a dataset's table: shortcuts to the label, and outliers."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from vox2d.dataset.reader import Dataset
from vox2d.sources.base import SITES

GIVEAWAY = 0.5  # a column is named when knowing it removes this share of the majority answer's errors
# An outlier lies beyond the middle 80% of the logarithms by this share of their range, and by this factor.
BEYOND, LEAST_FACTOR = 0.75, 1.5
ORDINARY = 0.05  # a value that this share of the patients has, within a tenth, is no outlier
_ORIGINS = (*SITES, "scanner", "manufacturer", "vendor")


def warnings(dataset: Dataset) -> Iterator[str]:
    labelled = dataset.labels >= 0
    labels, patients = dataset.labels[labelled].tolist(), dataset.column("patient")[labelled]
    if not labels:
        return
    total = Counter(labels)
    [(usual, right)] = total.most_common(1)
    for name in (n for n in dataset.table.column_names if any(word in n for word in _ORIGINS)):
        groups: dict[str, Counter[int]] = defaultdict(Counter)
        own: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        values = [str(value) for value in dataset.column(name)[labelled]]
        for value, patient, label in zip(values, patients, labels, strict=True):
            groups[value][label] += 1
            own[value, patient][label] += 1
        # Each patient is guessed from the others, or a column of distinct values would look perfect.
        guessed = 0
        for (value, _), counts in own.items():
            others = groups[value] - counts
            guessed += counts[max(others, key=lambda c: (others[c], total[c])) if others else usual]
        if guessed > right and guessed - right >= GIVEAWAY * (len(labels) - right):
            yield (
                f"The column {name} nearly gives away the label: it alone gets "
                f"{guessed / len(labels):.0%} of the samples right, against {right / len(labels):.0%} for "
                "the commonest class. A model may learn where a scan was made rather than what it shows."
            )
    if missing := [
        f"no {name} sample in {split}"
        for split in ("train", "val", "test")
        for name in (dataset.classes[label] for label in sorted(total))
        if name not in dataset.record.counts.by_split.get(split, {})
    ]:
        yield f"There is {', '.join(missing[:8])}."


def outliers(dataset: Dataset, most: int = 12) -> list[tuple[int, str]]:
    """The rows that lie furthest from the rest, each with the reason."""
    found: dict[int, tuple[float, str]] = {}
    patients = dataset.column("patient")
    ordinary = max(3, ORDINARY * dataset.record.counts.patients)
    for name in ("volume_mm3", "diameter_mm", "spacing_x_mm", "spacing_z_mm"):
        values = dataset.column(name)
        logs = np.log(values + 0.1)
        low, high = np.quantile(logs, 0.1, method="higher"), np.quantile(logs, 0.9, method="lower")
        scores = np.maximum(low - logs, logs - high) / max(BEYOND * (high - low), np.log(LEAST_FACTOR))
        far = np.flatnonzero(scores > 1)
        for value in np.unique(logs[far].round(2)):
            if len(set(patients[np.abs(logs - value) < 0.1])) >= ordinary:
                far = far[np.abs(logs[far] - value) > 0.006]
        median = np.median(values)
        for row in far.tolist():
            reason = f"{name} is {values[row]:,.6g}; the median is {median:,.6g}"
            found[row] = max(found.get(row, (0, "")), (scores[row], reason))
    return [(row, found[row][1]) for row in sorted(found, key=lambda row: -found[row][0])[:most]]

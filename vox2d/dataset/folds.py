"""Deal patients, never samples, into ten folds: seeded, stratified and independent of file order."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from vox2d.settings import FOLDS, TEST_FOLD, VAL_FOLD
from vox2d.storage import sha256

FOLDS_OF = {"train": range(VAL_FOLD), "test": [TEST_FOLD], "val": [VAL_FOLD]}  # in the order they are served


def split_of(fold: int) -> str:
    return next(split for split, folds in FOLDS_OF.items() if fold in folds)


def deal_folds(
    labels: Mapping[str, Sequence[str | None]],
    seed: int,
    kept: Mapping[str, int],
    splits: Mapping[str, str],
) -> dict[str, int]:
    """Each patient's fold, from the labels of their samples.

    Patients in `kept` stay where they are, and those in `splits` go to a fold of that split.
    """
    counts = {patient: Counter(own) for patient, own in labels.items()}
    totals = Counter(label for own in labels.values() for label in own)
    held = {label: [0] * FOLDS for label in totals}
    sizes, folds = [0] * FOLDS, {}

    def candidates(patient: str) -> Iterable[int]:
        if patient in kept:
            return [kept[patient]]
        if patient in splits:
            return FOLDS_OF[splits[patient]]
        for wanted in FOLDS_OF.values():  # a small cohort still gets every class into every split
            if any(not any(held[label][fold] for fold in wanted) for label in counts[patient]):
                return wanted
        return range(FOLDS)

    def turn(patient: str) -> tuple[bool, int, str]:  # rare classes first, while there is room to spread them
        return (
            patient not in kept,
            min(map(totals.__getitem__, counts[patient])),
            sha256(f"{seed} {patient}".encode()),
        )

    for patient in sorted(labels, key=turn):
        own = counts[patient]
        crowding = {
            fold: (
                sum(held[label][fold] * n / totals[label] for label, n in sorted(own.items(), key=str)),
                sizes[fold],
            )
            for fold in candidates(patient)
        }
        folds[patient] = fold = min(crowding, key=crowding.__getitem__)
        sizes[fold] += own.total()
        for label, n in own.items():
            held[label][fold] += n
    return folds

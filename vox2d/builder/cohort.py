"""From converted cases to the dataset's rows, with patients joined and folds given."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np

from vox2d.builder.conversion import Conversion, SampleSummary
from vox2d.builder.members import Member, of_one_form, without_duplicates
from vox2d.builder.notes import SampleNotes
from vox2d.builder.patients import Patients, join_patients
from vox2d.builder.placing import Person, place_patients
from vox2d.builder.plan import Plan
from vox2d.builder.previous import Previous
from vox2d.dataset.folds import split_of
from vox2d.dataset.ledger import Ledger
from vox2d.dataset.record import SPLITS, Counts, ImageKind
from vox2d.dataset.table import FIRST_COLUMNS, Row
from vox2d.errors import Refused, counted, some
from vox2d.features import subregions_in
from vox2d.grid import Array
from vox2d.progress import log
from vox2d.sources.case import Case, Skipped
from vox2d.spilled import Spilled
from vox2d.transforms.base import INTENSITY_LEVELS

_ALWAYS_OURS = {*FIRST_COLUMNS, "patient_as_given", "scan_id", "scan_digest", "scale", INTENSITY_LEVELS}


@dataclass(frozen=True)
class Cohort:
    rows: Sequence[Row]  # sorted by key
    origins: Array  # (N, 2): each row's case in the plan, and its sample in that case's conversion
    first: SampleSummary | None  # all are of its form
    counts: Counts
    own_splits: bool
    skipped: list[Skipped]
    ledger: Ledger
    notes: list[str]

    @property
    def images(self) -> dict[str, ImageKind]:
        images = self.first.images if self.first else {}
        return {name: ImageKind(shape=image.shape, dtype=image.dtype) for name, image in images.items()}


def assemble(
    plan: Plan, conversions: Sequence[Conversion], previous: Previous, given_folds: Mapping[str, int] | None
) -> Cohort:
    found, skipped, columns = [], list(plan.skipped), _Columns()

    def leave_out(members: Sequence[Member], status: Literal["excluded", "failed"], reason: str) -> None:
        skipped.extend(
            Skipped(own.case, status, reason, plan.cases[own.case_number].folder) for own in members
        )

    for number, (case, conversion) in enumerate(zip(plan.cases, conversions, strict=True)):
        skipped += conversion.skipped
        for part, sample in enumerate(conversion.samples):
            found.append(Member.of(case, sample, number, part))
            columns.add(case, sample)
    found.sort(key=lambda member: (member.key, member.content))
    patients = join_patients(found, previous.ledger.atlases)
    members = without_duplicates(
        of_one_form(found, leave_out), leave_out, {row["key"] for row in previous.rows}
    )
    folds, ledger = _folds_and_ledger(
        plan, _people(members, found, patients), patients, previous, given_folds
    )

    rows, renamed, notes, first = Spilled[Row](), columns.free_names(), SampleNotes(), None
    measured: set[str] = set()
    for member in members:
        case, sample = (
            plan.cases[member.case_number],
            conversions[member.case_number].samples[member.sample_number],
        )
        rows.append(_row(member, case, sample, patients.name_of[member.patient], folds, renamed))
        notes.add(member, case, sample)
        measured.update(sample.geometry)
        first = first or sample
    _refuse_absent_subregions(measured, plan.recipe.settings.get("subregions", ()))
    skipped.sort()
    of_columns = (f"Your column {old} is stored as {new}" for old, new in renamed.items())
    return Cohort(
        rows,
        np.array([(member.case_number, member.sample_number) for member in members], int),
        first,
        _counts(members, patients, folds, skipped),
        any(member.split for member in members),
        skipped,
        ledger,
        [*plan.notes, *of_columns, *notes.in_words(), *patients.notes],
    )


def _folds_and_ledger(
    plan: Plan,
    people: Mapping[str, Person],
    patients: Patients,
    previous: Previous,
    given_folds: Mapping[str, int] | None,
) -> tuple[dict[str, int], Ledger]:
    held, case_folds = previous.ledger.fold_of, {row["case"]: row["fold"] for row in previous.rows}
    folds, unnamed = place_patients(people, held, case_folds, given_folds, plan.recipe.seed)
    _warn_of_moves(people, folds, held, case_folds)
    if unnamed:
        log.warning(
            f"Not in --splits, and so dealt as usual: {counted(len(unnamed), 'patient')}: {some(unnamed)}"
        )
    return folds, previous.ledger.extended(
        {entry: folds[name] for name, person in people.items() for entry in person.ledger_entries()},
        classes=sorted({label for person in people.values() for label in person.labels if label is not None}),
        arrays=plan.recipe.transform_stamps,
        atlases=patients.sure_atlases,
        settings=plan.recipe.settings,
    )


def _counts(
    members: Sequence[Member], patients: Patients, folds: Mapping[str, int], skipped: Sequence[Skipped]
) -> Counts:
    by_split = Counter(
        (split_of(folds[patients.name_of[own.patient]], own.label is not None), own.label or "unlabelled")
        for own in members
    )
    kinds = sorted(Counter((skip.status, skip.kind) for skip in skipped).items())
    return Counts(
        samples=len(members),
        patients=len(folds),
        by_split={
            split: own
            for split in SPLITS
            if (own := {label: n for (where, label), n in sorted(by_split.items()) if where == split})
        },
        excluded={kind: n for (status, kind), n in kinds if status == "excluded"},
        failed={kind: n for (status, kind), n in kinds if status == "failed"},
    )


def _warn_of_moves(
    people: Mapping[str, Person],
    folds: Mapping[str, int],
    held: Mapping[str, int],
    case_folds: Mapping[str, int],
) -> None:
    if moved := [
        name for name, person in people.items() if person.earlier_folds(held, case_folds) - {folds[name]}
    ]:
        log.warning(
            f"These patients now have scans that were in other folds, which move to theirs: {some(moved, 20)}"
        )


def _people(members: Sequence[Member], found: Sequence[Member], patients: Patients) -> dict[str, Person]:
    """The patients of `members`, with the names from all that was `found` of them."""

    def by_patient(some_members: Sequence[Member]) -> Iterator[tuple[str, list[Member]]]:
        def name(member: Member) -> str:
            return patients.name_of[member.patient]

        return ((patient, list(own)) for patient, own in groupby(sorted(some_members, key=name), name))

    names = {
        patient: _distinct(n for member in own for n in member.names) for patient, own in by_patient(found)
    }
    return {
        patient: Person(
            names[patient],
            _distinct(member.case for member in own),
            _distinct(map(patients.scan_keys, own)),
            _distinct(member.label for member in own),
            _distinct(member.split for member in own if member.split),
        )
        for patient, own in by_patient(members)
    }


def _distinct[T](values: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(values))


class _Columns:
    """The names of the table's columns: vox2d's, and the user's or source's."""

    def __init__(self) -> None:
        self.ours, self.theirs = set(_ALWAYS_OURS), set[str]()

    def add(self, case: Case, sample: SampleSummary) -> None:
        self.theirs.update(sample.columns, case.columns)
        self.ours.update(sample.geometry)
        for name, image in sample.images.items():
            self.ours.update(image.columns, [f"{name}_offset", f"{name}_bytes", f"{name}_checksum"])

    def free_names(self) -> dict[str, str]:
        """A new name for each of the user's that would pass for one of ours."""
        renamed = {}
        for name in sorted(self.theirs & self.ours):
            renamed[name] = name
            while renamed[name] in self.ours | self.theirs:
                renamed[name] = f"user_{renamed[name]}"
        return renamed


def _refuse_absent_subregions(columns: Iterable[str], asked: Iterable[str]) -> None:
    """Its channel would be empty in every image."""
    held = sorted(subregions_in(columns))
    if held and (absent := [name for name in asked if name not in held]):
        raise Refused(f"--subregions names {some(absent)}, but the masks have only {some(held, 12)}")


def _row(
    member: Member,
    case: Case,
    sample: SampleSummary,
    patient: str,
    folds: Mapping[str, int],
    renamed: Mapping[str, str],
) -> Row:
    fold = folds[patient]
    row = {
        "key": member.key,
        "case": case.name,
        "patient": patient,
        "label": member.label,
        "split": split_of(fold, labelled=member.label is not None),
        "fold": fold,
        "patient_as_given": case.patient,
        **sample.geometry,
    }
    for image in sample.images.values():
        row.update(image.columns)
    if sample.has_scan:
        row.update(scan_id=sample.scan_id, scan_digest=sample.scan_digest or None)
    row.update({renamed.get(name, name): value for name, value in {**sample.columns, **case.columns}.items()})
    for name, image in sample.images.items():
        row.update({f"{name}_bytes": image.size, f"{name}_checksum": image.checksum})
    return row

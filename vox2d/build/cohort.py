"""From converted cases to the dataset's rows: one form, no duplicates, patients joined, folds dealt."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from vox2d.build.convert import Converted, Summary
from vox2d.build.previous import Previous
from vox2d.dataset.folds import deal_folds, split_of
from vox2d.dataset.record import SPLITS, Counts, ImageKind
from vox2d.dataset.shards import Row
from vox2d.errors import Refused, some
from vox2d.settings import FOLDS
from vox2d.sources.case import Case, Skipped


@dataclass(frozen=True)
class Member:
    """A sample, and where its images are staged."""

    case: Case
    sample: Summary
    stamp: str
    index: int

    def left_out(self, status: Any, reason: str) -> Skipped:
        return Skipped(self.case.name, status, reason, next((f.folder for f in self.case.files.values()), ""))


@dataclass(frozen=True)
class Cohort:
    members: list[Member]  # sorted by key
    rows: list[Row]
    skipped: list[Skipped]

    @property
    def classes(self) -> list[str]:
        return sorted({row["label"] for row in self.rows} - {None})

    @property
    def images(self) -> dict[str, ImageKind]:
        kinds = self.members[0].sample.form[2]
        return {name: ImageKind(shape=shape, dtype=dtype) for name, (shape, dtype) in kinds.items()}

    def counts(self) -> Counts:
        by_split = Counter((row["split"], row["label"] or "unlabelled") for row in self.rows)
        kinds = sorted(Counter((skip.status, skip.kind) for skip in self.skipped).items())
        return Counts(
            samples=len(self.rows),
            patients=len({row["patient"] for row in self.rows}),
            by_split={
                split: own
                for split in SPLITS
                if (own := {label: n for (where, label), n in sorted(by_split.items()) if where == split})
            },
            excluded={kind: n for (status, kind), n in kinds if status == "excluded"},
            failed={kind: n for (status, kind), n in kinds if status == "failed"},
        )


def assemble(
    results: Iterable[tuple[Case, str, Converted]], skipped: Iterable[Skipped], previous: Previous, seed: int
) -> Cohort:
    members, skipped = [], list(skipped)
    for case, stamp, converted in results:
        members += [Member(case, sample, stamp, index) for index, sample in enumerate(converted.samples)]
        skipped += converted.skipped
    members.sort(key=lambda member: (member.sample.row["key"], member.sample.digest))
    patients = _patients(members)
    members = _of_one_form(members, skipped)
    members = _without_duplicates(members, skipped, {row["key"] for row in previous.rows})
    rows = [member.sample.row | {"patient": patients[member.case.patient]} for member in members]
    _add_folds(rows, members, previous, seed)
    return Cohort(members, rows, sorted(skipped))


def _patients(members: Sequence[Member]) -> dict[str, str]:
    """One name for all patients who share a name, an alias or a scan."""
    parent: dict[str, str] = {}

    def root(name: str) -> str:
        while (above := parent.get(name, name)) != name:
            name = above
        return name

    holder: dict[str, str] = {}
    scans = [member.sample.row.get("scan_id") for member in members]
    is_template = len(set(scans)) == 1  # everyone's mask is drawn on one atlas
    for member, scan in zip(members, scans, strict=True):
        for alias in [*member.case.aliases, *([scan] if scan and not is_template else [])]:
            first, second = sorted(
                [root(holder.setdefault(alias, member.case.patient)), root(member.case.patient)]
            )
            parent[second] = first
    return {member.case.patient: root(member.case.patient) for member in members}


def _of_one_form(members: list[Member], skipped: list[Skipped]) -> list[Member]:
    forms = [_describe(member.sample.form) for member in members]
    usual = max(counts := Counter(forms), key=counts.__getitem__, default="")
    reason = "its images differ in kind from the other cases'; build it apart"
    skipped += {
        m.left_out("failed", f"{reason}: {f}, not {usual}")
        for m, f in zip(members, forms, strict=True)
        if f != usual
    }
    return [member for member, form in zip(members, forms, strict=True) if form == usual]


def _describe(form: Any) -> str:
    ct, _, kinds = form
    return ", ".join([f"{name} {shape} {dtype}" for name, (shape, dtype) in kinds.items()] + ["CT"] * ct)


def _without_duplicates(members: list[Member], skipped: list[Skipped], known: set[str]) -> list[Member]:
    twins = defaultdict(list)
    for member in members:
        row = member.sample.row
        scan = row.get("scan_id") if member.case.copies_count_once else None
        twins[scan or row["key"], row["mask_voxels"], member.sample.digest].append(member)
    by_key = defaultdict(list)
    for same in twins.values():
        labels = sorted({member.sample.row["label"] for member in same} - {None})
        if len(labels) > 1:
            reason = f"identical scans have different labels; correct one: {some(labels)}"
            skipped += [member.left_out("failed", reason) for member in same]
            continue
        first, *rest = sorted(
            same, key=lambda m: (m.sample.row["key"] not in known, m.sample.row["label"] is None)
        )
        first.sample.row["label"] = next(iter(labels), None)
        skipped += [m.left_out("excluded", f"identical to another case: {first.case.name}") for m in rest]
        by_key[first.sample.row["key"]].append(first)
    for named in by_key.values():
        if len(named) > 1:
            skipped += [m.left_out("failed", "different scans have the same name; keep one") for m in named]
    return [named[0] for _, named in sorted(by_key.items()) if len(named) == 1]


def _add_folds(rows: list[Row], members: list[Member], previous: Previous, seed: int) -> None:
    labels = defaultdict(list)
    splits: dict[str, str] = {}
    for row, member in zip(rows, members, strict=True):
        labels[row["patient"]].append(row["label"])
        if (split := member.case.split) and splits.setdefault(row["patient"], split) != split:
            cases = (other["case"] for other in rows if other["patient"] == row["patient"])
            raise Refused(f"one patient or one scan is in more than one split: {some(cases)}")
    kept: dict[str, int] = {}
    if previous.settings and previous.settings.seed == seed:
        patient_now = {row["case"]: row["patient"] for row in rows}
        for old in previous.rows:
            patient = str(patient_now.get(old["case"], old["patient"]))
            if splits.get(patient, split_of(old["fold"])) == split_of(old["fold"]):
                # Two patients who turn out to be one go where a model may already have seen them.
                kept[patient] = min(old["fold"], kept.get(patient, FOLDS))
    folds = deal_folds(labels, seed, kept, splits)
    for row in rows:
        row["fold"] = folds[row["patient"]]
        row["split"] = "unlabelled" if row["label"] is None else split_of(row["fold"])

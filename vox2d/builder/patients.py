"""Tell which cases are of one person, whatever each calls them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from vox2d.builder.members import Member
from vox2d.errors import some

ATLAS_PATIENTS = 4


@dataclass(frozen=True)
class Patients:
    name_of: dict[str, str]  # each name that a source gave -> the name in the dataset
    atlases: set[str]  # the digests of scans that belong to no one
    sure_atlases: set[str]  # those that stay atlases however the cohort changes
    notes: list[str]

    def scan_keys(self, sample: Member) -> tuple[str, ...]:
        """What identifies the sample's patient by their scan, the surest first."""
        if sample.scan_digest in self.atlases:
            return ()
        return tuple(key for key in (sample.scan_digest, sample.scan_id) if key)


def join_patients(members: Sequence[Member], known_atlases: Collection[str]) -> Patients:
    """Patients who share a name, an alias or every voxel of a scan are one."""
    names = {member.patient for member in members}
    by_alias = shared_by_patients((alias, member.patient) for member in members for alias in member.names)
    by_scan = shared_by_patients(
        (member.scan_digest, member.patient) for member in members if member.scan_digest
    )
    named = _joined(names, by_alias.values())
    people = len(set(named.values()))
    sharing = {digest: {named[name] for name in own} for digest, own in by_scan.items()}
    atlases = {
        digest for digest, own in sharing.items() if digest in known_atlases or _is_atlas(len(own), people)
    }
    same_scan = [own for digest, own in sharing.items() if digest not in atlases and len(own) > 1]
    name_of = _joined(names, [*by_alias.values(), *same_scan])

    notes = [
        f"{len(own):,} patients stay apart, since the scan they share is taken for an atlas: "
        f"{some(sorted(own))}"
        for own in sorted((sharing[digest] for digest in atlases), key=min)
    ]
    by_person, through_scan = defaultdict(list), {name_of[min(own)] for own in same_scan}
    for name in sorted(names):
        if name_of[name] != name:
            by_person[name_of[name]].append(name)
    for person, others in sorted(by_person.items()):
        cause = "they have the same scan" if person in through_scan else "their names match"
        notes.append(f"Counted as one patient, since {cause}: {some([person, *others], 20)}")
    lasting = {digest for digest in atlases if len(sharing[digest]) >= ATLAS_PATIENTS}
    return Patients(name_of, atlases | set(known_atlases), lasting, notes)


def shared_by_patients(pairs: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    """From (thing, patient) pairs: the things that several patients have, with those patients."""
    first: dict[str, str] = {}
    shared = defaultdict(set)
    for thing, patient in pairs:
        if first.setdefault(thing, patient) != patient:
            shared[thing].update([first[thing], patient])
    return shared


def _is_atlas(sharing: int, patients: int) -> bool:
    """In doubt patients are joined, which can cost data but never leaks any."""
    if sharing < ATLAS_PATIENTS:
        return sharing == patients > 1
    return sharing >= patients / 2


def _joined(names: Iterable[str], groups: Iterable[set[str]]) -> dict[str, str]:
    """Each name -> the first in the alphabet of those that the groups tie it to."""
    parent: dict[str, str] = {}

    def root(name: str) -> str:
        while name in parent:
            name = parent[name]
        return name

    for group in groups:
        if len(group) > 1:
            first, *rest = sorted(set(map(root, group)))
            parent.update(dict.fromkeys(rest, first))
    return {name: root(name) for name in names}

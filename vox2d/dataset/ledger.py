"""ledger.json: the fold of every patient and the number of every class that a dataset has ever held.

Patients appear only as hashes, so one who is removed leaves no name behind.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from pydantic import Field

from vox2d.records import ChecksummedRecord
from vox2d.settings import FOLDS
from vox2d.storage import sha256


def name_hash(name: str) -> str:
    return sha256(f"patient {name}".encode())[:16]


def case_hash(name: str) -> str:
    return sha256(f"case {name}".encode())[:16]


def scan_hash(fingerprint: str) -> str:
    return sha256(f"scan {fingerprint}".encode())[:16]


class Ledger(ChecksummedRecord):
    FILE = "ledger.json"
    KIND = "ledger"

    classes: list[str] = Field(default_factory=list)
    arrays: list[str] = Field(default_factory=list)  # those in images.zarr that are or were ours
    atlases: list[str] = Field(default_factory=list)  # the digests of scans that belong to no patient
    settings: dict[str, Any] = Field(default_factory=dict)  # a copy, in case dataset.json is lost
    folds: list[str] = Field(default_factory=list, max_length=FOLDS)  # each one's hashes, between spaces

    @cached_property
    def fold_of(self) -> dict[str, int]:
        return {entry: fold for fold, entries in enumerate(self.folds) for entry in entries.split()}

    def extended(
        self,
        folds: Mapping[str, int],
        classes: Iterable[str] = (),
        arrays: Iterable[str] = (),
        atlases: Iterable[str] = (),
        settings: Mapping[str, Any] | None = None,
    ) -> Ledger:
        """With these hashes in these folds, and any new classes after the known ones."""
        entries: list[list[str]] = [[] for _ in range(FOLDS)]
        for entry, fold in sorted((self.fold_of | dict(folds)).items()):
            entries[fold].append(entry)
        return Ledger(
            classes=list(dict.fromkeys([*self.classes, *classes])),
            arrays=sorted({*self.arrays, *arrays}),
            atlases=sorted({*self.atlases, *atlases}),
            settings=dict(settings or self.settings),
            folds=[" ".join(own) for own in entries],
        )

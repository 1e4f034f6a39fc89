"""What OUT already holds, and the rules that keep a build from destroying it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from vox2d.builder.conversion import StoredConversions
from vox2d.builder.current import Current
from vox2d.dataset.ledger import Ledger, name_hash
from vox2d.dataset.names import ARRAYS
from vox2d.dataset.reader import Dataset
from vox2d.dataset.salvage import (
    has_remains,
    ledger_entries,
    rows_in_shards,
    surviving_ledger,
    surviving_rows,
    whole_copies,
)
from vox2d.dataset.shards import IN_JSON
from vox2d.dataset.table import Row, from_parquet
from vox2d.dataset.update import dataset_ledger, our_files
from vox2d.errors import Refused, some
from vox2d.progress import log
from vox2d.settings import changes
from vox2d.sources import source_kind
from vox2d.sources.case import Skipped
from vox2d.storage import Folder
from vox2d.transforms import transform_for

Place = tuple[str, int, int]  # a file in OUT, an offset and a size


@dataclass(frozen=True)
class Previous:
    dataset: Dataset | None = None  # if its dataset.json is whole
    whole: Collection[str] = ()  # its files that match their checksums
    ledger: Ledger = field(default_factory=Ledger)
    rows: Sequence[Row] = ()
    conversions: StoredConversions = field(default_factory=StoredConversions)

    @classmethod
    def read(cls, out: Folder, current: Current) -> Previous:
        """From whichever files are left, if some are damaged."""
        dataset, whole = current.dataset, current.whole
        if dataset is None and not has_remains(our_files(out)):  # this spares a store ten requests in a row
            return cls()
        record = None if dataset is None else dataset.record
        table = next(whole_copies(out, record, "samples"), None)
        rows = surviving_rows(out) if table is None else _rows(table)
        if dataset and current.is_intact and dataset.record.index_file("ledger") in whole:
            ledger = dataset_ledger(dataset)
        else:
            ledger = surviving_ledger(out, record)
        if record is None:
            return cls(ledger=_completed(ledger, out, rows, ()), rows=rows)
        if record.index_file("ledger") not in whole:
            ledger = _completed(ledger, out, rows, record.classes).extended({}, arrays=record.images)
        data = next(whole_copies(out, record, "cases"), None)
        return cls(dataset, whole, ledger, rows, StoredConversions(data or b""))

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.ledger.settings if self.dataset is None else self.dataset.record.settings

    @cached_property
    def places(self) -> dict[str, Place]:
        """Where each image lies in an undamaged shard, by its checksum."""
        if self.dataset is None:
            return {}
        return {
            row[f"{name}_checksum"]: (row["shard"], row[f"{name}_offset"], row[f"{name}_bytes"])
            for name in self.dataset.record.images
            for row in self.rows
            if f"{name}_checksum" in row and row["shard"] in self.whole
        }

    def refuse_other(self, settings: Mapping[str, Any]) -> None:
        """A further transform or column takes nothing away, so it needs no --overwrite."""
        old = _with_later_options(self.settings)
        for name in ("transforms", "keep_columns"):
            if set(old.get(name, ())) <= set(settings.get(name, ())):
                old.pop(name, None)
        if changed := changes(old, settings):
            raise Refused(
                f"OUT was built with other settings ({'; '.join(changed)}). Add --overwrite to replace it"
            )

    def refuse_foreign_arrays(self, transforms: Collection[str]) -> None:
        for name in set(transforms) - set(self.ledger.arrays):
            if self.dataset is not None and self.dataset.folder.files(f"{ARRAYS}/{name}"):
                raise Refused(f"OUT has an array {ARRAYS}/{name} that vox2d did not write. Move it away")

    def check_loss(
        self, labels: Mapping[str, str | None], skipped: Sequence[Skipped], overwrite: bool
    ) -> None:
        """`labels` are those of the new samples, by key."""
        if lost := [row for row in self.rows if row["key"] not in labels]:
            reasons = {skip.case: skip.reason for skip in skipped}
            named = (f"{row['key']} ({reasons.get(row['case'], 'no longer in RAW')})" for row in lost)
            which = f"{len(lost):,} of the samples in OUT: {some(named, 3)}"
            if not overwrite:
                raise Refused(
                    f"this build would drop {which}. OUT is unchanged. "
                    "Restore them, or add --overwrite to go on without them"
                )
            if labels:
                log.warning(f"Dropping {which}")
        if overwrite:
            return
        if lost := [row for row in self.rows if row["label"] is not None and labels[row["key"]] is None]:
            raise Refused(
                f"this build would take the labels from {some(row['key'] for row in lost)}. "
                "OUT is unchanged. Give the labels again, or add --overwrite"
            )


def _with_later_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """An option that a record does not know yet was at its default."""
    defaults = source_kind(settings.get("source", "")).Options().plain()
    for name in settings.get("transforms", ()):
        defaults |= transform_for(name, settings).applied_options()
    return defaults | dict(settings)


def _rows(table_bytes: bytes) -> list[Row]:
    """The columns that an update needs."""
    wanted, endings = {*IN_JSON, "shard", "scan_id"}, ("_offset", "_bytes", "_checksum")
    return from_parquet(table_bytes, lambda own: own.name in wanted or own.name.endswith(endings)).to_pylist()


def _completed(ledger: Ledger, out: Folder, rows: Sequence[Row], classes: Sequence[str]) -> Ledger:
    """A ledger that may be empty or out of date, with what the rows show."""
    folds = {name_hash(row["patient"]): row["fold"] for row in rows} if ledger.folds else ledger_entries(rows)
    if rows and not ledger.folds and not classes:
        # The shards give each class's number. One that no sample has keeps its place, under a stand-in.
        named = {row["cls"]: row["label"] for row in rows_in_shards(out) if row["cls"] >= 0}
        classes = [named.get(number, f"lost-{number}") for number in range(max(named, default=-1) + 1)]
    return ledger.extended(folds, [*classes, *sorted({row["label"] for row in rows} - {None})])

"""Write a cohort as a dataset. Files that would come out as they are, are left alone."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vox2d import __version__
from vox2d.builder.cohort import Cohort
from vox2d.builder.conversion import pack_conversions
from vox2d.builder.converting import Converter
from vox2d.builder.layout import deal_shards, order_rows
from vox2d.builder.packing import ArrayTask, Origin, Packer, ShardTask
from vox2d.builder.plan import Plan
from vox2d.builder.preview import PendingFolder, Preview
from vox2d.builder.previous import Place, Previous
from vox2d.builder.recipe import Recipe
from vox2d.dataset import arrays, names
from vox2d.dataset.reader import Dataset
from vox2d.dataset.record import DatasetRecord
from vox2d.dataset.shards import IN_JSON
from vox2d.dataset.table import Row, to_parquet
from vox2d.dataset.update import Update, updating
from vox2d.progress import log
from vox2d.records import StoredFile
from vox2d.runtime.engines import Engine
from vox2d.runtime.state import STATE
from vox2d.runtime.work_folder import WorkFolder
from vox2d.storage import sha256
from vox2d.transforms.base import Indexed
from vox2d.transforms.curve import CURVE_NAME

MOST_NOTES = 200
FEW_IMAGES, FEW_BYTES = 1000, 32 << 20  # so few are packed sooner than handed to workers
_SKIPPED_COLUMNS = ("case", "status", "reason")


def publish(
    engine: Engine, work: WorkFolder, plan: Plan, cohort: Cohort, converter: Converter, previous: Previous
) -> Dataset:
    recipe, old = plan.recipe, None if previous.dataset is None else previous.dataset.record
    if names.CARD not in previous.whole:
        _keep_edited_card(work)
    with updating(work, old) as update:
        writer = _Writer(engine, update, cohort, converter.staged, previous)
        writer.add_table("ledger", cohort.ledger.to_bytes())
        writer.flush()  # first, so that it marks the folder as ours
        writer.add_samples([row["key"] for row in previous.rows] if old else [])
        for transform in recipe.transforms:
            if isinstance(transform, Indexed):
                writer.add(names.CURVE, transform.index_table())
        skipped = [{name: getattr(skip, name) for name in _SKIPPED_COLUMNS} for skip in cohort.skipped]
        writer.add_table("skipped", to_parquet(skipped, _SKIPPED_COLUMNS))
        writer.add_table("cases", pack_conversions(plan.stamps, converter.conversions))
        _describe(writer, recipe, _record(recipe, cohort, writer.files))
        writer.flush()
        return update.commit(_record(recipe, cohort, writer.files).following(old))


def _record(recipe: Recipe, cohort: Cohort, files: Mapping[str, StoredFile]) -> DatasetRecord:
    first, notes = cohort.first, cohort.notes
    assert first is not None
    if len(notes) > MOST_NOTES:
        rest = f"{len(notes) - MOST_NOTES:,} more. The table's column patient_as_given shows every join"
        notes = [*notes[:MOST_NOTES], rest]
    return DatasetRecord(
        vox2d_version=__version__,
        settings=recipe.settings,
        curve=CURVE_NAME,
        classes=cohort.ledger.classes,
        positive=recipe.source.positive if recipe.source.positive in cohort.ledger.classes else None,
        channels=first.channels,
        ct=first.ct,
        own_splits=cohort.own_splits,
        images=cohort.images,
        own_transforms=recipe.own_behaviours(),
        counts=cohort.counts,
        notes=notes,
        files=dict(sorted(files.items())),
    )


def _describe(writer: _Writer, recipe: Recipe, record: DatasetRecord) -> None:
    # Loaded only now: a build with nothing to do never needs YAML, templates or pictures.
    from vox2d.dataset.card import card
    from vox2d.dataset.croissant import croissant
    from vox2d.report.dataset import dataset_page

    credit = recipe.source.credit
    writer.add(names.REPORT, dataset_page(writer.preview(record), credit, recipe.transforms))
    writer.add(names.CARD, card(record, credit, {t.name: t.description for t in recipe.transforms}))
    writer.add(names.CROISSANT, croissant(record, credit))


def _keep_edited_card(work: WorkFolder) -> None:
    """People add their own terms to the card, which a build writes anew."""
    if card := work.find(names.CARD):
        work.write(copy := f"{STATE}/README-{sha256(card)[:8]}.md", card)
        log.warning(f"{names.CARD} was changed, and is written anew. The old one is now {work / copy}")


@dataclass
class _Writer:
    engine: Engine
    update: Update
    cohort: Cohort
    staged: Mapping[str, Place]
    previous: Previous
    files: dict[str, StoredFile] = field(default_factory=dict)  # of the new dataset
    unwritten: dict[str, bytes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.images = self.cohort.images
        self.offsets = [f"{name}_offset" for name in self.images]
        self.packer = Packer(self.update, self.images, self.cohort.ledger.classes)
        self.old = None if self.previous.dataset is None else self.previous.dataset.record
        self.reusable = {name: self.old.files[name] for name in self.previous.whole} if self.old else {}

    def add(self, name: str, data: bytes) -> None:
        self.files[name], self.unwritten[name] = StoredFile.of(data), data

    def flush(self) -> None:
        files = ((name, data, self.files[name]) for name, data in self.unwritten.items())
        if new := {name: (data, file) for name, data, file in files if self.reusable.get(name) != file}:
            self.update.add(new)
        self.unwritten.clear()

    def preview(self, record: DatasetRecord) -> Dataset:
        """The new dataset, before its files are in place."""
        new = {name: file for name, file in self.files.items() if self.reusable.get(name) != file}
        places = {name: self.update.place(name, file) for name, file in new.items()}
        return Preview(PendingFolder(self.update.work.url, places, self.unwritten), record)

    def add_table(self, role: str, data: bytes) -> None:
        self.add(names.index_name(role, data), data)
        if role in names.COPIED:
            self.add(names.fixed_name(role), data)

    def add_samples(self, old_keys: Sequence[str]) -> None:
        """The shards, the arrays and the table. Only the columns that the first two need are held at once."""
        needed = [*IN_JSON, *(f"{name}_{what}" for name in self.images for what in ("bytes", "checksum"))]
        located = ["shard", *self.offsets]
        rows = [
            {name: row[name] for name in needed} | {"number": number}
            for number, row in enumerate(self.cohort.rows)
        ]
        rows = order_rows(rows, old_keys)
        self._add_shards(rows)
        self._add_arrays(rows)
        places = [(row["number"], *(row[name] for name in located)) for row in rows]
        del rows
        whole = (self.cohort.rows[number] | dict(zip(located, own, strict=True)) for number, *own in places)
        self.add_table("samples", to_parquet(whole))

    def _add_shards(self, rows: Sequence[Row]) -> None:
        """Also gives each row the columns that locate its images."""
        old_rows = {row["key"]: row for row in self.previous.rows if "shard" in row} if self.old else {}
        old_members = defaultdict(list)
        for _, row in sorted(old_rows.items()):
            old_members[row["shard"]].append(row)
        staying = {
            row["key"]: old["shard"]
            for row in rows
            if (old := old_rows.get(row["key"]))
            and (old["split"], old["fold"]) == (row["split"], row["fold"])
        }
        sizes = [sum(row[f"{name}_bytes"] for name in self.images) for row in rows]
        same_images = self.old is not None and list(self.old.images.items()) == list(self.images.items())
        content = [*IN_JSON, *(f"{name}_checksum" for name in self.images)]
        changed = []
        for members in deal_shards(rows, sizes, staying):
            name = staying.get(members[0]["key"], "")
            if same_images and name in self.reusable and _agree(members, old_members[name], content):
                self._place(members, name, self.reusable[name], old_members[name])
            else:
                changed.append(members)
        tasks = [
            ShardTask(
                members,
                [self._origin(row, name) for row in members for name in self.images],
            )
            for members in changed
        ]
        for members, packed in zip(changed, self._pack(self.packer.shard, tasks, "Shards"), strict=True):
            self._place(members, *packed)

    def _add_arrays(self, rows: Sequence[Row]) -> None:
        per_file, tasks = {}, []
        for name, kind in self.images.items():
            per_file[name] = arrays.rows_per_file(max(row[f"{name}_bytes"] for row in rows))
            old_count = None
            if self.previous.dataset is not None and self.previous.dataset.record.images.get(name) == kind:
                old_count = arrays.stored_rows_per_file(self.previous.dataset, name)
            if old_count and per_file[name] / 2 <= old_count <= 2 * per_file[name]:
                per_file[name] = old_count  # or one larger image would shift every file's rows
            for file, own in arrays.files_of(name, len(rows), per_file[name]).items():
                old = self.previous.rows[own.start : own.start + per_file[name]]
                members = rows[own.start : own.stop]
                same = old_count == per_file[name] and _agree(members, old, [f"{name}_checksum"])
                if same and file in self.reusable:
                    self.files[file] = self.reusable[file]
                    continue
                # One request to the old file gets what would take one to each shard.
                nearby = (
                    _places_in(file, old, name)
                    if old_count == per_file[name] and file in self.reusable
                    else {}
                )
                tasks.append(
                    ArrayTask(file, per_file[name], [self._origin(row, name, nearby) for row in members])
                )
        packed = self._pack(self.packer.array, tasks, "Arrays")
        self.files.update(zip((task.name for task in tasks), packed, strict=True))
        for name, data in arrays.metadata(self.images, len(rows), per_file).items():
            self.add(name, data)

    def _pack[T](
        self, function: Callable[[Any], T], tasks: Sequence[ShardTask | ArrayTask], title: str
    ) -> list[T]:
        sizes = [origin.place[2] for task in tasks for origin in task.origins]
        return self.engine.map(
            function, tasks, title, light=len(sizes) <= FEW_IMAGES and sum(sizes) <= FEW_BYTES
        )

    def _place(self, members: Sequence[Row], shard: str, file: StoredFile, places: Sequence[Row]) -> None:
        self.files[shard] = file
        for row, place in zip(members, places, strict=True):
            row.update({name: place[name] for name in self.offsets}, shard=shard)

    def _origin(self, row: Row, transform: str, nearby: Mapping[str, Place] | None = None) -> Origin:
        checksum = row[f"{transform}_checksum"]
        return Origin(
            checksum,
            (nearby or {}).get(checksum) or self.previous.places.get(checksum) or self.staged[checksum],
        )


def _places_in(file: str, rows: Sequence[Row], transform: str) -> dict[str, Place]:
    """Of the images in one of an array's files. Rows of version 1, or of a damaged table, do not tell."""
    places, offset = {}, 0
    for row in rows if all(f"{transform}_checksum" in row for row in rows) else ():
        places[row[f"{transform}_checksum"]] = file, offset, row[f"{transform}_bytes"]
        offset += row[f"{transform}_bytes"]
    return places


def _agree(new: Sequence[Row], old: Sequence[Row], columns: Sequence[str]) -> bool:
    return len(new) == len(old) and all(
        one[name] == other.get(name) for one, other in zip(new, old, strict=True) for name in columns
    )

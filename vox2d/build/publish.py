"""Put a converted cohort in place: withdraw dataset.json, write the files, write dataset.json."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from vox2d import __version__
from vox2d.build.cohort import Cohort
from vox2d.build.engines import Engine
from vox2d.build.lease import Lease
from vox2d.build.previous import Previous
from vox2d.build.staging import Staging
from vox2d.dataset import arrays
from vox2d.dataset.card import card
from vox2d.dataset.croissant import croissant
from vox2d.dataset.reader import Dataset
from vox2d.dataset.record import CARD, FILE_NAME, SAMPLES, SKIPPED, ImageKind, Record, Stored
from vox2d.dataset.shards import Row, deal_shards, pack_shard
from vox2d.dataset.table import to_parquet
from vox2d.errors import Damaged
from vox2d.settings import BuildSettings
from vox2d.storage import list_folder, remove, remove_empty_folders
from vox2d.transforms.curve import CURVE_NAME

Staged = tuple[str, int]  # a case's stamp, and a sample's place in it
_SKIP = ("case", "status", "reason")


def publish(engine: Engine, lease: Lease, cohort: Cohort, settings: BuildSettings) -> None:
    out, rows, members = lease.folder, cohort.rows, cohort.members
    packer = Packer(lease, cohort.images, cohort.classes)
    staged = [(member.stamp, member.index) for member in members]
    shards = deal_shards(rows, [sum(member.sample.sizes.values()) for member in members])
    per_file, array_files = arrays.layout_of({t: [m.sample.sizes[t] for m in members] for t in packer.images})

    lease.check()
    Previous.remember(out, settings, rows)
    out.remove(Record.FILE)

    files = {}
    shard_tasks = [(name, [rows[i] for i in own], [staged[i] for i in own]) for name, own in shards.items()]
    packed = engine.map(packer.shard, shard_tasks, "Shards")
    for name, (stored, places) in zip(shards, packed, strict=True):
        files[name] = stored
        for index, place in zip(shards[name], places, strict=True):
            rows[index] |= {"shard": name, **place}
    array_tasks = [(name, t, per_file[t], [staged[i] for i in own]) for name, (t, own) in array_files.items()]
    files |= zip(array_files, engine.map(packer.array, array_tasks, "Arrays"), strict=True)
    small = arrays.metadata(packer.images, len(rows), per_file) | {
        SAMPLES: to_parquet(rows),
        SKIPPED: to_parquet([dict(zip(_SKIP, skip, strict=False)) for skip in cohort.skipped], _SKIP),
    }
    files |= {name: packer.write(name, data) for name, data in small.items()}

    ct, channels, _ = members[0].sample.form
    record = Record(
        vox2d_version=__version__,
        settings=settings,
        curve=CURVE_NAME,
        classes=packer.classes,
        channels=channels,
        ct=ct,
        own_splits=any(member.case.split for member in members),
        images=packer.images,
        counts=cohort.counts(),
        files=dict(sorted(files.items())),
    )
    files[CARD] = packer.write(CARD, card(record))
    files["croissant.json"] = packer.write("croissant.json", croissant(record))
    [files["report.html"]] = engine.map(packer.report, [record], "Report")

    found = out.files("shards") | out.files("images.zarr") | {f.name: f for f in list_folder(out.url)[0]}
    stale = [file.url for name, file in found.items() if name not in files and _is_ours(name)]
    lease.check()
    engine.map(remove, stale, "Tidying", light=True)
    remove_empty_folders(out / "images.zarr")
    packer.write(Record.FILE, record.model_copy(update={"files": dict(sorted(files.items()))}).to_bytes())


def _is_ours(name: str) -> bool:
    """Files that a user has added to the dataset's folder are left alone."""
    return name.endswith(".partial") or bool(FILE_NAME.fullmatch(name))


@dataclass(frozen=True)
class Packer:
    """The workers' side. Each task writes one whole file."""

    lease: Lease
    images: dict[str, ImageKind]
    classes: list[str]

    def shard(self, task: tuple[str, list[Row], list[Staged]]) -> tuple[Stored, list[Row]]:
        name, rows, staged = task
        data, places = pack_shard(zip(rows, self._chunks(staged), strict=True), self.images, self.classes)
        return self.write(name, data), places

    def array(self, task: tuple[str, str, int, list[Staged]]) -> Stored:
        name, transform, rows, staged = task
        return self.write(
            name, arrays.pack_chunks([chunks[transform] for chunks in self._chunks(staged)], rows)
        )

    def report(self, record: Record) -> Stored:
        from vox2d.report.dataset import dataset_page

        return self.write("report.html", dataset_page(Dataset(self.lease.folder, record)))

    def write(self, name: str, data: bytes) -> Stored:
        self.lease.check()
        return Stored.write(self.lease.folder, name, data)

    def _chunks(self, staged: Sequence[Staged]) -> Iterator[Mapping[str, bytes]]:
        loaded, case = None, None
        for stamp, index in staged:
            if stamp != loaded:
                loaded, case = stamp, Staging(self.lease.folder).load_case(stamp)
            if case is None:
                self.lease.check()
                raise Damaged("a converted case has gone from OUT/.build. Run the same command again")
            yield case.chunks[index]

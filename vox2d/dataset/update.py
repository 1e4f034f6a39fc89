"""Replace a dataset so that, whatever stops it, the folder holds the old one or the new one, whole.

1. Each new file is written under .build/pending, or into the index. Nothing that anyone reads has changed.
2. The shards, which are named by their content, move into place, beside the old ones.
3. dataset.json is replaced. From here on vox2d reads the new dataset.
4. The files with fixed names move into place, and the old dataset's files are removed.

`finish_update` does step 4, which after a stop in step 1 or 2 comes to undoing them.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from vox2d.dataset import names
from vox2d.dataset.ledger import Ledger
from vox2d.dataset.reader import Dataset
from vox2d.dataset.record import DatasetRecord
from vox2d.errors import Damaged, Vox2dError
from vox2d.records import StoredFile
from vox2d.runtime.state import STATE
from vox2d.runtime.work_folder import WorkFolder
from vox2d.storage import (
    File,
    Folder,
    is_object_store,
    list_folder,
    move_all,
    overlapped,
    remove_all,
    remove_empty_folders,
    sha256,
)

_PENDING, BEGUN = "pending", f"{STATE}/updating"


@dataclass(frozen=True)
class Update:
    """Workers get a copy of this, and add files through it."""

    work: WorkFolder
    old: str | None  # the checksum of the dataset that is there. With none, files go straight into place

    def add(self, files: Mapping[str, tuple[bytes, StoredFile]]) -> None:
        def write(name: str) -> None:
            data, file = files[name]
            self.work.write(self.place(name, file), data, durable=self.old is not None)

        self.work.check()
        overlapped(self.work.url, write, files)

    def place(self, name: str, file: StoredFile) -> str:
        """Where a new file lies until the switch. Only vox2d reads the index, and by its record."""
        return name if self.old is None or name.startswith(f"{names.INDEX}/") else _pending_name(name, file)

    def commit(self, record: DatasetRecord) -> Dataset:
        waiting = _waiting(record, self.work.state_files(_PENDING) if self.old else [])
        if shards := {name: own for name, own in waiting.items() if names.CONTENT_NAME.fullmatch(name)}:
            self.work.check()
            _move(self.work, shards)
        stored = DatasetRecord.parse(data := record.to_bytes(), self.work.url)
        if stored.checksum != self.old:
            self.work.check()
            self.work.write(DatasetRecord.FILE, data, durable=self.old is not None)
        return Dataset(Folder(self.work.url), stored)


@contextmanager
def updating(work: WorkFolder, old: DatasetRecord | None) -> Iterator[Update]:
    work.write(BEGUN, b"")
    try:
        yield Update(work, None if old is None else old.checksum)
    except BaseException:
        with suppress(OSError, Vox2dError):  # a full disk gets its room back
            finish_update(work)
        raise
    finish_update(work)


def finish_update(work: WorkFolder) -> None:
    """Make the folder hold exactly the dataset that dataset.json describes."""
    work.check()
    dataset, listed = Dataset(work, DatasetRecord.read(work)), our_files(work)
    waiting, table = _waiting(dataset.record, listed), names.fixed_name("samples")
    # An object store has kept the sources of the shards that are in place already.
    waiting = {
        name: own for name, own in waiting.items() if not (name.startswith(names.SHARDS) and name in listed)
    }
    if last := {table: waiting.pop(table)} if table in waiting else {}:
        # Other programs pair the table's rows with the arrays'. Until both are new they find no table.
        work.remove(table)
    _move(work, waiting)
    _move(work, last)
    # With a shard missing, dataset.json may be an old copy, and the strays the real dataset.
    if not dataset.short_shards(listed):
        unused = [names.CURVE] if names.CURVE in listed and names.CURVE not in dataset.record.files else []
        overlapped(work.url, work.remove, [*strays(dataset, listed), *unused])
    remove_empty_folders(work / names.ARRAYS)
    remove_all([work / name for name in listed if name.startswith(f"{STATE}/{_PENDING}/")])
    work.remove(BEGUN)


def our_files(folder: Folder) -> dict[str, File]:
    """At least those that an update adds or removes. A user's own folders need not be readable."""
    if is_object_store(folder.url):
        return folder.files()  # in one request
    found = {file.name: file for file in list_folder(folder.url).files}
    for part in (names.SHARDS, names.INDEX, names.ARRAYS):
        found |= folder.files(part)
    with suppress(PermissionError):
        found |= folder.files(STATE)
    return found


def strays(dataset: Dataset, listed: Collection[str]) -> list[str]:
    """Listed files that vox2d wrote, but that are no part of this dataset. A user's never count."""
    record = dataset.record
    others = sorted(name for name in listed if name not in record.files)
    arrays = {name: part[1] for name in others if (part := names.ARRAY_FILE.fullmatch(name))}
    ours = set(record.images)
    if not ours.issuperset(arrays.values()):
        with suppress(Damaged):
            ours.update(dataset_ledger(dataset).arrays)
    return [name for name in others if names.CONTENT_NAME.fullmatch(name) or arrays.get(name) in ours]


def dataset_ledger(dataset: Dataset) -> Ledger:
    return Ledger.parse(dataset.read(dataset.record.index_file("ledger")), dataset.folder.url)


def _pending_name(name: str, file: StoredFile) -> str:
    """Named by what it is to become, so that no other job's file can be taken for it."""
    return f"{STATE}/{_PENDING}/{sha256(f'{name} {file.sha256}'.encode())[:32]}"


def _waiting(record: DatasetRecord, listed: Iterable[str]) -> dict[str, str]:
    """Where those of the record's files lie that are not in place yet."""
    if not (pending := {name for name in listed if name.startswith(f"{STATE}/{_PENDING}/")}):
        return {}
    places = {name: _pending_name(name, file) for name, file in record.files.items()}
    return {name: place for name, place in places.items() if place in pending}


def _move(work: WorkFolder, places: Mapping[str, str]) -> None:
    move_all({work / place: work / name for name, place in places.items()})

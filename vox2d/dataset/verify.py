"""Check a dataset: every checksum, then that the table, the shards and the arrays tell the same story."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from vox2d.dataset import arrays, names
from vox2d.dataset.codec import decompress
from vox2d.dataset.folds import split_of
from vox2d.dataset.ledger import name_hash
from vox2d.dataset.reader import Dataset
from vox2d.dataset.record import DatasetRecord
from vox2d.dataset.shards import pack_shard
from vox2d.dataset.table import Row
from vox2d.dataset.update import BEGUN, dataset_ledger, finish_update, our_files, strays
from vox2d.errors import Damaged, some
from vox2d.progress import log, track
from vox2d.runtime.work_folder import claim
from vox2d.storage import Folder, Location, is_local, is_web, sha256, threads_for

_DISAGREE = "the table, the shards and the arrays disagree"


class Problem(NamedTuple):
    file: str
    cause: str
    keys: list[str]  # the samples concerned

    def __str__(self) -> str:
        samples = f" Samples: {some(self.keys, 1000)}" if self.keys else ""
        return f"{self.file}: {self.cause}.{samples}"


def verify_dataset(path: Location) -> list[Problem]:
    """Everything that is wrong with a dataset. An empty list means that it is whole.

    If a stopped update has left files half in place, they are put right first.

    Args:
        path: A folder, or a URL such as s3:// or https://.

    Example:
        >>> verify_dataset("datasets/mine")
        []
    """
    folder = Folder.at(path)
    try:
        dataset = Dataset(folder, DatasetRecord.read(folder))
    except Damaged as error:
        return [Problem(DatasetRecord.FILE, str(error), [])]
    listed = {} if is_web(folder.url) else our_files(folder)
    if BEGUN in listed:
        # In a read-only folder this fails, and the checks below say what is amiss.
        with suppress(OSError), claim(folder, "dataset") as work:
            finish_update(work)
            log.info("Tidied up after an update that was stopped")
        listed = our_files(folder)
    problems = _problems(dataset, strays(dataset, listed))
    if problems and dataset.successor() is not None:
        raise dataset.updated()
    return problems


def _problems(dataset: Dataset, extra: Sequence[str]) -> list[Problem]:
    record = dataset.record
    with _threads(dataset) as threads:
        causes = track(threads.map(dataset.damage, record.files), len(record.files), "Checksums")
        damaged = {name: cause for name, cause in zip(record.files, causes, strict=True) if cause}
    problems = [Problem(name, "it is left over from another state of the dataset", []) for name in extra]
    if record.index_file("samples") in damaged:
        return problems + [Problem(name, cause, []) for name, cause in damaged.items()]

    rows = dataset.table.to_pylist()
    rows_in = defaultdict(list)
    for index, row in enumerate(rows):
        rows_in[row["shard"]].append(index)
    per_file = {t: n for t in record.images if (n := arrays.stored_rows_per_file(dataset, t))}
    for transform, count in per_file.items():
        rows_in.update(
            {name: list(own) for name, own in arrays.files_of(transform, len(rows), count).items()}
        )
    problems += [Problem(name, cause, _keys(rows, rows_in.get(name, []))) for name, cause in damaged.items()]
    problems += _table_problems(dataset, rows)
    if not damaged:
        problems += _index_problems(dataset, rows)
        for name in _repacked_differently(dataset, rows, rows_in, per_file):
            problems.append(Problem(name, _DISAGREE, _keys(rows, rows_in.get(name, []))))
    return problems


def _threads(dataset: Dataset) -> ThreadPoolExecutor:
    largest = max(file.bytes for file in dataset.record.files.values())
    return ThreadPoolExecutor(2 if is_local(dataset.folder.url) else threads_for(largest))


def _keys(rows: list[Row], indices: Sequence[int]) -> list[str]:
    return [rows[index]["key"] for index in indices]


def _table_problems(dataset: Dataset, rows: list[Row]) -> Iterator[Problem]:
    table = names.fixed_name("samples")
    if not len({row["key"] for row in rows}) == len(rows) == len(dataset):
        yield Problem(table, f"it should have {len(dataset):,} distinct keys", [])
    by_patient = defaultdict(list)
    for row in rows:
        by_patient[row["patient"]].append(row)
    for patient, own in by_patient.items():
        if len({row["fold"] for row in own}) > 1:
            yield Problem(
                table, f"the patient {patient} is in more than one fold", [row["key"] for row in own]
            )
    if wrong := [
        row["key"] for row in rows if row["split"] != split_of(row["fold"], row["label"] is not None)
    ]:
        yield Problem(table, "the split does not follow from the fold", wrong)


def _index_problems(dataset: Dataset, rows: list[Row]) -> Iterator[Problem]:
    record = dataset.record
    if record.format_version == 1:
        return
    for role in names.COPIED:
        if record.files.get(names.fixed_name(role)) != record.files.get(record.index_file(role)):
            yield Problem(names.fixed_name(role), "it disagrees with its copy in the index", [])
    ledger = dataset_ledger(dataset)
    moved = [row["key"] for row in rows if ledger.fold_of.get(name_hash(row["patient"])) != row["fold"]]
    if moved or ledger.classes != record.classes:
        yield Problem(ledger.FILE, "its folds or classes disagree with the table's", moved)


def _repacked_differently(
    dataset: Dataset, rows: list[Row], rows_in: dict[str, list[int]], per_file: dict[str, int]
) -> Iterator[str]:
    """Pack every file again from the table and the images that it points to, and compare checksums."""
    record = dataset.record
    images = {name: dataset.images(name) for name in record.images}

    def repack(name: str, indices: list[int]) -> bytes:
        if part := names.ARRAY_FILE.fullmatch(name):
            return arrays.pack_chunks(images[part[1]].chunks(indices), per_file[part[1]])
        indices = sorted(indices, key=lambda index: rows[index]["key"])
        chunks = {transform: stored.chunks(indices) for transform, stored in images.items()}
        for transform, own in chunks.items():
            for chunk in own:
                decompress(chunk, record.images[transform])
        samples = [(rows[index], {t: chunks[t][n] for t in chunks}) for n, index in enumerate(indices)]
        return pack_shard(samples, record.images, record.classes)[0]

    def differs(name: str, data: bytes) -> bool:
        return name not in record.files or sha256(data) != record.files[name].sha256

    if per_file.keys() != record.images.keys():
        yield names.ARRAYS
        return
    metadata = arrays.metadata(record.images, len(rows), per_file)
    yield from (name for name, data in metadata.items() if differs(name, data))

    def disagrees(name: str) -> bool:
        try:
            return differs(name, repack(name, rows_in[name]))
        except Damaged, ValueError:
            return True

    with _threads(dataset) as threads:
        found = track(threads.map(disagrees, rows_in), len(rows_in), "Shards and arrays")
        yield from (name for name, is_wrong in zip(rows_in, found, strict=True) if is_wrong)

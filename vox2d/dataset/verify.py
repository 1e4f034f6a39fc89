"""Check a dataset: every checksum, then that the table, the shards and the arrays tell the same story."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from vox2d.dataset import arrays
from vox2d.dataset.codec import decompress
from vox2d.dataset.folds import split_of
from vox2d.dataset.reader import Dataset
from vox2d.dataset.record import FILE_NAME, SAMPLES, Record
from vox2d.dataset.shards import Row, pack_shard
from vox2d.errors import Damaged, some
from vox2d.progress import track
from vox2d.storage import Folder, Location, sha256


class Problem(NamedTuple):
    file: str
    cause: str
    keys: list[str]  # the samples concerned

    def __str__(self) -> str:
        samples = f" Samples: {some(self.keys, 1000)}" if self.keys else ""
        return f"{self.file}: {self.cause}.{samples}"


def verify_dataset(path: Location) -> list[Problem]:
    """Everything that is wrong with a dataset. An empty list means that it is whole."""
    folder = Folder.at(path)
    try:
        dataset = Dataset(folder, Record.read(folder))
    except Damaged as error:
        return [Problem(Record.FILE, str(error), [])]
    with ThreadPoolExecutor(4) as threads:
        causes = threads.map(lambda name: damage(dataset, name), dataset.record.files)
        found = zip(dataset.record.files, track(causes, len(dataset.record.files), "Checksums"), strict=True)
        damaged = {name: cause for name, cause in found if cause}
    problems = [
        Problem(name, "it is no part of the dataset, but a pattern would read it", [])
        for name in strays(dataset)
    ]
    if SAMPLES in damaged:
        return problems + [Problem(name, cause, []) for name, cause in damaged.items()]

    rows = dataset.table.to_pylist()
    per_file, array_files = arrays.layout_of(
        {name: dataset.column(f"{name}_bytes") for name in dataset.record.images}
    )
    members = defaultdict(list)
    for row in rows:
        members[row["shard"]].append(row)
    members |= {name: [rows[i] for i in indices] for name, (_, indices) in array_files.items()}
    problems += [Problem(name, cause, _keys(members[name])) for name, cause in damaged.items()]
    problems += _table_problems(dataset, rows)
    if not damaged:
        problems += _disagreements(dataset, rows, per_file, array_files)
    return problems


def damage(dataset: Dataset, name: str) -> str:
    """What is wrong with one file, or an empty string."""
    expected = dataset.record.files[name]
    try:
        data = dataset.folder.read(name)
    except Damaged as error:
        return str(error)
    if len(data) != expected.bytes:
        return f"it has {len(data):,} bytes instead of {expected.bytes:,}"
    return "" if sha256(data) == expected.sha256 else "it does not match its checksum"


def strays(dataset: Dataset) -> list[str]:
    found = dataset.folder.files("shards")
    return [name for name in found if FILE_NAME.fullmatch(name) and name not in dataset.record.files]


def _keys(rows: list[Row]) -> list[str]:
    return [row["key"] for row in rows]


def _table_problems(dataset: Dataset, rows: list[Row]) -> Iterator[Problem]:
    if _keys(rows) != sorted(set(_keys(rows))) or len(rows) != len(dataset):
        yield Problem(SAMPLES, f"it should have {len(dataset):,} distinct keys in order", [])
    by_patient = defaultdict(list)
    for row in rows:
        by_patient[row["patient"]].append(row)
    for patient, own in by_patient.items():
        if len({row["fold"] for row in own}) > 1:
            yield Problem(SAMPLES, f"the patient {patient} is in more than one fold", _keys(own))
    if wrong := [
        r for r in rows if r["split"] != ("unlabelled" if r["label"] is None else split_of(r["fold"]))
    ]:
        yield Problem(SAMPLES, "the split does not follow from the fold", _keys(wrong))


def _disagreements(
    dataset: Dataset, rows: list[Row], per_file: dict[str, int], array_files: dict[str, tuple[str, range]]
) -> Iterator[Problem]:
    """Pack every file again from the table and the images that it points to, and compare checksums."""
    record = dataset.record
    images = {name: dataset.images(name) for name in record.images}
    shards = defaultdict(list)
    for index, row in enumerate(rows):
        shards[row["shard"]].append(index)

    def compare(name: str, data: bytes, indices: list[int] | range) -> Iterator[Problem]:
        if name not in record.files or sha256(data) != record.files[name].sha256:
            yield Problem(
                name, "the table, the shards and the arrays disagree", _keys([rows[i] for i in indices])
            )

    for name, data in arrays.metadata(record.images, len(rows), per_file).items():
        yield from compare(name, data, [])
    for name, (transform, span) in track(array_files.items(), len(array_files), "Arrays"):
        yield from compare(
            name, arrays.pack_chunks(images[transform].chunks(span), per_file[transform]), span
        )
    for name, indices in track(shards.items(), len(shards), "Shards"):
        chunks = {transform: stored.chunks(indices) for transform, stored in images.items()}
        try:
            for transform, own in chunks.items():
                for chunk in own:
                    decompress(chunk, record.images[transform])
            samples = [(rows[i], {t: chunks[t][n] for t in chunks}) for n, i in enumerate(indices)]
            yield from compare(name, pack_shard(samples, record.images, record.classes)[0], indices)
        except (Damaged, ValueError) as error:
            yield Problem(name, str(error), _keys([rows[i] for i in indices]))

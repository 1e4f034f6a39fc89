"""The dataset that OUT holds now, and which of its files are whole."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from vox2d.dataset.reader import Dataset
from vox2d.dataset.record import DatasetRecord
from vox2d.dataset.update import BEGUN, finish_update, our_files, strays
from vox2d.errors import Damaged
from vox2d.runtime.engines import Engine
from vox2d.runtime.work_folder import WorkFolder
from vox2d.storage import File, Folder, is_object_store


class Current(NamedTuple):
    dataset: Dataset | None = None  # if its dataset.json is whole
    whole: frozenset[str] = frozenset()  # its files that match their checksums
    is_intact: bool = False  # whether all do, and none of another dataset lies beside them


def find_current(engine: Engine, work: WorkFolder, verified: Mapping[str, str]) -> Current:
    """A file that is still as `verified` has it is not read again."""
    with suppress(Damaged):
        if data := work.find(DatasetRecord.FILE):
            dataset = Dataset(Folder(work.url), DatasetRecord.parse(data, work.url))
            if BEGUN in (listed := our_files(work)):
                finish_update(work)
                listed = our_files(work)
            marks = whole_marks(dataset, listed)
            unsure = [
                name
                for name in dataset.record.files
                if name not in marks or marks[name] != verified.get(name)
            ]
            causes = engine.map(dataset.damage, unsure, "Checksums", light=True)
            damaged = {name for name, cause in zip(unsure, causes, strict=True) if cause}
            whole = frozenset(dataset.record.files.keys() - damaged)
            return Current(dataset, whole, not damaged and not strays(dataset, listed))
    return Current()


def whole_marks(dataset: Dataset, listed: Mapping[str, File] | None = None) -> dict[str, str]:
    """By which an object store's files are known again. A disk's may rot unseen, so they get none."""
    if not is_object_store(dataset.folder.url):
        return {}
    listed = listed or our_files(dataset.folder)
    return {
        name: f"{own.sha256} {listed[name].stamp}"
        for name, own in dataset.record.files.items()
        if name in listed
    }

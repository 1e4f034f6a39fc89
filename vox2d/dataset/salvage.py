"""Find out what a damaged dataset held, from whichever of its files are still whole."""

import io
import json
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgpack

from vox2d.dataset import names
from vox2d.dataset.ledger import Ledger, name_hash, scan_hash
from vox2d.dataset.record import DatasetRecord
from vox2d.dataset.shards import IN_JSON
from vox2d.dataset.table import Row
from vox2d.errors import Damaged, Refused
from vox2d.runtime.state import STATE, VERSION_1_ROWS
from vox2d.storage import Folder, sha256


def has_remains(files: Iterable[str]) -> bool:
    """Whether any of a folder's files may tell of a dataset."""
    return any(name == VERSION_1_ROWS or not name.startswith(f"{STATE}/") for name in files)


def whole_copies(folder: Folder, record: DatasetRecord | None, role: str) -> Iterator[bytes]:
    """The undamaged copies of one table of the index. Without a record, those that match their own name."""
    if record is None:
        for name in sorted(folder.files(names.INDEX)):
            if name.startswith(names.index_prefix(role)) and name == names.index_name(
                role, data := folder.read(name)
            ):
                yield data
        return
    for name in dict.fromkeys([record.index_file(role), names.fixed_name(role)]):
        if name in record.files and sha256(data := folder.find(name) or b"") == record.files[name].sha256:
            yield data


def surviving_ledger(folder: Folder, record: DatasetRecord | None) -> Ledger:
    """The longest one that is whole, and among equals the record's own. Each holds all of those before it."""
    own = whole_copies(folder, record, "ledger") if record else []
    ledgers = []
    for data in dict.fromkeys([*own, *whole_copies(folder, None, "ledger"), folder.find(Ledger.FILE) or b""]):
        with suppress(Damaged, Refused):
            ledgers.append(Ledger.parse(data, folder.url))
    return max(
        ledgers, key=lambda one: (len(one.fold_of), len(one.classes), len(one.arrays)), default=Ledger()
    )


def ledger_entries(rows: Sequence[Row]) -> dict[str, int]:
    """What a ledger would hold, as far as a table's rows show it."""
    scans = {scan_hash(row["scan_id"]): row["fold"] for row in rows if row.get("scan_id")}
    return scans | {name_hash(row["patient"]): row["fold"] for row in rows}


def surviving_rows(folder: Folder) -> list[Row]:
    """Without a table: from the shards, and from the copy that version 1 kept in its state."""
    rows = list(rows_in_shards(folder))
    copy = folder.find(VERSION_1_ROWS) or b""
    if copy[4:] and copy[:4] == zlib.crc32(copy[4:]).to_bytes(4, "little"):
        rows += msgpack.unpackb(copy[4:])["rows"]
    return [row for _, row in sorted({row["key"]: row for row in rows}.items())]


def rows_in_shards(folder: Folder) -> Iterator[Row]:
    """Each sample's own description, with its class number under "cls"."""
    for name in sorted(filter(names.CONTENT_NAME.fullmatch, folder.files(names.SHARDS))):
        with (
            suppress(tarfile.TarError, ValueError),
            tarfile.open(fileobj=io.BytesIO(folder.read(name)), mode="r:") as tar,
        ):
            number = -1
            for member in tar:
                if member.name.endswith((".cls", ".json")) and (file := tar.extractfile(member)):
                    value = json.load(file)
                    if isinstance(value, int):
                        number = value
                    elif (
                        isinstance(value, dict)
                        and value.keys() == IN_JSON.keys()
                        and f"-{value['fold']:02}-" in name
                    ):
                        yield value | {"cls": number}


def was_a_dataset(folder: Folder) -> bool:
    """A copy of some small file proves nothing, but the index or the shards do."""
    return any(whole_copies(folder, None, "ledger")) or bool(surviving_rows(folder))

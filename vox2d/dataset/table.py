"""samples.parquet and skipped.parquet, and the keys that name samples."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from vox2d.errors import Damaged
from vox2d.spilled import Spilled

if TYPE_CHECKING:
    import pyarrow as pa

FIRST_COLUMNS = ("key", "case", "patient", "label", "split", "fold", "shard")
ROWS_AT_ONCE = 4096  # as Python's values, which take far more memory than Arrow's

Row = dict[str, Any]


def make_key(case: str, part: str = "") -> str:
    """A distinct name for each id that is safe as a file name. WebDataset ends a key at its first dot."""
    name = f"{case}_{part}" if part else case
    return re.sub(r"[^A-Za-z0-9_-]", lambda char: "".join(f"%{byte:02X}" for byte in char[0].encode()), name)


def as_written(key: str) -> str:
    """The id behind a key."""
    return unquote(key)


def to_parquet(rows: Iterable[Row], first: Sequence[str] = FIRST_COLUMNS) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows, parts, schemas = iter(rows), Spilled[pa.Table](weight=len), []
    while (some := list(islice(rows, ROWS_AT_ONCE))) or not parts:
        names = dict.fromkeys([*first, *(name for row in some for name in row)])
        parts.append(part := pa.table({name: pa.array([row.get(name) for row in some]) for name in names}))
        schemas.append(part.schema)
    fields = pa.unify_schemas(schemas, promote_options="permissive")
    schema = pa.schema(own.with_type(pa.string()) if pa.types.is_null(own.type) else own for own in fields)
    with pq.ParquetWriter(sink := pa.BufferOutputStream(), schema, compression="zstd") as writer:
        for part in parts:
            writer.write_table(pa.concat_tables([schema.empty_table(), part], promote_options="permissive"))
    return sink.getvalue().to_pybytes()


def from_parquet(data: bytes, wanted: Callable[[pa.Field], bool] = lambda _: True) -> pa.Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        # A thread of Arrow's that lets go of these bytes while Python is exiting aborts the process.
        file = pq.ParquetFile(pa.BufferReader(data))
        return file.read([own.name for own in file.schema_arrow if wanted(own)], use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise Damaged(f"a Parquet table cannot be read: {error}") from None

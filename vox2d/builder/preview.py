"""A new dataset as its page needs it, before its files are in place."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from vox2d.dataset.reader import Dataset
from vox2d.dataset.table import from_parquet
from vox2d.storage import Folder

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class PendingFolder(Folder):
    places: Mapping[str, str]
    unwritten: Mapping[str, bytes]

    def __truediv__(self, name: str) -> str:
        return super().__truediv__(self.places.get(name, name))

    def find(self, name: str) -> bytes | None:
        return self.unwritten.get(name) or super().find(name)


class Preview(Dataset):
    @cached_property
    def table(self) -> pa.Table:
        """Without the columns of lists, which take most of its memory."""
        return from_parquet(self.table_bytes, lambda column: not column.type.num_fields)

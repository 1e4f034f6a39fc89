"""What OUT already holds, and the rules that keep a build from destroying it."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from vox2d.build.lease import LOCKS
from vox2d.build.staging import BUILD, Staging
from vox2d.dataset.reader import Dataset
from vox2d.dataset.record import CARD, Record
from vox2d.dataset.shards import Row
from vox2d.errors import Damaged, Refused, some
from vox2d.progress import log
from vox2d.settings import BuildSettings
from vox2d.sources.case import Skipped
from vox2d.storage import Folder, is_local, list_folder, sha256

_REMEMBERED = ("key", "case", "patient", "label", "fold")


def check_target(raw: str, out: Folder) -> None:
    """OUT must be new, empty or ours, and apart from RAW."""
    raw, url = (os.path.realpath(path) if is_local(path) else path for path in (raw, out.url))
    if f"{url}/".startswith(f"{raw}/") or raw.startswith(f"{url}/"):
        raise Refused(
            f"RAW ({raw}) and OUT ({url}) lie one in the other. RAW is never written: choose another OUT"
        )
    if out.has(Record.FILE):
        with suppress(Damaged):
            Record.read(out)  # refuses a newer format
            return
    begun = list_folder(out / LOCKS)[0] and not out.has("run.json")
    if not (begun or _was_ours(out) or out.is_empty(but=BUILD)):
        raise Refused(f"{out.url} is not empty and is not a vox2d dataset. Choose a new or empty folder")


def _was_ours(out: Folder) -> bool:
    return out.has(Record.FILE) and b'"vox2d-dataset"' in out.read(Record.FILE)[:100]


def keep_edited_card(out: Folder) -> None:
    """People add their own terms to the card, which a build writes anew."""
    with suppress(Damaged, Refused):
        card = out.read(CARD)
        if (checksum := sha256(card)) != Record.read(out).files[CARD].sha256:
            out.write(copy := f"{BUILD}/README-{checksum[:8]}.md", card)
            log.warning(f"{CARD} was edited, and is written anew. Your version is now {out / copy}")


@dataclass(frozen=True)
class Previous:
    settings: BuildSettings | None = None
    rows: Sequence[Row] = ()

    @classmethod
    def read(cls, out: Folder) -> "Previous":
        """From the dataset or, if that is withdrawn or damaged, from the copy in the resume state."""
        settings = None
        with suppress(Damaged, Refused):
            dataset = Dataset(out, Record.read(out))
            settings = dataset.record.settings
            return cls(settings, dataset.table.select(_REMEMBERED).to_pylist())
        if copy := Staging(out).load("samples"):
            return cls(settings or BuildSettings.of(**copy["settings"]), copy["rows"])
        return cls(settings)

    @staticmethod
    def remember(out: Folder, settings: BuildSettings, rows: Sequence[Row]) -> None:
        copy = [{name: row[name] for name in _REMEMBERED} for row in rows]
        Staging(out).save("samples", {"settings": settings.model_dump(mode="json"), "rows": copy})

    def refuse_other(self, settings: BuildSettings) -> None:
        if self.settings and (changes := settings.changes_from(self.settings)):
            raise Refused(
                f"OUT was built with other settings ({'; '.join(changes)}). Add --overwrite to replace it"
            )

    def refuse_loss(self, rows: Sequence[Row], skipped: Sequence[Skipped]) -> None:
        labels: Mapping[str, Any] = {row["key"]: row["label"] for row in rows}
        if lost := [row for row in self.rows if row["key"] not in labels]:
            reasons = {skip.case: skip.reason for skip in skipped}
            named = (f"{row['key']} ({reasons.get(row['case'], 'no longer in RAW')})" for row in lost)
            raise Refused(
                f"this build would drop {len(lost):,} of the samples in OUT: {some(named, 3)}. "
                "OUT is unchanged. Restore them, or add --overwrite to go on without them"
            )
        if lost := [row for row in self.rows if row["label"] is not None and labels[row["key"]] is None]:
            raise Refused(
                f"this build would take the labels from {some(row['key'] for row in lost)}. "
                "OUT is unchanged. Give the labels again, or add --overwrite"
            )

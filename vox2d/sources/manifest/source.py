"""From a manifest's rows to cases."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from vox2d.errors import CaseError, some
from vox2d.formats.tables import TABLE_ENDINGS, column_name
from vox2d.sources.base import SITES, Source, TrainedOn
from vox2d.sources.case import Case, Sample, Skipped
from vox2d.sources.manifest.load import load_case
from vox2d.sources.manifest.options import ManifestOptions
from vox2d.sources.manifest.paths import Paths
from vox2d.sources.manifest.request import Cells, Request
from vox2d.sources.manifest.table import SPLITS, read_manifest, read_rows
from vox2d.sources.patient_names import comparable
from vox2d.sources.raw import LOCKED_FOLDER, Raw
from vox2d.spilled import Spilled
from vox2d.storage import join

ROWS_AT_ONCE = 512  # each may be a folder of a thousand slices
_OF_REGIONS = {"nonzero_mask", "whole_scan", "segment", "resample"}


class Manifest(Source):
    name = "manifest"
    Options = ManifestOptions
    planning_options = tuple(ManifestOptions.model_fields.keys() - {"whole_scan", "resample"})
    options: ManifestOptions

    @staticmethod
    def recognises(raw: Raw) -> bool:
        return raw.url.lower().endswith(TABLE_ENDINGS)

    @staticmethod
    def options_for_prediction(trained_on: TrainedOn) -> dict[str, Any]:
        """Sequences go by name, and nothing is dealt into folds."""
        built = ManifestOptions.taken_from(trained_on.settings)
        return built.model_dump(include=_OF_REGIONS) | {
            "sequences": [] if list(trained_on.channels) == ["image"] else trained_on.channels,
            "one_row_per_patient": True,
            "modality": trained_on.modality or built.modality,
        }

    @staticmethod
    def options_for_scoring(trained_with: Mapping[str, Any]) -> dict[str, Any]:
        return {"one_row_per_patient": False}  # intervals and the search for training patients need them

    @staticmethod
    def keeping(raw: Raw, target: str, kept: Sequence[str]) -> dict[str, Any]:
        wanted = {column_name(target), target.removeprefix("user_"), *SITES} - {"label"}
        found = [name for name in read_rows(raw.url).columns if name in wanted]
        return {"keep_columns": list(dict.fromkeys([*kept, *found]))} if found else {}

    def cases(self, raw: Raw) -> Iterator[Case | Skipped]:
        table, images = read_manifest(raw.url, self.options)
        # Were only some rows taken whole, a model could tell the classes apart by which have a mask.
        roles = images if self.options.whole_scan else [*images, "mask"]
        folder = raw.url.rpartition("/")[0]
        paths, rows = Paths(raw), iter(table.rows.values())
        batches = Spilled(iter(lambda: list(islice(rows, ROWS_AT_ONCE)), []), len)
        table.rows.clear()
        for some_rows in batches:
            urls = [
                {
                    role: join(folder, row[role].strip('"').replace("\\", "/"))
                    for role in roles
                    if row.get(role)
                }
                for row in some_rows
            ]
            paths.look_up({url for own in urls for url in own.values()})
            for row, own in zip(some_rows, urls, strict=True):
                try:
                    yield self._case(row, images, own, paths)
                except CaseError as error:
                    yield Skipped(row["id"], "failed", error.reason, error.file)

    def load(self, case: Case) -> Iterator[Sample | Skipped]:
        return load_case(case, self.options)

    def _case(self, row: Cells, images: Sequence[str], urls: Mapping[str, str], paths: Paths) -> Case:
        if empty := [image for image in images if image not in urls]:
            raise CaseError(f"a cell in the manifest is empty; fill it: {some(empty)}")
        request = Request.of(
            row, images, [role for role, url in urls.items() if paths.is_folder(url)], self.options
        )
        if locked := [url for url in urls.values() if paths.is_locked(url)]:
            raise CaseError(LOCKED_FOLDER, locked[0])
        files = {role: paths.files(url) for role, url in urls.items()}
        if lost := [role for role, own in files.items() if not own]:
            raise CaseError(
                f"a file is missing; paths are relative to the manifest: {some(lost)}", urls[lost[0]]
            )
        patient = row.get("patient") or row["id"]
        return Case(
            row["id"],
            patient,
            {f"{role}/{number}": file for role, own in files.items() for number, file in enumerate(own)},
            row.get("label") or None,
            SPLITS.get(row.get("split", "").casefold()),
            {name: row[name] for name in map(column_name, self.options.keep_columns)},
            aliases=[comparable(patient)] if row.get("patient") else [],
            details=request,
            scan=urls[images[0]],
        )

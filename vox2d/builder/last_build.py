"""What a finished build leaves in the state, so that one with nothing to do reads no table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vox2d.builder.plan import Plan
from vox2d.builder.summary import BuildSummary
from vox2d.dataset.reader import Dataset
from vox2d.runtime.state import STATE, VERSION_1_ROWS
from vox2d.runtime.work_folder import WorkFolder
from vox2d.sources.case import Skipped
from vox2d.storage import remove_all

STAGED = "cases"  # the part of the state that holds converted cases until they are published


class LastBuild(NamedTuple):
    request: str  # empty if there is something to retry
    dataset_checksum: str
    skipped: Sequence[Sequence[str]]
    notes: Sequence[str]
    verified: Mapping[str, str]  # the marks of its files

    def gave(self, request: str, dataset: Dataset) -> bool:
        return (self.request, self.dataset_checksum) == (request, dataset.record.checksum)

    def summary(self, plan: Plan, dataset: Dataset) -> BuildSummary:
        with_paths = {skip.without_path(): skip for skip in plan.skipped}
        skipped = [with_paths.get(skip, skip) for skip in map(Skipped._make, self.skipped)]
        return BuildSummary(
            plan.recipe.source.name, len(plan.cases), 0, dataset.record.counts, skipped, self.notes
        )


def tidy(work: WorkFolder) -> None:
    """Remove the staged images, and version 1's state. Either may be of patients who have left."""
    names = [*work.state_files(STAGED), VERSION_1_ROWS, f"{STATE}/outcome"]
    remove_all([work / name for name in names])

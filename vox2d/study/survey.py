"""Measure a cohort, for a study's plan. The test patients are only counted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vox2d.builder.plan import Plan
from vox2d.builder.previous import Previous
from vox2d.builder.rebuild import make_cohort
from vox2d.builder.recipe import Recipe
from vox2d.dataset.table import Row
from vox2d.errors import Refused, counted, some
from vox2d.features import FEATURES, PER_CHANNEL, SHAPE, spacings_in
from vox2d.formats.tables import is_blank
from vox2d.grid import Array
from vox2d.models.score_text import FEW_PATIENTS
from vox2d.models.targets import target_column
from vox2d.models.targets.number import are_numbers
from vox2d.runtime.engines import Engine
from vox2d.settings import TEST_FOLD, VAL_FOLD, TrainSettings
from vox2d.sources.raw import Raw


@dataclass(frozen=True)
class Survey:
    rows: Sequence[Row]  # the samples that have a value of the target, outside the test folds
    target: str
    tested: int  # samples in the test folds
    test_folds: tuple[int, ...]
    own_splits: bool
    ct: bool
    channels: Sequence[str]

    @classmethod
    def of(
        cls,
        engine: Engine,
        raw: Raw,
        recipe: Recipe,
        previous: Previous,
        given_folds: Mapping[str, int] | None,
        asked: TrainSettings,
    ) -> Survey:
        plan = Plan.of(recipe.without_images(), raw)
        cohort, _, summary = make_cohort(engine, plan, None, previous, given_folds)
        if (first := cohort.first) is None:
            raise Refused(f"no case can be used.\n{summary}")
        try:
            target = target_column(list(cohort.rows[0]), asked.target)
        except Refused:
            raise Refused(f"{raw.url} has no column {asked.target!r} to predict") from None
        known = [
            row
            for row in cohort.rows
            if row["fold"] not in asked.locked_folds and not _is_missing(row.get(target), target)
        ]
        if not known:
            raise Refused(f"no sample has a {target}. Add that column, or give a table as --labels")
        own_splits, folds = cohort.own_splits, {row["fold"] for row in known}
        test_folds = asked.test_folds or (VAL_FOLD if own_splits and TEST_FOLD not in folds else TEST_FOLD,)
        rows = [row for row in known if row["fold"] not in test_folds]
        if len(rows) in (0, len(known)):
            raise Refused(
                f"a study needs patients to train on and others to test on, but has only\n{summary.counts}"
            )
        return cls(rows, target, len(known) - len(rows), test_folds, own_splits, first.ct, first.channels)

    def column(self, name: str) -> Array:
        return np.array([row[name] for row in self.rows])

    @cached_property
    def spacings(self) -> Array:
        """(N, 3) voxel sizes in mm."""
        return spacings_in(self.column)

    @cached_property
    def extents(self) -> Array:
        """The longest side of each region's box, in mm."""
        return ((self.column("box_stop") - self.column("box_start")) * self.spacings).max(axis=1)

    def intensity(self, name: str) -> Array:
        """One of the plain features, in every channel of every region."""
        first = len(SHAPE) + PER_CHANNEL.index(name)
        return np.concatenate([row[FEATURES][first :: len(PER_CHANNEL)] for row in self.rows])

    @property
    def classes(self) -> Array | None:
        """Each sample's, unless the target is a number."""
        cells = self.column(self.target).astype(str)
        return None if self.target != "label" and are_numbers(set(cells)) else cells

    @property
    def is_whole_scans(self) -> bool:
        return set(self.column("region_kind")) == {"scan"}

    @property
    def is_shapes(self) -> bool:
        """Whether each scan is one value inside its mask, and the same in all."""
        return not self.intensity("deviation").any() and np.ptp(self.intensity("mean")) == 0

    def __str__(self) -> str:
        kind = "binary shapes" if self.is_shapes else "CT" if self.ct else "not known to be CT"
        if len(self.channels) > 1:
            kind += f", with the channels {some(self.channels, 8)}"
        voxel = " x ".join(f"{mm:.2g}" for mm in np.median(self.spacings, axis=0))
        low, middle, high = np.percentile(self.extents, [5, 50, 95])
        patients = counted(len(set(self.column("patient"))), "patient")
        advice = " With so few to test on, consider more --test-folds." if self.tested < FEW_PATIENTS else ""
        return (
            f"The cohort has {counted(len(self.rows), 'sample')} of {patients} to learn from, and "
            f"{self.tested:,} to test on. The scans are {kind}. The usual voxel is {voxel} mm, and the usual "
            f"region is {middle:.0f} mm long (nine in ten: {low:.0f} to {high:.0f}).{advice}"
        )


def _is_missing(cell: object, column: str) -> bool:
    return cell is None or (column != "label" and cell != "-" and is_blank(str(cell)))

"""Work out the cube and the images from a cohort's measurements."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from vox2d.evaluate.baselines import varied_subregions
from vox2d.features import subregions_in
from vox2d.study.plan import YOURS, Choice, Choices
from vox2d.study.survey import Survey
from vox2d.transforms.symmetry import EQUAL_SIDES
from vox2d.volume import AIR_HU, HIGHEST_HU

LEAST_LEVEL, HIGHEST_LEVEL = 4, 6  # finer cells cost eight times as much, and have not scored better
MARGIN = 1.25  # of the cube over a large region, where the tissue around it is kept
WINDOW_MARGIN_HU = 300
MOST_SUBREGIONS = 4
PAPER_COLUMNS = 155


def choose_cube(survey: Survey, given: Mapping[str, Any]) -> Choices:
    """What the user has `given` stands, and the rest is made to suit it."""
    context = _context(survey)
    choices = _cells(survey, given, given.get("context", context.value)) | {"context": context}
    if survey.ct:
        choices["window"] = _window(survey)
    names = sorted(subregions_in(varied_subregions(survey.rows)))
    if 1 < len(names) <= MOST_SUBREGIONS and set(survey.column("region_kind")) == {"mask"}:
        choices["subregions"] = Choice(names, "The masks have these parts, so each gets a channel.")
    return choices | _two_d_id(survey, 2 ** choices["level"].value)


def _context(survey: Survey) -> Choice:
    if survey.is_whole_scans:
        return Choice(False, "The scans are taken whole.")
    if survey.is_shapes:
        return Choice(False, "Nothing lies around a binary shape.")
    return Choice(True, "The tissue around a region may tell as much as the region.")


def _cells(survey: Survey, given: Mapping[str, Any], context: bool) -> Choices:
    large = float(np.percentile(survey.extents, 95))
    field, finest = large * (MARGIN if context else 1), float(np.median(survey.spacings.min(axis=1)))
    cells = field / (given.get("spacing_mm") or finest)
    needed = math.ceil(math.log2(cells) - 1e-6)
    level = given.get("level", min(max(needed, LEAST_LEVEL), HIGHEST_LEVEL))
    reason = f"19 in 20 regions are at most {large:.0f} mm long, which calls for {cells:.0f} voxels."
    choices = {
        "level": Choice(
            level, YOURS if "level" in given else f"{reason} The cube has {2**level} cells a side."
        )
    }
    if np.allclose(survey.spacings, finest, EQUAL_SIDES) and needed <= level:
        return choices | {
            "spacing_mm": Choice(None, "All voxels are equal cubes, so they are used as they are.")
        }
    spacing = min(max(float(f"{field / 2**level:.2g}"), 0.01), 100)
    reason = f"Equal cells keep sizes and shapes comparable. The cube is {spacing * 2**level:.0f} mm wide."
    return choices | {"spacing_mm": Choice(spacing, reason)}


def _window(survey: Survey) -> Choice:
    low, high = np.percentile(survey.intensity("p10"), 25), np.percentile(survey.intensity("p90"), 75)
    window = np.round([low - WINDOW_MARGIN_HU, high + WINDOW_MARGIN_HU], -2).clip(AIR_HU, None)
    window = np.minimum(window, [HIGHEST_HU - 2 * WINDOW_MARGIN_HU, HIGHEST_HU])
    return Choice(
        window.astype(int).tolist(), f"The regions' values lie mostly from {low:.0f} to {high:.0f} HU."
    )


def _two_d_id(survey: Survey, side: int) -> Choices:
    shapes = np.unique(survey.column("scan_shape"), axis=0)
    if len(shapes) == 1 and np.allclose(survey.spacings, survey.spacings[0], EQUAL_SIDES):
        measured, slices = (
            Choice("scan", "2D-ID measures the scans, since they share one grid."),
            int(shapes[0, 2]),
        )
    else:
        measured, slices = Choice("cube", "2D-ID measures the cube, since the scans' grids differ."), side
    return {
        "identity_of": measured,
        "columns": Choice(
            min(slices, PAPER_COLUMNS), "2D-ID has a column for each slice, up to the paper's 155."
        ),
        "normalize": Choice(
            "none", "Scaling each 2D-ID image apart would discard a region's level and size."
        ),
    }

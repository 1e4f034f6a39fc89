"""A scan with one region: what sources make and transforms take."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from vox2d.errors import CaseError, Refused, some
from vox2d.grid import Array, Box, Grid
from vox2d.region import POINT_SIZE_MM, Region

AIR_HU, HIGHEST_HU = -1024, 3071
LARGEST_VALUE = 1e15  # beyond any measurement; its square still fits float32
MOST_SUBREGIONS = 32  # a mask with more values holds probabilities, or numbers its lesions


class Voxels(Protocol):
    """An array, or a reader that decodes only the box it is asked for."""

    def __getitem__(self, box: Box, /) -> Array: ...


@dataclass(frozen=True)
class Volume:
    """A scan's channels, indexed [x, y, z] in the nearest RAS+ orientation, and its region of interest."""

    channels: Sequence[Voxels]
    region: Region
    grid: Grid
    ct: bool = False
    arbitrary_units: bool = False  # as in MRI, where a scanner's gain sets the size of the values
    with_unit: Collection[int] = ()  # channels that have a unit all the same, such as PET beside MRI
    subregion_names: Mapping[str, Sequence[int]] = field(default_factory=dict)  # with the mask's values
    has_voxel_size: bool = True  # False where 1 mm is only assumed
    stated_diameter_mm: float | None = None  # a better figure than the longest axial chord

    @classmethod
    def from_arrays(
        cls,
        channels: Array,
        mask: Array | None = None,
        affine: Array | None = None,
        ct: bool = False,
        *,
        point_mm: Sequence[float] | None = None,
        size_mm: float = POINT_SIZE_MM,
        has_unit: bool = False,
        subregions: Mapping[str, Sequence[int]] | None = None,
        diameter_mm: float | None = None,
    ) -> Volume:
        """A volume from arrays in memory. Without a mask or a point, the region is the whole scan.

        Args:
            channels: (C, X, Y, Z) values.
            mask: (X, Y, Z). Its non-zero voxels are the region.
            affine: From voxel indices to RAS+ mm, as in NIfTI. By default voxels are 1 mm wide.
            ct: Whether the values are Hounsfield units.
            point_mm: In place of a mask, the middle of a box, in the affine's coordinates.
            size_mm: The side of that box.
            has_unit: Whether values other than CT's mean the same in every scan, as PET's SUV does.
                Otherwise training takes them for MRI's, and divides out each scan's gain.
            subregions: The mask's values for each named part, for a model that knows parts by name.
            diameter_mm: For linear models: the readers' diameter, as LIDC-IDRI's nodules have one.

        Example:
            >>> volume = Volume.from_arrays(np.ones((1, 40, 40, 40)), point_mm=(20, 20, 20), size_mm=10)
            >>> volume.read()[0].shape
            (11, 11, 11)
        """
        shapes = {channel.shape for channel in channels}
        if mask is not None:
            shapes.add(mask.shape)
        if len(channels) == 0 or len(shapes) != 1 or channels[0].ndim != 3:
            raise CaseError(f"expected (C, X, Y, Z) and (X, Y, Z): got channels and a mask of {shapes}")
        if mask is not None and point_mm is not None:
            raise CaseError("both a mask and a point are given; keep one")
        grid = Grid(channels[0].shape, np.eye(4) if affine is None else np.asarray(affine, float))
        if mask is not None:
            region = region_of_mask(mask, grid)
        elif point_mm is not None:
            region = Region.around_point(grid, point_mm, size_mm)
        else:
            region = Region.whole_scan(grid)
        return cls(
            [grid.to_ras(channel) for channel in channels],
            region,
            grid,
            ct,
            arbitrary_units=not (ct or has_unit),
            subregion_names=subregions or {},
            has_voxel_size=affine is not None,
            stated_diameter_mm=diameter_mm or (size_mm if point_mm is not None else None),
        )

    @property
    def mask(self) -> Region:
        """The region, whichever its kind."""
        return self.region

    def subregion(self, name: str) -> Region:
        """A part of the mask: by its name where the source gives names, and else by its value."""
        if self.region.kind != "mask":
            raise Refused("--subregions needs masks")
        if name in self.subregion_names:
            return self.region.part(self.subregion_names[name])
        if name.isdecimal() == bool(self.subregion_names):
            choices = some(self.subregion_names) or "the masks' values, such as 1,2"
            raise Refused(f"there is no sub-region {name!r}. Choose from {choices} for --subregions")
        return self.region.part([int(name)] if name.isdecimal() else [])  # not every mask has every part

    def subregion_shares(self) -> dict[str, float]:
        """Each sub-region's share of the mask's voxels."""
        if self.region.kind != "mask" or len(counts := self.region.value_counts()) > MOST_SUBREGIONS:
            return {}
        parts = self.subregion_names or {str(value): [value] for value in counts}
        total = sum(counts.values())
        return {name: sum(counts.get(value, 0) for value in own) / total for name, own in parts.items()}

    def read(self, box: Box | None = None) -> list[Array]:
        """Each channel within `box` (default: the region's).

        NaN and absurd values are an error inside the region, and 0 outside. Beyond the scan lies air,
        and no CT value is below air's.
        """
        box = tuple(
            slice(span.start or 0, length if span.stop is None else span.stop)
            for span, length in zip(box or self.region.box, self.grid.shape, strict=True)
        )
        if any(span.start < 0 or span.stop > n for span, n in zip(box, self.grid.shape, strict=True)):
            return self._read_beyond(box)
        crops = [channel[box] for channel in self.channels]
        for index, crop in enumerate(crops):
            if crop.dtype.kind == "f" and not (finite := np.abs(crop) < np.float64(LARGEST_VALUE)).all():
                if count := np.count_nonzero(self.region[box] & ~finite):
                    raise CaseError(
                        f"NaN or infinity inside the mask, or a value beyond {LARGEST_VALUE:g}; "
                        f"fill or unmask it: {count} in image {index + 1}"
                    )
                crops[index] = np.where(finite, crop, 0)
        if self.ct:  # scanners pad their round field of view with values far below air's
            return [np.maximum(crop, AIR_HU) if crop.size and crop.min() < AIR_HU else crop for crop in crops]
        return crops

    def _read_beyond(self, box: Box) -> list[Array]:
        starts, stops = np.array([(span.start, span.stop) for span in box]).T
        low, high = starts.clip(0, self.grid.shape), stops.clip(0, self.grid.shape)
        if (low >= high).any():
            raise CaseError(f"a box lies wholly outside the scan: {box}")
        margins = np.column_stack([low - starts, stops - high])
        crops = self.read(tuple(map(slice, low.tolist(), high.tolist(), strict=True)))
        return [
            np.pad(crop.astype(float), margins, constant_values=AIR_HU if self.ct else 0) for crop in crops
        ]

    @cached_property
    def intensity_levels(self) -> list[float]:
        """Each channel's usual value in the scan's tissue. It grows in step with the scanner's gain."""
        levels = []
        for index, channel in enumerate(self.channels):
            if index in self.with_unit:
                levels.append(1.0)
                continue
            values = np.abs(sample_voxels(channel, self.grid.shape, 32))
            if not (tissue := values[(values > 0) & (values < LARGEST_VALUE)]).size:
                values = np.abs(self.read()[index])
                tissue = values[values > 0]
            # Noise in the air would drag a median down, so it is taken over the brighter voxels.
            tissue = np.sort(tissue, axis=None)
            tissue = tissue[tissue >= tissue[int(0.98 * len(tissue))] / 5] if tissue.size else np.ones(1)
            levels.append(float(tissue[len(tissue) // 2]))
        return levels

    @cached_property
    def volume_mm3(self) -> float:
        axis, spacing = self.grid.slice_axis, self.grid.spacing
        thickness = np.diff(self.grid.edges(axis))[self.region.box[axis]]
        areas = [np.count_nonzero(plane) for plane in np.moveaxis(self.region.inside, axis, 0)]
        return float((areas * thickness).sum() * spacing.prod() / spacing[axis])

    @cached_property
    def diameter_mm(self) -> float:
        """The longest distance between the centres of two mask voxels in one axial slice."""
        planes = np.ascontiguousarray(self.region.inside.T)
        filled: Any = planes.any(axis=2)
        left = np.where(filled, planes.argmax(axis=2), np.inf) * self.grid.spacing[0]
        right = np.where(filled, planes.shape[2] - 1 - planes[..., ::-1].argmax(axis=2), -np.inf)
        right *= self.grid.spacing[0]
        rows = np.arange(planes.shape[1]) * self.grid.spacing[1]
        rise = (rows[:, None] - rows) ** 2
        # No chord is longer than its slice's diagonal, so most slices need no closer look.
        heights = rise[filled.argmax(axis=1), -1 - filled[:, ::-1].argmax(axis=1)]
        diagonals = (right.max(axis=1) - left.min(axis=1)).clip(0) ** 2 + heights
        longest = 0.0
        for z in np.argsort(-diagonals):
            if diagonals[z] <= longest:
                break
            at = np.flatnonzero(filled[z])
            squares = (right[z, at, None] - left[z, at]) ** 2 + rise[at][:, at]
            longest = squares.max(initial=longest)
        return float(np.sqrt(longest))


def sample_voxels(channel: Voxels, shape: Sequence[int], side: int) -> Array:
    """A lattice of at most `side` squared voxels from three axial planes: cheap to read in any format."""
    width, height, depth = shape
    boxes = [
        (slice(0, width), slice(0, height), slice(n * depth // 4, n * depth // 4 + 1)) for n in (1, 2, 3)
    ]
    return np.array([channel[box][:: 1 + width // side, :: 1 + height // side, 0] for box in boxes])


def region_of_mask(labels: Array, grid: Grid, ignore: int | None = None) -> Region:
    """The region of a mask that is still in its file's orientation."""
    if (region := Region.of_mask(labels, ignore)) is None:
        raise CaseError("the mask is empty; draw the region or remove the case")
    return region.to_ras(grid)

"""From a volume to what a run's models take, unless it is another kind of scan than they know."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vox2d.dataset.table import Row
from vox2d.errors import CaseError, Refused, some
from vox2d.features import SUBREGION, measurements
from vox2d.grid import Array
from vox2d.models.linear import feature_matrix
from vox2d.models.run import Run, RunRecord
from vox2d.tilt import straightened
from vox2d.transforms import Transform, TransformLike, is_built_in, transform_for
from vox2d.transforms.base import INTENSITY_LEVELS
from vox2d.volume import Volume

FEATURES_INPUT = "plain features"  # no transform's name has a space

Inputs = dict[str, Array]  # of one sample: images by their transform, its intensity levels and its features


def transform_choices(record: RunRecord, own: TransformLike | None) -> dict[str, str | TransformLike]:
    """Each transform that a run's networks need: its name, or the user's object if that is given."""
    names = [member.settings["transform"] for member in record.members if member.takes]
    return {
        name: own if own and own.name == name and not is_built_in(name, record.dataset_settings) else name
        for name in names
    }


class Reader(NamedTuple):
    run: Run
    transforms: Mapping[str, Transform]

    @classmethod
    def of(cls, run: Run, own: TransformLike | None) -> Reader:
        choices = transform_choices(run.record, own).items()
        return cls(
            run, {name: transform_for(choice, run.record.dataset_settings) for name, choice in choices}
        )

    @property
    def needs_features(self) -> bool:
        return any(member.takes is None for member in self.run.record.members)

    @property
    def needs_levels(self) -> bool:
        return any(member.takes and member.takes.removes_gain for member in self.run.record.members)

    def inputs(self, volume: Volume) -> Inputs:
        if not isinstance(volume, Volume):
            raise Refused("expected a Volume. `vox2d.Volume.from_arrays(channels, mask, affine)` makes one")
        volume, diameter_mm = straightened(volume), volume.stated_diameter_mm
        self.check(volume)
        images = {name: transform.image(volume) for name, transform in self.transforms.items()}
        return self.of_sample(
            volume, images, measurements(volume, diameter_mm) if self.needs_features else {}
        )

    def of_sample(self, volume: Volume, images: Inputs, measured: Row) -> Inputs:
        for member in self.run.record.members:
            if (
                member.takes
                and (shape := images[member.settings["transform"]].shape) != member.takes.image.shape
            ):
                raise CaseError(
                    f"{_OTHER_KIND}: its image is {shape}, the run's are {member.takes.image.shape}"
                )
        has_levels = self.needs_levels and volume.arbitrary_units
        return self.of_row(
            measured | {INTENSITY_LEVELS: volume.intensity_levels if has_levels else None}, images
        )

    def of_row(self, row: Row, images: Inputs) -> Inputs:
        """From a row of a dataset, and its images."""
        inputs = dict(images)
        if self.needs_levels:  # a scan whose values have a unit has none
            inputs[INTENSITY_LEVELS] = np.array(row.get(INTENSITY_LEVELS) or [1.0] * self.scan_channels)
        if self.needs_features:
            inputs[FEATURES_INPUT] = feature_matrix([row], self.run.baselines[0].columns)[0]
        return inputs

    @property
    def scan_channels(self) -> int:
        return self.run.record.channel_count or len(self.run.record.channels)

    def check(self, volume: Volume, channels: Sequence[str] = (), renumbered: bool = False) -> None:
        """`renumbered` tells that the user has said which of the mask's values are the run's sub-regions."""
        self.check_kind(volume.ct, channels, len(volume.channels), volume.region.kind)
        if not volume.has_voxel_size:
            self.check_unsized(volume.grid.shape)
        if self.uses_subregions(renumbered):
            self.check_subregions(list(volume.subregion_shares()))

    def check_kind(self, ct: bool, channels: Sequence[str], count: int | None, region: str) -> None:
        record = self.run.record
        if region not in record.regions:
            raise CaseError(
                f"its region is of another kind than the run's: a {region}, not a {some(record.regions)}"
            )
        renamed = _are_named(channels) and _are_named(record.channels) and list(channels) != record.channels
        if renamed or ct != record.ct or (count and self.scan_channels and count != self.scan_channels):
            wanted, found = _kind(record.ct, record.channels, self.scan_channels), _kind(ct, channels, count)
            raise CaseError(f"{_OTHER_KIND}: it is {found}, the run's are {wanted}")

    def check_unsized(self, shape: Sequence[int]) -> None:
        """Without a voxel size, only its shape can tell that a scan has the run's resolution."""
        if self.run.record.needs_voxel_size:
            raise CaseError("it has no voxel size, and the run knows sizes in mm; give its affine")
        if (usual := self.run.record.scan_shape) not in (None, tuple(shape)):
            raise CaseError(
                f"{_OTHER_KIND}: it has {tuple(shape)} voxels of no stated size, the run's have {usual}"
            )

    def uses_subregions(self, renumbered: bool = False) -> bool:
        in_images = self.transforms and self.run.record.dataset_settings.get("subregions") and not renumbered
        in_features = self.needs_features and any(
            n.startswith(SUBREGION) for n in self.run.baselines[0].columns
        )
        return bool(in_images or in_features)

    def check_subregions(self, found: Sequence[str]) -> None:
        """A mask that is numbered otherwise would leave the sub-regions' channels and shares empty."""
        if new := sorted(set(found) - set(known := self.run.record.subregions)):
            raise CaseError(
                "its mask has values that no training mask had; say which are the run's sub-regions: "
                f"{some(new)}, not {some(known)}"
            )


_OTHER_KIND = "it is not the kind of scan that the run was trained on"


def _kind(ct: bool, channels: Sequence[str], count: int | None) -> str:
    return f"{'CT' if ct else 'non-CT'} ({', '.join(channels) or f'{count or 1} unnamed'})"


def _are_named(channels: Sequence[str]) -> bool:
    return list(channels) not in ([], ["image"])

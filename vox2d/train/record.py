"""A run's record: how it begins, and whether a folder holds that run."""

from collections import Counter

import numpy as np

from vox2d import __version__
from vox2d.dataset.reader import Dataset
from vox2d.errors import Refused
from vox2d.evaluate.rounds import picks_epoch
from vox2d.grid import Array
from vox2d.models.backbone import read_weights
from vox2d.models.run import RunRecord, TrainingPatients
from vox2d.settings import TrainSettings, changes
from vox2d.storage import sha256
from vox2d.train.environment import versions
from vox2d.train.plan import TrainingPlan


def new_record(dataset: Dataset, plan: TrainingPlan, weights: str | None) -> RunRecord:
    if weights and not plan.settings.pretrained:
        raise Refused("--weights and --no-pretrained contradict each other")
    return RunRecord(
        vox2d_version=__version__,
        settings=plan.settings.plain(),
        start_weights=weights_checksum(weights) if plan.takes else None,
        dataset_checksum=dataset.record.identity,
        dataset_settings=dataset.record.settings,
        own_transform=dataset.record.own_transforms.get(plan.settings.transform or ""),
        target=plan.target.model_dump(),
        channels=dataset.record.channels,
        channel_count=dataset.channel_count,
        ct=dataset.record.ct,
        needs_voxel_size=not np.allclose(dataset.spacings, 1),
        scan_shape=dataset.unsized_shape,
        takes=plan.takes,
        regions=dataset.region_kinds,
        subregions=dataset.subregions,
        training=[
            _training_patients(
                dataset, np.r_[one.train, one.val] if picks_epoch(plan.settings, one) else one.train
            )
            for one in plan.rounds
        ],
        counts=dataset.record.counts,
        without_target=int(np.isnan(plan.truth).sum()),
        own_splits=dataset.record.own_splits,
        versions=versions(with_networks=plan.takes is not None),
        files={},
    )


def weights_checksum(weights: str | None) -> str | None:
    return sha256(read_weights(weights)) if weights else None


def differences(old: RunRecord, new: RunRecord) -> list[str]:
    """In words. With none, they are of the same run."""
    before = TrainSettings.taken_from(old.settings).plain()
    del before["compile"]  # it decides only the speed
    if old.format_version == 1 and new.settings["positive"] is None:
        del before["positive"]  # it holds the default that was worked out
    changed = changes(before, new.settings)
    if old.dataset_checksum != new.dataset_checksum:
        changed.append("the dataset")
    if old.start_weights != new.start_weights:
        changed.append("the first weights")
    return changed


def _training_patients(dataset: Dataset, rows: Array) -> TrainingPatients:
    wanted = ("patient", "patient_as_given", "scan_id", "scan_digest")
    table = dataset.table.select([name for name in wanted if name in dataset.table.column_names]).to_pylist()
    people = {table[row]["patient"] for row in rows}
    theirs = [row for row in table if row["patient"] in people]
    names = people | {row.get("patient_as_given") for row in theirs}
    owners = Counter(digest for digest, _ in {(row.get("scan_digest"), row["patient"]) for row in table})
    atlases = {digest for digest, count in owners.items() if digest and count > 1}
    scans = {row.get("scan_digest") or row.get("scan_id") for row in theirs} - atlases
    return TrainingPatients(patients=sorted(filter(None, names)), scans=sorted(filter(None, scans)))

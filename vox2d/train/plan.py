"""Settle a run's settings against its dataset, before anything is written."""

from typing import NamedTuple

import numpy as np

from vox2d.dataset.reader import Dataset
from vox2d.errors import Refused
from vox2d.evaluate.rounds import Round, plan_rounds
from vox2d.grid import Array
from vox2d.models.backbone import find_fit, with_best_weights
from vox2d.models.linear import LINEAR_MODELS
from vox2d.models.network import Network
from vox2d.models.run import NetworkInput
from vox2d.models.targets import Target, target_for
from vox2d.settings import TrainSettings
from vox2d.train.images import TrainingImages
from vox2d.transforms import Transform, TransformLike, transform_for
from vox2d.transforms.base import INTENSITY_LEVELS, Proportional, Turnable


class TrainingPlan(NamedTuple):
    settings: TrainSettings  # with the transform named, and its defaults
    transform: Transform | None  # None for a linear model
    target: Target
    truth: Array
    rounds: list[Round]
    takes: NetworkInput | None

    def fetch_weights(self, weights: str | None) -> None:
        """Refuses first weights that cannot be had, or do not fit."""
        if self.takes and self.settings.pretrained:
            Network(self.settings, self.takes, self.target, True, weights)


def plan_training(
    dataset: Dataset, settings: TrainSettings, choice: str | TransformLike | None = None, *, own_weights: bool
) -> TrainingPlan:
    """Refuses settings that do not suit the dataset."""
    transform = None
    if settings.model in LINEAR_MODELS:
        settings = TrainSettings.of(settings, transform=None, seeds=1, last_epoch=True)
    else:
        choice = choice or settings.transform or dataset.transform_name(None)
        transform = transform_for(choice, dataset.record.settings)
        settings = _settled(settings, transform, own_weights)
    settings = _with_protocol(settings)
    target = target_for(dataset, settings)
    truth = target.truth(dataset.table[target.column].to_pylist())
    rounds = plan_rounds(dataset, ~np.isnan(truth), settings)
    for one in rounds:
        target.check_training(truth[one.train])
    takes = None if transform is None else _network_input(dataset, transform, settings)
    return TrainingPlan(settings, transform, target, truth, rounds, takes)


def _network_input(dataset: Dataset, transform: Transform, settings: TrainSettings) -> NetworkInput:
    image = TrainingImages(dataset, transform).kind
    if settings.shrink > 1 and (transform.form != "matrix" or transform.rows_differ):
        raise Refused("--shrink is for hilbert and montage")
    if any(side % settings.shrink for side in image.shape[1:]):
        raise Refused(f"--shrink must divide the sides of the images, which are {image}")
    takes = NetworkInput(
        image=image,
        form=transform.form,
        shrink=settings.shrink,
        scales_rows=transform.rows_differ,
        removes_gain=isinstance(transform, Proportional) and INTENSITY_LEVELS in dataset.table.column_names,
    )
    return takes.model_copy(update={"fit": find_fit(settings.model, takes)})


def _settled(settings: TrainSettings, transform: Transform, own_weights: bool) -> TrainSettings:
    if settings.jitter and (transform.form == "matrix" or not settings.augment):
        raise Refused("--jitter is an augmentation for slice, planes, projections and cube")
    settings = TrainSettings.of(settings.with_defaults(transform.training), transform=transform.name)
    if not settings.augment:
        settings = TrainSettings.of(settings, jitter=False)
    if transform.training and settings.pretrained and not own_weights:
        settings = TrainSettings.of(settings, model=with_best_weights(settings.model))
    if settings.normalize != "none" and not transform.unscaled_rows:
        raise Refused("--normalize is for 2D-ID images that were built with --normalize none")
    if settings.average_mirrors and not isinstance(transform, Turnable):
        raise Refused(f"--average-mirrors is for images whose scan can be turned, not {transform.name}")
    return settings


def _with_protocol(settings: TrainSettings) -> TrainSettings:
    if not settings.cv:
        return settings.with_test_folds()
    # Folds that are named for testing stay out of a cross-validation.
    locked = dict.fromkeys([*settings.locked_folds, *settings.test_folds])
    return TrainSettings.of(settings, test_folds=(), locked_folds=tuple(locked))

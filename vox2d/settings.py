"""Settings, written once for the command line, YAML and Python.

Settings decide results. Paths, engines and worker counts do not, and are plain arguments instead.
Each source and transform keeps its own beside its code.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from vox2d.errors import Refused

FOLDS, VAL_FOLD, TEST_FOLD = 10, 8, 9
DROP_EPOCHS = 10
Fold = Annotated[int, Field(ge=0, lt=FOLDS)]
Normalize = Literal["zscore", "minmax", "none"]

# How a network reads an image. In a matrix, neighbouring pixels need not be neighbours in the scan.
Form = Literal["matrix", "picture", "tiles", "cube"]

# What planes, projections and the cube train with in place of the defaults below. Cross-validation chose it.
VIEW_TRAINING: Mapping[str, Any] = {
    "learning_rate": 5e-4,
    "weight_decay": 0.05,
    "jitter": True,
    "average_mirrors": True,
    "last_epoch": True,
}


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls, base: Settings | Mapping[str, Any] | None = None, /, **options: Any) -> Self:
        """`base` with some options changed. Refuses unknown names and bad values."""
        if isinstance(base, Settings):  # what it left open stays open, for a source or transform to fill
            base = {name: getattr(base, name) for name in base.model_fields_set}
        fields = dict(base or {}) | options
        if unknown := fields.keys() - cls.model_fields.keys():
            raise Refused(f"unknown setting {min(unknown)!r}. Choose from {', '.join(cls.model_fields)}")
        try:
            return cls(**fields)
        except ValidationError as error:
            problems = (
                f"{e['loc'][0]}={e['input']!r}: {e['msg'].removeprefix('Value error, ')}"
                for e in error.errors()
            )
            raise Refused("; ".join(problems)) from None

    @classmethod
    def taken_from(cls, wider: Settings | Mapping[str, Any]) -> Self:
        """This class's settings among a wider set, or in a stored record."""
        return cls.of({name: value for name, value in dict(wider).items() if name in cls.model_fields})

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """With these values for the settings that the user left open."""
        return self.of(self, **{n: value for n, value in defaults.items() if n not in self.model_fields_set})

    def plain(self) -> dict[str, Any]:
        """As records store them."""
        return self.model_dump(mode="json")


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """In words, each setting that both have and that differs."""
    return [f"{name} {old[name]} -> {value}" for name, value in new.items() if old.get(name, value) != value]


def _number(value: object) -> object:
    return int(value) if isinstance(value, str) and value.isdecimal() else value


class TrainSettings(Settings):
    """Everything that decides a run's result. `vox2d train --help` describes each setting.

    Example:
        >>> TrainSettings(model="resnet18", cv=5).cv
        5
    """

    transform: str | None = Field(
        default=None, description="the images to train on (default: the dataset's first)"
    )
    target: str = Field(default="label", description="the column to predict: classes, or a number")
    model: str = Field(
        default="resnet50",
        description="resnet50, inception_v4 or any timm name; or the linear features or size",
    )
    pretrained: bool = Field(default=True, description="start from ImageNet weights")
    epochs: int = Field(default=20, ge=1, description="passes over the training samples")
    batch_size: int = Field(default=32, ge=2, description="samples a step, summed over all workers")
    optimizer: Literal["adamw", "adam", "sgdm", "rmsprop"] = Field(
        default="adamw", description="the optimiser"
    )
    learning_rate: float = Field(default=3e-4, gt=0, description="the highest learning rate")
    drop_factor: float | None = Field(
        default=None, gt=0, le=1, description="multiply the rate by this every 10 epochs (default: a cosine)"
    )
    weight_decay: float = Field(default=1e-4, ge=0, description="the optimiser's weight decay")
    augment: bool = Field(
        default=True, description="mirror and turn the cube (2D-ID images are never augmented)"
    )
    jitter: bool = Field(default=False, description="also rotate and shift each picture or cube a little")
    average_mirrors: bool = Field(
        default=False, description="average each prediction over the cube's mirrorings"
    )
    balance: bool = Field(default=False, description="draw every class equally often in training")
    shrink: int = Field(
        default=1, ge=1, description="hilbert and montage: average each square this wide into one pixel"
    )
    normalize: Normalize = Field(default="none", description="scale the rows of 2D-ID images stored unscaled")
    cv: Annotated[Literal[2, 5, 10], BeforeValidator(_number)] | None = Field(
        default=None, description="cross-validate by patient in this many rounds"
    )
    test_folds: tuple[Fold, ...] = Field(
        default=(), description="the folds to score (default: 9); with --cv, folds to keep out of it"
    )
    val_folds: tuple[Fold, ...] = Field(
        default=(VAL_FOLD,), description="without --cv: the folds that pick the epoch"
    )
    last_epoch: bool = Field(
        default=False, description="keep the last epoch, not the one of least validation loss"
    )
    locked_folds: tuple[Fold, ...] = Field(default=(), description="folds to leave out altogether")
    positive: str | None = Field(default=None, description="the class that sensitivity is about, of two")
    mixed_precision: bool = Field(default=True, description="train in 16 bits where the hardware has them")
    compile: bool = Field(default=False, description="on one GPU, replay each step as a CUDA graph")
    resamples: int = Field(default=1000, ge=20, description="bootstrap resamples behind each interval")
    seed: int = Field(default=0, ge=0, description="seeds weights, order and augmentation")
    seeds: int = Field(
        default=1, ge=1, le=100, description="train with this many seeds, from SEED on, and average them"
    )

    def with_test_folds(self) -> Self:
        """With the usual test fold, where none is named."""
        return self.of(self, test_folds=self.test_folds or (TEST_FOLD,))

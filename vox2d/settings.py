"""Every setting, written once for the command line, YAML, Python and the stored records.

Settings decide results. Paths, engines and worker counts do not, and are plain arguments instead.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vox2d.errors import Refused

FOLDS, VAL_FOLD, TEST_FOLD = 10, 8, 9
Fold = Annotated[int, Field(ge=0, lt=FOLDS)]
Normalize = Literal["zscore", "minmax", "none"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls, base: Self | None = None, /, **options: Any) -> Self:
        """`base` with some options changed. Refuses unknown names and bad values."""
        if unknown := options.keys() - cls.model_fields.keys():
            raise Refused(f"unknown setting {min(unknown)!r}. Choose from {', '.join(cls.model_fields)}")
        try:
            return cls(**(base.model_dump() if base else {}) | options)
        except ValidationError as error:
            problems = (f"{e['loc'][0]}={e['input']!r}: {e['msg']}" for e in error.errors())
            raise Refused("; ".join(problems)) from None

    def changes_from(self, old: Self) -> list[str]:
        before = old.model_dump()
        return [f"{name} {before[name]} -> {value}" for name, value in self if value != before[name]]


class CubeSettings(Settings):
    level: int = Field(default=6, ge=1, le=8, description="the Hilbert volume has 2**LEVEL voxels a side")
    spacing_mm: float | None = Field(
        default=None, ge=0.01, le=100, description="resample to equal voxels this wide"
    )
    context: bool = Field(
        default=False, description="keep the tissue around the mask; add the mask as a channel"
    )


class IdentitySettings(Settings):
    region: Literal["slice", "mask"] = Field(
        default="slice", description="the pixels that 2D-ID features count"
    )
    normalize: Normalize = Field(
        default="zscore", description="how each 2D-ID row is scaled along its slices"
    )
    features: Literal["all", "first-order"] = Field(
        default="all", description="the 2D-ID rows of each sequence"
    )
    columns: int = Field(default=155, ge=1, le=4096, description="the width of a 2D-ID image")


class LidcSettings(Settings):
    consensus: Literal["intersection", "majority", "union", "first"] = Field(
        default="intersection", description="LIDC: how the readers' masks become one"
    )
    min_diameter_mm: float = Field(
        default=5, ge=0, description="LIDC: leave out nodules with a smaller mean diameter"
    )
    min_readers: int = Field(default=1, ge=1, description="LIDC: leave out nodules that fewer readers drew")
    uncertain: Literal["exclude", "unlabelled"] = Field(
        default="exclude", description="LIDC: what becomes of nodules rated exactly 3, or not at all"
    )


class ManifestSettings(Settings):
    modality: str | None = Field(default=None, description="manifest: CT, MR, ... for rows that do not say")
    one_row_per_patient: bool = Field(
        default=False, description="manifest: state that every row is another person"
    )
    nonzero_mask: bool = Field(default=False, description="manifest: without a mask, use the non-zero voxels")
    keep_columns: tuple[str, ...] = Field(
        default=(), description="manifest: further columns to copy to the dataset"
    )
    sequences: tuple[str, ...] = Field(
        default=(), description="manifest: the image_NAME columns to use, in order"
    )


class BuildSettings(ManifestSettings, LidcSettings, IdentitySettings, CubeSettings):
    source: str | None = Field(
        default=None, description="brats, lidc or manifest (default: recognised from RAW)"
    )
    transforms: tuple[str, ...] = Field(
        default=(), description="2did, hilbert, slice or montage (default: 2did for BraTS, else hilbert)"
    )
    identity_of: Literal["scan", "cube"] | None = Field(
        default=None, description="what 2D-ID measures (default: the Hilbert volume for LIDC, else the scan)"
    )
    seed: int = Field(default=0, description="seeds the folds")


class TrainSettings(Settings):
    transform: str | None = Field(
        default=None, description="the images to train on (default: the dataset's first)"
    )
    model: str = Field(default="resnet50", description="resnet50, inception_v4 or any timm name")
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
    average_mirrors: bool = Field(
        default=False, description="average each prediction over the cube's mirrorings"
    )
    balance: bool = Field(default=False, description="draw every class equally often in training")
    normalize: Normalize = Field(default="none", description="scale the rows of 2D-ID images stored unscaled")
    cv: Literal[2, 5, 10] | None = Field(
        default=None, description="cross-validate by patient in this many rounds"
    )
    test_folds: tuple[Fold, ...] = Field(default=(TEST_FOLD,), description="without --cv: the folds to score")
    val_folds: tuple[Fold, ...] = Field(
        default=(VAL_FOLD,), description="without --cv: the folds that pick the epoch"
    )
    locked_folds: tuple[Fold, ...] = Field(default=(), description="folds to leave out altogether")
    positive: str | None = Field(default=None, description="the class that sensitivity is about, of two")
    mixed_precision: bool = Field(default=True, description="train in 16 bits where the hardware has them")
    compile: bool = Field(default=True, description="on a GPU, replay steps as CUDA graphs")
    resamples: int = Field(default=1000, ge=20, description="bootstrap resamples behind each interval")
    seed: int = Field(default=0, ge=0, description="seeds weights, order and augmentation")

"""Turn 3D scans into 2D images that ordinary image networks learn from."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vox2d.errors import require

__version__ = "0.1.0"

if TYPE_CHECKING:
    from vox2d.build.check import check_raw as check_raw
    from vox2d.build.pipeline import build_dataset as build_dataset
    from vox2d.dataset.reader import Dataset as Dataset
    from vox2d.dataset.reader import open_dataset as open_dataset
    from vox2d.dataset.verify import verify_dataset as verify_dataset
    from vox2d.errors import CaseError as CaseError
    from vox2d.errors import CasesFailed as CasesFailed
    from vox2d.errors import Damaged as Damaged
    from vox2d.errors import Refused as Refused
    from vox2d.pages import write_report as write_report
    from vox2d.settings import BuildSettings as BuildSettings
    from vox2d.settings import TrainSettings as TrainSettings
    from vox2d.sources.case import Case as Case
    from vox2d.sources.case import Sample as Sample
    from vox2d.train.compare import compare_runs as compare_runs
    from vox2d.train.pipeline import train_model as train_model
    from vox2d.train.predict import predict_scans as predict_scans
    from vox2d.train.run import open_run as open_run
    from vox2d.train.sweep import sweep_settings as sweep_settings
    from vox2d.transforms.hilbert import hilbert_matrix as hilbert_matrix
    from vox2d.transforms.hilbert import hilbert_volume as hilbert_volume
    from vox2d.transforms.identity import identity_image as identity_image
    from vox2d.volume import Volume as Volume

# Loaded on first use, so that `import vox2d` pulls in no heavy library.
_EXPORTS = {
    "build.check": ["check_raw"],
    "build.pipeline": ["build_dataset"],
    "dataset.reader": ["Dataset", "open_dataset"],
    "dataset.verify": ["verify_dataset"],
    "errors": ["CaseError", "CasesFailed", "Damaged", "Refused"],
    "pages": ["write_report"],
    "settings": ["BuildSettings", "TrainSettings"],
    "sources.case": ["Case", "Sample"],
    "train.compare": ["compare_runs"],
    "train.pipeline": ["train_model"],
    "train.predict": ["predict_scans"],
    "train.run": ["open_run"],
    "train.sweep": ["sweep_settings"],
    "transforms.hilbert": ["hilbert_matrix", "hilbert_volume"],
    "transforms.identity": ["identity_image"],
    "volume": ["Volume"],
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            if module.startswith("train.") and module != "train.run":
                require("timm", "train", name)
            return getattr(import_module(f"vox2d.{module}"), name)
    raise AttributeError(f"module 'vox2d' has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["__version__", *(name for names in _EXPORTS.values() for name in names)]

"""The arguments of each command. They are named as in the Python functions that they go to."""

from argparse import ArgumentParser, BooleanOptionalAction

import vox2d
from vox2d.cli.flags import add_settings
from vox2d.keywords import CohortKeywords, RegionKeywords
from vox2d.settings import TrainSettings

_RAW = "a BraTS or LIDC-IDRI folder, a .csv or .xlsx manifest, or an .npz; a path or a URL such as s3://"


def demo(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", nargs="?", default="vox2d-demo", help="(default: vox2d-demo)"
    )


def study(parser: ArgumentParser) -> None:
    parser.add_argument("raw", metavar="RAW", help=_RAW)
    parser.add_argument("out", metavar="OUT", help="a new folder, or a study to finish")
    parser.add_argument(
        "--effort",
        choices=["quick", "full"],
        help="full adds the 3D network, larger models and more seeds, and suits a GPU (default: quick)",
    )
    parser.add_argument("--dry-run", action="store_true", help="only write the plan, to OUT/plan.yaml")
    parser.add_argument("--config", metavar="FILE.yaml", help="follow this plan; flags win")
    parser.add_argument("--overwrite", action="store_true", help="replace results of another plan or scans")
    _reading(parser)
    _hardware(parser)
    building = tuple(vox2d.BuildSettings.model_fields)
    training = tuple(name for name in TrainSettings.model_fields if name not in (*building, "transform"))
    add_settings(parser, vox2d.BuildSettings, building, "settings of the build, which win over the plan")
    add_settings(parser, TrainSettings, training, "settings of the training, which win over the plan")


def check(parser: ArgumentParser) -> None:
    parser.add_argument("raw", metavar="RAW", help=_RAW)
    parser.add_argument("--json", action="store_true", help="print every case, as JSON")
    _building(parser)


def build(parser: ArgumentParser) -> None:
    parser.add_argument("raw", metavar="RAW", help=_RAW)
    parser.add_argument("out", metavar="OUT", help="a new folder, or a dataset to finish or bring up to date")
    parser.add_argument("--overwrite", action="store_true", help="allow other settings, and dropping samples")
    _building(parser)


def info(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET")


verify = info


def report(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="DATASET|RUN")
    parser.add_argument("--raw", help="also show these scans with their masks, in a page outside the dataset")
    parser.add_argument("--out", metavar="FILE.html", help="where to write the page")
    _annotations(parser)


def train(parser: ArgumentParser) -> None:
    _training(parser)
    parser.add_argument(
        "--workers", type=int, metavar="N", help="Ray Train workers (default: one per GPU, or 1)"
    )
    parser.add_argument(
        "--checkpoint-seconds", type=float, metavar="X", help="least time between them (default: 60)"
    )


def sweep(parser: ArgumentParser) -> None:
    _training(parser)
    parser.add_argument(
        "--grid",
        action="append",
        metavar="SETTING=A,B",
        help="an axis to try (default: the 3t2FTS paper's grid)",
    )
    parser.add_argument("--trials-per-gpu", type=int, metavar="N", help="(default: 4)")


def compare(parser: ArgumentParser) -> None:
    parser.add_argument("first", metavar="RUN")
    parser.add_argument(
        "others", metavar="RUN|TABLE", nargs="+", help="runs, or tables with id and p_CLASS or predicted"
    )
    parser.add_argument("--out", metavar="FILE.html", help="the page (default: in the first run)")


def predict(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("raw", metavar="RAW", help=_RAW)
    parser.add_argument("out", metavar="OUT.csv")
    parser.add_argument("--explain", metavar="DIR", help="write what each prediction rests on here")
    _tables(parser)
    _engines(parser)
    add_settings(parser, vox2d.BuildSettings, only=("source", *RegionKeywords.__annotations__))


def evaluate(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("cohort", metavar="RAW|DATASET", help=f"a dataset, or {_RAW}")
    parser.add_argument("out", metavar="OUT", help="a new folder")
    _tables(parser)
    _engines(parser)
    add_settings(parser, vox2d.BuildSettings, only=("source", *CohortKeywords.__annotations__))


def export(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("out", metavar="OUT.onnx")


def gpu(parser: ArgumentParser) -> None:
    parser.add_argument("--model", metavar="NAME", help="any timm name (default: resnet50)")
    parser.add_argument(
        "--epochs", type=int, metavar="N", help="too few will not learn the signal (default: 20)"
    )
    parser.add_argument("--cases", type=int, metavar="N", help="how many synthetic scans (default: 285)")
    parser.add_argument("--no-gpu", dest="gpu", action="store_false", help="try the check itself on the CPU")


def _tables(parser: ArgumentParser) -> None:
    parser.add_argument("--labels", metavar="TABLE", help="take the labels from a .csv or .xlsx table")
    _annotations(parser)


def _annotations(parser: ArgumentParser) -> None:
    parser.add_argument("--annotations", metavar="DIR", help="LIDC: the separate XML download")


def _building(parser: ArgumentParser) -> None:
    _reading(parser)
    add_settings(parser, vox2d.BuildSettings)


def _reading(parser: ArgumentParser) -> None:
    _tables(parser)
    parser.add_argument(
        "--splits",
        metavar="DATASET|CSV",
        help="take the folds from a dataset, or a table of patient and fold",
    )
    _engines(parser)


def _engines(parser: ArgumentParser) -> None:
    parser.add_argument("--engine", choices=["local", "dask", "ray"], help="(default: ray inside a Ray job)")
    parser.add_argument("--address", help="a running Ray or Dask cluster to join")
    parser.add_argument("--workers", type=int, metavar="N", help="(default: all usable cores)")


def _training(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET")
    parser.add_argument("run", metavar="RUN", help="a new folder, or a run to finish")
    parser.add_argument("--engine", choices=["local", "ray"], help="(default: ray inside a Ray job)")
    parser.add_argument("--address", help="a running Ray cluster to join")
    _hardware(parser)
    add_settings(parser, TrainSettings)


def _hardware(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--weights", metavar="DIR", help="a folder or URL with timm's model.safetensors, for no download"
    )
    parser.add_argument("--gpu", action=BooleanOptionalAction, help="(default: if there is one now)")

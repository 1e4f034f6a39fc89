"""The command line: options in, messages out."""

import argparse
import errno
import gc
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from vox2d import __version__
from vox2d.errors import Vox2dError

GC_THRESHOLD = 50_000  # at the usual 700, collections take a fifth of the time of imports

# name -> (what it does, an example)
COMMANDS = {
    "demo": ("a small study of synthetic scans, with no download", "demo vox2d-demo"),
    "study": ("from raw scans to the best model and its score", "study data/manifest.csv studies/mine"),
    "check": ("say what would be built, left out or fail, and why", "check data/LIDC-IDRI --json"),
    "build": ("turn raw scans into a dataset", "build data/BraTS2018 datasets/brats --transform 2did"),
    "info": ("describe a dataset", "info datasets/brats"),
    "verify": ("check every file of a dataset", "verify datasets/brats"),
    "report": (
        "find or write the page of a dataset or of results",
        "report datasets/brats --raw data/BraTS2018",
    ),
    "train": ("train a network and score it on held-out patients", "train datasets/brats runs/brats --cv 5"),
    "sweep": ("train a grid of settings", "sweep datasets/brats runs/grid --grid learning_rate=1e-3,1e-4"),
    "compare": ("test whether runs, or tables of predictions, differ", "compare runs/hilbert runs/slice"),
    "predict": ("a run's answers for raw scans", "predict runs/brats data/new out.csv --explain maps"),
    "evaluate": ("score a run on an outside cohort", "evaluate runs/brats data/outside scores/outside"),
    "export": ("write a run as an ONNX file", "export runs/brats model.onnx"),
    "gpu": ("check and time training on this machine's GPU", "gpu"),
}


def run_alone() -> NoReturn:
    """As the program, where no caller minds what is done to the garbage collector and to imports."""
    gc.set_threshold(GC_THRESHOLD)
    if sys.argv[1:2] in (["build"], ["check"]):
        from vox2d.runtime.spared_imports import spare_imports

        spare_imports()
    status = main()
    if "triton" not in sys.modules:  # which would report each of its frozen objects as a leak
        gc.freeze()  # or it would search all that was imported once more, on the way out
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    options = vars(_parser(arguments[0] if arguments else "").parse_args(arguments))
    from vox2d.progress import log

    signal.signal(signal.SIGTERM, _stop)
    try:
        return int(options.pop("command")(options) or 0)
    except Vox2dError as error:
        log.error(f"vox2d: {error}")
        return error.status
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            message += ". The disk is full: free some space, and the same command will go on"
        elif error.errno == errno.EIO:
            message += ". The store or disk failed: once it works, the same command will go on"
        log.error(f"vox2d: {message}")
        return 2
    except KeyboardInterrupt as stop:
        log.error("vox2d: stopped. The same command goes on from here")
        return 128 + int(stop.args[0] if stop.args else signal.SIGINT)


def _stop(number: int, _: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "vox2d",
        description="Turn 3D scans into 2D images that ordinary image networks learn from.",
        epilog="example: vox2d demo",
    )
    parser.add_argument("--version", action="version", version=f"vox2d {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (purpose, example) in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            epilog=f"example:\n  vox2d {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        if name == chosen:  # only now are the settings loaded, which keeps `vox2d --help` quick
            from vox2d.cli import arguments, run

            getattr(arguments, name)(command)
            command.set_defaults(command=getattr(run, name))
            command.usage = " ".join(
                ["%(prog)s", *(str(a.metavar) for a in command._get_positional_actions()), "[options]"]
            )
    return parser

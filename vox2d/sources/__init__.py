"""Raw files -> cases -> labelled volumes."""

from collections.abc import Callable

from vox2d.errors import Refused, some
from vox2d.settings import BuildSettings
from vox2d.sources.brats import Brats
from vox2d.sources.brats_names import identify
from vox2d.sources.case import Source
from vox2d.sources.lidc import Lidc
from vox2d.sources.manifest import Manifest
from vox2d.sources.raw import Raw
from vox2d.storage import read_ranges

SOURCES: dict[str, Callable[[BuildSettings], Source]] = {
    "brats": Brats,
    "lidc": Lidc,
    "manifest": Manifest,
}


def recognise(raw: Raw) -> str:
    """The name of the source that reads `raw`."""
    if raw.url.lower().endswith((".csv", ".tsv")):
        return "manifest"
    brats = any(identify(file) for file in raw.files)
    if brats and any("LIDC-IDRI-" in folder[len(raw.url) :] for folder in raw.folders):
        raise Refused(f"{raw.url} holds both BraTS and LIDC files. Give one of its folders, or --source")
    if brats:
        return "brats"
    probes = [(file.url, 128, 4) for file in raw.files[:: 1 + len(raw.files) // 16] if file.size > 132]
    if any(file.name.lower().endswith(".dcm") for file in raw.files) or b"DICM" in read_ranges(probes):
        return "lidc"
    found = f"It holds {some(file.name for file in raw.files)}" if raw.files else "It is no folder with files"
    raise Refused(
        f"{raw.url} is neither a BraTS nor an LIDC download. {found}. "
        "Unpack archives first; for your own scans, give the path of a manifest .csv"
    )

"""What each DICOM file is and where its slices lie, mostly from its first bytes alone."""

import io
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pydicom
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.filereader import read_partial

from vox2d.errors import CaseError
from vox2d.formats.dicom.files import functional_group, read_bytes
from vox2d.formats.dicom.quick_tags import SYNTAX, quick_tags
from vox2d.formats.limits import read_starts, reading
from vox2d.storage import File

NO_SCANS = ("SEG", "RTSTRUCT", "RTDOSE", "RTPLAN", "RTIMAGE")  # modalities that may have a position too

_LAST_TAG = 0x00280030
_TAGS = {
    "charset": 0x00080005,
    "kind": 0x00080008,
    "class": 0x00080016,
    "uid": 0x00080018,
    "time": 0x00080032,
    "modality": 0x00080060,
    "maker": 0x00080070,
    "description": 0x0008103E,
    "patient": 0x00100020,
    "agent": 0x00180010,
    "thickness": 0x00180050,
    "voltage": 0x00180060,
    "echo_time": 0x00180081,
    "echo": 0x00180086,
    "trigger": 0x00181060,
    "kernel": 0x00181210,
    "series": 0x0020000E,
    "series_number": 0x00200011,
    "acquisition": 0x00200012,
    "number": 0x00200013,
    "position": 0x00200032,
    "directions": 0x00200037,
    "reference": 0x00200052,
    "time_point": 0x00200100,
    "frames": 0x00280008,
    "rows": 0x00280010,
    "columns": 0x00280011,
    "pixel_mm": _LAST_TAG,
}
# What may set apart the volumes of one series. An ordinary volume may vary in those that only count or time.
CONTRASTS = {
    "echo": ("echo", "echo_time"),
    "time point": ("time_point",),
    "image type": ("kind",),
    "kernel or voltage": ("kernel", "voltage"),
    "contrast agent": ("agent",),
}
VARIANTS = CONTRASTS | {"acquisition": ("acquisition",), "time": ("time",), "trigger": ("trigger",)}
_SCAN_CLASSES = re.compile(r"(1\.2\.840\.10008\.5\.1\.4\.1\.1\.[24](\.1)?)?")  # CT and MR, or none stated


class Header(NamedTuple):
    series: str
    patient: str
    modality: str
    maker: str
    uid: str
    number: int
    position: Sequence[float]  # empty unless it is one slice of a scan
    plane: Sequence[float]  # row and column direction, pixel spacing, rows, columns
    thickness: float
    series_number: str
    description: str
    reference: str  # its frame of reference
    variant: dict[str, str]  # by the names of VARIANTS
    frames: int  # 0 for a file that does not count them
    frame: int = 0


def read_headers(files: list[File]) -> list[Header | str | None]:
    """For each file its header, or what is wrong with it, or None if it is no DICOM."""
    headers: list[Header | str | None] = []
    for file, start in zip(files, read_starts(files), strict=True):
        try:
            with reading(file, "DICOM"):
                if isinstance(start, OSError):
                    raise start
                headers.append(_header(file, start))
        except CaseError as error:
            headers.append(error.reason)
    return headers


def frame_headers(header: Header, dataset: pydicom.Dataset) -> Iterator[Header]:
    """One for each frame of an enhanced multi-frame file."""
    for frame in range(len(dataset.get("PerFrameFunctionalGroupsSequence", ()))):

        def group(keyword: str, frame: int = frame) -> pydicom.Dataset:
            return functional_group(dataset, frame, keyword)

        content, measures = group("FrameContentSequence"), group("PixelMeasuresSequence")
        kind = group(f"{header.modality}ImageFrameTypeSequence").get("FrameType", "")
        position = group("PlanePositionSequence").get("ImagePositionPatient")
        if not position or "LOCALIZER" in kind:
            continue
        directions = group("PlaneOrientationSequence").ImageOrientationPatient
        variant = {
            "echo": group("MREchoSequence").get("EffectiveEchoTime"),
            "time point": (content.get("TemporalPositionIndex"), content.get("StackID")),
            "image type": (kind, group("MRDiffusionSequence").get("DiffusionBValue")),
            "kernel or voltage": group("CTReconstructionSequence").get("ConvolutionKernel"),
            "acquisition": (header.variant.get("acquisition"), content.get("FrameAcquisitionNumber")),
        }
        yield header._replace(
            position=[float(value) for value in position],
            plane=[*map(float, [*directions, *measures.PixelSpacing]), dataset.Rows, dataset.Columns],
            thickness=float(measures.get("SliceThickness") or 1),
            number=header.number * header.frames + frame,
            variant=header.variant | {name: str(value) for name, value in variant.items()},
            frame=frame,
        )


def _header(file: File, start: bytes) -> Header | None:
    if start[128:132] != b"DICM" and not start.startswith(b"\x08\x00"):  # some have no preamble
        if file.name.lower().endswith(".dcm"):
            raise ValueError("it has no DICOM header")
        return None
    tags = quick_tags(start, _LAST_TAG) or _tags(read_bytes(file))
    raw = {name: tags.get(tag) or b"" for name, tag in _TAGS.items()}
    text = {name: value.decode("latin-1").strip("\0 ") for name, value in raw.items()}
    position, plane, frames = [], [], int(text["frames"] or 0)
    is_scan = text["modality"] not in NO_SCANS and "LOCALIZER" not in text["kind"]
    if is_scan and text["position"] and text["pixel_mm"] and frames < 2:
        order: Any = "big" if tags.get(SYNTAX, b"").startswith(b"1.2.840.10008.1.2.2") else "little"
        position = [float(value) for value in text["position"].split("\\")]
        plane = [float(value) for value in f"{text['directions']}\\{text['pixel_mm']}".split("\\")]
        plane += [int.from_bytes(raw[side], order) for side in ("rows", "columns")]
    elif _SCAN_CLASSES.fullmatch(text["class"]) and "ORIGINAL" in text["kind"] and not raw["rows"]:
        raise EOFError("it ends inside its header")
    return Header(
        text["series"],
        text["patient"],
        text["modality"],
        text["maker"],
        text["uid"],
        int(text["number"] or 0),
        position,
        plane,
        float(text["thickness"] or 1),
        text["series_number"],
        _decoded(raw["description"], text["charset"]),
        text["reference"],
        {
            name: own
            for name, tags in VARIANTS.items()
            if (own := " ".join(text[tag] for tag in tags).strip())
        },
        frames,
    )


def _decoded(value: bytes, charset: str) -> str:
    text = (
        value.decode()
        if value.isascii()
        else decode_bytes(value, convert_encodings(charset.split("\\")), set())
    )
    return text.strip("\0 ")


def _tags(data: bytes) -> dict[int, bytes]:
    dataset = read_partial(io.BytesIO(data), lambda tag, *_: tag > _LAST_TAG, force=True)
    tags = {tag: element.value for tag in _TAGS.values() if (element := dataset.get_item(tag)) is not None}
    charset = dataset.get("SpecificCharacterSet") or ""  # the one value that pydicom has decoded already
    tags[_TAGS["charset"]] = (charset if isinstance(charset, str) else "\\".join(charset)).encode()
    return tags | {SYNTAX: dataset.file_meta.get("TransferSyntaxUID", "").encode()}

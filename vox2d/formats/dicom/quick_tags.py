"""A DICOM file's first tags. pydicom takes far longer, since it builds every sequence on the way."""

from collections.abc import Iterator
from contextlib import suppress
from struct import Struct, error

from pydicom.uid import UID, DeflatedExplicitVRLittleEndian, ImplicitVRLittleEndian
from pydicom.valuerep import EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32

SYNTAX = 0x00020010

_PREAMBLE_BYTES, _META_GROUP = 132, b"\x02\x00"
_ITEM, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE0DD
_UNDEFINED = 0xFFFFFFFF  # the length of what ends at a delimiter
_EXPLICIT, _LENGTH = Struct("<HH2sH"), Struct("<L")
_SHORT_VRS, _LONG_VRS = (
    {vr.encode() for vr in vrs} for vrs in (EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32)
)


def quick_tags(start: bytes, last: int) -> dict[int, bytes] | None:
    """The tags up to `last`, if a file is plainly little-endian and its first bytes hold them all.

    Otherwise it is left to pydicom to read the file or to say what is wrong.
    """
    tags, at = {}, _PREAMBLE_BYTES
    with suppress(error, ValueError, KeyError):
        elements = _elements(start, at, is_implicit=False)
        while start.startswith(_META_GROUP, at):
            tag, tags[tag], at = next(elements)
        syntax = UID(tags[SYNTAX].decode().strip("\0 "))
        if syntax == DeflatedExplicitVRLittleEndian or not syntax.is_little_endian:
            return None
        for tag, value, end in _elements(start, at, syntax == ImplicitVRLittleEndian):
            tags[tag] = value
            if tag >= last:
                return tags if tag == last and end < len(start) else None
    return None


def _elements(data: bytes, at: int, is_implicit: bool) -> Iterator[tuple[int, bytes, int]]:
    """Each one's tag, value and end, without sequences of undefined length. It ends only by raising."""
    outer: list[bool] = []  # whether it is implicit around each open sequence
    while True:
        group, number, vr, length = _EXPLICIT.unpack_from(data, at)
        tag, at = group << 16 | number, at + 8
        if is_implicit or tag >= _ITEM:
            [length] = _LENGTH.unpack_from(data, at - 4)
        elif vr in _LONG_VRS:
            [length], at = _LENGTH.unpack_from(data, at), at + 4
        elif vr not in _SHORT_VRS:
            raise ValueError("an unknown value representation")
        if tag >= _ITEM and not outer:
            raise ValueError("an item outside a sequence")
        if tag == _SEQUENCE_END:
            is_implicit = outer.pop()
        elif length != _UNDEFINED:
            at += length
            if not outer:
                yield tag, data[at - length : at], at
        elif tag != _ITEM:
            outer.append(is_implicit)
            is_implicit |= vr == b"UN"

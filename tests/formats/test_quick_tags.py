import io
from struct import pack

import pydicom
import pytest
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from vox2d.formats.dicom.quick_tags import quick_tags

UID, PATIENT, LAST = 0x00080018, 0x00100020, 0x00280030


def nested(syntax, undefined):
    """A file with a patient and a pixel size of their own two sequences deep."""
    inner, outer, dataset = pydicom.Dataset(), pydicom.Dataset(), pydicom.Dataset()
    inner.PatientID, inner.PixelSpacing = "nested", [9, 9]
    outer.ReferencedImageSequence = [inner, pydicom.Dataset()]
    dataset.SOPClassUID, dataset.SOPInstanceUID = CTImageStorage, "1.23"
    dataset.PatientID, dataset.OtherPatientIDsSequence = "ours", [outer]
    dataset.PixelSpacing, dataset.BitsAllocated = [1, 2], 16
    dataset["OtherPatientIDsSequence"].is_undefined_length = undefined
    outer["ReferencedImageSequence"].is_undefined_length = undefined
    outer.is_undefined_length_sequence_item = undefined
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
@pytest.mark.parametrize("undefined", [False, True])
@pytest.mark.parametrize("syntax", [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
def test_sequences_are_passed_over_and_a_cut_file_is_left_to_pydicom(syntax, undefined):
    data = nested(syntax, undefined)
    tags = quick_tags(data, LAST)
    assert [tags[UID], tags[PATIENT], tags[LAST]] == [b"1.23", b"ours", b"1.0\\2.0 "]
    assert not any(quick_tags(data[:length], LAST) for length in range(data.index(b"1.0\\2.0 ") + 9))


def test_a_private_sequence_of_unknown_type_holds_implicit_elements():
    data, undefined = nested(ExplicitVRLittleEndian, undefined=False), 0xFFFFFFFF
    sequence = pack("<HH2sHL", 0x0009, 0x1001, b"UN", 0, undefined) + pack("<HHL", 0xFFFE, 0xE000, undefined)
    sequence += pack("<HHL6s", 0x0010, 0x0020, 6, b"nested")
    sequence += pack("<HHL", 0xFFFE, 0xE00D, 0) + pack("<HHL", 0xFFFE, 0xE0DD, 0)
    at = data.index(pack("<HH2s", 0x0010, 0x0020, b"LO"))
    assert quick_tags(data[:at] + sequence + data[at:], LAST)[PATIENT] == b"ours"

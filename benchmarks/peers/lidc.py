"""Two ways into an LIDC-IDRI download."""

from importlib import import_module
from pathlib import Path

import numpy as np


def pylidc(raw):
    """Each scan's volume, groups and consensus masks. Gives the masks' voxel counts."""
    np.int, np.bool = int, bool  # names that pylidc needs and NumPy has dropped
    library, consensus = import_module("pylidc"), import_module("pylidc.utils").consensus
    import_module("pylidc.Scan")._get_dicom_file_path_from_config_file = lambda: raw  # not ~/.pylidcrc
    patients = [folder.name for folder in Path(raw).iterdir()]

    def work():
        counts = []
        for scan in library.query(library.Scan).filter(library.Scan.patient_id.in_(patients)):
            volume = scan.to_volume(verbose=False)
            for readings in scan.cluster_annotations(verbose=False):
                mask, box = consensus(readings, clevel=1, ret_masks=False)
                counts.append(volume[box][mask].size)
        return counts

    return work


def simpleitk(*folders):
    """Only sort and read each CT series."""
    import SimpleITK as sitk

    def work():
        return [sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(f)).GetSize() for f in folders]

    return work

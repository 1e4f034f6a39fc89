"""BraTS -> 2D-ID images that keep each tumour's level and size, which row z-scores discard.

Training scales them across the training cohort. The paper's grid starts from these images too.

ray job submit --working-dir . -- python pipelines/brats_2did_unscaled.py RAW OUT [options of `vox2d build`]
"""

import sys

from vox2d.cli import main

sys.exit(main(["build", "--source=brats", "--transform=2did", "--normalize=none", *sys.argv[1:]]))

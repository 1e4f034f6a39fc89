"""The 3t2FTS-v2 paper's dataset: BraTS -> 2D-ID images, each row z-scored.

ray job submit --working-dir . -- python pipelines/brats_2did.py RAW OUT [options of `vox2d build`]
"""

import sys

from vox2d.cli import main

sys.exit(main(["build", "--source=brats", "--transform=2did", *sys.argv[1:]]))

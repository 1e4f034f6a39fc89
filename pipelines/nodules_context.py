"""The dataset of our nodule recipe: 1 mm cells with the tissue around them. RAW is LIDC-IDRI or a manifest.

ray job submit --working-dir . -- python pipelines/nodules_context.py RAW OUT [options of `vox2d build`]
"""

import sys

from vox2d.cli import main

cube = ["--level=5", "--spacing-mm=1", "--context"]
sys.exit(main(["build", "--transform=hilbert,slice,montage", *cube, *sys.argv[1:]]))

"""The Hilbert paper's dataset: LIDC-IDRI nodules -> Hilbert matrices, and the CT slices they are compared to.

ray job submit --working-dir . -- python pipelines/lidc_hilbert.py RAW OUT [options of `vox2d build`]
"""

import sys

from vox2d.cli import main

sys.exit(main(["build", "--source=lidc", "--transform=hilbert,slice", *sys.argv[1:]]))

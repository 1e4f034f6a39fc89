"""The 3t2FTS-v2 paper's 144 settings, on the dataset of pipelines/brats_2did_unscaled.py.

ray job submit --working-dir . -- python training/brats_grid.py DATASET RUN [options of `vox2d sweep`]
"""

import sys
from pathlib import Path

from vox2d.cli import main

sys.exit(main(["sweep", f"--config={Path(__file__).with_name('brats_resnet50.yaml')}", *sys.argv[1:]]))

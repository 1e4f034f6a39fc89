"""3t2FTS-v2 with ResNet50, on the dataset of either BraTS pipeline.

ray job submit --working-dir . -- python training/brats_resnet50.py DATASET RUN [options of `vox2d train`]
"""

import sys
from pathlib import Path

from vox2d.cli import main

sys.exit(main(["train", f"--config={Path(__file__).with_suffix('.yaml')}", *sys.argv[1:]]))

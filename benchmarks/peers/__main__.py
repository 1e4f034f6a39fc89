"""python -m benchmarks.peers MODULE.FUNCTION RESULT.npz ARGUMENT...

The function does its setting up and returns the work, which alone is timed.
"""

import sys
from importlib import import_module

import numpy as np

from benchmarks.clock import fastest

name, out, *arguments = sys.argv[1:]
module, function = name.split(".")
work, results = getattr(import_module(f"benchmarks.peers.{module}"), function)(*arguments), []
seconds = fastest(lambda: results.append(work()))
np.savez(out, seconds=seconds, result=results[-1])

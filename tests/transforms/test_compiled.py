import subprocess
import sys

from tests.support import with_environment

SCRIPT = """
import sys, numpy as np
from vox2d.transforms import texture

where = texture.voxels_of(np.ones((2, 2, 2), bool))
for kind in sys.argv[1:]:
    crop = np.arange(8).reshape(2, 2, 2).astype(kind[:2], order=kind[2])
    assert texture.gather(crop, *where).tolist() == crop.T.ravel().tolist(), kind
"""


def test_workers_that_compile_at_once_cannot_swap_their_code(tmp_path):
    def run(*kinds):
        environment = with_environment(NUMBA_CACHE_DIR=str(tmp_path))
        subprocess.run([sys.executable, "-c", SCRIPT, *kinds], env=environment, check=True)
        return {file: file.read_bytes() for file in tmp_path.rglob("*gather*")}

    # Both find an empty cache. The second's index is written last, and the first's code.
    first = run("i4C")
    for file in first:
        file.unlink()
    run("f4F")
    for file, data in first.items():
        if file.suffix == ".nbc":
            file.write_bytes(data)
    assert first and run("f4F", "i4C") == run("i4C", "f4F")

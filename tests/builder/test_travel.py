import subprocess
import sys

import pytest

from vox2d.builder.code_stamps import users_behaviour

MODULE = """
import abc, dataclasses, threading, typing
{imports} numpy as np
if typing.TYPE_CHECKING:
    from vox2d import Volume
GAIN, HELD = 1, {held}

@dataclasses.dataclass
class Own({base}):
    then: Own | Volume | None = None
    name, offset = "own", 0

    def __call__(self, volume: Volume):
        assert HELD
        return np.full((2, 2), GAIN + self.offset, np.float32)
"""
SCRIPT = """
import sys, own, vox2d
own.GAIN, own.Own.offset = 7, 10
for _ in range(2):
    print(vox2d.build_dataset(sys.argv[1], "out", transforms=[own.Own()], workers=2).converted)
print(vox2d.open_dataset("out").images()[:].min())
"""


@pytest.mark.parametrize(
    ("held", "base", "again"),
    [("True", "", "0"), ("threading.Lock()", "", "12"), ("threading.Lock()", "abc.ABC", "12")],
)
def test_workers_see_what_a_script_set_in_a_module_with_lazy_annotations(brats, tmp_path, held, base, again):
    imports = "lazy import" if sys.version_info >= (3, 15) else "import"
    (tmp_path / "own.py").write_text(MODULE.format(imports=imports, held=held, base=base))
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, brats], cwd=tmp_path, text=True)
    assert output.split() == ["12", again, "17.0"]


@pytest.mark.parametrize(
    ("helper", "before", "after"),
    [
        ("class A:\n def __init__(self): self.k = @\nf = lambda: A().k", "2", "3"),
        ("class A:\n def __float__(self): return @\nf = lambda: float(A())", "2.0", "3.0"),
        ("from functools import cache\nclass A: __getitem__ = cache(lambda *_: @)\nf = A", "2", "3"),
        ("g = lambda @\nf = lambda: g(a=1, b=2)", "a, b: a - b", "b, a: b - a"),
        ("K = @\ndef f():\n class A: k = K\n return A.k", "2", "3"),
    ],
)
def test_an_edit_to_a_helper_is_noticed(helper, before, after):
    def stamp(text):
        code = f"{helper.replace('@', text)}\nclass Own:\n def __call__(self): return f()"
        exec(code, cell := {"__name__": "a notebook"})
        return users_behaviour(cell["Own"]())

    assert stamp(before) == stamp(before) != stamp(after)

import subprocess
import sys

KERNELS = """
import sys
from streamfit.jit import kernel

__name__ = "streamfit.jit.example"
sys.modules[__name__] = sys.modules["__main__"]

@kernel
def inner(x):
    return x + 1

@kernel
def outer(x):
    return 2 * inner(x)

chosen = globals()[sys.argv[1]]
print(chosen(1), len(chosen.stats.cache_hits), len(inner.stats.cache_hits))
"""


def test_a_kernel_built_on_a_cached_one_later_loads_without_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    script = tmp_path / "kernels.py"
    script.write_text(KERNELS)
    outputs = [
        subprocess.check_output([sys.executable, script, name], text=True).split()
        for name in ("inner", "outer", "outer")
    ]
    assert outputs == [["2", "0", "0"], ["4", "0", "1"], ["4", "1", "0"]]

"""A new interpreter for each test that could hang, crash or exhaust memory."""

import functools
import importlib
import inspect
import os
import subprocess
import sys
from pathlib import Path

WALL_SECONDS = 120
# The caps count from after the imports, and need Linux.
CPU_SECONDS = 15
EXTRA_BYTES = 512 << 20


def run_isolated(function, threads=2, env=None):
    """Call a module-level function without arguments, and return what it printed."""
    pools = ("MLFAST", "OMP", "OPENBLAS", "MKL")
    limits = {f"{pool}_NUM_THREADS": str(threads) for pool in pools}
    child = subprocess.run(
        [sys.executable, "-m", __name__, function.__module__, function.__name__],
        cwd=Path(__file__).parents[2],
        env=os.environ | limits | (env or {}),
        capture_output=True,
        text=True,
        timeout=WALL_SECONDS,
        check=False,
    )
    assert child.returncode == 0, (
        f"exit code {child.returncode}\n{child.stderr[-2000:]}"
    )
    return child.stdout


def isolated(test):
    """Make a test without fixtures run in its own interpreter."""

    @functools.wraps(test)
    def in_child():
        run_isolated(test)

    return in_child


def _cap_resources():
    import resource

    data_pages = int(Path("/proc/self/statm").read_text().split()[5])
    data = data_pages * resource.getpagesize() + EXTRA_BYTES
    seconds = int(sum(os.times()[:2])) + CPU_SECONDS
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    resource.setrlimit(resource.RLIMIT_DATA, (data, data))


if __name__ == "__main__":
    module_name, function_name = sys.argv[1:]
    target = getattr(importlib.import_module(module_name), function_name)
    if sys.platform == "linux":
        _cap_resources()
    inspect.unwrap(target)()

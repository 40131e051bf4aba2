"""`mlfast info`: what decides mlfast's speed on this machine."""

import platform

import numpy as np
import scipy
import scipy.linalg  # Loads SciPy's BLAS, so that threadpoolctl finds it.
import sklearn
from threadpoolctl import threadpool_info

from mlfast import __version__
from mlfast._base.threads import thread_count
from mlfast._kernels import cpu


def run() -> int:
    supported = ", ".join(cpu.SUPPORTED_LEVELS)
    facts = [
        ("mlfast", __version__),
        ("CPU level", f"{cpu.LEVEL} (this machine has {supported})"),
        ("threads", str(thread_count())),
        *(("BLAS", library) for library in _blas_libraries()),
        ("scikit-learn", sklearn.__version__),
        ("NumPy", np.__version__),
        ("SciPy", scipy.__version__),
        ("Python", f"{platform.python_version()} on {platform.platform()}"),
    ]
    for name, value in facts:
        print(f"{name:<14}{value}")
    return 0


def _blas_libraries() -> list[str]:
    """Describe each BLAS that is loaded: NumPy and SciPy often bring one each."""
    libraries = sorted(
        f"{pool['internal_api']} {pool['version']}, threads: {pool['num_threads']}"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    )
    return libraries or ["none that threadpoolctl recognises"]

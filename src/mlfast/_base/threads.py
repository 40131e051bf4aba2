"""How many threads a call may use."""

import functools
import operator
import os
from typing import Any

import joblib
import threadpoolctl

from mlfast._kernels.runtime.mlfast_pool import MAX_THREADS

_threadpoolctl_limit: int | None = None


def thread_count(n_jobs: int | None = None) -> int:
    """Return `n_jobs` if it is positive, else count back from the default."""
    if n_jobs is None:
        return _default_count()
    n_jobs = operator.index(n_jobs)
    if n_jobs == 0:
        raise ValueError("n_jobs == 0 has no meaning: use None, -1 or a thread count.")
    if n_jobs < 0:
        return max(_default_count() + 1 + n_jobs, 1)
    return min(n_jobs, MAX_THREADS)


def _default_count() -> int:
    wanted = (
        _threadpoolctl_limit
        or _count_in("MLFAST_NUM_THREADS")
        or _count_in("OMP_NUM_THREADS")  # how joblib limits its workers
        or _usable_cores()
    )
    return min(wanted, MAX_THREADS)


def _count_in(variable: str) -> int:
    # OpenMP allows a list, with one count for each level of nesting.
    text = os.environ.get(variable, "").partition(",")[0].strip()
    return int(text) if text.isdecimal() else 0


@functools.cache
def _usable_cores() -> int:
    # joblib reads affinity and container quotas, which takes longer than a prediction.
    return int(joblib.cpu_count())


class _PoolController(threadpoolctl.LibController):
    user_api = "mlfast"
    internal_api = "mlfast"
    filename_prefixes = ("mlfast_pool",)

    def get_num_threads(self) -> int:
        return _default_count()

    def set_num_threads(self, num_threads: int, **_: Any) -> None:
        global _threadpoolctl_limit
        # Restoring the default must not pin it, or the variables would stop counting.
        _threadpoolctl_limit = None
        if num_threads != _default_count():
            _threadpoolctl_limit = max(num_threads, 1)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_PoolController)

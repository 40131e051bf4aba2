"""Chooses the CPU level whose kernels this process loads.

Each kernel package adds that level's folder to its `__path__`. A kernel therefore has
one module name at every level, and kernels that `cimport` each other always meet their
own level.
"""

import os
from pathlib import Path

from mlfast._kernels.runtime import cpu_features

LEVELS = ("baseline", "avx2", "avx512")
_COMPILED = Path(cpu_features.__file__).parent.parent


def _choose(supported: tuple[str, ...], cap: str) -> str:
    if cap not in LEVELS:
        raise ValueError(f"MLFAST_CPU is {cap!r}; use one of {', '.join(LEVELS)}.")
    return supported[: LEVELS.index(cap) + 1][-1]


SUPPORTED_LEVELS = LEVELS[: cpu_features.highest_level() + 1]
LEVEL = _choose(
    SUPPORTED_LEVELS, os.environ.get("MLFAST_CPU", "").lower() or LEVELS[-1]
)


def compiled_folder(package: str) -> str:
    """Return the folder that holds a kernel package's modules for this level."""
    return str(_COMPILED / LEVEL / package.rpartition(".")[2])

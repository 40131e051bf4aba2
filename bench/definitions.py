"""What a family of estimators declares in order to be raced.

A family lists workloads and entrants. Each workload carries a `job`, in a type of the
family's choosing, which tells the entrants what to compute.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

OURS = "mlfast"
SKLEARN = "scikit-learn"

Job = TypeVar("Job")
Data = dict[str, Any]
"""Dense or sparse arrays by name: the input, and what answers are checked against."""


class Quality(NamedTuple):
    """How good an answer is, and whether that counts as an equal result."""

    score: float
    equal: bool


@dataclass(frozen=True)
class Bar:
    """The least speed-up that mlfast must show, by CPU level."""

    avx512: float
    avx2: float
    other: float = 1.0
    over_sklearn: bool = False
    """Measure against scikit-learn instead of the fastest peer."""

    def at(self, level: str) -> float:
        return {"avx512": self.avx512, "avx2": self.avx2}.get(level, self.other)


@dataclass(frozen=True)
class Workload(Generic[Job]):
    """One row of the results table."""

    name: str
    """Results are stored under it, so it should change whenever the work does."""
    job: Job
    load: Callable[..., Data]
    """Makes the input. It is passed the path of `file`, if there is one."""
    bar: Bar | None
    file: str | None = None
    """The file that this workload needs from the folder of real data."""

    def can_load(self, data_folder: Path | None) -> bool:
        return self.file is None or (
            data_folder is not None and (data_folder / self.file).exists()
        )

    def load_from(self, data_folder: Path | None) -> Data:
        if self.file is None:
            return self.load()
        assert data_folder is not None
        return self.load(data_folder / self.file)


@dataclass(frozen=True)
class Entrant(Generic[Job]):
    """One library at one setting. A library's time is that of its best setting."""

    library: str
    """The distribution's name, as pip knows it."""
    module: str
    """Imported before the clock starts, and passed to `prepare`."""
    setting: str
    prepare: Callable[[Any, Job, Data], Callable[[], Any]]
    """Returns the call to time."""
    enters: Callable[[Job], bool] = lambda job: True
    """False where the library cannot do the job, or has no chance of being fastest."""
    blas_threads: int | None = None
    needs_second_python: bool = False


@dataclass(frozen=True)
class Family(Generic[Job]):
    """Everything needed to race and report one group of estimators."""

    name: str
    legend: str
    """Markdown under the table: how to read workload names and the quality score."""
    workloads: Sequence[Workload[Job]]
    entrants: Sequence[Entrant[Job]]
    """Likely winners first: the best time so far decides when to give up on others."""
    reference: Callable[[Job, Data], Data]
    """Extra arrays for `assess`, computed once for all entrants."""
    assess: Callable[[Job, Data, Any], Quality]

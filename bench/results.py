"""Timings: their record, their storage as JSON, and who leads a row."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path

from bench.definitions import OURS

DEFAULT_FOLDER = Path(__file__).parent / "results"


class Status(StrEnum):
    EQUAL = "equal"
    UNEQUAL = "unequal"
    SLOWER = "slower than"
    FAILED = "failed"
    NOT_INSTALLED = "not installed"


@dataclass(frozen=True)
class Timing:
    """The outcome of one entrant on one workload."""

    library: str
    setting: str
    status: Status
    seconds: float = 0.0
    """The best run, or for `Status.SLOWER` the time that it failed to beat."""
    peak_bytes: int = 0
    quality: float = 0.0
    version: str = ""
    level: str = ""
    """The CPU level of mlfast's kernels; empty for peers."""
    machine: str = ""
    race: str = ""
    """When the race began. It tells whether two timings come from the same one."""


def fastest(timings: Iterable[Timing], library: str | None = None) -> Timing | None:
    """Return the fastest equal result of `library`, or by default of any peer."""
    candidates = (
        timing
        for timing in timings
        if timing.status == Status.EQUAL
        and (timing.library == library if library else timing.library != OURS)
    )
    return min(candidates, key=lambda timing: timing.seconds, default=None)


def best_attempt(timings: Iterable[Timing], library: str) -> Timing | None:
    """Return the timing that speaks best for `library`, finished or not."""
    order = [
        Status.EQUAL,
        Status.SLOWER,
        Status.UNEQUAL,
        Status.FAILED,
        Status.NOT_INSTALLED,
    ]
    return min(
        (timing for timing in timings if timing.library == library),
        key=lambda timing: (order.index(timing.status), timing.seconds),
        default=None,
    )


class Store:
    """One family's timings, in a JSON file for each workload."""

    def __init__(self, folder: Path, family: str) -> None:
        self._folder = folder / family

    def read(self, workload: str) -> list[Timing]:
        path = self._path(workload)
        records = json.loads(path.read_text()) if path.exists() else []
        return [
            Timing(**record | {"status": Status(record["status"])})
            for record in records
        ]

    def write(self, workload: str, timings: Iterable[Timing]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._path(workload).write_text(
            json.dumps(list(map(asdict, timings)), indent=1)
        )

    def _path(self, workload: str) -> Path:
        return self._folder / f"{workload}.json"

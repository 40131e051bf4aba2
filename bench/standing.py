"""Where mlfast stands on one row: its ratios, and whether it meets the bar."""

from collections.abc import Sequence
from typing import Any

from bench.definitions import OURS, SKLEARN, Workload
from bench.results import Status, Timing, best_attempt, fastest


class Standing:
    def __init__(self, workload: Workload[Any], timings: Sequence[Timing]) -> None:
        self.workload = workload
        self.timings = timings
        self.ours = best_attempt(timings, OURS)
        self.sklearn = best_attempt(timings, SKLEARN)
        self.peer = fastest(timings)

    def speed_up_over(self, other: Timing | None) -> float | None:
        """Return the other's time over ours: a lower bound if it was given up on."""
        if self.ours is None or self.ours.status != Status.EQUAL:
            return None
        if other is None or other.status not in (Status.EQUAL, Status.SLOWER):
            return None
        return other.seconds / self.ours.seconds

    @property
    def rival(self) -> Timing | None:
        """The timing that this row is judged against."""
        bar = self.workload.bar
        return self.sklearn if bar and bar.over_sklearn else self.peer

    @property
    def required(self) -> float | None:
        """The bar at the CPU level that we ran at; None without a bar or a run."""
        if self.workload.bar is None or self.ours is None:
            return None
        if self.ours.status == Status.NOT_INSTALLED:
            return None
        return self.workload.bar.at(self.ours.level)

    @property
    def meets_bar(self) -> bool:
        speed_up = self.speed_up_over(self.rival)
        return (
            speed_up is not None
            and self.required is not None
            and speed_up >= self.required
        )

    @property
    def excluded(self) -> list[Timing]:
        """Peers that would have led, had their answer been an equal result."""
        return [
            timing
            for timing in self.timings
            if timing.library != OURS
            and timing.status == Status.UNEQUAL
            and (self.peer is None or timing.seconds < self.peer.seconds)
        ]

"""Time one call: a warm-up, then the best of several repeats, with its peak memory."""

import resource
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

# A first call also starts thread pools and faults in code, which is allowed for.
COLD_START_SECONDS = 0.15
# Enough for calls of microseconds to meet a quiet moment.
MOST_REPEATS = 500


@dataclass(frozen=True)
class Limits:
    give_up_after: float
    """A warm-up that lasts longer ends the process with SIGALRM."""
    to_beat: float
    """A call near this time may lead its row, so it is repeated whatever the budget."""
    budget: float
    """Seconds to spend on repeats."""


def peak_resident_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def measure(call: Callable[[], Any], limits: Limits) -> tuple[Any, float, int]:
    """Return the answer, the best time, and the rise in peak resident bytes."""
    resident_before = peak_resident_bytes()
    # The signal's default action stops compiled code too; a Python handler cannot.
    signal.setitimer(signal.ITIMER_REAL, limits.give_up_after + COLD_START_SECONDS)
    answer, best = _timed(call)
    signal.setitimer(signal.ITIMER_REAL, 0)
    peak_bytes = peak_resident_bytes() - resident_before

    if best < max(limits.budget, limits.to_beat + COLD_START_SECONDS):
        deadline = perf_counter() + limits.budget
        for _ in range(MOST_REPEATS):
            best = min(best, _timed(call)[1])
            if perf_counter() > deadline:
                break
    return answer, best, peak_bytes


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = perf_counter()
    answer = call()
    return answer, perf_counter() - start

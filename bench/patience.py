"""When to give up on an entrant. Losers would otherwise take most of a race's time."""

from collections.abc import Sequence

from bench.definitions import OURS, SKLEARN
from bench.results import Timing, fastest
from bench.stopwatch import Limits

LONGEST_SECONDS = 60.0
# Well beyond the difference between a first run and a best one.
CLEARLY_SLOWER = 1.4
# scikit-learn's time is shown even where it is far from the fastest.
SKLEARN_FACTOR = 12.0
SKLEARN_SECONDS = (1.0, 15.0)


def limits_for(library: str, so_far: Sequence[Timing], budget: float) -> Limits:
    """Return the limits for the next entrant on a row with the timings `so_far`."""
    leader = fastest(so_far)
    if library == OURS or leader is None:
        return Limits(LONGEST_SECONDS, LONGEST_SECONDS, budget)
    give_up_after = CLEARLY_SLOWER * leader.seconds
    if library == SKLEARN:
        if own_best := fastest(so_far, SKLEARN):
            give_up_after = CLEARLY_SLOWER * own_best.seconds
        else:
            least, most = SKLEARN_SECONDS
            give_up_after = max(
                give_up_after, least, min(SKLEARN_FACTOR * leader.seconds, most)
            )
    return Limits(give_up_after, leader.seconds, budget)

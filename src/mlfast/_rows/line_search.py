"""Finds how far to go along a direction in which a convex function falls."""

import math
from collections.abc import Callable
from typing import TypeVar

State = TypeVar("State")

_ENOUGH_GAIN = 0.1
_STILL_STEEP = 0.9
_MOST_TRIALS = 40


def search_line(
    probe: Callable[[float], tuple[float, float, State]],
    value: float,
    slope: float,
    longest: float = math.inf,
) -> tuple[float, State] | None:
    """Return a length that meets Wolfe's conditions, and what `probe` gave there.

    `probe` maps a length to the value, the slope and any state. An outlying row can
    make the function turn like a wall. Stopping short of it would hide it from the next
    step, so the search goes on until the slope has changed.
    """
    low, high, length = 0.0, math.inf, 1.0
    best = None
    for _ in range(_MOST_TRIALS):
        new_value, new_slope, state = probe(length)
        # Near the minimum, values differ by rounding alone, but slopes still tell.
        is_level = abs(new_value - value) <= 1e-13 * value and new_slope <= -slope
        if new_value <= value + _ENOUGH_GAIN * slope * length or is_level:
            best, low = (length, state), length
            if new_slope >= _STILL_STEEP * slope or length >= longest:
                break
        else:
            high = length
        if math.isinf(high):
            length *= 8
        elif low:
            if high - low < 1e-4 * high:
                break
            length = math.sqrt(low * high)
        else:
            bend = new_value - value - slope * length
            shrink = -slope * length / (2 * bend) if bend > 0 else 0
            length *= min(max(shrink, 0.05), 0.5)
    return best

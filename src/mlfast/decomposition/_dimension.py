"""How many components to keep, given the sums of squares along all of them."""

import math

import numpy as np

from mlfast._rows.lapack import Floats, reciprocal

# Variances below this share of the greatest are taken for rounding.
_NEGLIGIBLE = 1e-24


def count_for_share(squares: Floats, share: float, most: int) -> int:
    """Return the fewest components that explain more than `share` of the variance."""
    explained = squares.cumsum()
    return min(int(explained.searchsorted(share * explained[-1], "right")) + 1, most)


def likeliest_count(squares: Floats, rows: int) -> int:
    """Return the count with the most evidence, by Minka's Laplace approximation."""
    size = len(squares)
    # The choice does not depend on the data's unit.
    variances = squares * reciprocal(squares[:1])
    best, best_count = -math.inf, min(1, size - 1)
    stiefel = logs = gaps = inverse_gaps = 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        for count in range(1, size):
            kept, rest, newest = (
                variances[:count],
                variances[count:],
                variances[count - 1],
            )
            if newest < _NEGLIGIBLE:
                break
            noise = max(float(rest.mean()), _NEGLIGIBLE)
            half = (size - count + 1) / 2
            stiefel += math.lgamma(half) - half * math.log(math.pi) - math.log(2)
            logs += math.log(newest)
            gaps += np.log(newest - rest).sum()
            inverse_gaps += np.log(1 / newest - 1 / kept[:-1]).sum()
            pairs = size * count - count * (count + 1) / 2
            curvature = gaps + inverse_gaps + pairs * math.log(rows)
            curvature += len(rest) * np.log(1 / noise - 1 / kept).sum()
            evidence = (
                stiefel
                - rows / 2 * (logs + len(rest) * math.log(noise))
                + (pairs + count) / 2 * math.log(2 * math.pi)
                - (curvature + count * math.log(rows)) / 2
            )
            if best < evidence < math.inf:
                best, best_count = evidence, count
    return best_count

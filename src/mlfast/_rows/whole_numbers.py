"""The scatter of small whole numbers, such as pixels, counts or one-hot columns.

Their float32 products are exact, and twice as fast as float64 ones.
"""

import numpy as np

from mlfast._kernels.rows import sums
from mlfast._kernels.rows.panel import Rows
from mlfast._rows.matrix import DenseMatrix
from mlfast._rows.summaries import MOST_CANCELLATION, Scatter

# The Gram kernel adds 128 products in float32, which counts up to 2**24 > 128 * 362**2.
_LIMIT = 362
# On narrower rows the products gain less than the pass that looks at the values costs.
_LEAST_WIDTH = 128
_SAMPLED_ROWS = 32


def whole_number_scatter(matrix: DenseMatrix) -> Scatter | None:
    """Return None unless all values are whole, and near their columns' means."""
    count, width = matrix.shape
    if width < _LEAST_WIDTH:
        return None
    sample = matrix.values[:: count // _SAMPLED_ROWS + 1]
    if not (sample[0] == np.rint(sample[0])).all():
        return None
    with np.errstate(all="ignore"):
        origin = np.rint(sample.mean(axis=0, dtype=np.float64))
    if not sums.are_small_integers(Rows(matrix.values, origin), _LIMIT, matrix.threads):
        return None
    gram = matrix.gram(origin, typical=np.ones(width + 1))
    squares, totals, products = (
        gram.diagonal()[:-1].copy(),
        gram[-1, :-1],
        gram[:-1, :-1],
    )
    products -= totals[:, None] * (totals / count)
    if (squares > MOST_CANCELLATION * products.diagonal()).any():
        return None
    return Scatter(float(count), origin + totals / count, products)

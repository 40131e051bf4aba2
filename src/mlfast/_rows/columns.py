"""Newton steps on a few columns of X, for models too large for their whole Hessian.

Coordinate descent on the columns is cheap, but crawls where they are correlated. Once
it has cost as much as the Hessian of the open entries, that takes its place.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mlfast._kernels.rows import descent
from mlfast._rows.lapack import Floats, damped_cholesky
from mlfast._rows.matrix import DenseMatrix, Matrix
from mlfast._rows.quadratic import minimize_quadratic

_LAST_SWEEP_SHARE = 3e-3
_MOST_SWEEPS = 100
_MOST_HESSIAN_SIZE = 2500
_BLOCK_VALUES = 1 << 21


class ColumnSteps:
    """Steps for models of the rows less `shift`, under fixed penalties."""

    def __init__(
        self, matrix: Matrix, shift: Floats, l1: Floats, l2: Floats, positive: bool
    ) -> None:
        self._matrix, self._shift, self._positive = matrix, shift, positive
        self._l1, self._l2 = l1, l2
        self._crawled = 0.0

    def target(
        self,
        model: Floats,
        gradient: Floats,
        is_open: NDArray[np.bool_],
        masses: Floats,
        shares: Floats | None,
    ) -> Floats:
        """Return a model near the minimum of a quadratic, moving open entries only.

        Its Hessian is `l2` plus that of a softmax, given by `masses` and `shares`.
        """
        size, count = int(is_open.sum()), self._matrix.shape[0]
        if not size:
            return model.copy()
        # Both costs are in ns.
        exact = count * size * (size / 60 + 8) * min(len(model), 2) + size**3 / 15 + 3e5
        if size <= _MOST_HESSIAN_SIZE and not self._positive and self._crawled > exact:
            return self._by_hessian(model, gradient, is_open, masses, shares)
        return self._by_descent(model, gradient, is_open, masses, shares)

    def _by_descent(
        self,
        model: Floats,
        gradient: Floats,
        is_open: NDArray[np.bool_],
        masses: Floats,
        shares: Floats | None,
    ) -> Floats:
        order, parts, unshifted = self._gather(is_open[:, :-1].any(axis=0).nonzero()[0])
        gradient = gradient + np.append(unshifted, 0) * gradient[:, -1:]
        lengths = np.full(len(order), self._matrix.shape[0] / 2)
        lengths[: len(parts[2]) - 1] = 2 * np.diff(parts[2])

        def descend(is_moved: NDArray[np.bool_], level: tuple[float, float]) -> Floats:
            columns, outputs = map(np.ascontiguousarray, is_moved[:, order].T.nonzero())
            entries = outputs, order[columns]
            point = model[entries]
            sweeps, rise = descent.with_columns(
                point,
                gradient[entries],
                self._l1[entries[1]],
                self._l2[entries[1]],
                outputs,
                columns,
                parts,
                masses,
                shares,
                level,
                self._positive,
                _LAST_SWEEP_SHARE,
                _MOST_SWEEPS,
            )
            cost = sweeps * (lengths[columns].sum() + 30 * len(columns))
            self._crawled = cost + self._crawled * (sweeps == _MOST_SWEEPS)
            moved = model.copy()
            moved[entries] = point
            moved[:, -1] += rise + (moved[:, :-1] - model[:, :-1]) @ unshifted
            return moved

        # An intercept that follows every move centres the columns without filling them.
        # Under an L1 penalty that holds only while it keeps its sign.
        sign, l1 = np.sign(model[0, -1]), self._l1[-1]
        if len(model) == 1 and is_open[0, -1] and (sign or not l1):
            level = gradient[0, -1] + l1 * sign, 1 / (masses.sum() + self._l2[-1])
            moved = descend(is_open & (np.arange(model.size) < model.size - 1), level)
            if not l1 or moved[0, -1] * sign >= 0:
                return moved
        return descend(is_open, (0, 0))

    def _gather(
        self, used: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], tuple[np.ndarray, ...], Floats]:
        """Return the columns' order, their parts, and the shift that was left out."""
        count, width = self._matrix.shape
        if isinstance(self._matrix, DenseMatrix):
            block, is_full = sparse.csc_array((count, 0)), np.ones(len(used), bool)
            values = self._matrix.values[:, used]
        else:
            # Shifting frees a column from the intercept, but fills it.
            block = self._matrix.columns(used)
            is_full, values = np.diff(block.indptr) > count // 2, np.empty((count, 0))
            if is_full.any():
                block, values = block[:, ~is_full], block[:, is_full].toarray()
        full = np.empty((values.shape[1] + 1, count))
        np.subtract(values.T, self._shift[used[is_full], None], out=full[:-1])
        full[-1] = 1
        unshifted = np.zeros(width)
        unshifted[used[~is_full]] = self._shift[used[~is_full]]
        parts = (
            np.asarray(block.data, np.float64),
            np.asarray(block.indices, np.int32),
            np.asarray(block.indptr, np.int64),
            full,
        )
        order = np.concatenate([used[~is_full], used[is_full], [width]])
        return order, parts, unshifted

    def _by_hessian(
        self,
        model: Floats,
        gradient: Floats,
        is_open: NDArray[np.bool_],
        masses: Floats,
        shares: Floats | None,
    ) -> Floats:
        entries = outputs, columns = is_open.nonzero()
        (count, width), size = self._matrix.shape, len(columns)
        hessian, step = np.zeros((size, size)), _BLOCK_VALUES // size
        is_intercept, sources = columns == width, np.minimum(columns, width - 1)
        ends = outputs.searchsorted(np.arange(len(model) + 1))
        for start in range(0, count, step):
            rows = slice(start, start + step)
            values: Any = self._matrix.values[rows][:, sources]
            values = values.toarray() if self._matrix.is_sparse else values
            values = values - self._shift[sources]
            values[:, is_intercept] = 1
            own = masses[:, rows]
            if shares is None:
                hessian += self._gram(values, own[0])
                continue
            part = -self._gram(values * np.sqrt(own * shares[:, rows]).T[:, outputs])
            for output, mass in enumerate(own * (1 - shares[:, rows])):
                span = slice(ends[output], ends[output + 1])
                if span.start < span.stop:
                    part[span, span] = self._gram(values[:, span], mass)
            hessian += part
        hessian.ravel()[:: size + 1] += self._l2[columns]
        hessian.ravel()[:: size + 1] *= 1 + 2 * damped_cholesky(hessian, 1e-11).jitter
        moved = model.copy()
        moved[entries] = minimize_quadratic(
            hessian,
            gradient[entries],
            model[entries],
            self._l1[columns],
            positive=False,
            enough=0.0,
            rounds=10,
            share=1e-4,
        )[0]
        return moved

    def _gram(self, values: Floats, masses: Floats | None = None) -> Floats:
        factors = None if masses is None else np.sqrt(masses)[:, None]
        block = DenseMatrix(values, self._matrix.threads)
        return block.gram(np.zeros(values.shape[1]), factors)[:-1, :-1]

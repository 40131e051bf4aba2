"""L2 logistic regression on wide sparse rows, by dual coordinate ascent.

Plain ascent crawls where a few columns, such as frequent words, make the rows nearly
parallel. Those columns get an extra penalty that ties them to their values of one sweep
ago, which vanishes at the minimum. The free intercept is handled in the same way. Rows
that hold much of the duality gap, such as duplicates with unlike labels, are visited
more often, and that gap ends the fit.
"""

import numpy as np

from mlfast._kernels.rows import ascent, predict
from mlfast._rows.lapack import Floats
from mlfast._rows.logistic_problem import LogisticProblem
from mlfast._rows.matrix import Indices, SparseMatrix
from mlfast._rows.passes import LocalPasses
from mlfast._rows.quasi_newton import Progress

_LEAST_COLUMNS = 1000
_SWEEPS_PER_ITERATION = 3
_MOST_ITERATIONS = 60
# A tie's share of its column's curvature, and before that is known, of its squares.
_TIE, _FIRST_TIE = 1e-2, 1e-4
_EXTRA_VISITS = 0.1
_MOST_EXTRA_VISITS = 200


def suits_ascent(problem: LogisticProblem) -> bool:
    extent, (l1, l2) = problem.passes.extent, problem.penalties
    is_wide = extent.columns > max(_LEAST_COLUMNS, extent.rows // 2)
    if l1 or not (l2 and is_wide and extent.is_sparse):
        return False
    # Ascent cannot centre a column, which one like a timestamp needs.
    is_offset = problem.shift**2 > 100 * problem.squares[:-1]
    is_offset &= problem.squares[:-1] > 0
    return isinstance(problem.passes, LocalPasses) and not is_offset.any()


def minimize_by_ascent(
    problem: LogisticProblem, start: Floats | None, progress: Progress
) -> Floats:
    """Take and return a model for the rows as they are."""
    state = _Ascent(problem, start)
    rng = np.random.default_rng(0)
    value, order = progress.baseline, state.counted
    urgency = np.zeros(problem.passes.extent.rows)
    while progress.iterations < _MOST_ITERATIONS and progress.begin_iteration(value):
        for _ in range(_SWEEPS_PER_ITERATION):
            state.sweep(rng.permutation(order))
        value, row_gaps, column_gap = state.measure()
        gap = row_gaps.sum()
        if gap + column_gap <= progress.enough(value) * min(
            1e4 * progress.tol + 1e-8, 1
        ):
            progress.converged = True
            break
        # Two rivals take turns in holding the gap, so earlier gaps count too.
        urgency = urgency / 2 + row_gaps / (2 * gap + 1e-300)
        extra = urgency * (_EXTRA_VISITS * len(state.counted))
        visits = np.minimum(extra, _MOST_EXTRA_VISITS).astype(np.intp)
        order = np.append(state.counted, np.arange(len(visits)).repeat(visits))
        if progress.iterations in (1, 2, 5):
            state.tie_by_curvature()
    return state.coef[:, : problem.shape[0]].T


class _Ascent:
    """Keeps coef = (ties * anchors - X.T @ residuals) / (l2 + ties)."""

    def __init__(self, problem: LogisticProblem, start: Floats | None) -> None:
        passes = problem.passes
        assert isinstance(passes, LocalPasses)
        assert isinstance(passes.matrix, SparseMatrix)
        self._problem, self._matrix, self._codes = problem, passes.matrix, passes.truth
        self._weights, self._shares = passes.weights, passes.shares
        (self.counted,) = self._shares.nonzero()
        count, lanes = len(self._codes), ascent.lanes_for(problem.classes)
        self._l2 = problem.l2 * problem.weight
        self.coef = np.zeros((problem.shape[1], 1 if problem.classes == 2 else lanes))
        self._logs = np.full((count, lanes), -750.0)
        self._chances = np.zeros((count, lanes))
        self._ties, self._tied = np.zeros_like(self._l2), np.empty(0, np.intp)
        self._anchors = self.coef[self._tied]
        self._tie(_FIRST_TIE * problem.weight * self._mean_squares())
        if start is None:
            self._logs[np.arange(count), self._codes] = 0
            self._chances[np.arange(count), self._codes] = 1
        else:
            self._start_from(start)

    def _mean_squares(self) -> Floats:
        squares: Floats = self._problem.squares + np.append(self._problem.shift, 0) ** 2
        return squares

    def _start_from(self, start: Floats) -> None:
        outputs, classes = len(start), self._problem.classes
        self.coef[:, :outputs] = start.T
        self._logs[:, :classes] = np.maximum(self._model_logs(), -700)
        self._chances[:, :classes] = np.exp(self._logs[:, :classes])
        residuals = self._chances[:, :classes] - np.eye(classes)[self._codes]
        residuals = (
            residuals[:, -outputs:] * (self._shares * self._problem.weight)[:, None]
        )
        pull = self._matrix.transposed_product(residuals, np.zeros(start.shape[1] - 1))
        self._anchors = self.coef[self._tied]
        self.coef[:, :outputs] = ((self._ties * start - pull) * self._softness).T

    def _tie(self, ties: Floats) -> None:
        """Tie the columns anew to their present values."""
        ties[ties < self._l2 / 10] = 0
        ties[-1] = max(ties[-1], self._l2[0]) if self._problem.is_centred else 0
        stiffness = self._l2 + ties
        stiffness[-1] = stiffness[-1] or np.inf
        self._softness = 1 / stiffness
        # Each column gives up the pull of its old tie, and keeps that of the rows.
        pull = self._ties[self._tied, None] * (self.coef[self._tied] - self._anchors)
        (tied,) = ties.nonzero()
        anchors = self.coef[tied]
        self.coef[self._tied] += pull * self._softness[self._tied, None]
        self._ties, self._tied, self._anchors = ties, tied, anchors
        self._is_tied_afresh = True

    def tie_by_curvature(self) -> None:
        doubt = 1 - np.einsum("ik,ik->i", self._chances, self._chances)
        masses = np.maximum(doubt, 0) * self._shares * self._problem.weight
        self._tie(_TIE * np.append(self._matrix.column_squares(masses), masses.sum()))

    def sweep(self, order: Indices) -> None:
        if not self._is_tied_afresh:
            tied, present = self._tied, self.coef[self._tied]
            slack = (self._ties * self._softness)[tied, None]
            self.coef[tied] = present + slack * (present - self._anchors)
            self._anchors = present
        self._is_tied_afresh = False
        ascent.sweep(
            self._matrix.rows,
            order,
            self._weights,
            self._softness,
            self._problem.classes,
            self.coef,
            self._chances,
            self._logs,
        )

    def _model_logs(self) -> Floats:
        matrix, outputs = self._matrix, self._problem.shape[0]
        scores = matrix.answer(self.coef[:-1].T, self.coef[-1])[0][:, :outputs]
        return predict.from_scores(
            np.ascontiguousarray(scores),
            "log probability",
            outputs == 1,
            False,
            matrix.threads,
        )[0]

    def measure(self) -> tuple[float, Floats, float]:
        """Return the objective, each row's duality gap, and what the ties hold back."""
        logs, weight, l2 = self._model_logs(), self._problem.weight, self._l2
        loss = -self._shares @ logs[np.arange(len(logs)), self._codes]
        penalty = l2[0] * np.vdot(self.coef[:-1], self.coef[:-1])
        penalty += l2[-1] * self.coef[-1] @ self.coef[-1]
        classes = logs.shape[1]
        np.subtract(self._logs[:, :classes], logs, out=logs)
        divergences = np.einsum("ik,ik->i", self._chances[:, :classes], logs)
        pull = self._ties[self._tied, None] * (self.coef[self._tied] - self._anchors)
        return (
            float(loss + penalty / (2 * weight)),
            np.maximum(divergences, 0) * self._shares,
            float(np.vdot(pull, pull * self._softness[self._tied, None]))
            / (2 * weight),
        )

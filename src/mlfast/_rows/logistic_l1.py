"""Logistic regression with an L1 or elastic-net penalty, by proximal Newton steps.

Each step minimises the penalty plus a quadratic model of the loss: with the Hessian
where that is small, and else by descent on the columns that are in or near the model.
"""

from functools import partial

import numpy as np

from mlfast._rows.columns import ColumnSteps
from mlfast._rows.curvature import Curvature
from mlfast._rows.lapack import Floats, damped_cholesky, reciprocal
from mlfast._rows.line_search import search_line
from mlfast._rows.logistic_problem import LogisticProblem
from mlfast._rows.passes import LocalPasses
from mlfast._rows.quadratic import minimize_quadratic
from mlfast._rows.quasi_newton import Progress

_WHOLE_SIZE = 1200
_LEAST_NEWCOMERS = 200


def minimize_l1(
    problem: LogisticProblem,
    model: Floats,
    progress: Progress,
    evaluated: tuple[float, Floats],
) -> Floats:
    passes, curvature = problem.passes, Curvature(problem, model.size)
    is_small = model.size <= _WHOLE_SIZE and model.size <= 2 * passes.extent.rows + 100
    steps = None
    if not is_small and isinstance(passes, LocalPasses):
        steps = ColumnSteps(passes.matrix, problem.shift, problem.l1, problem.l2, False)

    value, gradient = evaluated[0] + _penalty(problem, model), evaluated[1]
    hessian, last_gain = None, np.inf
    while True:
        pull = np.where(
            model == 0,
            np.maximum(np.abs(gradient) - problem.l1, 0),
            gradient + problem.l1 * np.sign(model),
        )
        is_flat, enough = problem.is_flat(pull, progress.tol), progress.enough(value)
        if steps is not None:
            target = _column_step(problem, steps, model, gradient, pull)
        else:
            # The last Hessian is good enough to show that nothing is left to gain.
            if hessian is None or not is_flat:
                hessian = curvature.hessians(model, pull)[0]
                # Rounding must not leave it indefinite, or descent would run away.
                jitter = damped_cholesky(hessian, curvature.rounding).jitter
                hessian.ravel()[:: len(hessian) + 1] *= 1 + 2 * jitter
            target = minimize_quadratic(
                hessian,
                gradient.ravel(),
                model.ravel(),
                np.tile(problem.l1, len(model)),
                positive=False,
                enough=max(1e-4 * enough, 1e-8 * min(last_gain, value), 1e-30),
                rounds=10,
            )[0].reshape(model.shape)
        step = target - model
        change = (np.abs(target) - np.abs(model)) @ problem.l1
        gain = -float(np.vdot(gradient, step) + change.sum())
        if (is_flat and gain <= enough) or gain <= 1e-26 * progress.baseline:
            progress.converged = True
            if not progress.iterations:
                return model
            is_better = (
                problem.is_slight(step) or _probe(problem, model, target, 1)[0] < value
            )
            return target if is_better else model
        if not progress.begin_iteration(value):
            return model
        if last_gain / 4 < gain < 1e-3 * value or is_flat:
            curvature.widen()
            hessian = None
        last_gain = gain

        found = search_line(partial(_probe, problem, model, target), value, -gain, 1.0)
        if found is None:
            progress.converged = gain <= max(enough, 1e-13 * value)
            return model
        length, (model, value, gradient) = found
        if length < 0.5:
            curvature.recover()


def _penalty(problem: LogisticProblem, model: Floats) -> float:
    return float((np.abs(model) @ problem.l1).sum())


def _probe(
    problem: LogisticProblem, start: Floats, target: Floats, length: float
) -> tuple[float, float, tuple[Floats, float, Floats]]:
    step = target - start
    model = target if length == 1 else start + length * step
    smooth, gradient = problem.smooth_part(model)
    value = smooth + _penalty(problem, model)
    slope = float(np.vdot(gradient + problem.l1 * np.sign(model), step))
    return value, slope, (model, value, gradient)


def _column_step(
    problem: LogisticProblem,
    steps: ColumnSteps,
    model: Floats,
    gradient: Floats,
    pull: Floats,
) -> Floats:
    passes = problem.passes
    assert isinstance(passes, LocalPasses)
    is_open = model != 0
    (outside,) = ((pull != 0) & ~is_open).ravel().nonzero()
    room = max(_LEAST_NEWCOMERS * len(model), int(is_open.sum()))
    if len(outside) > room:
        urgency = (
            pull.ravel()[outside] * reciprocal(problem.sizes)[outside % model.shape[1]]
        )
        outside = outside[np.argpartition(-urgency, room)[:room]]
    is_open.ravel()[outside] = True
    is_open[:, -1] = bool(problem.intercept)

    chances = np.ascontiguousarray(passes.probabilities(model, problem.shift).T)
    np.clip(chances, 1e-12, 1 - 1e-12, out=chances)
    shares = None if len(model) == 1 else chances
    masses = (chances[:1] * chances[1:] if shares is None else chances) * passes.shares
    return steps.target(model, gradient, is_open, masses, shares)

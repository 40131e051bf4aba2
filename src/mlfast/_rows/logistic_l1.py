"""Logistic regression with an L1 or elastic-net penalty, by proximal Newton steps.

Each step minimises the penalty plus a quadratic model of the loss: with the Hessian
where that is small, and else by descent on the columns that are in or near the model.
"""

import numpy as np

from mlfast._rows.columns import descend_columns
from mlfast._rows.curvature import Curvature
from mlfast._rows.lapack import Floats, damped_cholesky, reciprocal
from mlfast._rows.logistic_problem import LogisticProblem
from mlfast._rows.passes import LocalPasses
from mlfast._rows.quadratic import minimize_quadratic
from mlfast._rows.quasi_newton import Progress

_WHOLE_SIZE = 1200
_LEAST_NEWCOMERS = 200
_MOST_TRIALS = 40


def minimize_l1(
    problem: LogisticProblem,
    model: Floats,
    progress: Progress,
    evaluated: tuple[float, Floats],
) -> Floats:
    passes, curvature = problem.passes, Curvature(problem, _WHOLE_SIZE)
    is_small = model.size <= _WHOLE_SIZE and model.size <= 2 * passes.extent.rows + 100
    by_columns = not is_small and isinstance(passes, LocalPasses)
    if not by_columns:
        curvature = Curvature(problem, model.size)

    def penalty(model: Floats) -> float:
        return float((np.abs(model) @ problem.l1).sum())

    value, gradient = evaluated[0] + penalty(model), evaluated[1]
    hessian, last_gain = None, np.inf
    while True:
        pull = np.where(
            model == 0,
            np.maximum(np.abs(gradient) - problem.l1, 0),
            gradient + problem.l1 * np.sign(model),
        )
        is_flat, enough = problem.is_flat(pull, progress.tol), progress.enough(value)
        if by_columns:
            target = _column_step(problem, model, gradient, pull)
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
            return target if progress.iterations else model
        if not progress.begin_iteration(value):
            return model
        if last_gain / 4 < gain < 1e-3 * value or is_flat:
            curvature.widen()
            hessian = None
        last_gain = gain

        length = 1.0
        for _ in range(_MOST_TRIALS):
            smooth, new_gradient = problem.smooth_part(target)
            new_value = smooth + penalty(target)
            if new_value <= value * (1 + 1e-14) - 1e-3 * gain * length:
                break
            length /= 2 if new_value < 2 * value else 10
            target = model + length * step
        else:
            progress.converged = gain <= max(enough, 1e-13 * value)
            return model
        if length < 0.5:
            curvature.recover()
        model, value, gradient = target, new_value, new_gradient


def _column_step(
    problem: LogisticProblem, model: Floats, gradient: Floats, pull: Floats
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
    return descend_columns(
        passes.matrix,
        model,
        problem.shift,
        gradient,
        is_open,
        problem.l1,
        problem.l2,
        masses,
        shares,
    )

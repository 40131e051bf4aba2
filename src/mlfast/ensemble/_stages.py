"""The loop of an exact booster: its histories, reports, monitor and early stop."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from mlfast._boosting.exact import ExactFit
from mlfast._boosting.growers import Bag

HISTORIES = ("train_score_", "oob_scores_", "oob_improvement_")


def run_stages(
    model: Any,
    fit: ExactFit,
    first: int,
    random: np.random.RandomState,
    monitor: Callable[..., Any] | None,
) -> None:
    """Grow the stages from `first` on, and set the model's trees and histories."""
    is_bagged = model.subsample < 1 or "oob_scores_" in model.__dict__
    histories = {name: np.zeros(model.n_estimators) for name in HISTORIES}
    for name in HISTORIES if is_bagged else HISTORIES[:1]:
        before = model.__dict__.get(name, ())[:first]
        histories[name][: len(before)] = before
        setattr(model, name, histories[name])
    in_bag, out_of_bag, improvement = histories.values()
    recent = np.full(model.n_iter_no_change or 0, np.inf)
    model.n_estimators_, started = first, time.monotonic()
    for stage in range(first, model.n_estimators):
        fit.adapt_loss()
        bag = fit.draw_bag(model.subsample, random) if model.subsample < 1 else None
        if bag is not None:
            previous = out_of_bag[stage - 1] if stage else fit.training_loss(~bag)
        fit.add_stage(bag, model.learning_rate, random)
        model.n_estimators_, in_bag[stage] = stage + 1, fit.training_loss(bag)
        if bag is not None:
            model.oob_score_ = out_of_bag[stage] = fit.training_loss(~bag)
            improvement[stage] = previous - out_of_bag[stage]
        if model.verbose:
            _report(model, stage, first, time.monotonic() - started)
        if monitor is not None:
            model._take_trees(fit)
            if monitor(stage, model, _monitored(fit, stage, bag)):
                break
        if len(recent):
            loss = fit.validation_loss()
            if not (loss + model.tol < recent).any():
                break
            recent[stage % len(recent)] = loss
    model._take_trees(fit)
    for name in model.__dict__.keys() & HISTORIES:
        setattr(model, name, histories[name][: model.n_estimators_])


def _report(model: Any, stage: int, first: int, seconds: float) -> None:
    """Print every stage, or with `verbose=1` ever fewer of them."""
    made, columns = stage + 1 - first, {"Train Loss": model.train_score_}
    if model.subsample < 1:
        columns["OOB Improve"] = model.oob_improvement_
    if made == 1:
        titles = [*columns, "Remaining Time"]
        print(f"{'Iter':>10}", *(f"{title:>16}" for title in titles))
    if model.verbose > 1 or made % 10 ** (len(str(made)) - 1) == 0:
        cells = [f"{history[stage]:>16.4f}" for history in columns.values()]
        remaining = seconds / made * (model.n_estimators - stage - 1)
        print(f"{stage + 1:>10}", *cells, f"{remaining:>15.2f}s")


def _monitored(fit: ExactFit, stage: int, bag: Bag) -> dict[str, Any]:
    """Return what monitors read among scikit-learn's local variables, read-only."""
    count = len(fit.parts[0])
    variables = {
        "i": stage,
        "raw_predictions": fit.training_scores(),
        "sample_mask": np.ones(count, bool) if bag is None else bag,
        **dict.fromkeys(["X_val", "y_val", "sample_weight_val"]),
    }
    for suffix, part in zip(("", "_val"), fit.parts, strict=False):
        weights = np.ones(len(part)) if part.weights is None else part.weights
        variables[f"X{suffix}"], variables[f"y{suffix}"] = part.columns, part.targets
        variables[f"sample_weight{suffix}"] = weights
    return {
        name: np.broadcast_to(value, value.shape)
        if type(value) is np.ndarray
        else value
        for name, value in variables.items()
    }

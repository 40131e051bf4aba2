"""The penalised mean logistic loss, over a model in centred columns."""

import math

import numpy as np

from mlfast._rows.lapack import Floats
from mlfast._rows.passes import Passes


class LogisticProblem:
    """A model has one row for two classes, and else a row for each.

    `l1` and `l2` weigh against the summed loss. `intercept` is 0 for none, infinity for
    a free one, and else the value of a constant column, penalised like the others.
    """

    def __init__(
        self, passes: Passes, classes: int, l1: float, l2: float, intercept: float
    ) -> None:
        self.passes, self.classes, self.intercept = passes, classes, intercept
        self.penalties = l1, l2
        self.class_weights = passes.class_weights(classes)
        self.weight = float(self.class_weights.sum())
        moments, width = passes.moments(), passes.extent.columns
        self.shift, variances = moments.means[0], moments.variances[0]
        self._variances = variances
        self.is_centred = intercept == np.inf
        if not self.is_centred:
            self.shift, variances = np.zeros(width), variances + self.shift**2
        # The mean squares of the model's columns, the intercept's among them.
        self.squares = np.append(variances, 1.0)
        self.sizes: Floats = np.sqrt(self.squares)
        self.shape = (1 if classes == 2 else classes, width + 1)
        units = np.ones(width + 1)
        units[-1] = 1 / intercept if intercept else 0
        self.l1, self.l2 = l1 / self.weight * units, l2 / self.weight * units**2

    def on(self, passes: Passes) -> "LogisticProblem":
        return LogisticProblem(passes, self.classes, *self.penalties, self.intercept)

    def fair_step(self, wanted: float) -> int:
        """Return a step between rows that leaves `wanted` of them in doubt, or 1.

        It is 1 if the sample would misjudge a class or a column, as it does a rare one.
        """
        shares = self.class_weights / self.weight
        step = odd_step(self.passes.extent.rows * min(2 - 2 * shares.max(), 1) / wanted)
        if step == 1:
            return 1
        sample = self.passes.sample(step)
        found = sample.class_weights(self.classes) * step / self.weight
        variances = sample.moments().variances[0]
        is_fair = (found >= shares / 2).all() and (
            variances >= self._variances / 2
        ).all()
        return step if is_fair else 1

    def prior_model(self) -> tuple[Floats, float]:
        """Return the best model without coefficients, and its objective."""
        model = np.zeros(self.shape)
        if not self.is_centred:
            return model, float(np.log(self.classes))
        shares = self.class_weights / self.weight
        logs = np.log(np.maximum(shares, 1e-15))
        model[:, -1] = logs[1] - logs[0] if self.classes == 2 else logs - logs.mean()
        return model, max(-float(shares @ logs), 1e-12)

    def smooth_part(self, model: Floats) -> tuple[float, Floats]:
        """Return the objective without the L1 penalty, and its gradient."""
        slope = self.passes.slope(model, self.shift)
        gradient, pull = slope.gradient, self.l2 * model
        gradient /= self.weight
        gradient += pull
        if not self.intercept:
            gradient[:, -1] = 0
        return slope.loss / self.weight + float(np.vdot(pull, model)) / 2, gradient

    def is_flat(self, gradient: Floats, tol: float) -> bool:
        """Apply scikit-learn's test, with columns in large units scaled down."""
        return bool((np.abs(gradient) <= tol * np.maximum(self.sizes, 1)).all())

    def is_slight(self, step: Floats) -> bool:
        """Whether even outliers' scores change too little to surprise a Hessian."""
        return bool((np.abs(step) @ self.sizes).max() < 0.05)

    def centre(self, model: Floats, shift: Floats | float = 0.0) -> Floats:
        """Rewrite a model of the rows less `shift` for this problem's shift."""
        model = model.copy()
        model[:, -1] += model[:, :-1] @ (self.shift - shift)
        return model


def odd_step(ratio: float) -> int:
    """Return a step up to `ratio` that no small period in the rows' order divides."""
    step = max(int(ratio), 1)
    while step > 5 and math.gcd(step, 30) > 1:
        step -= 1
    return step - 1 if step % 2 == 0 else step

"""Linear models that reach their optimum on columns in any units."""

from mlfast.linear_model._least_squares import LinearRegression, Ridge
from mlfast.linear_model._logistic import LogisticRegression

__all__ = ["LinearRegression", "LogisticRegression", "Ridge"]

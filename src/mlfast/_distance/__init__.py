"""The distance engine's drivers: exact neighbours by the reference distance."""

from mlfast._distance.index import Index, Neighborhoods
from mlfast._distance.metric import METRIC_NAMES, NAME_OF_EXPONENT, Metric

__all__ = ["METRIC_NAMES", "NAME_OF_EXPONENT", "Index", "Metric", "Neighborhoods"]

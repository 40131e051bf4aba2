"""The distance engine's drivers: exact neighbours by the reference distance."""

from mlfast._distance.index import Index, Neighborhoods
from mlfast._distance.metric import METRIC_NAMES, Metric

__all__ = ["METRIC_NAMES", "Index", "Metric", "Neighborhoods"]

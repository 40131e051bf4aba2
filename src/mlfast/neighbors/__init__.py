"""Exact nearest neighbours: search, classification, regression and graphs."""

from mlfast.neighbors._classification import (
    KNeighborsClassifier,
    RadiusNeighborsClassifier,
)
from mlfast.neighbors._regression import KNeighborsRegressor, RadiusNeighborsRegressor
from mlfast.neighbors._unsupervised import KNeighborsTransformer, NearestNeighbors

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
]

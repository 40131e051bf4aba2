"""Naive Bayes classifiers, each fitted in one pass."""

from mlfast.naive_bayes._categorical import CategoricalNB
from mlfast.naive_bayes._counting import BernoulliNB, ComplementNB, MultinomialNB
from mlfast.naive_bayes._gaussian import GaussianNB

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "MultinomialNB",
]

"""Each public member of an estimator is ours, or was reviewed as safe to inherit.

An inherited member can go wrong silently on our state. When a new scikit-learn makes
this fail, read the new member, then override it or list it here with the reason.
"""

import inspect

import pytest

from mlfast._sklearn.parameters import parameter_defaults
from tests.support.estimators import ESTIMATORS

REVIEWED = {
    "get_feature_names_out": "reads _n_features_out and the input names, which we set",
    "get_metadata_routing": "reads signatures, which match scikit-learn's",
    "get_params": "reads constructor parameters only",
    "set_callbacks": "stores them, and our fit warns that it calls none",
    "set_fit_request": "is generated from the signature of our fit",
    "set_output": "wraps our transform and fit_transform",
    "set_params": "writes constructor parameters only",
    "set_partial_fit_request": "is generated from the signature of our partial_fit",
    "set_score_request": "is generated from the signature of our score",
}


def public_members(owner):
    return [name for name in dir(owner) if not name.startswith("_")]


def is_histogram_booster(make):
    return make.__name__.startswith("HistGradientBoosting")


def is_overridden(make, name):
    owner = next(base for base in make.__mro__ if name in vars(base))
    member = vars(owner)[name]
    is_code = inspect.isfunction(member) or isinstance(member, property)
    return is_code and owner.__module__.startswith("mlfast.")


@pytest.mark.parametrize("make", ESTIMATORS)
def test_members_are_overridden_or_reviewed(make):
    inherited = {name for name in public_members(make) if not is_overridden(make, name)}
    assert inherited <= REVIEWED.keys()


@pytest.mark.parametrize("make", ESTIMATORS)
def test_overridden_methods_keep_their_signatures(make):
    def shape(method):
        parameters = inspect.signature(method).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters]

    added = ["feature_importances_"] if is_histogram_booster(make) else []
    assert public_members(make) == sorted(public_members(make._stock_class) + added)
    for name in public_members(make):
        if isinstance(getattr(make, name), property):
            continue
        assert shape(getattr(make, name)) == shape(getattr(make._stock_class, name))


@pytest.mark.parametrize("make", ESTIMATORS)
def test_the_stock_class_is_the_parent_of_the_same_name(make):
    assert issubclass(make, make._stock_class)
    assert make.__name__ == make._stock_class.__name__
    expected = make._stock_class().__sklearn_tags__()
    expected.input_tags.sparse |= is_histogram_booster(make)
    assert make().__sklearn_tags__() == expected


@pytest.mark.parametrize("make", ESTIMATORS)
def test_all_parameters_of_the_installed_version_are_known(make):
    assert parameter_defaults(make._stock_class).keys() <= make._known_parameters

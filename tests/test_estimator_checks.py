"""scikit-learn's checks of the estimator interface, and a few of our own."""

import doctest
import sys
import warnings

import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from mlfast import neighbors
from tests.support.estimators import ESTIMATORS, QUERY_METHODS, answers, sample_data

VARIANTS = [
    neighbors.KNeighborsClassifier(metric="precomputed"),
    neighbors.KNeighborsRegressor(metric="precomputed"),
]


def expected_failures(estimator):
    """Those of scikit-learn's own class, and no others."""
    if type(estimator).__name__ == "Ridge":
        return {"check_non_transformer_estimators_n_iter": "a direct solve has None"}
    if not getattr(estimator, "bootstrap", False):
        return {}
    reason = "a weight is a chance to be drawn, which equals repeats only on average"
    check = "check_sample_weight_equivalence_on_{}_data"
    return {check.format(kind): reason for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore", "error::mlfast.FallbackWarning")
@parametrize_with_checks(
    [make() for make in ESTIMATORS] + VARIANTS, expected_failed_checks=expected_failures
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("make", ESTIMATORS)
def test_queries_leave_the_estimator_and_the_data_alone(make):
    X, y = sample_data(make())
    X.flags.writeable = y.flags.writeable = False
    with warnings.catch_warnings(action="error"):
        model = make().fit(X, y)
        before = vars(model).copy()
        answers(model, X)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


@pytest.mark.parametrize("make", ESTIMATORS)
def test_a_fit_sets_declared_attributes_only(make):
    model = make().fit(*sample_data(make()))
    assert vars(model).keys() - vars(make()).keys() <= set(make._fitted_attributes)


@pytest.mark.parametrize("make", ESTIMATORS)
def test_queries_need_a_fit(make):
    for name in set(QUERY_METHODS) & set(dir(make)):
        with pytest.raises(NotFittedError):
            getattr(make(), name)([[0.0]])


@pytest.mark.parametrize("make", ESTIMATORS)
def test_the_notebook_display_works(make):
    assert make.__name__ in make().fit(*sample_data(make()))._repr_html_()


@pytest.mark.parametrize("make", ESTIMATORS)
def test_the_example_in_the_docstring_runs(make):
    names = vars(sys.modules[make.__module__]).copy()
    example = doctest.DocTestParser().get_doctest(make.__doc__, names, "", None, None)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted
    assert not outcome.failed

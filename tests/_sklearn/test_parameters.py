import pytest
from sklearn import config_context

from mlfast._sklearn.parameters import check_parameters
from mlfast.neighbors import NearestNeighbors
from tests.support.calls import recorded_calls


def test_settings_that_passed_are_not_checked_again():
    check_parameters(NearestNeighbors(n_neighbors=7))
    with recorded_calls() as calls:
        check_parameters(NearestNeighbors(n_neighbors=7))
    assert "sklearn.base._validate_params" not in calls


@pytest.mark.parametrize("n_neighbors", [7.0, 0, "7", [7]])
def test_invalid_settings_are_refused_every_time(n_neighbors):
    check_parameters(NearestNeighbors(n_neighbors=7))
    for _ in range(2):
        with pytest.raises(ValueError, match="'n_neighbors' parameter"):
            check_parameters(NearestNeighbors(n_neighbors=n_neighbors))


def test_a_skipped_check_is_not_remembered_as_passed():
    with config_context(skip_parameter_validation=True):
        check_parameters(NearestNeighbors(leaf_size=-1))
    with pytest.raises(ValueError, match="'leaf_size' parameter"):
        check_parameters(NearestNeighbors(leaf_size=-1))

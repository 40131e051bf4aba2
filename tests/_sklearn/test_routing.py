import pickle

import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from mlfast.neighbors import KNeighborsRegressor
from tests.support.estimators import sample_data, stock_twin


def requesting(model, alias):
    with config_context(enable_metadata_routing=True):
        return model.set_score_request(sample_weight=alias)


@pytest.mark.parametrize("alias", [True, False, None, "importance"])
def test_requests_survive_saving_while_routing_is_off(alias):
    model = pickle.loads(pickle.dumps(requesting(KNeighborsRegressor(), alias)))
    expected = requesting(stock_twin(model), alias)
    with config_context(enable_metadata_routing=True):
        found = get_routing_for_object(model).score.requests
        assert found == get_routing_for_object(expected).score.requests


def test_a_loaded_model_is_routed_its_weights():
    model = requesting(KNeighborsRegressor(), True)
    X, y = sample_data(model)
    pipeline = pickle.loads(pickle.dumps(make_pipeline(model).fit(X, y)))
    with config_context(enable_metadata_routing=True):
        assert pipeline.score(X, y, sample_weight=y) == model.score(X, y, y)


def test_a_clone_does_not_save_the_rows_of_its_original():
    model = requesting(KNeighborsRegressor(), True)
    model.fit(*sample_data(model, rows=1000))
    assert len(pickle.dumps(clone(model))) < 1000

import copy
import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone

from mlfast._base.saved_state import FORMAT
from mlfast.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    RadiusNeighborsClassifier,
)
from tests.support.estimators import (
    ESTIMATORS,
    answers,
    assert_same,
    sample_data,
    skip_unless_accepted,
)

X, Y = sample_data(KNeighborsClassifier())


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def from_state(make, state):
    model = make.__new__(make)
    model.__setstate__(state)
    return model


def set_random_state(model):
    if "random_state" in model.get_params():
        model.set_params(random_state=0)


def named_frame(values):
    return pd.DataFrame(values, columns=list("abc"))


@pytest.mark.parametrize("container", [np.float32, named_frame, sparse.csr_matrix])
@pytest.mark.parametrize("make", ESTIMATORS)
def test_copies_answer_alike(make, container, tmp_path):
    skip_unless_accepted(make(), container)
    rows = container(X)
    model = make()
    set_random_state(model)
    model.fit(rows, Y)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for other in (reloaded(model), copy.copy(model), copy.deepcopy(model), mapped):
        assert vars(other).keys() == vars(model).keys()
        assert repr(other) == repr(model)
        assert_same(answers(other, rows), answers(model, rows))
    assert_same(answers(clone(mapped).fit(rows, Y), rows), answers(model, rows))


def test_mapped_rows_stay_on_disk(tmp_path):
    joblib.dump(KNeighborsClassifier().fit(X, Y), tmp_path / "model")
    assert isinstance(joblib.load(tmp_path / "model", "r")._fit_X.base, np.memmap)


@pytest.mark.parametrize("make", ESTIMATORS)
def test_an_unfitted_estimator_stays_unfitted(make):
    found, expected = vars(reloaded(make())), vars(make())
    assert found.keys() == expected.keys()
    assert all(repr(found[name]) == repr(expected[name]) for name in expected)


@pytest.mark.parametrize("container", [named_frame, sparse.csr_array])
@pytest.mark.parametrize("make", ESTIMATORS)
def test_a_pickle_names_only_numpy_and_the_estimator(make, container):
    skip_unless_accepted(make(), container)
    modules = set()

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add("numpy" if module.startswith("numpy") else module)
            return super().find_class(module, name)

    model = make().fit(container(X), Y)
    if hasattr(model, "set_score_request"):
        with config_context(enable_metadata_routing=True):
            model.set_score_request(sample_weight=True)
    Recording(io.BytesIO(pickle.dumps(model))).load()
    assert modules == {"numpy", make.__module__}


def test_the_fitted_metric_is_loaded_and_not_the_parameter():
    model = KNeighborsClassifier(p=1).fit(X, Y).set_params(p=2)
    assert_same(reloaded(model).kneighbors(X), model.kneighbors(X))


class Annotated(KNeighborsClassifier):
    def __init__(self, note="none"):
        super().__init__(n_neighbors=3)
        self.note = note

    def fit(self, X, y):
        self.mean_ = X.mean()
        return super().fit(X, y)


def test_attributes_of_subclasses_and_users_survive():
    model = Annotated("kept").fit(X, Y)
    model.extra = sparse.eye_array(2, format="coo")
    other = reloaded(model)
    assert (other.note, other.n_neighbors, other.mean_) == ("kept", 3, X.mean())
    assert_same(other.extra, model.extra)


def test_the_output_setting_survives():
    model = reloaded(KNeighborsTransformer().set_output(transform="default").fit(X))
    with config_context(transform_output="pandas"):
        assert sparse.issparse(model.transform(X))


def test_parameters_load_over_the_installed_defaults():
    state = KNeighborsClassifier(3).fit(X, Y).__getstate__()
    del state["leaf_size"]
    state["parameter_of_another_version"] = None
    model = from_state(KNeighborsClassifier, state)
    assert clone(model).get_params() == KNeighborsClassifier(3).get_params()
    assert repr(model.fit(X, Y)) == "KNeighborsClassifier(n_neighbors=3)"


@pytest.mark.parametrize(
    ("number", "message"), [(FORMAT + 1, "Upgrade mlfast"), (None, "no format number")]
)
def test_unknown_formats_are_refused(number, message):
    state = KNeighborsClassifier().__getstate__() | {"_mlfast_format": number}
    with pytest.raises(ValueError, match=message):
        from_state(KNeighborsClassifier, state)


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (KNeighborsClassifier, {"_fit_X": X[:-1]}),
        (KNeighborsClassifier, {"_fit_X": X[:, :2]}),
        (KNeighborsClassifier, {"_fit_X": X * np.nan}),
        (KNeighborsClassifier, {"_fit_X": X + 1j}),
        (KNeighborsClassifier, {"_fit_X": None}),
        (KNeighborsClassifier, {"_y": Y[:-1]}),
        (KNeighborsClassifier, {"_y": Y - 1}),
        (KNeighborsClassifier, {"_y": Y + 0.5}),
        (KNeighborsClassifier, {"classes_": np.arange(2)}),
        (KNeighborsClassifier, {"outputs_2d_": True}),
        (KNeighborsClassifier, {"effective_metric_": "unheard of"}),
        (KNeighborsClassifier, {"effective_metric_": "precomputed"}),
        (KNeighborsRegressor, {"_y": Y[:-1]}),
        (RadiusNeighborsClassifier, {"outlier_label_": []}),
    ],
)
def test_damaged_state_is_refused(make, change):
    with pytest.raises(ValueError, match="damaged"):
        from_state(make, make().fit(X, Y).__getstate__() | change)


def test_damaged_sparse_rows_are_refused():
    state = KNeighborsClassifier().fit(sparse.csr_array(X), Y).__getstate__()
    state["_mlfast_sparse"]["_fit_X"]["indices"][-1] = 3
    with pytest.raises(ValueError, match="out of range"):
        from_state(KNeighborsClassifier, state)

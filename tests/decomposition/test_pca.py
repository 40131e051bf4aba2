import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import decomposition as stock

from mlfast.decomposition import PCA

pytestmark = pytest.mark.filterwarnings("error")

ATTRIBUTES = [
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "mean_",
    "n_components_",
    "noise_variance_",
    "singular_values_",
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def table(rng, shape, density=1.0):
    X = rng.normal(1, 1, shape) / np.arange(1, shape[1] + 1) ** 0.5
    return X * (rng.random(shape) < density)


def principal_variances(X):
    X = X - X[0]
    return np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2 / (len(X) - 1)


@pytest.mark.parametrize(
    ("shape", "n_components"),
    [
        *(((200, 8), count) for count in (None, 0, 3, 0.8, "mle")),
        *(((20, 90), count) for count in (3, 19, 0.5)),
        ((400, 100), 4),
        ((1000, 900), 2),  # by products
        ((900, 1000), 2),
    ],
)
@pytest.mark.parametrize("density", [1, 0.2])
def test_against_scikit_learn(shape, n_components, density, rng):
    X = table(rng, shape, density)
    rows = sparse.csr_array(X) if density < 1 else X
    ours = PCA(n_components, svd_solver="covariance_eigh", whiten=True).fit(rows)
    solver = "arpack" if min(shape) > 500 else "full"
    theirs = stock.PCA(
        n_components, svd_solver=solver, whiten=True, random_state=0
    ).fit(X)
    for name in ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6)
    along = ours.transform(rows)
    assert_allclose(along, theirs.transform(X), atol=1e-5, strict=True)
    if n_components != 0:
        assert_allclose(
            ours.inverse_transform(along), theirs.inverse_transform(along), atol=1e-5
        )


@pytest.mark.parametrize("shape", [(3000, 40), (40, 300)])
@pytest.mark.parametrize("decay", [1, 0.8])
def test_float32_variances_have_float32_precision(shape, decay, rng):
    left = rng.normal(size=(shape[0], 40)) * decay ** np.arange(40)
    X = (left @ rng.normal(size=(40, shape[1])) + 5).astype(np.float32)
    model = PCA(39).fit(X)
    assert model.transform(X).dtype == model.components_.dtype == np.float32
    assert_allclose(
        model.explained_variance_, principal_variances(X.astype(float))[:39], rtol=2e-4
    )


@pytest.mark.parametrize("shape", [(10, 40), (1, 3), (50, 6)])
def test_components_without_variance_are_orthonormal_too(shape, rng):
    X = rng.normal(size=shape)
    X[:, 0], X[:, 1] = 7.1, X[:, 2]
    model = PCA(whiten=True).fit(X)
    assert_allclose(
        model.components_ @ model.components_.T, np.eye(min(shape)), atol=1e-12
    )
    assert_allclose(model.transform(X)[:, -1], 0, atol=1e-12)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-12)


@pytest.mark.parametrize("n_components", [0, 2, 5])
@pytest.mark.parametrize("whiten", [False, True])
def test_the_probabilistic_model(n_components, whiten, rng):
    X = table(rng, (100, 5))
    model = PCA(n_components, whiten=whiten).fit(X)
    covariance = stock.PCA(n_components).fit(X).get_covariance()
    assert_allclose(model.get_covariance(), covariance, atol=1e-12)
    assert_allclose(model.get_precision(), np.linalg.inv(covariance), atol=1e-10)
    expected = stats.multivariate_normal(X.mean(axis=0), covariance).logpdf(X)
    assert_allclose(model.score_samples(X), expected)
    assert model.score(X) == pytest.approx(expected.mean())


@pytest.mark.parametrize("rank", [1, 4, 9])
@pytest.mark.parametrize("unit", [1, 1e-12])
def test_mle_finds_the_rank_in_any_unit(rank, unit, rng):
    X = rng.normal(size=(500, rank)) @ rng.normal(size=(rank, 12))
    assert (
        PCA("mle").fit(unit * (X + rng.normal(size=X.shape) / 100)).n_components_
        == rank
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("is_wide", [False, True])
def test_products_find_every_copy_of_a_repeated_variance(container, is_wide, rng):
    # Forty balanced categories beside columns whose small variances all differ.
    rows, noisy = (1400, 1500) if is_wide else (1600, 1300)
    X = sparse.hstack(
        [
            sparse.eye_array(40).tocsr()[np.arange(rows) % 40],
            sparse.diags_array(
                rng.random(noisy), shape=(max(rows, noisy), noisy)
            ).tocsr()[:rows],
        ],
        format="csr",
    )
    X = X.toarray() * np.r_[np.ones(40), np.full(noisy, 1e-4)]
    model = PCA(20).fit(container(X))
    assert_allclose(model.singular_values_**2, rows / 40, rtol=1e-8)
    assert_allclose(model.components_ @ model.components_.T, np.eye(20), atol=1e-10)


@pytest.mark.parametrize("shape", [(4400, 4200), (4200, 4400)])
def test_products_see_past_a_column_in_huge_units(shape, rng):
    others = sparse.random_array(shape, density=1e-3, random_state=0, format="csr")
    others = others.multiply(1 / np.arange(1, shape[1] + 1) ** 0.5).tocsr()
    # A column that shares no row with the others leaves their variances nearly alone.
    others = sparse.vstack([others, sparse.csr_array((2, shape[1]))], format="csr")
    column = np.r_[np.zeros(shape[0]), 1e9, -1e9][:, None]
    model = PCA(6).fit(sparse.hstack([sparse.csr_array(column), others], format="csr"))
    alone = stock.PCA(5, tol=1e-10, random_state=0).fit(others)
    assert_allclose(model.singular_values_[1:], alone.singular_values_, rtol=1e-8)
    assert model.noise_variance_ == pytest.approx(alone.noise_variance_, rel=1e-3)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_products_in_extreme_units(unit, rng):
    X = sparse.csr_array(table(rng, (700, 600), 0.05))
    expected = PCA(2).fit(X).singular_values_
    assert_allclose(PCA(2).fit(X * unit).singular_values_, expected * unit)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("spoiler", [None, 5000, 0.1])
def test_whole_numbers_lose_no_digit(dtype, spoiler, rng):
    X = rng.choice([0, 255], (700, 130)).astype(dtype)
    if spoiler is not None:
        X = X.astype(np.float64)
        X[-1, -1] = spoiler
    rtol = 2e-7 if X.dtype == np.float32 else 1e-12
    expected = principal_variances(X.astype(float))
    assert_allclose(PCA().fit(X).explained_variance_, expected, rtol=rtol)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_components_of_offset_rows(dtype, rng):
    X = (rng.normal(size=(99, 50)) + 1e4).astype(dtype)
    model = PCA(19)
    along = model.fit_transform(X)
    expected = (X.astype(float) - model.mean_) @ model.components_.T
    assert along.dtype == dtype
    assert_allclose(along, expected, atol=30 * np.finfo(dtype).eps)
    back = model.inverse_transform(along)
    assert_allclose(back, expected @ model.components_ + model.mean_, rtol=1e-7)
    X[-1, -1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.transform(X)


def test_products_find_repeated_and_missing_variances(rng):
    X = sparse.csr_array(
        (np.ones(6000), (np.arange(6000), np.arange(6000) % 3)), (6000, 5000)
    )
    model = PCA(4).fit(X)
    assert_allclose(model.singular_values_**2, [2000, 2000, 0, 0], atol=1e-8)
    assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 4}, "must be between 0 and"),
        ({"n_components": "mle"}, "n_samples >= n_features"),
        ({"n_components": 3, "svd_solver": "arpack"}, "strictly less"),
        ({"n_components": 0.5, "svd_solver": "randomized"}, "must be between 1 and"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        PCA(**options).fit(np.eye(3, 5))


def test_inverse_transform_checks_its_width():
    with pytest.raises(ValueError, match="X has 3 features, but PCA has 2 components"):
        PCA(2).fit(np.eye(4)).inverse_transform(np.eye(3))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_timestamp_column(container, rng):
    X = rng.normal(size=(500, 3)) * [3, 2, 1] + [1.7e9, 0, 0]
    model = PCA(3).fit(container(X))
    assert_allclose(model.explained_variance_, principal_variances(X), rtol=1e-9)


def test_columns_in_very_different_units(rng):
    Z = np.linalg.qr(np.c_[np.ones(300), rng.normal(size=(300, 3))])[0][:, 1:]
    assert_allclose(PCA().fit(Z * [1e-6, 1e9, 1]).singular_values_, [1e9, 1, 1e-6])


def test_whitens_nearly_collinear_columns(rng):
    X = rng.normal(size=(500, 1)) + 1e-8 * rng.normal(size=(500, 4))
    assert_allclose(np.cov(PCA(whiten=True).fit_transform(X).T), np.eye(4), atol=1e-6)


@pytest.mark.parametrize("shape", [(600, 200), (1000, 900)])
def test_flat_spectrum(shape, rng):
    X = rng.normal(size=shape)
    assert_allclose(PCA(5).fit(X).explained_variance_, principal_variances(X)[:5])

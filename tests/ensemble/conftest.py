import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def _one_openmp_thread():
    """With more, a busy machine slows scikit-learn's boosters a hundredfold."""
    with threadpool_limits(1, user_api="openmp"):
        yield

import pytest

from mlfast._rows.lapack import one_blas_thread


@pytest.fixture(autouse=True)
def _one_blas_thread():
    # The references are small, and stall if their threads have to wait for a core.
    with one_blas_thread:
        yield

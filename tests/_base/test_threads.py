import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from mlfast._base.threads import thread_count


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch):
    monkeypatch.delenv("MLFAST_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def test_each_setting_overrides_those_before(monkeypatch):
    assert thread_count() == joblib.cpu_count()
    monkeypatch.setenv("OMP_NUM_THREADS", "5,2")
    assert thread_count() == 5
    monkeypatch.setenv("MLFAST_NUM_THREADS", "9")
    assert thread_count() == 9
    with threadpool_limits(3, user_api="mlfast"):
        assert thread_count() == 3
        assert thread_count(4) == 4
    monkeypatch.setenv("MLFAST_NUM_THREADS", "8")
    assert thread_count() == 8


@pytest.mark.parametrize(
    ("n_jobs", "expected"), [(-1, 6), (-2, 5), (-9, 1), (999, 256)]
)
def test_n_jobs_counts_back_and_is_capped(monkeypatch, n_jobs, expected):
    monkeypatch.setenv("MLFAST_NUM_THREADS", "6")
    assert thread_count(n_jobs) == expected


def test_zero_jobs_is_refused():
    with pytest.raises(ValueError, match="n_jobs == 0"):
        thread_count(0)


def test_threadpoolctl_lists_the_pool():
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "mlfast"]
    assert [pool["num_threads"] for pool in pools] == [thread_count()]

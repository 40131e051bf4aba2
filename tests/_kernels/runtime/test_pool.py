"""The pool, through the searches that run on it."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mlfast._distance import Index, Metric
from mlfast._kernels.rows.finite import all_finite
from tests._kernels.distance.brute_force import assert_identical
from tests._kernels.distance.datasets import clustered
from tests.support.isolation import isolated

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and caps")


def search(width, threads):
    rows = clustered(np.random.default_rng(0), 3000, width)
    return Index(rows, Metric("euclidean"), threads).nearest(None, 7, threads)


@pytest.mark.parametrize("width", [3, 7, 40])
def test_thread_count_changes_no_bit(width):
    expected = search(width, 1)
    for threads in (2, 7, 64):
        assert_identical(search(width, threads), expected)


def test_python_threads_share_the_pool_and_an_index():
    rows = clustered(np.random.default_rng(0), 3000, 12)
    index = Index(rows, Metric("euclidean"), 2)
    with ThreadPoolExecutor(6) as callers:
        results = list(callers.map(lambda _: index.nearest(None, 7, 2), range(24)))
    for result in results:
        assert_identical(result, search(12, 1))


def test_every_task_runs_in_thousands_of_short_jobs():
    rng = np.random.default_rng(0)
    values = np.zeros(5 << 16, np.float32)
    for position in rng.integers(len(values), size=3000):
        values[position] = np.nan
        assert not all_finite(values, rng.integers(1, 6))
        values[position] = 0


def search_on_two_threads():
    search(3, 2)
    assert len(os.listdir("/proc/self/task")) >= 2


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_workers_of_its_own():
    search_on_two_threads()
    child = multiprocessing.get_context("fork").Process(target=search_on_two_threads)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@linux_only
@isolated
def test_ctrl_c_ends_long_searches():
    """Each search would take minutes, and the child is allowed 15 s."""
    rows = np.random.default_rng(0).standard_normal((400_000, 40), np.float32)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for metric in (Metric("euclidean"), Metric("chebyshev"), Metric("minkowski", 2.5)):
        index = Index(rows, metric, 2)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.monotonic()
        with pytest.raises(KeyboardInterrupt):
            index.nearest(None, 1, 2)
        assert time.monotonic() - start < 5
    assert_identical(search(3, 2), search(3, 1))


@linux_only
@isolated
def test_running_out_of_memory_in_a_task_raises():
    rows = np.random.default_rng(0).random((30_000, 2))
    with pytest.raises(MemoryError):
        Index(rows, Metric("euclidean"), 2).within(None, 2.0, 2)
    assert_identical(search(3, 2), search(3, 1))

"""The race's workloads under pytest-benchmark, for mlfast alone."""

from importlib import import_module
from typing import Any

import pytest

from bench.definitions import OURS, Family, Workload
from bench.families import FAMILIES

CASES = [
    pytest.param(family, workload, id=f"{family.name}-{workload.name}")
    for family in FAMILIES.values()
    for workload in family.workloads
]


@pytest.mark.benchmark(min_rounds=3, max_time=0.3)
@pytest.mark.parametrize(("family", "workload"), CASES)
def test_workload(
    benchmark: Any,
    pytestconfig: pytest.Config,
    family: Family[Any],
    workload: Workload[Any],
) -> None:
    data_folder = pytestconfig.getoption("data", default=None)
    if not workload.can_load(data_folder):
        pytest.skip(f"needs {workload.file} in the --data folder")
    job = workload.job
    ours = next(e for e in family.entrants if e.library == OURS and e.enters(job))
    data = workload.load_from(data_folder)
    data |= family.reference(job, data)

    benchmark.group = family.name
    answer = benchmark(ours.prepare(import_module(ours.module), job, data))

    assert family.assess(job, data, answer).equal

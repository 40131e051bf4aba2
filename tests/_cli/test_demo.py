from dataclasses import replace

import numpy as np
import pytest

from mlfast._cli import demo
from mlfast._cli.demo_cases import CASES, share_equal


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.estimator)
def test_case_agrees_with_scikit_learn_on_a_few_rows(case, capsys):
    X, y = case.load()
    assert demo.run([replace(case, load=lambda: (X[:400], y[:400]))]) == 0

    row = capsys.readouterr().out.splitlines()[-1]
    assert f"400 x {X.shape[1]}" in row
    is_random = case.estimator.startswith(("tree.", "ensemble."))
    assert float(row.split()[-1].rstrip("%")) >= (60 if is_random else 100)


def test_agreement_counts_differences_beyond_rounding():
    assert share_equal(np.array([1.0, 2.0]), np.array([1.0 + 1e-12, 2.1])) == 0.5

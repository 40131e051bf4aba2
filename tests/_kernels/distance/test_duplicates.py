import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from mlfast._kernels.distance.duplicates import group_rows, list_members
from mlfast._kernels.distance.table import Table


@pytest.mark.parametrize("width", [1, 3, 8, 21])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_groups_are_numbered_as_they_first_occur(width, dtype, container):
    rows = (np.random.default_rng(0).random((3000, width)) < 2 / (width + 3)).astype(
        dtype
    )
    seen = {}
    expected = [seen.setdefault(row.tobytes(), len(seen)) for row in rows]

    groups, firsts = group_rows(Table(container(rows)), len(rows), 2)
    assert_array_equal(groups, expected)
    assert_array_equal(firsts, [expected.index(group) for group in range(len(seen))])

    members, starts = list_members(groups, len(firsts))
    assert_array_equal(members, np.argsort(expected, kind="stable"))
    assert_array_equal(np.diff(starts), np.bincount(expected))

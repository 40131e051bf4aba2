"""Coordinate descent on a few columns of X, for models too large for their Hessian."""

import numpy as np
from scipy import sparse

from mlfast._kernels.rows import descent
from mlfast._rows.lapack import Floats
from mlfast._rows.matrix import Matrix

_LAST_SWEEP_SHARE = 3e-3
_MOST_SWEEPS = 100


def descend_columns(
    matrix: Matrix,
    model: Floats,
    shift: Floats,
    gradient: Floats,
    is_open: np.ndarray,
    l1: Floats,
    l2: Floats,
    masses: Floats,
    shares: Floats | None,
    positive: bool = False,
) -> Floats:
    """Return a model that is near the minimum of a quadratic, moving open entries only.

    Its Hessian is `l2` plus that of a softmax, given by `masses` and `shares`.
    """
    count, width = matrix.shape
    (used,) = is_open[:, :-1].any(axis=0).nonzero()
    block = matrix.columns(used)
    # Centring frees a column from the intercept, but fills it. So only full ones are.
    is_full = np.diff(block.indptr) > count // 2
    full = np.ones((count, int(is_full.sum()) + 1), order="F")
    if is_full.any():
        full[:, :-1] = block[:, is_full].toarray() - shift[used[is_full]]
        block = block[:, ~is_full]
    order = np.concatenate([used[~is_full], used[is_full], [width]])
    parts = _side_by_side(block, full)
    unshifted = np.zeros(width)
    unshifted[used[~is_full]] = shift[used[~is_full]]

    columns, outputs = map(np.ascontiguousarray, is_open[:, order].T.nonzero())
    entries = outputs, order[columns]
    slopes = (
        gradient[entries] + np.append(unshifted, 0)[entries[1]] * gradient[outputs, -1]
    )
    point = model[entries]
    descent.with_columns(
        point,
        slopes,
        l1[entries[1]],
        l2[entries[1]],
        outputs,
        columns,
        parts,
        masses,
        shares,
        int(np.count_nonzero(entries[1] < width)) if positive else 0,
        _LAST_SWEEP_SHARE,
        _MOST_SWEEPS,
    )
    moved = model.copy()
    moved[entries] = point
    moved[:, -1] += (moved[:, :-1] - model[:, :-1]) @ unshifted
    return moved


def _side_by_side(block: sparse.csc_array, full: Floats) -> tuple[np.ndarray, ...]:
    count, width = full.shape
    values = np.concatenate([block.data, full.ravel(order="F")])
    every_row = np.tile(np.arange(count, dtype=np.int32), width)
    rows = np.concatenate([block.indices, every_row], dtype=np.int32)
    ends = len(block.data) + count * np.arange(1, width + 1)
    return values, rows, np.concatenate([block.indptr, ends], dtype=np.int64)

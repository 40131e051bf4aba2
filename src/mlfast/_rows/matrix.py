"""One interface to dense and CSR rows. Neither is ever centred in memory.

A *model* has a row of coefficients for each output, with the intercept last. A *shift*
is subtracted from every row of X.
"""

from mlfast._rows.csr import SparseMatrix
from mlfast._rows.dense import DenseMatrix, Indices
from mlfast._rows.summaries import NotFiniteError, require_finite

__all__ = [
    "DenseMatrix",
    "Indices",
    "Matrix",
    "NotFiniteError",
    "SparseMatrix",
    "require_finite",
]

Matrix = DenseMatrix | SparseMatrix

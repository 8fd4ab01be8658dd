"""A kernel that is given as its matrix. Predictions need it, so it stays free of CVXPY."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from formulations.core.inputs import (
    Array,
    Matrix,
    TableLike,
    dense,
    require_square,
    require_symmetric,
)


@dataclass(frozen=True)
class Lookup:
    """A kernel that is read from its matrix. Each row that it is called on is a row number."""

    matrix: Matrix = field(default=None, kw_only=True, compare=False, repr=False)

    def of(self, matrix: Matrix) -> Self:
        """The kernel that reads this matrix, which is shared and not copied."""
        require_square(matrix)
        require_symmetric(matrix)
        return replace(self, matrix=matrix)

    def __call__(self, A: TableLike, B: TableLike) -> Array:
        if self.matrix is None:
            raise TypeError("A precomputed kernel has no formula to call. Pass its matrix as X.")
        return dense(self.matrix[np.ix_(np.ravel(A), np.ravel(B))])

    def by_column(self, rows: Array, coefficients: Array) -> Array:
        """The coefficients of some rows, as one for each column of the matrix."""
        totals = np.zeros((self.matrix.shape[1], *coefficients.shape[1:]))
        np.add.at(totals, rows[:, 0], coefficients)
        return totals

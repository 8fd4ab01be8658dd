"""Removing variables that are only another name for something, as u is in ``eps == u``."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array
from formulations.derive.standard import ROUNDING, Standard, snapped, sparse

# An equation with more entries than this stays, since it would fill the rows that it enters.
SHORT_ROW = 4


class Substitution:
    """``problem`` has each such variable replaced by what a short equation says that it is.

    Rows and columns keep their places: the equation becomes empty, and the variable unused. Only a
    variable that is not in the objective goes, and the first ``fixed_rows`` rows are not touched.
    """

    def __init__(self, source: Standard, fixed_rows: int = 0) -> None:
        self.source = self.problem = source
        self._rows = self._columns = self._pivots = np.arange(0)
        if source.cones.zero <= fixed_rows:
            return
        A, is_short = source.A, (source.row_counts > 1) & (source.row_counts <= SHORT_ROW)
        is_short[:fixed_rows] = is_short[source.cones.zero :] = False
        if not is_short.any():
            return
        spare = (source.c == 0) & (np.arange(len(source.c)) >= source.scores)
        for needed in source.P.row, source.slope, source.intercept, source.discrete:
            spare[needed] = False
        spare[A.col[A.row < fixed_rows]] = False
        entries = np.flatnonzero(is_short[A.row] & spare[A.col])
        entries = entries[np.argsort(-A.col[entries], kind="stable")]  # The latest variable goes.
        for index in A.row, A.col:
            entries = entries[np.sort(np.unique(index[entries], return_index=True)[1])]
        going = np.bincount(A.row, np.isin(A.col, A.col[entries]), len(source.b))
        if not (entries := entries[going[A.row[entries]] == 1]).size:
            return
        self._rows, self._columns, self._pivots = A.row[entries], A.col[entries], A.data[entries]
        shares = A.tocsc()[:, self._columns] @ sp.diags_array(1 / self._pivots)
        equations, right = A.tocsr()[self._rows], source.b[self._rows]
        rest, terms = (A - shares @ equations).tocoo(), abs(shares) @ abs(equations)
        kept = np.abs(rest.data) > ROUNDING * terms.tocsr()[rest.row, rest.col]
        rows, columns = (at[kept].astype(int) for at in rest.coords)
        matrix = sparse(rest.data[kept], rows, columns, A.shape)
        b = snapped(source.b - shares @ right, ROUNDING * (abs(shares) @ np.abs(right)))
        self.problem = replace(source, A=matrix, b=b)

    def restore(self, x: Array, z: Array) -> tuple[Array, Array]:
        """The variables and multipliers of the source, from those of the problem."""
        if not self._rows.size:
            return x, z
        x, z, source = x.copy(), z.copy(), self.source
        x[self._columns] = z[self._rows] = 0
        x[self._columns] = (source.b - source.times(x))[self._rows] / self._pivots
        z[self._rows] = -source.adjoint(z)[self._columns] / self._pivots
        return x, z

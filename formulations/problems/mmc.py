"""The maximal margin classifier: equations 9.9-9.11."""

from typing import Any

import cvxpy as cp
import pandas as pd

from formulations.core.data import Data
from formulations.core.inputs import TableLike
from formulations.core.model import Primal
from formulations.core.rows import Row
from formulations.program import Program


def mmc(X: TableLike, y: Any, *, side: pd.DataFrame | None = None) -> Program:
    """The separating hyperplane that lies farthest from the nearest observations.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n, p)
    y : array of n labels
        Any two values. The larger in sort order is coded +1.
    side : DataFrame of n rows, optional
        Columns that edits may read but that are not features.

    Examples
    --------
    >>> solution = mmc([[1, 1], [2, 0], [2, 3]], [-1, -1, 1]).solve()
    >>> round(solution.M, 4), solution.support.tolist()
    (1.118, [0, 2])
    """
    data = Data.read(X, y, side=side)
    X, y = data.constants()
    beta, beta0, M = cp.Variable(data.p, "beta"), cp.Variable((), "beta0"), cp.Variable((), "M")
    rows = [
        Row("objective", "9.9", cp.Maximize(M)),
        Row("norm", "9.10", cp.sum_squares(beta) == 1),
        Row("margin", "9.11", cp.multiply(y, beta0 + X @ beta) >= M),
    ]
    return Program.of(data, rows, Primal(X, beta, beta0))

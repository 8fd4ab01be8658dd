"""The support vector classifier: equations 9.12-9.15, and the same classifier with a cost."""

import cvxpy as cp
import pandas as pd
from numpy.typing import ArrayLike

from formulations.core.data import Data
from formulations.core.inputs import TableLike, check_budget_or_cost
from formulations.core.model import Primal
from formulations.core.rows import Row
from formulations.program import Program


def svc(
    X: TableLike,
    y: ArrayLike | None,
    *,
    budget: float | None = None,
    cost: float | None = None,
    sample_weight: ArrayLike | None = None,
    side: pd.DataFrame | None = None,
    **unknown: object,
) -> Program:
    """The widest margin that lets some observations violate it.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n, p)
    y : array of n labels
        Any two values. The larger in sort order is coded +1.
    budget : float
        The book's C, a cap on the total slack. `budget_range` gives the usable values.
    cost : float
        In place of a budget, the C of scikit-learn, libsvm and the labs: a price on slack.
    sample_weight : array of n weights, optional
        A weight of 2 equals repeating the row, and 0 equals leaving it out.
    side : DataFrame of n rows, optional
        Columns that edits may read but that are not features.

    Examples
    --------
    >>> x, y = [1, 2, 3, 4, 5, 6], [-1, -1, 1, -1, 1, 1]
    >>> round(svc(x, y, budget=3).solve().M, 6)
    2.0
    """
    check_budget_or_cost(budget, cost, unknown)
    data = Data.read(X, y, sample_weight, side)
    if budget is not None:
        return with_budget(data, cp.Constant(budget, "C"))
    return with_cost(data, cp.Constant(cost, "cost"))


def with_budget(data: Data, C: cp.Constant) -> Program:
    """Equations 9.12-9.15 as printed."""
    X, y = data.constants()
    beta, beta0, M = cp.Variable(data.p, "beta"), cp.Variable((), "beta0"), cp.Variable((), "M")
    eps = cp.Variable(data.n, "eps")
    rows = [
        Row("objective", "9.12", cp.Maximize(M)),
        Row("norm", "9.13", cp.sum_squares(beta) == 1),
        Row("margin", "9.14", cp.multiply(y, beta0 + X @ beta) >= M * (1 - eps)),
        Row("slack", "9.15a", eps >= 0),
        Row("budget", "9.15b", data.sum(eps) <= C),
    ]
    return Program.of(data, rows, Primal(X, beta, beta0))


def with_cost(data: Data, cost: cp.Constant) -> Program:
    """The form that libsvm solves."""
    X, y = data.constants()
    w, b, eps = cp.Variable(data.p, "w"), cp.Variable((), "b"), cp.Variable(data.n, "eps")
    rows = [
        Row("objective", None, cp.Minimize(cp.sum_squares(w) / 2 + cost * data.sum(eps))),
        Row("margin", None, cp.multiply(y, b + X @ w) >= 1 - eps),
        Row("slack", None, eps >= 0),
    ]
    return Program.of(data, rows, Primal(X, w, b))

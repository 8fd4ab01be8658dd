"""One program for all classes: Crammer and Singer's (2001), or Weston and Watkins's (1999)."""

from dataclasses import replace
from typing import Literal

import cvxpy as cp
import pandas as pd
from numpy.typing import ArrayLike

from formulations.core.data import Data
from formulations.core.inputs import Kernel, TableLike, read_number
from formulations.core.model import Primal
from formulations.core.rows import Row
from formulations.core.targets import Target
from formulations.kernels.functions import check_kernel
from formulations.problems.blank import LINEAR
from formulations.program import Program


def multiclass(
    X: TableLike | Data,
    y: ArrayLike | None,
    *,
    cost: float,
    loss: Literal["max", "sum"] = "max",
    intercept: bool = True,
    kernel: Kernel = LINEAR,
    sample_weight: ArrayLike | None = None,
    side: pd.DataFrame | None = None,
) -> Program:
    """A function for each class, of which an observation's own should beat the others by 1.

    ``w`` is p × K, ``f`` is n × K and ``y`` is the 0/1 indicator of each row's class, also for
    K = 2. The class with the largest f is predicted.

    Parameters
    ----------
    cost : float
        The price of slack.
    loss : "max" or "sum"
        An observation pays for its worst rival class (Crammer-Singer), or for each of them
        (Weston-Watkins).
    intercept : bool
        Whether each class has an intercept. Crammer and Singer's own program has none.
    X, y, kernel, sample_weight, side
        As for `svm`, with any number of classes.

    Examples
    --------
    >>> solution = multiclass([0, 1, 4, 5, 8, 9], list("aabbcc"), cost=10).solve()
    >>> solution.predict([2, 3, 6, 7]).tolist()
    ['a', 'b', 'b', 'c']
    """
    if loss not in ("max", "sum"):
        raise ValueError(f'loss must be "max" or "sum", but is {loss!r}.')
    data = Data.read(X, y, sample_weight, side, Target.classes_in)
    data = replace(data, target=data.target.as_indicator())
    price = cp.Constant(read_number(cost, "cost"), "cost")
    return _rows(data, check_kernel(kernel), price, loss, intercept)


def _rows(
    data: Data, kernel: Kernel | None, cost: cp.Constant, loss: str, intercept: bool
) -> Program:
    X, y = data.constants(kernel)
    n, K = y.shape
    w, b = cp.Variable((X.shape[1], K), "w"), cp.Variable(K, "b")
    f = b + X @ w if intercept else X @ w
    own = cp.sum(cp.multiply(y, f), axis=1, keepdims=True)
    eps = cp.Variable(n if loss == "max" else (n, K), "eps")
    slack, total = (eps[:, None], eps) if loss == "max" else (eps, cp.sum(eps, axis=1))
    rows = [
        Row("objective", None, cp.Minimize(cp.sum_squares(w) / 2 + cost * data.sum(total))),
        Row("margin", None, own - f >= 1 - y - slack),
    ]
    if loss == "sum":  # With one slack for all classes, the margin over its own class signs it.
        rows.append(Row("slack", None, eps >= 0))
    return Program.of(data, rows, Primal(X, w, b))

"""Support vector regression, with Vapnik's fixed tube or with a tube that ν chooses."""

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
from formulations.problems.shares import count_of, read_nu
from formulations.program import Program


def svr(
    X: TableLike | Data,
    y: ArrayLike | None,
    *,
    cost: float,
    tube: float | None = None,
    nu: float | None = None,
    kernel: Kernel = LINEAR,
    sample_weight: ArrayLike | None = None,
    side: pd.DataFrame | None = None,
) -> Program:
    """The flattest function that keeps the observations in a tube, at a price for those outside.

    Parameters
    ----------
    y : array of n numbers
    cost : float
        The price of each unit of y by which an observation lies outside: scikit-learn's C.
    tube : float
        How far y may lie from f for free: scikit-learn's ``epsilon``.
    nu : float
        In place of ``tube``, the largest share of observations outside. The tube is then a
        variable, which ``solution["tube"]`` gives.
    X, kernel, sample_weight, side
        As for `svm`.

    Examples
    --------
    >>> svr([0, 1, 2], [0, 2, 4], cost=10, tube=1).solve().predict([0, 2]).round(6)
    array([1., 3.])
    """
    if (tube is None) == (nu is None):
        raise TypeError("Give exactly one of tube= and nu=.")
    data = Data.read(X, y, sample_weight, side, Target.numbers_in)
    price = cp.Constant(read_number(cost, "cost"), "cost")
    if nu is not None:
        return _rows(data, check_kernel(kernel), price, cp.Variable((), "tube"), read_nu(nu))
    width = cp.Constant(read_number(tube, "tube", zero=True), "tube")
    return _rows(data, check_kernel(kernel), price, width, None)


def _rows(
    data: Data,
    kernel: Kernel | None,
    cost: cp.Constant,
    tube: cp.Expression,
    nu: cp.Constant | None,
) -> Program:
    X, y = data.constants(kernel)
    w, b = cp.Variable(X.shape[1], "w"), cp.Variable((), "b")
    eps, eps_star = cp.Variable(data.n, "eps"), cp.Variable(data.n, "eps_star")
    loss = data.sum(eps + eps_star)
    if nu is not None:
        loss = nu * count_of(data) * tube + loss
    rows = [
        Row("objective", None, cp.Minimize(cp.sum_squares(w) / 2 + cost * loss)),
        Row("above", None, y - (b + X @ w) <= tube + eps),
        Row("below", None, (b + X @ w) - y <= tube + eps_star),
        Row("slack above", None, eps >= 0),
        Row("slack below", None, eps_star >= 0),
    ]
    if nu is not None:
        rows.append(Row("width", None, tube >= 0))
    return Program.of(data, rows, Primal(X, w, b))

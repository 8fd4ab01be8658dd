"""The support vector classifier as loss plus penalty: equation 9.25."""

import cvxpy as cp
import pandas as pd
from numpy.typing import ArrayLike

from formulations.core.data import Data
from formulations.core.inputs import Kernel, TableLike, read_number
from formulations.core.model import Primal
from formulations.core.rows import Row
from formulations.kernels.functions import check_kernel
from formulations.problems.blank import LINEAR
from formulations.program import Program


def hinge(
    X: TableLike | Data,
    y: ArrayLike | None,
    *,
    lam: float,
    kernel: Kernel = LINEAR,
    sample_weight: ArrayLike | None = None,
    side: pd.DataFrame | None = None,
) -> Program:
    """The hinge loss with a ridge penalty, Σ max(0, 1 - yf) + λ‖w‖².

    Parameters
    ----------
    lam : float
        The book's λ. It gives the classifier of ``cost = 1 / (2 * lam)``.
    X, y, kernel, sample_weight, side
        As for `svm`.

    Examples
    --------
    >>> solution = hinge([0, 4, 8, 12, 11], [-1, -1, 1, 1, -1], lam=0.5).solve()
    >>> round(solution.M, 6), round(solution.cost, 6)
    (4.0, 1.0)
    """
    data = Data.read(X, y, sample_weight, side)
    return _rows(data, check_kernel(kernel), cp.Constant(read_number(lam, "lam"), "lam"))


def _rows(data: Data, kernel: Kernel | None, lam: cp.Constant) -> Program:
    X, y = data.constants(kernel)
    w, b = cp.Variable(X.shape[1], "w"), cp.Variable((), "b")
    loss = data.sum(cp.maximum(0, 1 - cp.multiply(y, b + X @ w)))
    rows = [Row("objective", "9.25", cp.Minimize(loss + lam * cp.sum_squares(w)))]
    return Program.of(data, rows, Primal(X, w, b))

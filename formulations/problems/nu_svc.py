"""The ν classifier of Schölkopf, Smola, Williamson and Bartlett (2000)."""

import cvxpy as cp
import pandas as pd
from numpy.typing import ArrayLike

from formulations.core.data import Data
from formulations.core.inputs import Kernel, TableLike
from formulations.core.model import Primal
from formulations.core.rows import Row
from formulations.kernels.functions import check_kernel
from formulations.problems.blank import LINEAR
from formulations.problems.shares import count_of, read_nu
from formulations.program import Program


def nu_svc(
    X: TableLike | Data,
    y: ArrayLike | None,
    *,
    nu: float,
    kernel: Kernel = LINEAR,
    sample_weight: ArrayLike | None = None,
    side: pd.DataFrame | None = None,
) -> Program:
    """The support vector classifier, tuned by the share of observations that may violate it.

    The level ρ of the margin is a variable. The solution divides f by it, so that the margin
    lies at ±1, and its ``cost`` is the one that gives the same classifier.

    Parameters
    ----------
    nu : float
        At most this share of the observations violate the margin, and at least this share are
        support vectors. One that is too large for the smaller class, or too small to leave a
        margin, is refused by ``solve`` with the usable range.
    X, y, kernel, sample_weight, side
        As for `svm`.

    Examples
    --------
    >>> solution = nu_svc([0, 1, 3, 4], [-1, -1, 1, 1], nu=0.5).solve()
    >>> solution.predict([1.9, 2.1]).tolist()
    [-1, 1]
    """
    data = Data.read(X, y, sample_weight, side)
    return _rows(data, check_kernel(kernel), read_nu(nu), count_of(data))


def _rows(data: Data, kernel: Kernel | None, nu: cp.Constant, n: cp.Expression) -> Program:
    X, y = data.constants(kernel)
    w, b = cp.Variable(X.shape[1], "w"), cp.Variable((), "b")
    eps, rho = cp.Variable(data.n, "eps"), cp.Variable((), "rho")
    rows = [
        Row("objective", None, cp.Minimize(cp.sum_squares(w) / 2 - nu * rho + data.sum(eps) / n)),
        Row("margin", None, cp.multiply(y, b + X @ w) >= rho - eps),
        Row("slack", None, eps >= 0),
        Row("level", None, rho >= 0),
    ]
    return Program.of(data, rows, Primal(X, w, b))

"""The novelty detector of Schölkopf, Platt, Shawe-Taylor, Smola and Williamson (2001)."""

import cvxpy as cp
import pandas as pd
from numpy.typing import ArrayLike

from formulations.core.data import Data
from formulations.core.inputs import Kernel, TableLike
from formulations.core.model import Primal
from formulations.core.rows import Row
from formulations.core.targets import Target
from formulations.kernels.functions import check_kernel
from formulations.problems.blank import LINEAR
from formulations.problems.shares import count_of, read_nu
from formulations.program import Program


def one_class(
    X: TableLike | Data,
    y: None = None,
    *,
    nu: float,
    kernel: Kernel = LINEAR,
    sample_weight: ArrayLike | None = None,
    side: pd.DataFrame | None = None,
) -> Program:
    """The hyperplane that keeps most observations as far from the origin as it can.

    It predicts +1 where f(x) ≥ 0, and -1 for a novelty. The paper's offset ρ is -b. The scale is
    libsvm's, in which f is νn times the paper's and each α lies between 0 and 1.

    Parameters
    ----------
    y : None
        A detector has no target.
    nu : float
        At most this share of the observations lie outside, and at least this share are support
        vectors.
    X, kernel, sample_weight, side
        As for `svm`. A radial kernel gives a boundary that closes around the observations.

    Examples
    --------
    >>> from formulations import Radial
    >>> detector = one_class([0, 0.4, 0.5, 0.6, 1], nu=0.2, kernel=Radial(1)).solve()
    >>> detector.predict([-1, 0, 0.5, 1, 2]).tolist()
    [-1, 1, 1, 1, -1]
    """
    if y is not None:
        raise TypeError("A detector has no target y. Give the share of outliers as nu=.")
    data = Data.read(X, None, sample_weight, side, Target.none_in)
    return _rows(data, check_kernel(kernel), read_nu(nu), count_of(data))


def _rows(data: Data, kernel: Kernel | None, nu: cp.Constant, n: cp.Expression) -> Program:
    X, _ = data.constants(kernel)
    w, b, eps = cp.Variable(X.shape[1], "w"), cp.Variable((), "b"), cp.Variable(data.n, "eps")
    rows = [
        Row("objective", None, cp.Minimize(cp.sum_squares(w) / 2 + data.sum(eps) + nu * n * b)),
        Row("inside", None, b + X @ w >= -eps),
        Row("slack", None, eps >= 0),
    ]
    return Program.of(data, rows, Primal(X, w, b))

"""Blank programs: a decision function and the objective ½‖w‖², ready for rows of one's own."""

import cvxpy as cp
import pandas as pd
from numpy.typing import ArrayLike

from formulations.core.data import Data
from formulations.core.inputs import Kernel, TableLike
from formulations.core.model import Primal
from formulations.core.rows import Row
from formulations.core.targets import Target
from formulations.kernels.functions import Linear, check_kernel
from formulations.program import Program

LINEAR = Linear()


def classifier(
    X: TableLike,
    y: ArrayLike,
    *,
    kernel: Kernel = LINEAR,
    sample_weight: ArrayLike | None = None,
    side: pd.DataFrame | None = None,
) -> Program:
    """A blank classifier, which predicts the larger of two labels where f(x) > 0.

    With K > 2 classes, ``w`` is p × K, ``f`` is n × K, ``y`` is the 0/1 indicator of each row's
    class, and the class with the largest f is predicted.

    Parameters
    ----------
    X, y, kernel, sample_weight, side
        As for `svm`. The weights count where a row uses ``p.weights``.

    Examples
    --------
    >>> p = classifier([0, 1, 3, 4], ["no", "no", "yes", "yes"])
    >>> p.add("margin", cp.multiply(p.y, p.f) >= 1).solve().predict([1.9, 2.1]).tolist()
    ['no', 'yes']
    """
    return _blank(Data.read(X, y, sample_weight, side, Target.classes_in), kernel)


def regressor(
    X: TableLike,
    y: ArrayLike,
    *,
    kernel: Kernel = LINEAR,
    sample_weight: ArrayLike | None = None,
    side: pd.DataFrame | None = None,
) -> Program:
    """A blank regressor, which predicts f(x). The parameters are those of `classifier`.

    Examples
    --------
    >>> p = regressor([-1, 1], [0, 4])
    >>> p.penalize("loss", cp.sum_squares(p.y - p.f) / 4).solve().predict([0, 1]).round(6)
    array([2., 3.])
    """
    return _blank(Data.read(X, y, sample_weight, side, Target.numbers_in), kernel)


def detector(
    X: TableLike,
    *,
    kernel: Kernel = LINEAR,
    sample_weight: ArrayLike | None = None,
    side: pd.DataFrame | None = None,
) -> Program:
    """A blank novelty detector, which predicts +1 where f(x) ≥ 0 and -1 elsewhere.

    The parameters are those of `classifier`, without y.

    Examples
    --------
    >>> p = detector([2, 3, 5])
    >>> p.add("inside", p.f >= 0).penalize("offset", p.b).solve().predict([1, 4]).tolist()
    [-1, 1]
    """
    return _blank(Data.read(X, None, sample_weight, side, Target.none_in), kernel)


def _blank(data: Data, kernel: Kernel) -> Program:
    X, y = data.constants(check_kernel(kernel))
    w, b = cp.Variable((X.shape[1], *y.shape[1:]), "w"), cp.Variable(y.shape[1:], "b")
    rows = [Row("objective", None, cp.Minimize(cp.sum_squares(w) / 2))]
    return Program.of(data, rows, Primal(X, w, b))

"""The support vector machine: the dual of the support vector classifier, with a kernel."""

import cvxpy as cp
import pandas as pd
from numpy.typing import ArrayLike

from formulations.core.data import Data
from formulations.core.inputs import Kernel, TableLike, check_budget_or_cost
from formulations.core.model import Dual
from formulations.core.rows import Row
from formulations.kernels.functions import Linear, check_kernel
from formulations.kernels.gram import Gram
from formulations.program import Program


def svm(
    X: TableLike,
    y: ArrayLike | None,
    *,
    kernel: Kernel = Linear(),  # noqa: B008 (a frozen dataclass)
    budget: float | None = None,
    cost: float | None = None,
    sample_weight: ArrayLike | None = None,
    side: pd.DataFrame | None = None,
    **unknown: object,
) -> Program:
    """The classifier f(x) = b + Σ αᵢ yᵢ K(x, xᵢ) with the widest margin in the kernel's space.

    Parameters
    ----------
    kernel : Linear, Polynomial, Radial, Laplacian, Precomputed or callable
        A callable takes two tables and returns the matrix of K between their rows. Kernels add,
        multiply and scale, as in ``Radial(1) + 2 * Linear()``. With ``Precomputed()``, X is K.
    X, y, budget, cost, sample_weight, side
        As for `svc`. ``budget=0`` is the hard margin.

    Examples
    --------
    >>> from formulations import Polynomial
    >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    >>> svm(X, y, kernel=Polynomial(2), budget=0).solve().alpha.round(6)
    array([0.125, 0.125, 0.125, 0.125])
    """
    check_budget_or_cost(budget, cost, unknown)
    return dual(Data.read(X, y, sample_weight, side), check_kernel(kernel), budget, cost)


def dual(data: Data, kernel: Kernel | None, budget: float | None, cost: float | None) -> Program:
    """The dual. With a budget, the cost becomes a variable λ."""
    X, y = data.constants(kernel)
    Q = Gram([X], signs=y)  # yᵢ yᵢ′ K(xᵢ, xᵢ′)
    alpha = cp.Variable(data.n, "alpha")
    objective = cp.sum(alpha) - cp.quad_form(alpha, Q) / 2
    cap: cp.Expression
    if budget is None:
        cap = cp.Constant(cost, "cost")
    else:
        cap = cp.Variable((), "lam")
        objective -= cp.Constant(budget, "C") * cap
    rows = [
        Row("objective", None, cp.Maximize(objective)),
        Row("nonnegative", None, alpha >= 0),
        Row("box", None, alpha <= data.weigh(cap)),
        Row("balance", None, y @ alpha == 0),
    ]
    return Program.of(data, rows, Dual(X, cp.multiply(y, alpha)))

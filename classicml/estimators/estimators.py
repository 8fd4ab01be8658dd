"""The three estimators. Each only says which program to build."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import pandas as pd
from numpy.typing import ArrayLike

import formulations as fm
from classicml.estimators.base import Builder, ClassWeight, MarginClassifier
from classicml.estimators.kernels import make_kernel
from classicml.estimators.parameters import Edit, refusing_bare_c
from formulations.core.inputs import TWO_MEANINGS, Array, Kernel, Matrix, TableLike

Edits = Mapping[str, Edit | None] | None


class MaximalMarginClassifier(MarginClassifier):
    """The hard margin of equations 9.9-9.11. `fit` raises `NotSeparable` if there is none.

    Parameters
    ----------
    edits : dict, optional
        Named functions from `Program` to `Program`, applied in order. See `formulations.edits`.
    solver, presolve, time_limit, progress
        As for `Program.solve`.
    multiclass : {"ovo", "ovr"}
        One program for each pair of classes, or for each class against the rest.
    n_jobs : int, optional
        How many of those programs joblib solves at once.

    Attributes
    ----------
    solutions_ : dict
        The `Solution` for each pair of classes, or each class. A two-class fit also has
        ``solution_`` and ``program_``.
    support_, support_vectors_, n_support_
        The rows on the margin or violating it: their positions, values and count by class.
    coef_, intercept_, dual_coef_, margin_
        w, b, αy and M.

    Examples
    --------
    >>> MaximalMarginClassifier().fit([[0], [1], [3], [4]], ["a", "a", "b", "b"]).margin_
    1.0
    """

    @refusing_bare_c
    def __init__(
        self,
        *,
        edits: Edits = None,
        solver: str | None = None,
        presolve: bool = True,
        time_limit: float | None = None,
        progress: bool = False,
        multiclass: str = "ovo",
        n_jobs: int | None = None,
    ) -> None:
        self.edits, self.multiclass, self.n_jobs = edits, multiclass, n_jobs
        self.solver, self.presolve = solver, presolve
        self.time_limit, self.progress = time_limit, progress

    def fit(self, X: TableLike, y: ArrayLike, side: pd.DataFrame | None = None) -> Self:
        """Fit the classifier. ``side`` holds columns for the edits, one row an observation."""
        return self._fit(X, y, None, None, side)

    def _builder(self, X: Matrix, weights: Array) -> Builder:
        return partial(fm.mmc, y=None)


class _SoftMargin(MarginClassifier):
    cost: float | None
    budget: float | None
    class_weight: ClassWeight

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        side: pd.DataFrame | None = None,
    ) -> Self:
        """Fit the classifier. ``side`` holds columns for the edits, one row an observation."""
        return self._fit(X, y, sample_weight, self.class_weight, side)

    def _tuning(self) -> dict[str, Any]:
        if self.budget is None:
            return {"cost": self.cost}
        if self.cost not in (None, 1.0):
            raise ValueError(f"Set cost or budget, not both. {TWO_MEANINGS}")
        return {"budget": self.budget}

    def _chosen(self) -> dict[str, float]:
        tuning = self._tuning()
        return {} if tuning == {"cost": 1.0} else tuning


class SupportVectorClassifier(_SoftMargin):
    """The linear soft margin: equations 9.12-9.15, or by default their form with a cost.

    Parameters
    ----------
    cost : float
        The price of slack, which is scikit-learn's C.
    budget : float, optional
        The book's C, used in place of the cost. One that suits all rows can fail in a fold.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    edits, solver, presolve, time_limit, progress, multiclass, n_jobs
        As for `MaximalMarginClassifier`, which also lists the attributes.

    Examples
    --------
    >>> from formulations.edits import Sign
    >>> model = SupportVectorClassifier(cost=10, edits={"signs": Sign({1: +1})})
    >>> model.fit([[1, -1], [-1, 1]], [1, 0]).coef_.round(6)
    array([[1., 0.]])
    """

    @refusing_bare_c
    def __init__(
        self,
        cost: float | None = 1.0,
        *,
        budget: float | None = None,
        class_weight: ClassWeight = None,
        edits: Edits = None,
        solver: str | None = None,
        presolve: bool = True,
        time_limit: float | None = None,
        progress: bool = False,
        multiclass: str = "ovo",
        n_jobs: int | None = None,
    ) -> None:
        self.cost, self.budget, self.class_weight = cost, budget, class_weight
        self.edits, self.multiclass, self.n_jobs = edits, multiclass, n_jobs
        self.solver, self.presolve = solver, presolve
        self.time_limit, self.progress = time_limit, progress

    def _builder(self, X: Matrix, weights: Array) -> Builder:
        return partial(fm.svc, y=None, **self._tuning())


class SupportVectorMachine(_SoftMargin):
    """The soft margin with a kernel. Edits receive the dual; the stock ones move to its primal.

    Parameters
    ----------
    kernel : {"rbf", "poly", "linear", "laplacian", "precomputed"} or callable
        A callable may be any kernel of `formulations`, such as ``fm.Radial(1) + 2 * fm.Linear()``.
    gamma : float, "scale" or "auto", optional
        By default "scale" for "rbf" and "auto" for "laplacian", as in scikit-learn, and 1 for
        "poly", as in the book.
    degree, coef0
        "poly" is (coef0 + gamma x·x′) ^ degree.
    cost, budget, class_weight, edits, solver, presolve, time_limit, progress, multiclass, n_jobs
        As for `SupportVectorClassifier`.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> SupportVectorMachine(cost=10).fit(X, y).predict(X)
    array([0, 1, 1, 0])
    """

    @refusing_bare_c
    def __init__(
        self,
        kernel: Kernel | str = "rbf",
        *,
        gamma: float | str | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        cost: float | None = 1.0,
        budget: float | None = None,
        class_weight: ClassWeight = None,
        edits: Edits = None,
        solver: str | None = None,
        presolve: bool = True,
        time_limit: float | None = None,
        progress: bool = False,
        multiclass: str = "ovo",
        n_jobs: int | None = None,
    ) -> None:
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.cost, self.budget, self.class_weight = cost, budget, class_weight
        self.edits, self.multiclass, self.n_jobs = edits, multiclass, n_jobs
        self.solver, self.presolve = solver, presolve
        self.time_limit, self.progress = time_limit, progress

    def _builder(self, X: Matrix, weights: Array) -> Builder:
        kernel = make_kernel(self.kernel, self.gamma, self.degree, self.coef0, X, weights)
        return partial(fm.svm, y=None, kernel=kernel, **self._tuning())

"""The classifiers. Beyond what they share, each only says which program to build."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from classicml.estimators.base import ProgramEstimator, read_target
from classicml.estimators.contests import NO_CLASS, Scheme, Training
from classicml.estimators.fitted import given
from classicml.estimators.kernels import KernelParameters
from classicml.estimators.parameters import refusing_bare_c
from classicml.estimators.recipe import Edits, Recipe
from classicml.scoring import ClassifierMixin
from formulations.core.inputs import TWO_MEANINGS, Array, Kernel, Matrix, as_typed, read_number
from formulations.core.reader import SideLike, TableLike

ClassWeight: TypeAlias = Mapping[Hashable, float] | str | None


class Classifier(ClassifierMixin, ProgramEstimator):
    """An estimator with a program for each pair of classes, for each class, or for all of them."""

    multiclass: str

    def _with_target(self, training: Training, y: ArrayLike | None) -> Training:
        if self.multiclass not in ("ovo", "ovr", "joint"):
            raise ValueError(
                f"multiclass must be 'ovo', 'ovr' or 'joint', but is {self.multiclass!r}."
            )
        labels, weights = as_typed(read_target(y, len(training.y))), training.weights
        check_classification_targets(labels)
        classes = np.unique(labels[weights > 0])
        if len(classes) < 2:
            raise ValueError("y has one class whose sample weight is not zero; two are needed.")
        places = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
        places[classes[places] != labels] = NO_CLASS
        if (class_weight := getattr(self, "class_weight", None)) is not None:
            live = weights > 0
            factors = compute_class_weight(
                class_weight, classes=classes, y=labels[live], sample_weight=weights[live]
            )
            for label, factor in zip(classes.tolist(), factors.tolist(), strict=True):
                read_number(factor, f"The class_weight of {label!r}")
            weights = weights * factors[places]
        self.classes_ = classes
        # Of two classes, one against the rest is the same as the one pair.
        scheme = "ovo" if self.multiclass == "ovr" and len(classes) == 2 else self.multiclass
        return replace(
            training, y=places, classes=classes, scheme=cast(Scheme, scheme), weights=weights
        )

    def decision_function(self, X: TableLike) -> Array:
        """f(x), with the margin at ±1; with more than two classes, a score for each class."""
        return self._scores(X)

    def predict(self, X: TableLike) -> Array:
        """The class with the highest decision value."""
        winners = [f.argmax(axis=1) if f.shape[1] > 1 else f[:, 0] > 0 for f in self._blocks(X)]
        return self.classes_[np.concatenate(winners, dtype=np.intp)]

    @property
    def margin_(self) -> float | Array:
        """M; with several contests, one for each."""
        margins = given(self._fitted.margins)
        return float(margins[0]) if len(margins) == 1 else np.array(margins)


class MaximalMarginClassifier(Classifier):
    """The hard margin of equations 9.9-9.11. `fit` raises `NotSeparable` if there is none.

    Parameters
    ----------
    edits : dict, optional
        Named functions from `Program` to `Program`, applied in order. See `formulations.edits`.
    solver, presolve, time_limit, progress
        As for `Program.solve`. The time limit covers the whole fit.
    multiclass : {"ovo", "ovr"}
        One program for each pair of classes, or for each class against the rest.
    n_jobs : int, optional
        How many of those programs joblib solves at once.

    Attributes
    ----------
    classes_ : array
        The labels, sorted.
    solutions_ : mapping
        The `Solution` of each contest, which is a pair of classes, or a class against the rest.
        A fit with one contest also has ``solution_`` and ``program_``.
    certificates_, program_texts_
        The figures of each contest's certificate, and its program as text.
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

    def fit(  # type: ignore[override]
        self, X: TableLike, y: ArrayLike, side: SideLike | None = None
    ) -> Self:
        """Fit the classifier. ``side`` holds columns for the edits, one row an observation."""
        return super().fit(X, y, side=side)

    def _recipe(self, X: Matrix, weights: Array) -> Recipe:
        if self.multiclass == "joint":
            raise ValueError("multiclass='joint' needs a cost. Use SupportVectorClassifier.")
        return Recipe("mmc")


class _SoftMargin(Classifier):
    cost: float | None
    budget: float | None
    nu: float | None

    def _soft_margin(self, builder: str, kernel: Kernel | None) -> Recipe:
        """The recipe for the cost, budget or nu. ``builder`` takes either of the first two."""
        values = {
            "cost": None if self.cost == 1 else self.cost,
            "budget": self.budget,
            "nu": self.nu,
        }
        chosen = {name: value for name, value in values.items() if value is not None}
        if len(chosen) > 1:
            first, second, *_ = chosen
            raise ValueError(f"Set {first} or {second}, not both. {TWO_MEANINGS}")
        constants = chosen or {"cost": read_number(self.cost, "cost")}
        if self.multiclass == "joint":
            if "cost" not in constants:
                raise ValueError(f"multiclass='joint' takes a cost, and no {next(iter(chosen))}.")
            builder = "multiclass"
        elif "nu" in constants:
            builder = "nu_svc"
        numbers = {k: read_number(v, k, zero=k == "budget") for k, v in constants.items()}
        return Recipe(builder, numbers, kernel, tuple(chosen))


class SupportVectorClassifier(_SoftMargin):
    """The linear soft margin: equations 9.12-9.15, or by default their form with a cost.

    Parameters
    ----------
    cost : float
        The price of slack, which is scikit-learn's C.
    budget : float, optional
        The book's C, used in place of the cost. One that suits all rows can fail in a fold.
    nu : float, optional
        In place of the cost, the largest share of rows that violate the margin, as in
        scikit-learn's ``NuSVC``.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    multiclass : {"ovo", "ovr", "joint"}
        One program for each pair of classes, for each class against the rest, or for all classes
        together (Crammer and Singer's, with intercepts). The last needs a cost.
    edits, solver, presolve, time_limit, progress, n_jobs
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
        nu: float | None = None,
        class_weight: ClassWeight = None,
        edits: Edits = None,
        solver: str | None = None,
        presolve: bool = True,
        time_limit: float | None = None,
        progress: bool = False,
        multiclass: str = "ovo",
        n_jobs: int | None = None,
    ) -> None:
        self.cost, self.budget, self.nu, self.class_weight = cost, budget, nu, class_weight
        self.edits, self.multiclass, self.n_jobs = edits, multiclass, n_jobs
        self.solver, self.presolve = solver, presolve
        self.time_limit, self.progress = time_limit, progress

    def _recipe(self, X: Matrix, weights: Array) -> Recipe:
        return self._soft_margin("svc", None)


class SupportVectorMachine(KernelParameters, _SoftMargin):
    """The soft margin with a kernel.

    Edits receive the dual, and the stock ones move to its primal. With ``nu`` or
    ``multiclass="joint"``, they receive the primal.

    Parameters
    ----------
    kernel : {"rbf", "poly", "linear", "laplacian", "precomputed"} or callable
        A callable may be any kernel of `formulations`, such as ``fm.Radial(1) + 2 * fm.Linear()``.
    gamma : float, "scale" or "auto", optional
        By default "scale" for "rbf" and "auto" for "laplacian", as in scikit-learn, and 1 for
        "poly", as in the book.
    degree, coef0
        "poly" is (coef0 + gamma x·x′) ^ degree.
    cost, budget, nu, class_weight, multiclass
        As for `SupportVectorClassifier`.
    edits, solver, presolve, time_limit, progress, n_jobs
        As for `MaximalMarginClassifier`, which also lists the attributes.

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
        nu: float | None = None,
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
        self.cost, self.budget, self.nu, self.class_weight = cost, budget, nu, class_weight
        self.edits, self.multiclass, self.n_jobs = edits, multiclass, n_jobs
        self.solver, self.presolve = solver, presolve
        self.time_limit, self.progress = time_limit, progress

    def _recipe(self, X: Matrix, weights: Array) -> Recipe:
        return self._soft_margin("svm", self._kernel(X, weights))


class ProgramClassifier(KernelParameters, Classifier):
    """A classifier of your own: `formulations.classifier`, which minimises ½‖w‖², with your edits.

    Parameters
    ----------
    edits : dict
        Named functions from `Program` to `Program`, which add the loss and any other rows. Sample
        weights count where they use ``p.weights``.
    multiclass : {"ovo", "ovr", "joint"}
        With the first two, ``p.y`` is ±1 in each program. With "joint" there is one program, in
        which ``p.f`` and the 0/1 indicator ``p.y`` have a column for each class, even for two.
    kernel, gamma, degree, coef0, solver, presolve, time_limit, progress, n_jobs
        As for `SupportVectorMachine`.

    Examples
    --------
    >>> import cvxpy as cp
    >>> def logistic(p):
    ...     return p.penalize("loss", p.weights @ cp.logistic(-cp.multiply(p.y, p.f)))
    >>> model = ProgramClassifier({"loss": logistic}).fit([[0], [1], [3], [4]], list("aabb"))
    >>> model.predict([[1.9], [2.1]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        edits: Edits = None,
        kernel: Kernel | str = "linear",
        *,
        gamma: float | str | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        solver: str | None = None,
        presolve: bool = True,
        time_limit: float | None = None,
        progress: bool = False,
        multiclass: str = "ovo",
        n_jobs: int | None = None,
    ) -> None:
        self.edits, self.multiclass, self.n_jobs = edits, multiclass, n_jobs
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.solver, self.presolve = solver, presolve
        self.time_limit, self.progress = time_limit, progress

    def _recipe(self, X: Matrix, weights: Array) -> Recipe:
        return Recipe("classifier", kernel=self._kernel(X, weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = not self.edits  # The blank program gives a constant f.
        return tags

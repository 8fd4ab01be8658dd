"""The regressors. Each only says which program to build."""

from dataclasses import replace

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from classicml.estimators.base import ProgramEstimator, read_target
from classicml.estimators.contests import Training
from classicml.estimators.kernels import KernelParameters
from classicml.estimators.parameters import refusing_bare_c
from classicml.estimators.recipe import Edits, Recipe
from classicml.scoring import RegressorMixin
from formulations.core.inputs import Array, Kernel, Matrix
from formulations.core.reader import TableLike
from formulations.core.targets import Target

# scikit-learn's default ``epsilon``.
DEFAULT_TUBE = 0.1


class Regressor(RegressorMixin, KernelParameters, ProgramEstimator):
    """An estimator of one program, which predicts f(x)."""

    def _with_target(self, training: Training, y: ArrayLike | None) -> Training:
        n = len(training.y)
        return replace(training, y=Target.numbers_in(read_target(y, n), n).y, scheme="regression")

    def predict(self, X: TableLike) -> Array:
        """f(x) for each row."""
        return self._scores(X)


class SupportVectorRegressor(Regressor):
    """Support vector regression: the flattest function that keeps most rows in a tube.

    Parameters
    ----------
    cost : float
        The price of each unit of y by which a row lies outside the tube: scikit-learn's C.
    tube : float, optional
        How far y may lie from f for free: scikit-learn's ``epsilon``. It is 0.1 unless ``nu`` is
        given.
    nu : float, optional
        In place of ``tube``, the largest share of rows outside, as in scikit-learn's ``NuSVR``.
    kernel, gamma, degree, coef0, edits, solver, presolve, time_limit, progress
        As for `SupportVectorMachine`. Edits receive the primal.

    Attributes
    ----------
    solution_, program_, support_, coef_, dual_coef_
        These and the others of `MaximalMarginClassifier`, without ``classes_`` and ``margin_``.

    Examples
    --------
    >>> model = SupportVectorRegressor("linear", cost=10, tube=1).fit([[0], [1], [2]], [0, 2, 4])
    >>> model.predict([[0], [2]]).round(6)
    array([1., 3.])
    """

    @refusing_bare_c
    def __init__(
        self,
        kernel: Kernel | str = "rbf",
        *,
        cost: float = 1.0,
        tube: float | None = None,
        nu: float | None = None,
        gamma: float | str | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        edits: Edits = None,
        solver: str | None = None,
        presolve: bool = True,
        time_limit: float | None = None,
        progress: bool = False,
    ) -> None:
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.cost, self.tube, self.nu, self.edits = cost, tube, nu, edits
        self.solver, self.presolve = solver, presolve
        self.time_limit, self.progress = time_limit, progress

    def _recipe(self, X: Matrix, weights: Array) -> Recipe:
        given = (("tube", self.tube), ("nu", self.nu))
        width = {name: value for name, value in given if value is not None}
        if len(width) > 1:
            raise ValueError("Set tube or nu, not both: nu chooses the width of the tube.")
        constants = {"cost": self.cost, **(width or {"tube": DEFAULT_TUBE})}
        chosen = (*width,) if self.cost == 1 else ("cost", *width)
        return Recipe("svr", constants, self._kernel(X, weights), chosen)


class ProgramRegressor(Regressor):
    """A regressor of your own: `formulations.regressor`, which minimises ½‖w‖², with your edits.

    Parameters
    ----------
    edits : dict
        Named functions from `Program` to `Program`, which add the loss and any other rows. Sample
        weights count where they use ``p.weights``.
    kernel, gamma, degree, coef0, solver, presolve, time_limit, progress
        As for `SupportVectorMachine`.

    Examples
    --------
    >>> import cvxpy as cp
    >>> ridge = {"loss": lambda p: p.penalize("loss", p.weights @ cp.square(p.y - p.f) / 4)}
    >>> ProgramRegressor(ridge).fit([[-1], [1]], [0, 4]).predict([[0], [1]]).round(6)
    array([2., 3.])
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
    ) -> None:
        self.edits = edits
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.solver, self.presolve = solver, presolve
        self.time_limit, self.progress = time_limit, progress

    def _recipe(self, X: Matrix, weights: Array) -> Recipe:
        return Recipe("regressor", kernel=self._kernel(X, weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = not self.edits  # The blank program gives a constant f.
        return tags

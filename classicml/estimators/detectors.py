"""The novelty detector."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from classicml.estimators.base import ProgramEstimator
from classicml.estimators.contests import Training
from classicml.estimators.kernels import KernelParameters
from classicml.estimators.recipe import Edits, Recipe
from formulations.core.inputs import Array, Kernel, Matrix
from formulations.core.reader import SideLike, TableLike

# scikit-learn's default share of outliers.
DEFAULT_NU = 0.5


class OneClassSVM(OutlierMixin, KernelParameters, ProgramEstimator):
    """The novelty detector of `formulations.one_class`, in scikit-learn's scale.

    Parameters
    ----------
    nu : float
        At most this share of the training rows lie outside, and at least this share are support
        vectors.
    kernel, gamma, degree, coef0, edits, solver, presolve, time_limit, progress
        As for `SupportVectorMachine`. Edits receive the primal.

    Attributes
    ----------
    offset_ : array of one number
        What `score_samples` is on the boundary. The other attributes are those of
        `MaximalMarginClassifier`, without ``classes_`` and ``margin_``.

    Examples
    --------
    >>> detector = OneClassSVM(gamma=1, nu=0.2).fit([[0], [0.4], [0.5], [0.6], [1]])
    >>> detector.predict([[-1], [0], [0.5], [1], [2]]).tolist()
    [-1, 1, 1, 1, -1]
    """

    def __init__(
        self,
        kernel: Kernel | str = "rbf",
        *,
        nu: float = DEFAULT_NU,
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
        self.nu, self.edits = nu, edits
        self.solver, self.presolve = solver, presolve
        self.time_limit, self.progress = time_limit, progress

    def fit(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        side: SideLike | None = None,
    ) -> Self:
        """Fit the detector. y is ignored, and ``side`` holds columns that only edits read."""
        return super().fit(X, None, sample_weight, side)

    def _with_target(self, training: Training, y: ArrayLike | None) -> Training:
        return training

    def _recipe(self, X: Matrix, weights: Array) -> Recipe:
        chosen = () if self.nu == DEFAULT_NU else ("nu",)
        return Recipe("one_class", {"nu": self.nu}, self._kernel(X, weights), chosen)

    def decision_function(self, X: TableLike) -> Array:
        """f(x): negative for a novelty, and exactly 0 on the boundary, whatever the rounding."""
        return self._scores(X)

    def score_samples(self, X: TableLike) -> Array:
        """f(x) without its intercept: Σ αᵢ K(x, xᵢ)."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: TableLike) -> Array:
        """-1 for a novelty, and +1 for a row inside the boundary or on it."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    @property
    def offset_(self) -> Array:
        return -self.intercept_

"""The quantities of a certified optimum. `Solution` adds the tables and the verbs for users."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from formulations.certificate.evaluation import Evaluation
from formulations.certificate.results import Certificate
from formulations.core.inputs import Array, Matrix
from formulations.core.limits import Step
from formulations.core.rows import Statement
from formulations.derive.forms import Parameters
from formulations.errors import NotApplicable
from formulations.kernels.decision import Decision, Hyperplane
from formulations.margins.additions import SAME_LEVEL
from formulations.margins.reading import Quantities

S = TypeVar("S", bound=Statement)
T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Generic[S]):
    """What solving leaves. ``_x`` and ``_z`` are the standard form's values and multipliers."""

    program: S
    certificate: Certificate
    solver: str
    _point: Evaluation
    _quantities: Quantities
    _duals: dict[str, Array]
    _parameters: Parameters
    _trace: tuple[Step, ...]
    _size: float
    _x: Array
    _z: Array

    # The decision function

    @property
    def decision(self) -> Decision:
        """The decision function alone: a hyperplane, or an expansion over points."""
        return _given(self._quantities.decision)

    @property
    def w(self) -> Array | None:
        plane = self.decision
        return plane.w.copy() if isinstance(plane, Hyperplane) and not plane.features else None

    @property
    def b(self) -> float | Array:
        return plain(self.decision.b)

    @property
    def M(self) -> float:
        """The distance from the boundary to the margin. A low cost can make it infinite."""
        return _given(self._quantities.M)

    @property
    def tube(self) -> float:
        """How far a regressor's f may lie from y, on either side, before a row needs slack."""
        return _given(self._quantities.tube)

    @property
    def _to_distance(self) -> float:
        """The factor from f to the book's units."""
        if self.program.data.target.kind != "two classes":
            raise NotApplicable("Only a classifier of two classes has the book's units.")
        with suppress(NotApplicable):
            return self.M
        return 1 / length if (length := _given(self._quantities.length)) else np.inf

    @property
    def beta(self) -> Array | None:
        w, factor = self.w, self._to_distance
        return w if w is None or np.isinf(factor) else w * factor

    @property
    def beta0(self) -> float:
        b, factor = self.b, self._to_distance
        return 0.0 if np.isinf(factor) and np.abs(b) < SAME_LEVEL else float(b * factor)

    def decision_function(self, X: ArrayLike | Matrix) -> Array:
        """f(x) for each row of X. A classifier's is positive for the larger label."""
        return self.decision(self.program.data.read_query(X))

    def predict(self, X: ArrayLike | Matrix) -> Array:
        """The label of each row of X, or the number that a regressor gives it."""
        return self._predicted(self.decision_function(X))

    @property
    def resolution(self) -> float:
        """A decision value of less than this size is zero, but for rounding."""
        return float(SAME_LEVEL * np.ptp(self.f) + 1e-12 * np.abs(self.b).max())

    def _predicted(self, f: Array) -> Array:
        target = self.program.data.target
        if target.kind == "none":  # A row on the boundary is inside it, however it was rounded.
            f = f + self.resolution
        return target.predict(f)

    # The observations

    @property
    def f(self) -> Array:
        """`decision_function` on the observations."""
        return _given(self._quantities.f).copy()

    @property
    def edge(self) -> float:
        """The value of y·f below which a row has slack. It is 1, unless a robust row adds to it."""
        return _given(self._quantities.edge)

    @property
    def eps(self) -> Array:
        """How far each y·f falls short of `edge`."""
        return _given(self._quantities.eps).copy()

    @property
    def alpha(self) -> Array:
        """Each observation's multiplier: its weight in the kernel expansion, times its label."""
        return _given(self._quantities.alpha).copy()

    @property
    def support(self) -> Array:
        """The rows that reach or pass the margin, tube or boundary; or else those with α ≠ 0."""
        return _given(self._quantities.support).copy()

    @property
    def _wrong(self) -> Array:
        target = self.program.data.target
        if not target.kind.endswith("classes"):
            raise NotApplicable("Only a classifier has training errors.")
        if target.kind == "two classes":
            return (self.f > 0) != (target.y > 0)
        return self.f.argmax(axis=1) != target.y.argmax(axis=1)

    @property
    def errors(self) -> int:
        """How many training observations are misclassified."""
        return int(np.count_nonzero(self._wrong & (self.program.data.weights > 0)))

    # The program

    @property
    def objective(self) -> float:
        """The optimal value of the program as it was stated."""
        return self._point.objective

    @property
    def cost(self) -> float:
        """The cost (scikit-learn's C) that gives this classifier; for a hard margin, the least."""
        return _given(self._quantities.cost)

    @property
    def budget(self) -> float:
        """The total slack. For the hinge loss it is the budget (the book's C) that matches."""
        return float(self.program.data.weights @ self.eps)

    @property
    def duals(self) -> dict[str, Array]:
        """Each row's multipliers. A printed program reports those of its convex form."""
        return {name: np.array(dual) for name, dual in self._duals.items()}


def _given(quantity: T | NotApplicable) -> T:
    if isinstance(quantity, NotApplicable):
        raise NotApplicable(*quantity.args)
    return quantity


def plain(value: Array) -> float | Array:
    """A number for a scalar, and otherwise a copy."""
    return np.array(value) if np.ndim(value) else float(value)

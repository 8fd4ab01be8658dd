"""`Solution`: a certified answer, in the book's units and as tables."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import cvxpy as cp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulations.certificate.evaluation import Evaluation
from formulations.certificate.results import Certificate
from formulations.core import admission
from formulations.core.cvxpy_api import Objective
from formulations.core.inputs import Array, Matrix
from formulations.core.limits import Step
from formulations.core.rows import Statement
from formulations.core.trees import Node, rewrite
from formulations.derive.forms import Parameters
from formulations.errors import NotApplicable
from formulations.kernels.decision import Decision, Hyperplane
from formulations.margins.reading import SAME_LEVEL, Quantities
from formulations.printing.notation import printable

S = TypeVar("S", bound=Statement)
T = TypeVar("T")

# An inequality with less relative room than this is active.
ACTIVE = 1e-7


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Generic[S]):
    """The certified optimum of a program. It never changes, even if a parameter does.

    ``beta``, ``beta0`` and ``M`` are in the book's units, where ‖β‖ = 1. Where the rows have a
    margin, ``w``, ``b``, ``eps``, ``alpha`` and `decision_function` put it at ±1. With a nonlinear
    kernel, ``w`` and ``beta`` are None. A quantity that has no meaning for the program raises
    `NotApplicable`. ``solution[expression]`` evaluates any expression of the program.

    Attributes
    ----------
    program : Program
        What was solved, with each parameter as the constant that it then was.
    certificate : Certificate
    solver : str
        What found the answer: a solver's name, ``"DECOMPOSITION"`` or ``"POLISH"``.

    Examples
    --------
    >>> import formulations as fm
    >>> solution = fm.svc([0, 4, 8, 12, 11], [-1, -1, 1, 1, -1], cost=1).solve()
    >>> round(solution.M, 6), round(solution.budget, 6), solution.support.tolist()
    (4.0, 2.75, [1, 2, 3, 4])
    """

    program: S
    certificate: Certificate
    solver: str
    _point: Evaluation
    _quantities: Quantities
    _duals: dict[str, Array]
    _parameters: Parameters
    _trace: tuple[Step, ...]
    _size: float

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
        return _plain(self.decision.b)

    @property
    def M(self) -> float:
        """The distance from the boundary to the margin. A low cost can make it infinite."""
        return _given(self._quantities.M)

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
        return float(b * factor) if b else 0.0

    def decision_function(self, X: ArrayLike | Matrix) -> Array:
        """f(x) for each row of X. A classifier's is positive for the larger label."""
        return self.decision(self.program.data.read_query(X))

    def predict(self, X: ArrayLike | Matrix) -> Array:
        """The label of each row of X, or the number that a regressor gives it."""
        return self._predicted(self.decision_function(X))

    def _predicted(self, f: Array) -> Array:
        target = self.program.data.target
        if target.kind == "none":  # A row on the boundary is inside it, however it was rounded.
            f = f + SAME_LEVEL * np.ptp(self.f) + 1e-12 * np.abs(self.b)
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
        """The rows on the margin or violating it. Without a margin, those with a multiplier."""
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

    @property
    def observations(self) -> pd.DataFrame:
        """One line an observation. ``distance`` from the boundary is negative on the wrong side."""
        data, columns = self.program.data, {}
        if data.target.kind != "none":
            columns["target" if data.target.kind == "number" else "label"] = data.target.labels
        with np.errstate(invalid="ignore"):
            columns |= _applicable(
                distance=lambda: self._to_distance * (data.y * self.f),
                slack=lambda: self.eps,
                alpha=lambda: self.alpha,
                position=self._positions,
            )
        if data.target.kind == "several classes" and "alpha" in columns:
            by_class = zip(data.classes, columns.pop("alpha").T, strict=True)
            columns |= {f"alpha[{label}]": column for label, column in by_class}
        return pd.DataFrame(columns, index=data.index)

    def _positions(self) -> Array:
        data, f = self.program.data, self.f
        places = {
            "ignored": data.weights == 0,
            "misclassified": self._wrong,
            "inside margin": data.y * f < self.edge - SAME_LEVEL * min(1, np.ptp(f)) - 1e-15,
            "on margin": np.isin(np.arange(data.n), self.support),
        }
        return np.select([*places.values()], [*places], "outside margin")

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
    def trace(self) -> pd.DataFrame:
        """One line for each method or solver that ran: its size, status, own error and time."""
        return pd.DataFrame(self._trace)

    @property
    def duals(self) -> dict[str, Array]:
        """Each row's multipliers. A printed program reports those of its convex form."""
        return {name: np.array(dual) for name, dual in self._duals.items()}

    @property
    def constraints(self) -> pd.DataFrame:
        """One line a constraint: worst violation, count of active entries, and largest dual."""
        lines = {}
        for row in self.program.constraint_rows:
            excess, dual = self._point.excess(row.item), np.ravel(self._duals.get(row.name, np.nan))
            lines[row.name] = {
                "equation": row.number,
                "size": np.size(excess),
                "violation": max(float(np.max(excess)), 0.0),
                "active": int(np.count_nonzero(excess > -ACTIVE)),
                "dual": dual[np.abs(dual).argmax()],
            }
        return pd.DataFrame.from_dict(lines, orient="index")

    def _own(self, name: str, variable: cp.Variable | None = None) -> cp.Variable:
        """The solved variable that is this one, or else the only one with its name."""
        values = self._point.values
        if variable is not None and variable in values:
            return variable
        if len(named := [v for v in values if v.name() == name]) != 1:
            raise KeyError(f"The solved program has no variable {name!r}.")
        return named[0]

    def __getitem__(self, expression: Node | str) -> Any:
        node = self._own(expression) if isinstance(expression, str) else expression
        if isinstance(node, Objective | cp.Constraint):
            node = node.expr
        parameters = Parameters(self._parameters)

        def own(part: Node) -> cp.Expression | None:
            return (
                self._own(part.name(), part) if isinstance(part, cp.Variable) else parameters(part)
            )

        node = rewrite(node, own)
        admission.require_kernel_space(self.program, node)
        return _plain(np.array(self._point.value(node)))

    def check(self, **values: ArrayLike) -> Certificate:
        """The certificate of another point: this one, with the named variables changed.

        Examples
        --------
        >>> import formulations as fm
        >>> solution = fm.mmc([0, 1, 3, 4], [-1, -1, 1, 1]).solve()
        >>> solution.check().passed, solution.check(M=1.001).passed
        (True, False)
        """
        given = {self._own(name): np.asarray(value, float) for name, value in values.items()}
        given = {v: np.broadcast_to(value, v.shape) for v, value in given.items()}
        with np.errstate(all="ignore"):
            point, moved = self._point.changed(given)
            violation, gap = point.violation(), point.gap(self.certificate.bound, self._size)
        distance = self.certificate.distance
        distance = None if distance is None else distance + moved
        return replace(self.certificate, violation=violation, gap=gap, distance=distance)

    # Showing

    def summary(self) -> pd.Series:
        """Budget, cost, M, the counts of support vectors and errors, objective, b, and w."""
        return pd.Series(self.figures(), dtype=float)

    def figures(self) -> dict[str, float]:
        """The `summary` as a dictionary. It leaves out what has no meaning for the program."""
        data = self.program.data
        figures = _applicable(
            budget=lambda: self.budget,
            cost=lambda: self.cost,
            M=lambda: self.M,
            support=lambda: len(self.support),
            errors=lambda: self.errors,
            objective=lambda: self.objective,
            b=lambda: self.b,
            w=lambda: self.w,
        )
        w, columns = figures.pop("w", None), data.columns
        names = list(columns if columns is not None and columns.is_unique else range(data.p))
        if data.target.kind == "several classes" and "b" in figures:
            figures |= {f"b[{k}]": b for k, b in zip(data.classes, figures.pop("b"), strict=True)}
            names = [f"{name}, {label}" for name in names for label in data.classes]
        if w is None:
            return figures
        return figures | {f"w[{name}]": value for name, value in zip(names, w.flat, strict=True)}

    def _card(self) -> pd.DataFrame:
        lines = {"solver": self.solver, "certificate": str(self.certificate)}
        figures = self.summary().map("{:.6g}".format).rename(printable)
        return pd.concat([pd.Series(lines), figures]).to_frame("solution")

    def __repr__(self) -> str:
        return self._card().to_string(max_rows=30)

    def _repr_html_(self) -> str:
        # The classes keep MathJax from typesetting a column name that holds dollar signs.
        return self._card().to_html(max_rows=30, classes="tex2jax_ignore mathjax_ignore")

    def __deepcopy__(self, memo: dict[int, object]) -> Solution[S]:
        return self


def _given(quantity: T | NotApplicable) -> T:
    if isinstance(quantity, NotApplicable):
        raise NotApplicable(*quantity.args)
    return quantity


def _plain(value: Array) -> float | Array:
    return np.array(value) if np.ndim(value) else float(value)


def _applicable(**quantities: Callable[[], Any]) -> dict[str, Any]:
    """The values of those quantities that have a meaning."""
    found = {}
    for name, quantity in quantities.items():
        with suppress(NotApplicable):
            found[name] = quantity()
    return found

"""`Solution`: a certified answer, in the book's units and as tables."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
import pandas as pd

from formulations.centring import centring_rule
from formulations.certificate import ACTIVE, Certificate, Evaluation
from formulations.convexify import convexify
from formulations.decision import Decision, Hyperplane
from formulations.inputs import Array
from formulations.kernels import Linear
from formulations.notation import printable
from formulations.numerics.fits import Fit, least_cost, training_matrix
from formulations.trees import Node, rewrite

if TYPE_CHECKING:
    from formulations.program import Program

# A multiplier below this share of the largest is a solver's stand-in for zero.
NO_MULTIPLIER = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The certified optimum of a program.

    ``beta``, ``beta0`` and ``M`` are in the book's units, where ‖β‖ = 1. ``w``, ``b``, ``alpha``
    and `decision_function` put the margin at ±1. With a nonlinear kernel, ``w`` and ``beta`` are
    None. ``solution[expression]`` evaluates any expression of the program.

    Examples
    --------
    >>> import formulations as fm
    >>> solution = fm.svc([0, 4, 8, 12, 11], [-1, -1, 1, 1, -1], cost=1).solve()
    >>> round(solution.M, 6), round(solution.budget, 6), solution.support.tolist()
    (4.0, 2.75, [1, 2, 3, 4])
    """

    program: Program
    fit: Fit

    # The classifier

    @property
    def decision(self) -> Decision:
        """The decision function alone: a hyperplane, or an expansion over points."""
        return self.fit.decision

    @property
    def w(self) -> Array | None:
        plane = self.decision
        return plane.w.copy() if isinstance(plane, Hyperplane) and not plane.features else None

    @property
    def b(self) -> float:
        return self.decision.b

    @property
    def M(self) -> float:
        """The distance from the boundary to the margin. A low cost can make it infinite."""
        return self.fit.M

    @property
    def beta(self) -> Array | None:
        w = self.w
        return w if w is None or np.isinf(self.M) else w * self.M

    @property
    def beta0(self) -> float:
        return self.b * self.M if self.b else 0.0

    def decision_function(self, X: Any) -> Array:
        """f(x) for each row of X: positive for the larger label, and ±1 on the margin."""
        return self.decision(self.program.data.read_query(X))

    def predict(self, X: Any) -> Array:
        """The label of each row of X."""
        return self.program.data.classes[(self.decision_function(X) > 0).astype(int)]

    # The observations

    @property
    def eps(self) -> Array:
        return self.fit.eps.copy()

    @property
    def alpha(self) -> Array:
        """The multipliers of the margin rows."""
        return self.fit.alpha.copy()

    @cached_property
    def _margins(self) -> tuple[Array, float]:
        """y·f for each observation, and how near to 1 counts as on the margin."""
        decisions = self.fit.decisions
        return self.program.y * decisions, ACTIVE * min(1, np.ptp(decisions)) + 1e-15

    @property
    def support(self) -> Array:
        """The positions of the observations that lie on the margin or violate it."""
        (margins, near), alpha = self._margins, self.fit.alpha
        holds = (margins <= 1 + near) | (alpha > NO_MULTIPLIER * alpha.max())
        return np.flatnonzero(holds & (self.program.data.weights > 0))

    @property
    def errors(self) -> int:
        """How many training observations are misclassified."""
        wrong = (self.fit.decisions > 0) != (self.program.y > 0)
        return int(np.count_nonzero(wrong & (self.program.data.weights > 0)))

    @property
    def observations(self) -> pd.DataFrame:
        """One line an observation. ``distance`` from the boundary is negative on the wrong side."""
        data, (margins, near) = self.program.data, self._margins
        places = {
            "ignored": data.weights == 0,
            "misclassified": (self.fit.decisions > 0) != (data.y > 0),
            "inside margin": (margins < 1 - near) | (self.fit.eps > ACTIVE),
            "on margin": np.isin(np.arange(data.n), self.support),
        }
        with np.errstate(invalid="ignore"):
            distance = margins * self.M
        columns = {
            "label": data.classes[(data.y > 0).astype(int)],
            "distance": distance,
            "slack": self.eps,
            "alpha": self.alpha,
            "position": np.select([*places.values()], [*places], "outside margin"),
        }
        return pd.DataFrame(columns, index=data.index)

    # The program

    @property
    def objective(self) -> float:
        """The optimal value of the program as it was stated."""
        return self.fit.evaluation.objective

    @property
    def cost(self) -> float:
        """The cost (scikit-learn's C) that gives this classifier; for a hard margin, the least."""
        program, tuning = self.program, self.program.tuning
        if "cost" in tuning:
            return tuning["cost"]
        if program.edited and program.has_original("budget") and tuning["budget"]:
            return float(self.fit.answer.duals["budget"])  # Other rows may price slack too.
        return least_cost(self.fit.alpha, program.data)

    @property
    def budget(self) -> float:
        """The total slack: the budget (the book's C) that gives this classifier."""
        return float(self.program.data.weights @ self.fit.eps)

    @property
    def solver(self) -> str:
        """What ran: a solver's name, or ``"DECOMPOSITION"`` for the built-in kernel method."""
        return self.fit.answer.solver

    @property
    def certificate(self) -> Certificate:
        return self.fit.certificate

    @property
    def duals(self) -> dict[str, Array]:
        """Each row's multipliers. A printed program reports those of its convex form."""
        duals = {name: dual.copy() for name, dual in self.fit.answer.duals.items()}
        if self.program.is_printed and "norm" not in duals:
            # That row became the objective, so give its multiplier in the printed program.
            scaling = convexify(self.program)[1]
            duals["norm"] = np.asarray(self.M / (scaling.degree * scaling.level))
        return duals

    @property
    def constraints(self) -> pd.DataFrame:
        """One line a constraint: worst violation, count of active entries, and largest dual."""
        point, duals, lines = self.fit.evaluation, self.duals, {}
        for row in point.program.constraint_rows:
            excess, dual = point.excess(row.item), np.ravel(duals.get(row.name, np.nan))
            lines[row.name] = {
                "equation": row.number,
                "size": np.size(excess),
                "violation": max(float(np.max(excess)), 0.0),
                "active": int(np.count_nonzero(excess > -ACTIVE)),
                "dual": dual[np.abs(dual).argmax()],
            }
        return pd.DataFrame.from_dict(lines, orient="index")

    def _own(self, name: str, variable: Node = None) -> Node:
        """The solved variable that is this one, or else the only one with its name."""
        values = self.fit.evaluation.values
        named = [variable] if variable in values else [v for v in values if v.name() == name]
        if len(named) != 1:
            raise KeyError(f"The solved program has no variable {name!r}.")
        return named[0]

    def __getitem__(self, expression: Any) -> Any:
        if isinstance(expression, str):
            expression = self._own(expression)
        if isinstance(expression, cp.Minimize | cp.Maximize | cp.Constraint):
            expression = expression.expr

        def own(node: Node) -> Node | None:
            return self._own(node.name(), node) if isinstance(node, cp.Variable) else None

        expression = rewrite(expression, own)
        if not self.program.is_dual:
            expression = rewrite(expression, centring_rule(self.program))
        value = np.array(self.fit.evaluation.value(expression))
        return value if value.ndim else float(value)

    def check(self, **values: Any) -> Certificate:
        """The certificate of another point: this one, with the named variables changed.

        Examples
        --------
        >>> import formulations as fm
        >>> solution = fm.mmc([0, 1, 3, 4], [-1, -1, 1, 1]).solve()
        >>> solution.check().passed, solution.check(M=1.001).passed
        (True, False)
        """
        program, point = self.program, self.fit.evaluation
        given = {self._own(name): np.asarray(value, float) for name, value in values.items()}
        given = {v: np.broadcast_to(value, v.shape) for v, value in given.items()}
        if program.is_dual:
            changed = point.values | given
            signed = changed[program.alpha] * program.y
            K = training_matrix(program.kernel or Linear(), program.data, not program.edited)
            point = Evaluation(program, changed, float(signed @ K.times(signed)))
        elif given:
            (slope, intercept), centre = program.plane, program.data.units[0]
            changed = point.values | {intercept: np.array(self[intercept])} | given
            changed[intercept] = changed[intercept] + centre @ changed[slope]
            point = replace(point, values=changed)
        return point.certificate(self.fit.answer.bound, self.certificate.basis)

    # Showing

    def summary(self) -> pd.Series:
        """Budget, cost, M, the counts of support vectors and errors, objective, b, and w."""
        return pd.Series(self.figures(), dtype=float)

    def figures(self) -> dict[str, float]:
        """The `summary` as a dictionary."""
        figures = {
            "budget": self.budget,
            "cost": self.cost,
            "M": self.M,
            "support": len(self.support),
            "errors": self.errors,
            "objective": self.objective,
            "b": self.b,
        }
        if (w := self.w) is None:
            return figures
        columns = self.program.data.columns
        names = columns if columns is not None and columns.is_unique else range(len(w))
        return figures | {f"w[{name}]": value for name, value in zip(names, w, strict=True)}

    def _card(self) -> pd.DataFrame:
        lines = {"solver": self.solver, "certificate": str(self.certificate)}
        figures = self.summary().map("{:.6g}".format).rename(printable)
        return pd.concat([pd.Series(lines), figures]).to_frame("solution")

    def __repr__(self) -> str:
        return self._card().to_string(max_rows=30)

    def _repr_html_(self) -> str:
        # The classes keep MathJax from typesetting a column name that holds dollar signs.
        return self._card().to_html(max_rows=30, classes="tex2jax_ignore mathjax_ignore")

    def __deepcopy__(self, memo: dict[int, Any]) -> Solution:
        return self

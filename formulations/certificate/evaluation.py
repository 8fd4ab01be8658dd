"""A program's own rows, evaluated at one point in float64, with nothing compiled."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import cvxpy as cp
import numpy as np

from formulations.certificate.bound import TINY
from formulations.certificate.results import TOLERANCE
from formulations.core import cvxpy_api as api
from formulations.core.inputs import Array, dense
from formulations.core.model import Primal
from formulations.core.rows import Statement
from formulations.core.symbols import Points
from formulations.core.trees import Node, arguments, attribute_rows, bare, numbers, walk
from formulations.derive.convexify import HOMOGENEOUS
from formulations.derive.standard import snapped
from formulations.errors import NotApplicable
from formulations.kernels.decision import Decision, Hyperplane
from formulations.kernels.gram import Gram

# Sums over many entries take this many of their units to add up to about one.
MOST_UNITS = 10_000
# An objective below this share of its terms is zero but for rounding, and is no size to measure in.
VANISHING = 1e-8
# A sum below this share of its terms is zero but for rounding.
CANCELLED = 1e-12


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The values of a program's expressions, found without writing to any variable.

    Each node gets a value and a *size*: what its terms add up to when none cancels, with each
    variable counted as at least its unit.

    Attributes
    ----------
    values, units : dict
        By variable. One that has no unit is measured against its own largest entry.
    decision, f
        For a primal, its decision function and that function's values on the observations.
    known : list
        Pairs of a quadratic form in the kernel and its value, so that no kernel matrix is built.
    """

    program: Statement
    values: dict[cp.Variable, Array] = field(repr=False)
    units: dict[cp.Variable, Array | float] = field(repr=False)
    decision: Decision | None = None
    f: Array | None = field(default=None, repr=False)
    known: list[tuple[cp.Expression, float]] = field(default_factory=list)

    def changed(self, given: dict[cp.Variable, Array]) -> tuple[Evaluation, float]:
        """The evaluation with other values for some variables, and ‖change in w‖ / ‖w‖."""
        values, model = self.values | given, self.program.model
        if not isinstance(model, Primal):
            point, step = replace(self, values=values, known=[]), 0.0
            for form, old in self.known:
                before, after = (side.value(arguments(form)[0]) for side in (self, point))
                gram = next(node for node in walk([form]) if isinstance(node, Gram))
                point.known.append((form, gram.form(after)))
                step = max(step, np.sqrt(gram.form(after - before) / max(old, TINY)))
            return point, step
        assert self.decision is not None
        was, new = self.values[model.slope], values[model.slope]
        decision = self.decision
        if model.slope in given:
            if model.X.kernel or not isinstance(decision, Hyperplane):
                raise NotApplicable("With a nonlinear kernel, w has no entries to change.")
            decision = replace(
                decision, w=new, level=decision.level + decision.centre @ (new - was)
            )
        decision = decision.moved(values[model.intercept] - self.values[model.intercept], 1)  # type: ignore[arg-type]
        point = replace(self, values=values, decision=decision, f=decision(model.X.array))
        return point, float(np.linalg.norm(new - was) / max(np.linalg.norm(was), TINY))

    def value(self, node: Node) -> Array:
        return self._measure(node)[0]

    @cached_property
    def _least_unit(self) -> float:
        """What a variable is measured in if it is zero but for the rounding in the others."""
        own = (value for variable, value in self.values.items() if variable not in self.units)
        return CANCELLED / TOLERANCE * max(float(np.abs(value).max()) for value in own)

    def _measure(self, node: Node) -> tuple[Array, Array]:
        if isinstance(node, cp.Variable):
            value = self.values[node]
            size, unit = np.abs(value), self.units.get(node)
            if unit is None:
                unit = max(size.max() / min(size.size, MOST_UNITS), self._least_unit)
            return value, np.maximum(size, unit)
        if isinstance(node, api.Leaf):
            return numbers(node), abs(numbers(node))
        for form, number in self.known:
            if node is form:
                return np.array(number), np.array(number)
        if (decisions := self._with_decisions(node)) is not None:
            return decisions
        assert isinstance(node, cp.Expression)
        values, sizes = map(list, zip(*map(self._measure, arguments(node)), strict=True))
        if isinstance(node, cp.quad_over_lin):  # 0/0 is 0, where the top is zero within tolerance.
            share = CANCELLED if np.all(values[1] > 0) else TOLERANCE
            if (abs(values[0]) <= share * sizes[0]).all():
                return np.zeros(node.shape), np.zeros(node.shape)
        value = api.computed(node, values)
        if isinstance(node, api.Elementwise) and not np.isfinite(dense(value)).all():
            # An argument that is zero but for rounding may have left the domain, as of x log x.
            zeroed = [snapped(v, CANCELLED * size) for v, size in zip(values, sizes, strict=True)]
            value = np.where(np.isfinite(value), value, api.computed(node, zeroed))
        if isinstance(node, api.NegExpression):
            return value, sizes[0]
        if isinstance(node, api.DivExpression):
            return value, sizes[0] / np.abs(values[1])
        if issubclass(type(node), (*HOMOGENEOUS, api.Power, cp.quad_over_lin)):
            return value, abs(api.computed(node, sizes))
        return value, np.maximum(np.abs(value), 1.0)

    def _with_decisions(self, node: Node) -> tuple[Array, Array] | None:
        """A product of rows with the slope, or a sum that holds one and the intercept.

        The decision function gives that sum about the centre, where a large offset does no harm.
        """
        model = self.program.model
        if not isinstance(model, Primal):
            return None
        if (table := model.scored(node)) is not None:
            f, size = self._decisions(table)
            return f - self.values[model.intercept], size + np.abs(self.values[model.intercept])
        if not isinstance(node, api.AddExpression):
            return None
        levels = [k for k, term in enumerate(node.args) if bare(term) is model.intercept]
        tables = [
            (k, t) for k, term in enumerate(node.args) if (t := model.scored(term)) is not None
        ]
        if not (levels and tables):
            return None
        value, size = self._decisions(tables[0][1])
        for k, term in enumerate(node.args):
            if k not in (levels[0], tables[0][0]):
                more = self._measure(term)
                value, size = value + more[0], size + more[1]
        return value, size

    def _decisions(self, table: Points) -> tuple[Array, Array]:
        model = self.program.model
        assert isinstance(model, Primal) and self.decision is not None and self.f is not None
        f = self.f if table.array is model.X.array else self.decision(table.array)
        return f, np.abs(f) + self.units[model.intercept]

    def excess(self, constraint: Node) -> Array:
        """How far each entry breaks the constraint, relative to size; negative if it has room."""
        assert isinstance(constraint, cp.Constraint)
        values, sizes = zip(*map(self._measure, constraint.args), strict=True)
        if isinstance(constraint, api.Inequality | api.Equality):
            excess = dense(values[0] - values[1]) / np.maximum(np.maximum(*map(dense, sizes)), TINY)
            return np.abs(excess) if isinstance(constraint, api.Equality) else excess
        residual = constraint.copy([cp.Constant(value) for value in values]).residual
        return np.abs(residual) / max(TINY, *map(np.max, sizes))

    @cached_property
    def _objective(self) -> tuple[float, float]:
        value, size = self._measure(self.program.goal.expr)
        return float(np.sum(value)), float(np.sum(size))

    @property
    def objective(self) -> float:
        return self._objective[0]

    def violation(self) -> float:
        """The worst excess of any row, or of any variable over its attributes."""
        rows = [row.item for row in self.program.constraint_rows]
        excesses = [0.0]
        for variable in self.program.variables:
            if variable.num_attributes:
                rows += attribute_rows(variable)
                value = self.values[variable]
                for name in ("boolean", "integer"):
                    whole = value[api.entries_marked(variable, name)]
                    excesses.append(np.abs(whole - np.round(whole)).max(initial=0))
        return float(np.max([*excesses, *(self.excess(row).max(initial=0) for row in rows)]))

    def gap(self, bound: float, least_size: float) -> float:
        """The distance from the objective to a bound, relative to the objective's size."""
        objective, terms = self._objective
        size = max(abs(objective), abs(bound), least_size, VANISHING * terms, TINY)
        return abs(objective - bound) / size

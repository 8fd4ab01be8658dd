"""The check that every answer passes: the user's own rows, evaluated at the answer in float64."""

from dataclasses import dataclass, field
from functools import cached_property

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.constraints import Equality, Inequality

from formulations.derive.convexify import HOMOGENEOUS
from formulations.core.inputs import Array
from formulations.core.rows import Statement
from formulations.core.symbols import Gram, Table
from formulations.core.trees import Node

# No answer is returned with a larger relative violation or gap.
TOLERANCE = 1e-6
# An inequality with less relative room than this is active.
ACTIVE = 1e-7
TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class Certificate:
    """Evidence that a point is optimal.

    Attributes
    ----------
    violation : float
        The worst violation of any row, relative to the size of that row's terms.
    gap : float
        The distance from the objective to a bound that no feasible point beats, relative to them.
    basis : str
        What the bound rests on.
    """

    violation: float
    gap: float
    basis: str

    @property
    def error(self) -> float:
        return float(np.nan_to_num(np.max([self.violation, self.gap]), nan=np.inf))

    @property
    def passed(self) -> bool:
        """Whether violation and gap are both at most 1e-6."""
        return self.error <= TOLERANCE

    def __str__(self) -> str:
        return f"violation {self.violation:.1e}, gap {self.gap:.1e}"


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A program's expressions at one point, without writing to any variable.

    Each node gets a value and a *size*: what its terms add up to when none cancels, with each
    variable counted as at least its unit. ``squared_norm`` is αᵀQα, so Q is never built.
    """

    program: Statement
    values: dict[Node, Array] = field(repr=False)
    squared_norm: float

    @cached_property
    def _units(self) -> dict[Node, Array | float]:
        program, values = self.program, self.values
        share = 1 / min(program.data.n, 10_000)  # So that the units of n entries add up to about 1.
        if program.is_dual:
            return {program.symbols["alpha"]: share * values[program.symbols["alpha"]].max()}
        slope, intercept = program.plane
        margin = abs(float(values.get(program.symbols.get("M"), 1.0)))
        per_column = np.minimum(margin / program.data.units[1], np.linalg.norm(values[slope]))
        return {slope: per_column, intercept: margin, program.symbols.get("eps"): share}

    def value(self, node: Node) -> Array:
        return self._measure(node)[0]

    def _measure(self, node: Node) -> tuple[Array, Array]:
        if isinstance(node, cp.Variable):
            value = self.values[node]
            return value, np.maximum(np.abs(value), self._units.get(node, np.abs(value).max()))
        if not node.args:
            return node.value, abs(node.value)
        if isinstance(node, QuadForm) and isinstance(node.args[1], Gram):
            if node.args[0] is self.program.symbols["alpha"]:
                return np.array(self.squared_norm), np.array(self.squared_norm)
        elif type(node) is MulExpression and isinstance(node.args[0], Table) and node.ndim == 1:
            value = node.args[0].value @ self.value(node.args[1])  # Decision values.
            return value, np.maximum(np.abs(value), self._units[self.program.plane[1]])
        values, sizes = map(list, zip(*map(self._measure, node.args), strict=True))
        value = node.numeric(values)
        if isinstance(node, NegExpression):
            return value, sizes[0]
        if isinstance(node, DivExpression):
            return value, sizes[0] / np.abs(values[1])
        if isinstance(node, (*HOMOGENEOUS, Power, cp.quad_over_lin)):
            return value, abs(node.numeric(sizes))
        return value, np.maximum(np.abs(value), 1.0)

    def excess(self, constraint: Node) -> Array:
        """How far each entry breaks the constraint, relative to size; negative if it has room."""
        values, sizes = zip(*map(self._measure, constraint.args), strict=True)
        if isinstance(constraint, Inequality | Equality):
            excess = (values[0] - values[1]) / np.maximum(np.maximum(*sizes), TINY)
            return np.abs(excess) if isinstance(constraint, Equality) else excess
        residual = constraint.copy([cp.Constant(value) for value in values]).residual
        return np.abs(residual) / max(TINY, *map(np.max, sizes))

    @cached_property
    def objective(self) -> float:
        return float(np.sum(self.value(self.program.goal.expr)))

    def certificate(self, bound: float, basis: str, violation: float = 0.0) -> Certificate:
        """Judge the point against a bound. ``violation`` is that of the point giving the bound."""
        with np.errstate(all="ignore"):
            rows = [np.max(self.excess(row.item)) for row in self.program.constraint_rows]
            penalties = sum(np.abs(self.value(row.item)).sum() for row in self.program.penalty_rows)
            size = max(abs(self.objective), abs(bound), penalties, TINY)
            gap = abs(self.objective - bound) / size
        return Certificate(float(np.max([violation, *rows])), float(gap), basis)

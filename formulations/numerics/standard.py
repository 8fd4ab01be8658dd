"""The standard form that all solvers share, and CVXPY's compilation to it and back."""

import threading
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import psd_wrap

from formulations.inputs import Array
from formulations.limits import require_room
from formulations.rows import Statement
from formulations.symbols import Gram, Table, counted
from formulations.trees import Node, fresh, rewrite, walk

# CVXPY keeps global state while it compiles.
_COMPILING = threading.Lock()


@dataclass(frozen=True)
class Standard:
    """Minimise ½xᵀPx + cᵀx + offset subject to Ax + s = b, with s in a product of cones.

    The rows are ``cones.zero`` equations, ``cones.nonneg`` inequalities, then the other cones.
    """

    P: sp.coo_array
    c: Array
    A: sp.coo_array
    b: Array
    cones: Any
    offset: float = 0.0

    @property
    def linear_rows(self) -> int:
        return self.cones.zero + self.cones.nonneg

    @property
    def is_quadratic_program(self) -> bool:
        return self.linear_rows == len(self.b)

    @property
    def is_separable(self) -> bool:
        """Whether P is diagonal."""
        return bool((self.P.row == self.P.col).all())

    def objective(self, x: Array) -> float:
        return float(x @ (self.P @ x / 2 + self.c) + self.offset)

    def size(self, x: Array) -> float:
        """What the objective's two terms add up to when they do not cancel."""
        return float(abs(x @ (self.P @ x)) / 2 + abs(self.c @ x))


@dataclass(frozen=True)
class Point:
    """Primal values x, slacks s and multipliers z of a `Standard` problem."""

    x: Array
    s: Array
    z: Array


def cones(zero: int, nonneg: int, like: Any = None) -> Any:
    """So many equations and inequalities, followed by the other cones of ``like``."""
    others = {"soc": [], "psd": [], "exp": 0, "p3d": [], "pnd": []}
    others = {name: getattr(like, name, none) for name, none in others.items()}
    return SimpleNamespace(zero=zero, nonneg=nonneg, **others)


def plain(node: Node) -> Node | None:
    """The ordinary CVXPY constant for one of this package's own, or else None."""
    if isinstance(node, Gram):
        return psd_wrap(cp.Constant(node.value, "Q"))
    return cp.Constant(node.value, node.name()) if isinstance(node, Table) else None


@dataclass
class Compiled:
    """A convex program in standard form, with integers relaxed and counts of non-zeros set aside.

    Compiling writes nothing to the program's variables, so programs that share them stay apart.
    """

    program: Statement
    integers: list[Array] = field(default_factory=list)
    counts: list[tuple[Array, int]] = field(default_factory=list)

    def __post_init__(self) -> None:
        program = self.program
        tables = (n for n in walk(row.item for row in program.rows) if isinstance(n, Table))
        require_room(max((table.value.size for table in tables), default=0), "The whole program")
        self._images = {v: fresh(v, {}) if v.num_attributes else v for v in program.variables}
        self._rows = {row.name: self._image(row.item) for row in program.constraint_rows}
        constraints, copies = self._attribute_constraints(), []
        for name, item in list(self._rows.items()):
            if (count := counted(item)) is not None:
                copies.append((cp.Variable(count[0].shape), count[1]))
                constraints.append(copies[-1][0] == count[0])
                del self._rows[name]
        problem = cp.Problem(self._image(program.goal), [*self._rows.values(), *constraints])
        with _COMPILING:
            data, self._chain, self._inverse = problem.get_problem_data("CLARABEL", solver_opts={})
        self._starts = data["param_prob"].var_id_to_col
        width = len(data["c"])
        P = data["P"].tocoo() if "P" in data else sp.coo_array((width, width))
        offset = float(self._inverse[-1]["offset"])
        self.standard = Standard(P, data["c"], data["A"].tocoo(), data["b"], data["dims"], offset)
        self.counts = [(self._span(copy), most) for copy, most in copies]
        self.integers = [self.columns(v) for v in program.variables if is_integer(v)]

    def _image(self, item: Node) -> Node:
        def rule(node: Node) -> Node | None:
            if isinstance(node, cp.Parameter):
                if node.value is None:
                    raise ValueError(f"The parameter {node.name()!r} has no value.")
                return cp.Constant(node.value)
            return plain(node) if isinstance(node, Gram) else self._images.get(node)

        return rewrite(item, rule)

    def _attribute_constraints(self) -> list[Node]:
        """What the attributes of the user's variables require, as constraints on their images."""
        constraints = []
        for variable, image in self._images.items():
            if image is not variable:
                constraints += [rewrite(c, self._images.get) for c in variable.domain]
                if variable.attributes["boolean"]:
                    constraints += [image >= 0, image <= 1]
                if variable.ndim == 2 and variable.is_symmetric():
                    constraints.append(image == image.T)
        return constraints

    def _span(self, image: cp.Variable) -> Array:
        return self._starts[image.id] + np.arange(image.size)

    def columns(self, variable: cp.Variable) -> Array:
        """Where a variable lies in x. It has no columns if no row uses it."""
        image = self._images.get(variable)
        used = image is not None and image.id in self._starts
        return self._span(image) if used else np.arange(0)

    def values(self, x: Array) -> dict[Node, Array]:
        found = {variable: x[self.columns(variable)] for variable in self._images}
        return {v: part.reshape(v.shape, order="F") for v, part in found.items() if part.size}

    def duals(self, point: Point) -> dict[str, Array]:
        """Each row's multipliers, mapped back by CVXPY as if Clarabel had returned the point."""
        result = SimpleNamespace(
            status="Solved", x=point.x, z=point.z, obj_val=0.0, solve_time=0.0, iterations=0
        )
        found = self._chain.invert(result, self._inverse).dual_vars
        rows = {name: row for name, row in self._rows.items() if row.id in found}
        return {name: np.asarray(found[row.id], dtype=float) for name, row in rows.items()}


def is_integer(variable: cp.Variable) -> bool:
    return bool(variable.attributes["boolean"] or variable.attributes["integer"])

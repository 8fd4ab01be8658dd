"""`Program`: the verbs with which users inspect, edit and solve a formulation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.lin_ops.lin_utils import get_id

from formulations import admission, render
from formulations.convexify import convexify
from formulations.data import Data
from formulations.errors import NotApplicable
from formulations.kernels import Kernel, dense
from formulations.numerics.routes import new_job, solve
from formulations.numerics.standard import plain
from formulations.rows import Row, Statement
from formulations.solution import Solution
from formulations.symbols import Points
from formulations.trees import Node, fresh, rewrite, walk


@dataclass(frozen=True, eq=False, repr=False)
class Program(Statement):
    """An immutable optimisation problem with named rows, as `mmc`, `svc` and `svm` build it.

    Its symbols are attributes: ``beta``, ``beta0``, ``M``, ``eps`` and ``C`` as printed; ``w``,
    ``b``, ``eps`` and ``cost`` in a convex primal; ``alpha`` in the dual. A primal also has ``f``,
    the decision values. ``X``, ``y`` (coded as -1 and +1) and ``weights`` are read-only arrays.

    Examples
    --------
    >>> import formulations as fm
    >>> p = fm.svc([[1, -1], [-1, 1]], [1, -1], cost=10)
    >>> p.add("signs", p.w >= 0).solve().w.round(6)
    array([1., 0.])
    """

    @classmethod
    def of(cls, data: Data, rows: list[Row], kernel: Kernel | None = None) -> Program:
        """The program with these rows. Its symbols are their named leaves."""
        nodes = list(walk(row.item for row in rows))
        symbols = {node.name(): node for node in nodes if not node.args and node._name}
        if "X" in symbols:
            sums = (node for node in nodes if isinstance(node, AddExpression))
            symbols["f"] = next(s for s in sums if any(n is symbols["X"] for n in walk([s])))
        if "M" in symbols:  # Every edit of this program shares the variables of its convex form.
            shapes = {"w": data.p, "b": (), "t": ()}
            symbols |= {f"_{name}": cp.Variable(shape, name) for name, shape in shapes.items()}
        return cls(data, tuple(rows), symbols, kernel)

    # Looking things up

    def __getattr__(self, name: str) -> Any:
        symbols = self.__dict__.get("symbols", {})
        if name in symbols:
            return symbols[name]
        own = ", ".join(sorted(symbol for symbol in symbols if not symbol.startswith("_")))
        raise AttributeError(
            f"This program has no {name!r}; its symbols are {own}. beta, beta0 and M belong to "
            "the printed forms; w and b to convex(); f and eps to primal(); alpha to dual()."
        )

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.symbols]

    @property
    def X(self) -> Any:
        return self.data.X

    @property
    def y(self) -> Any:
        return self.data.y

    @property
    def weights(self) -> Any:
        return self.data.weights

    def column(self, name: Any) -> pd.Series:
        """A copy of one column of ``side``, or else of the user's X."""
        side, inputs = self.data.side, self.data.inputs
        if side is not None and name in side.columns:
            return side[name].copy()
        try:
            position = inputs.position_of(name)
        except KeyError as error:
            others = "Nothing was passed as side=." if side is None else f"side has {list(side)}."
            raise KeyError(f"{error.args[0]} {others}") from None
        return pd.Series(dense(inputs.X[:, [position]])[:, 0], inputs.index, name=name)

    def sign_of(self, label: Any) -> float:
        """How one of the user's labels is coded in ``y``: -1 or +1."""
        classes = self.data.classes.tolist()
        if label not in classes:
            raise ValueError(f"There is no class {label!r}; this program separates {classes}.")
        return 2.0 * classes.index(label) - 1

    def __getitem__(self, key: str) -> Any:
        """The CVXPY constraint, objective or penalty with this name or equation number."""
        return self._find(key).item

    def __contains__(self, key: str) -> bool:
        return any(key in (row.name, row.equation, row.number) for row in self.rows if key)

    def __iter__(self) -> Iterator[str]:
        return (row.name for row in self.rows)

    def _find(self, key: str) -> Row:
        for row in self.rows:
            if key and key in (row.name, row.equation, row.number):
                return row
        raise KeyError(f"No row {key!r}. The rows are {', '.join(r.title for r in self.rows)}.")

    def coef(self, column: Any) -> cp.Expression:
        """The entry of ``beta`` or ``w`` for a column, given by name or position."""
        self._require_primal("coefficients")
        if self.data.features is not None:
            raise NotApplicable("With a nonlinear kernel, no coefficient belongs to a column.")
        return self.plane[0][self.data.position_of(column)]

    def at(self, points: Any) -> cp.Expression:
        """The decision values at new points, in the units of ``f``.

        In a kernel primal, the points join the basis when a row that uses them is added.
        """
        self._require_primal("decision values")
        inputs, features = self.data.read_query(points), self.data.features
        slope, intercept = self.plane
        return intercept + Points(inputs, features(inputs) if features else inputs) @ slope

    def total_slack(self, label: Any = None) -> cp.Expression:
        """The weighted sum of ``eps`` over one class, or over all observations."""
        self._require_primal("slack variables")
        if "eps" not in self.symbols:
            raise NotApplicable("A hard margin has no slack. Use svc, which has.")
        if label is None:
            return self.data.sum(self.eps)
        members = np.flatnonzero(self.y == self.sign_of(label))
        if self.data.weighted:
            return cp.Constant(self.data.weights[members], "weight") @ self.eps[members]
        return cp.sum(self.eps[members])

    def _require_primal(self, what: str) -> None:
        if self.is_dual:
            raise NotApplicable(f"The dual has no {what}. Call primal() first.")

    # Editing

    def add(self, name: str, constraint: cp.Constraint) -> Program:
        """A new program with one more constraint."""
        return self._appended(name, admission.constraint(self, constraint))

    def penalize(self, name: str, expression: cp.Expression) -> Program:
        """A new program whose objective is worse by ``expression``."""
        return self._appended(name, admission.penalty(self, expression))

    def drop(self, key: str) -> Program:
        """A new program without this constraint or penalty."""
        old = self._find(key)
        if old is self.rows[0]:
            raise ValueError("A program needs its objective. Replace it instead.")
        return self.with_rows([row for row in self.rows if row is not old])

    def replace(self, key: str, item: Any) -> Program:
        """A new program with another constraint, objective or penalty in this row."""
        old = self._find(key)
        if old is self.rows[0]:
            item = admission.objective(self, item)
        elif isinstance(old.item, cp.Constraint):
            item = admission.constraint(self, item)
        else:
            item = admission.penalty(self, item)
        new = replace(old, item=item, edited=True, tight=False)
        rows = [new if row is old else row for row in self.rows]
        return admission.with_points_in_basis(self.with_rows(rows))

    def _appended(self, name: str, item: Node) -> Program:
        if not isinstance(name, str) or not name:
            raise TypeError(f"A row's name must be a non-empty string, but is {name!r}.")
        if name in self:
            raise ValueError(f"There is already a row {name!r}. Use replace, or another name.")
        rows = [*self.rows, Row(name, None, item, edited=True)]
        return admission.with_points_in_basis(self.with_rows(rows))

    # Other forms

    def convex(self) -> Program:
        """The equivalent convex program in ``w``, ``b`` and ``eps``, with the edits so far."""
        return convexify(self)[0] if self.is_printed else self

    def dual(self) -> Program:
        """The dual of an unedited primal. A dual returns itself."""
        return self if self.is_dual else self._other_side

    def primal(self) -> Program:
        """The convex primal of an unedited dual, over a factor of K. A primal returns itself."""
        return self._other_side if self.is_dual else self

    @cached_property
    def _other_side(self) -> Program:
        from formulations.duality import other_side  # It calls the builders, which import this.

        return other_side(self)

    def to_cvxpy(self) -> cp.Problem:
        """The rows as an independent problem with labelled constraints.

        A printed program is not DCP; export ``convex()`` to solve it with CVXPY alone.
        """
        copies = {variable: fresh(variable, variable.attributes) for variable in self.variables}

        def copy(item: Node) -> Node:
            return rewrite(item, lambda node: copies[node] if node in copies else plain(node))

        constraints = [copy(row.item).set_label(row.name) for row in self.constraint_rows]
        return cp.Problem(copy(self.goal), constraints)

    # Solving

    def solve(
        self,
        solver: str | None = None,
        presolve: bool = True,
        time_limit: float | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Solution:
        """Return a certified solution, or raise a `FormulationError` that says why not.

        Parameters
        ----------
        solver : {"CLARABEL", "OSQP", "ECOS", "SCS", "HIGHS"}, optional
            By default Clarabel, or a decomposition method for kernels. HiGHS takes the programs
            with integer variables.
        presolve : bool
            Whether a fast method may first find the rows that matter. With False, the solver is
            given the whole program.
        time_limit : float, optional
            Seconds; 600 by default.
        progress : bool
            Whether to show progress on standard error.
        **options
            Settings for the solver, under its own names.
        """
        with new_job(solver, presolve, time_limit, progress, options) as job:
            return Solution(self, solve(self, job))

    # Showing

    def table(self) -> pd.DataFrame:
        """One line a row: its equation number, formula, size, and whether it is convex."""
        return render.table(self)

    def to_latex(self) -> str:
        """The program as an ``aligned`` environment, for use in math mode with amsmath."""
        return render.latex(self)

    def __repr__(self) -> str:
        return render.text(self)

    def _repr_latex_(self) -> str:
        return f"$$\n{self.to_latex()}\n$$"

    # Copying

    def __deepcopy__(self, memo: dict[int, Any]) -> Program:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: self.__dict__[name] for name in self.__dataclass_fields__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # CVXPY numbers its objects from 1 in each process, and merges those whose ids collide.
        self.__dict__.update(state)
        for node in walk([*(row.item for row in self.rows), *self.symbols.values()]):
            if isinstance(node, cp.Variable | cp.Parameter | cp.Constraint):
                node.id = get_id()

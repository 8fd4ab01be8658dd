"""`Program`: the verbs with which users inspect, edit and solve a formulation."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulations.core import admission
from formulations.core.cvxpy_api import renumber
from formulations.core.inputs import Array, Kernel, Matrix
from formulations.core.lookup import Lookup
from formulations.core.model import Dual, Primal
from formulations.core.rows import Row, Statement
from formulations.core.trees import Node, walk
from formulations.derive.convexify import convex_form
from formulations.derive.duality import multiplier, other_side
from formulations.derive.export import exported
from formulations.errors import NotApplicable
from formulations.kernels.functions import Linear
from formulations.printing import conditions, render
from formulations.solution import Solution
from formulations.solve import solved
from formulations.solving.plan import new_job


@dataclass(frozen=True, eq=False, repr=False)
class Program(Statement):
    """An immutable optimisation problem with named rows and a declared decision function.

    Its symbols are attributes: ``beta``, ``beta0``, ``M``, ``eps`` and ``C`` as printed; ``w``,
    ``b``, ``eps`` and ``cost`` in a convex primal; ``alpha`` in the dual. A primal also has ``f``,
    the decision values. ``X``, ``y`` (two classes are coded as -1 and +1) and ``weights`` are
    read-only arrays.

    Examples
    --------
    >>> import formulations as fm
    >>> p = fm.svc([[1, -1], [-1, 1]], [1, -1], cost=10)
    >>> p.add("signs", p.w >= 0).solve().w.round(6)
    array([1., 0.])
    """

    # Looking things up

    def __getattr__(self, name: str) -> Any:
        symbols = self.__dict__.get("symbols", {})
        if name in symbols:
            return symbols[name]
        own = ", ".join(sorted(symbols))
        raise AttributeError(
            f"This program has no {name!r}; its symbols are {own}. beta, beta0 and M belong to "
            "the printed forms; w and b to convex(); f and eps to primal(); alpha to dual()."
        )

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.symbols]

    @property
    def X(self) -> Matrix:
        return self.data.X

    @property
    def y(self) -> Array:
        if self.data.target.kind == "none":
            raise NotApplicable("A detector has no target y.")
        return self.data.y

    @property
    def weights(self) -> Array:
        return self.data.weights

    @property
    def kernel(self) -> Kernel:
        return self.model.X.kernel or Linear()

    def column(self, name: Hashable) -> pd.Series:
        """A copy of one column of ``side``, or else of X."""
        return self.data.column(name)

    def sign_of(self, label: Hashable) -> float:
        """How one of the user's two labels is coded in ``y``: -1 or +1."""
        position = self.data.target.position_of(label)
        if self.data.target.kind == "several classes":
            raise NotApplicable("Here y has a 0/1 column for each class, and no label has a sign.")
        return 2.0 * position - 1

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

    def coef(self, column: Hashable) -> cp.Expression:
        """The entry of ``beta`` or ``w`` for a column, given by name or position."""
        model = self._primal_model("coefficients")
        if model.X.kernel:
            raise NotApplicable("With a nonlinear kernel, no coefficient belongs to a column.")
        return model.slope[self.data.position_of(column)]

    def at(self, points: ArrayLike | Matrix) -> cp.Expression:
        """The decision values at new points, in the units of ``f``."""
        model = self._primal_model("decision values")
        # A precomputed kernel refuses any points by name, so their width is not checked first.
        if isinstance(model.X.kernel, Lookup):
            return model.at(np.atleast_2d(points))
        return model.at(self.data.read_query(points))

    def total_slack(self, label: Hashable = None) -> cp.Expression:
        """The weighted sum of ``eps``, and of any ``eps_star``, over one class or over all rows."""
        self._primal_model("slack variables")
        named = (self.symbols.get(name) for name in ("eps", "eps_star"))
        parts = [
            e for e in named if e is not None and e.shape[:1] == (self.data.n,) and self.uses(e)
        ]
        if not parts:
            raise NotApplicable(
                "This program has no slack variable: no row holds an eps with an entry for each "
                "observation. A hard margin has none, and svc has."
            )
        parts = [cp.sum(part, axis=1) if part.ndim == 2 else part for part in parts]
        eps = sum(parts[1:], parts[0])
        if label is None:
            return self.data.sum(eps)
        members = self.data.target.members(label)
        if self.data.weighted:
            return self.data.weight_symbol[members] @ eps[members]
        return cp.sum(eps[members])

    def _primal_model(self, what: str) -> Primal:
        if not isinstance(self.model, Primal):
            raise NotApplicable(f"The dual has no {what}. Call primal() first.")
        return self.model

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
        admission.require_kernel_space(self, item, f"The row {old.title}")
        new = replace(old, item=item, edited=True, tight=False)
        return self.with_rows(new if row is old else row for row in self.rows)

    def _appended(self, name: str, item: Node) -> Program:
        if not isinstance(name, str) or not name:
            raise TypeError(f"A row's name must be a non-empty string, but is {name!r}.")
        if name in self:
            raise ValueError(f"There is already a row {name!r}. Use replace, or another name.")
        admission.require_kernel_space(self, item, f"The row {name!r}")
        return self.with_rows([*self.rows, Row(name, None, item, edited=True)])

    # Other forms

    def convex(self) -> Program:
        """The equivalent convex program in ``w``, ``b`` and ``eps``, with the edits so far."""
        return convex_form(self)[0]

    def dual(self) -> Program:
        """The Lagrangian dual of the convex form, derived from its rows. A dual returns itself."""
        return self if isinstance(self.model, Dual) else self._other_side

    def primal(self) -> Program:
        """The convex primal of a dual, derived from its rows. A primal returns itself."""
        return self._other_side if isinstance(self.model, Dual) else self

    @cached_property
    def _other_side(self) -> Program:
        return other_side(self.convex())

    def multiplier(self, row: str) -> cp.Variable:
        """In a derived dual, the variable that belongs to this row of the primal."""
        return multiplier(self, row)

    def lagrangian(self) -> conditions.Display:
        """The Lagrangian of the convex form, to print or typeset."""
        return conditions.lagrangian(self)

    def kkt(self) -> conditions.Display:
        """The optimality conditions of the convex form, to print or typeset."""
        return conditions.kkt(self)

    def to_cvxpy(self) -> cp.Problem:
        """The rows as an independent problem with labelled constraints.

        A printed program is not DCP; export ``convex()`` to solve it with CVXPY alone.
        """
        return exported(self)

    # Solving

    def solve(
        self,
        solver: str | None = None,
        presolve: bool = True,
        time_limit: float | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Solution[Program]:
        """Return a certified solution, or raise a `FormulationError` that says why not.

        Parameters
        ----------
        solver : str, optional
            Any solver that CVXPY has installed. By default Clarabel, a decomposition method for
            kernels, and HiGHS for integer variables.
        presolve : bool
            Whether a fast method may first find the rows that matter. With False, the solver is
            given the whole program as it is stated.
        time_limit : float, optional
            Seconds; 600 by default.
        progress : bool
            Whether to show progress on standard error.
        **options
            Settings for the solver, under its own names.
        """
        with new_job(solver, presolve, time_limit, progress, options) as job:
            return solved(self, job)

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
                renumber(node)

"""A program's statement: named rows over named symbols, on some data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import cvxpy as cp

from formulations.data import Data
from formulations.inputs import Matrix
from formulations.kernels import Kernel
from formulations.symbols import Table
from formulations.trees import Node, Rule, rewrite, variables


@dataclass(frozen=True, eq=False)
class Row:
    """One line of a program.

    Attributes
    ----------
    name : str
        The handle by which the row is looked up, dropped and reported.
    equation : str or None
        Its number in the book.
    item : cvxpy objective, constraint or expression
        An expression is a penalty: a term that worsens the objective.
    edited : bool
        Whether the user added or replaced the row.
    tight : bool
        Whether the row relaxes an equation, and so must hold with equality in the end.
    """

    name: str
    equation: str | None
    item: Any
    edited: bool = False
    tight: bool = False

    @property
    def number(self) -> str:
        """The equation number, with a prime if the row was replaced."""
        return f"{self.equation}{'′' if self.edited else ''}" if self.equation else ""

    @property
    def title(self) -> str:
        """The row as error messages name it."""
        return f"{self.name!r} ({self.number})" if self.equation else repr(self.name)


@dataclass(frozen=True, eq=False, repr=False)
class Statement:
    """What a program says, as the machinery reads it. `Program` adds the verbs for users."""

    data: Data
    rows: tuple[Row, ...]
    symbols: dict[str, Node]
    kernel: Kernel | None = None
    edited: bool = False

    @property
    def is_printed(self) -> bool:
        """Whether the program is in the book's β, β₀ and M."""
        return "M" in self.symbols

    @property
    def is_dual(self) -> bool:
        return "alpha" in self.symbols

    @property
    def plane(self) -> tuple[cp.Variable, cp.Variable]:
        """The coefficients and the intercept of a primal: β and β₀, or w and b."""
        slope, intercept = ("beta", "beta0") if self.is_printed else ("w", "b")
        return self.symbols[slope], self.symbols[intercept]

    @property
    def tuning(self) -> dict[str, float]:
        """``{"cost": c}`` or ``{"budget": C}``. A hard margin has a budget of zero."""
        if "cost" in self.symbols:
            return {"cost": float(self.symbols["cost"].value)}
        return {"budget": float(self.symbols["C"].value) if "C" in self.symbols else 0.0}

    def row(self, name: str) -> Row | None:
        return next((row for row in self.rows if row.name == name), None)

    def has_original(self, name: str) -> bool:
        """Whether a row of this name stands as it was built."""
        row = self.row(name)
        return row is not None and not row.edited

    @property
    def constraint_rows(self) -> list[Row]:
        return [row for row in self.rows if isinstance(row.item, cp.Constraint)]

    @property
    def penalty_rows(self) -> list[Row]:
        return [row for row in self.rows if isinstance(row.item, cp.Expression)]

    @cached_property
    def goal(self) -> Node:
        """The objective with its penalties."""
        goal = self.rows[0].item
        for row in self.penalty_rows:
            goal = type(goal)(goal.expr + (row.item if self.sense > 0 else -row.item))
        return goal

    @property
    def sense(self) -> int:
        """+1 if the objective is minimised, -1 if it is maximised."""
        return 1 if isinstance(self.rows[0].item, cp.Minimize) else -1

    @cached_property
    def variables(self) -> list[cp.Variable]:
        """The variables that the rows use."""
        return variables(row.item for row in self.rows)

    def rewritten(self, rule: Rule, **changes: Any) -> Self:
        """The program with ``rule`` applied throughout its rows and symbols."""
        rows = tuple(replace(row, item=rewrite(row.item, rule)) for row in self.rows)
        symbols = {name: rewrite(symbol, rule) for name, symbol in self.symbols.items()}
        return replace(self, rows=rows, symbols=symbols, **changes)

    def on_columns(self, X: Matrix, also: dict[Node, Node] | None = None, **changes: Any) -> Self:
        """A convex primal on other coordinates of the same rows, with a new w to match."""
        swaps = {self.symbols["X"]: Table("X", X), self.symbols["w"]: cp.Variable(X.shape[1], "w")}
        data = replace(self.data, X=X, **changes)
        return self.rewritten((swaps | (also or {})).get, data=data)

    def with_rows(self, rows: list[Row]) -> Self:
        return replace(self, rows=tuple(rows), edited=True)

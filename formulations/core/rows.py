"""A program's statement: named rows over named symbols, on some data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import cvxpy as cp

from formulations.core.cvxpy_api import Atom, HuberAtom, Leaf, Objective, given_name
from formulations.core.data import Data
from formulations.core.model import Model
from formulations.core.trees import N, Node, Rule, rebuild, walk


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
        Whether the user added or replaced the row. Only printing reads this.
    tight : bool
        Whether the row relaxes an equation, and so must hold with equality in the end.
    """

    name: str
    equation: str | None
    item: Node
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
    """What a program says, as the machinery reads it. `Program` adds the verbs for users.

    Attributes
    ----------
    rows : tuple of Row
        The objective comes first.
    model : Primal or Dual
        The declared decision function.
    symbols : dict
        The named leaves, as handles for users. One stays after its last row is dropped.
    """

    data: Data
    rows: tuple[Row, ...]
    model: Model
    symbols: dict[str, cp.Expression]

    @classmethod
    def of(cls, data: Data, rows: Iterable[Row], model: Model) -> Self:
        """The program with these rows and this decision function."""
        return cls(data, (), model, model.declared).with_rows(rows)

    def with_rows(self, rows: Iterable[Row]) -> Self:
        rows = tuple(rows)
        leaves = (node for node in walk(row.item for row in rows) if isinstance(node, Leaf))
        named = {name: leaf for leaf in leaves if (name := given_name(leaf))}
        return replace(self, rows=rows, symbols=named | self.symbols)

    def rewritten(self, rule: Rule) -> Self:
        """The program with ``rule`` applied to its rows, its symbols and a dual's model.

        A node that several of them share is rewritten once, and so stays shared.
        """
        done: dict[int, Node] = {}

        def image(node: N) -> N:
            if id(node) not in done:
                new: Node | None = rule(node)
                if new is None and isinstance(node, HuberAtom) and image(node.M) is not node.M:
                    new = cp.huber(image(node.args[0]), image(node.M))
                if new is None:
                    new = rebuild(node, [*map(image, cast(Atom, node).args)])
                done[id(node)] = new
            return cast(N, done[id(node)])

        rows = tuple(replace(row, item=image(row.item)) for row in self.rows)
        symbols = {name: image(symbol) for name, symbol in self.symbols.items()}
        return replace(self, rows=rows, symbols=symbols, model=self.model.rewritten(image))

    @property
    def constraint_rows(self) -> list[Row]:
        return [row for row in self.rows if isinstance(row.item, cp.Constraint)]

    @property
    def penalty_rows(self) -> list[Row]:
        return [row for row in self.rows if isinstance(row.item, cp.Expression)]

    @cached_property
    def goal(self) -> Objective:
        """The objective with its penalties."""
        goal = self.rows[0].item
        assert isinstance(goal, Objective)
        for row in self.penalty_rows:
            assert isinstance(row.item, cp.Expression)
            goal = type(goal)(goal.expr + (row.item if self.sense > 0 else -row.item))
        return goal

    @property
    def sense(self) -> int:
        """+1 if the objective is minimised, -1 if it is maximised."""
        return 1 if isinstance(self.rows[0].item, cp.Minimize) else -1

    @cached_property
    def nodes(self) -> list[Node]:
        """Every node of every row."""
        return list(walk(row.item for row in self.rows))

    @cached_property
    def variables(self) -> list[cp.Variable]:
        """The variables that the rows use."""
        return [node for node in self.nodes if isinstance(node, cp.Variable)]

    def uses(self, symbol: Node | None) -> bool:
        """Whether any row holds this very node."""
        return any(node is symbol for node in self.nodes)

"""The decision function that a program declares. Nothing else says what its variables mean."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import cvxpy as cp

from formulations.core.cvxpy_api import MulExpression
from formulations.core.inputs import Matrix
from formulations.core.symbols import Points
from formulations.core.trees import Node


@dataclass(frozen=True, eq=False)
class Primal:
    """f(x) = intercept + x·slope, where x stands for its coordinates in the kernel's space.

    With several classes, the slope has a column and the intercept an entry for each. In the convex
    form of a printed program, ``length`` is the variable t that stands for the slope's norm.
    """

    X: Points
    slope: cp.Variable
    intercept: cp.Variable
    length: cp.Variable | None = None

    @cached_property
    def f(self) -> cp.Expression:
        """The decision values of the observations."""
        return self.intercept + self.X @ self.slope

    def at(self, points: Matrix) -> cp.Expression:
        """The decision values of other rows."""
        return self.intercept + Points("points", points, self.X.kernel) @ self.slope

    def scored(self, node: Node) -> Points | None:
        """The table of rows, if the node is its product with the slope."""
        if type(node) is MulExpression and node.args[1] is self.slope:
            return node.args[0] if isinstance(node.args[0], Points) else None
        return None

    @property
    def declared(self) -> dict[str, cp.Expression]:
        """The symbols that a program has even if no row uses them."""
        slope, intercept = self.slope, self.intercept
        return {slope.name(): slope, intercept.name(): intercept, "X": self.X, "f": self.f}

    @cached_property
    def at_unit_margin(self) -> "Primal":
        """The model of the convex form, in w, b and t = 1/M. All edits share its variables."""
        w, b = cp.Variable(self.slope.shape, "w"), cp.Variable(self.intercept.shape, "b")
        return Primal(self.X, w, b, cp.Variable((), "t"))

    def rewritten(self, image: Callable[[Node], Node]) -> Self:
        """The model itself, as it holds only the data and variables, which no rule may replace."""
        return self

    def __getstate__(self) -> dict[str, object]:
        return {name: self.__dict__[name] for name in self.__dataclass_fields__}


@dataclass(frozen=True, eq=False)
class Dual:
    """f(x) = b + Σᵢ coefficientsᵢ K(x, xᵢ), where the rows determine b through stationarity."""

    X: Points
    coefficients: cp.Expression

    @property
    def declared(self) -> dict[str, cp.Expression]:
        return {variable.name(): variable for variable in self.coefficients.variables()}

    def rewritten(self, image: Callable[[Node], Node]) -> Self:
        """The model with the image of each tree that it holds, a subclass's included."""

        def of(part: Any) -> Any:
            if isinstance(part, tuple):
                return tuple(map(image, part))
            if hasattr(part, "rewritten"):  # A whole program.
                return part.rewritten(image)
            return part if isinstance(part, str) else image(part)

        return replace(self, **{each.name: of(getattr(self, each.name)) for each in fields(self)})


Model: TypeAlias = Primal | Dual

"""The training data of a program."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulations.core.columns import Columns, plain_names
from formulations.core.inputs import Array, Kernel, Matrix, dense, read_only, read_weights
from formulations.core.lookup import Lookup
from formulations.core.reader import (
    InputTable,
    SideLike,
    TableLike,
    as_one_column,
    as_one_row,
    read_side,
)
from formulations.core.symbols import Points, Table
from formulations.core.targets import Target

# A function of y, which is None for a detector, and of the number of rows.
TargetReader = Callable[[Any, int], Target]


@dataclass(frozen=True, eq=False)
class Data:
    """A private copy of the observations, in the user's own columns."""

    X: Matrix
    target: Target
    weights: Array
    columns: pd.Index | None = None
    index: pd.Index | None = None
    side: pd.DataFrame | None = None

    @classmethod
    def read(
        cls,
        X: TableLike | Data,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None = None,
        side: SideLike | None = None,
        target: TargetReader = Target.two_classes_in,
    ) -> Data:
        """Check and copy what the user passed. A `Data` is already checked, and is shared."""
        if isinstance(X, Data):
            return X
        table = InputTable(as_one_column(X))
        matrix, names = Columns.of(table).encode(table), table.names
        index = None if names is None else table.index
        return cls.around(matrix, target(y, table.shape[0]), sample_weight, side, names, index)

    @classmethod
    def around(
        cls,
        X: Matrix,
        target: Target,
        sample_weight: ArrayLike | None,
        side: SideLike | None,
        columns: pd.Index | None,
        index: pd.Index | None,
    ) -> Data:
        """The data for a matrix that `Columns.encode` has already checked and copied."""
        n = X.shape[0]
        weights = read_only(read_weights(sample_weight, n))
        read_only(X if isinstance(X, np.ndarray) else X.data)
        if not weights.all():
            if not weights.any():
                raise ValueError("sample_weight is zero for every row.")
            live = target.labels[weights > 0]
            for label in target.classes.tolist() if target.kind.endswith("classes") else ():
                if label not in live:
                    raise ValueError(
                        f"sample_weight is zero for all of class {label!r}, which leaves one "
                        "class too few."
                    )
        return cls(X, target, weights, columns, index, read_side(side, n))

    @property
    def n(self) -> int:
        return self.X.shape[0]

    @property
    def p(self) -> int:
        return self.X.shape[1]

    @property
    def y(self) -> Array:
        return self.target.y

    @property
    def classes(self) -> Array:
        return self.target.classes

    def constants(self, kernel: Kernel | None = None) -> tuple[Points, Table]:
        """X and y as named CVXPY constants. A precomputed kernel takes X as its matrix."""
        kernel = kernel.of(self.X) if isinstance(kernel, Lookup) else kernel
        return Points("X", self.X, kernel), self.y_symbol

    @cached_property
    def y_symbol(self) -> Table:
        return Table("y", self.y)

    @cached_property
    def weight_symbol(self) -> Table:
        return Table("weight", self.weights)

    @cached_property
    def weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def weigh(self, amount: cp.Expression) -> cp.Expression:
        """A scalar ``amount``, times each observation's weight if there are weights."""
        return amount * self.weight_symbol if self.weighted else amount

    def sum(self, eps: cp.Expression) -> cp.Expression:
        """``cp.sum(eps)``, with each observation counted as often as its weight says."""
        return self.weight_symbol @ eps if self.weighted else cp.sum(eps)

    def position_of(self, column: Hashable) -> int:
        """The position of a column that is given by name or by position."""
        names = [] if self.columns is None else list(self.columns)
        if names.count(column) > 1:
            raise ValueError(f"Several columns are called {column!r}; give a position instead.")
        if column in names:
            return names.index(column)
        if isinstance(column, int | np.integer) and 0 <= column < self.p:
            return int(column)
        known = names or f"unnamed, at positions 0 to {self.p - 1}"
        raise KeyError(f"There is no column {column!r}. The columns are {known}.")

    def column(self, name: Hashable) -> pd.Series:
        """A copy of one column of ``side``, or else of X, under the index of X."""
        side = self.side
        if side is not None and name in side.columns:
            return (
                side[name].copy() if self.index is None else side[name].copy().set_axis(self.index)
            )
        try:
            position = self.position_of(name)
        except KeyError as error:
            others = "Nothing was passed as side=." if side is None else f"side has {list(side)}."
            raise KeyError(f"{error.args[0]} {others}") from None
        return pd.Series(dense(self.X[:, [position]])[:, 0], self.index, name=name)

    @cached_property
    def description(self) -> Columns:
        """All that is needed to read new rows, without the training data."""
        return Columns(self.p, plain_names(self.columns))

    def read_query(self, X: TableLike) -> Matrix:
        """Check and copy new rows. A vector is one row, unless the data has one column."""
        return self.description.encode(
            InputTable(as_one_row(X) if self.p > 1 else as_one_column(X))
        )

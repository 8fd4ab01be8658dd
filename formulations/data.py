"""The training data of a program, and the statistics that set its units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp

from formulations.inputs import (
    Array,
    Matrix,
    read_labels,
    read_matrix,
    read_query,
    read_side,
    read_weights,
)
from formulations.symbols import Table

if TYPE_CHECKING:
    from formulations.features import FeatureMap

# Centres and spreads only set units, so a sample of about this many cells is enough.
SAMPLE_CELLS = 20_000
# A column is shifted only if it lies this many spreads from zero; most data then needs no copy.
FAR_OFFSET = 8


@dataclass(frozen=True, eq=False)
class Data:
    """A private copy of the observations, with labels coded as -1 and +1.

    In a kernel primal, ``X`` holds the coordinates that ``features`` gives to ``origin.X``.
    """

    X: Matrix
    y: Array
    weights: Array
    classes: Array
    columns: pd.Index | None = None
    index: pd.Index | None = None
    side: pd.DataFrame | None = None
    features: FeatureMap | None = None
    origin: Data | None = None

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any = None, side: Any = None) -> Data:
        """Check and copy what the user passed. A `Data` is already checked, and is shared."""
        if isinstance(X, Data):
            return X
        columns, index = (X.columns, X.index) if isinstance(X, pd.DataFrame) else (None, None)
        return cls.around(read_matrix(X), y, sample_weight, side, columns, index)

    @classmethod
    def around(
        cls, X: Matrix, y: Any, sample_weight: Any, side: Any, columns: Any, index: Any
    ) -> Data:
        """The same for a matrix that `read_matrix` has already checked and copied."""
        n = X.shape[0]
        signs, classes = read_labels(y, n)
        weights = read_weights(sample_weight, n)
        for array in (signs, weights, X.data if sp.issparse(X) else X):
            array.flags.writeable = False
        data = cls(X, signs, weights, classes, columns, index, read_side(side, n))
        for label, total in zip(classes.tolist(), data.class_totals, strict=True):
            if total == 0:
                raise ValueError(
                    f"sample_weight is zero for all of class {label!r}, which leaves one class."
                )
        return data

    @property
    def n(self) -> int:
        return self.X.shape[0]

    @property
    def p(self) -> int:
        return self.X.shape[1]

    @property
    def inputs(self) -> Data:
        """The data in the user's own columns."""
        return self.origin or self

    def constants(self) -> tuple[cp.Constant, cp.Constant]:
        """X and y as named CVXPY constants."""
        return Table("X", self.X), Table("y", self.y)

    @cached_property
    def weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def weigh(self, amount: cp.Expression) -> cp.Expression:
        """A scalar ``amount``, times each observation's weight if there are weights."""
        return amount * Table("weight", self.weights) if self.weighted else amount

    def sum(self, eps: cp.Expression) -> cp.Expression:
        """``cp.sum(eps)``, with each observation counted as often as its weight says."""
        return Table("weight", self.weights) @ eps if self.weighted else cp.sum(eps)

    @cached_property
    def class_totals(self) -> Array:
        """The total weight of the negative and of the positive class."""
        return np.bincount(self.y > 0, self.weights, minlength=2)

    @property
    def flat_slack(self) -> float:
        """The total slack of always predicting the larger class: twice the smaller one."""
        return 2 * float(self.class_totals.min())

    @property
    def majority(self) -> float:
        """The sign of the larger class, or 0 if the two weigh the same but for rounding."""
        negative, positive = self.class_totals
        return float(np.sign(np.round((positive - negative) / (positive + negative), 13)))

    def position_of(self, column: Any) -> int:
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

    def read_query(self, X: Any) -> Matrix:
        """Check and copy new rows in the user's columns."""
        return read_query(X, self.inputs.p, self.inputs.columns)

    @cached_property
    def units(self) -> tuple[Array, Array]:
        """Each column's centre (zero unless the column lies far from it) and spread."""
        live = np.flatnonzero(self.weights)
        if sp.issparse(self.X):
            low, high = (end(axis=0).toarray().ravel() for end in (self.X.min, self.X.max))
            middle, spread = (low + high) / 2, (high - low) / 2
        else:
            sample = self.X[live[:: max(1, len(live) // max(16, SAMPLE_CELLS // self.p))]]
            ordered = np.sort(sample, axis=0)
            middle, tail = ordered[len(ordered) // 2], len(ordered) // 8
            spread = (ordered[-1 - tail] - ordered[tail]) / 2
            if (rare := np.flatnonzero(spread == 0)).size:
                spread[rare] = np.abs(self.X[np.ix_(live, rare)] - middle[rare]).max(axis=0)
        centre = np.where(np.abs(middle) > FAR_OFFSET * spread, middle, 0.0)
        return centre, np.where(spread > 0, spread, spread.max() or 1.0)

    @cached_property
    def centred(self) -> Data:
        """The same data about its centre."""
        centre = self.units[0]
        if not centre.any():
            return self
        return self.with_rows(shifted(self.X, centre), self.y, self.weights)

    def with_rows(self, X: Matrix, y: Array, weights: Array) -> Data:
        """Other rows that are already centred, measured in this data's units."""
        data = replace(self, X=X, y=y, weights=weights)
        data.__dict__["units"] = np.zeros(self.p), self.units[1]
        return data


def shifted(X: Matrix, centre: Array) -> Matrix:
    """``X - centre``. A sparse X fills in only the columns whose centre is not zero."""
    if not centre.any():
        return X
    if sp.issparse(X):
        return X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(centre[None])
    return X - centre

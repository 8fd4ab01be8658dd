"""What variables other than the declared ones add to the decision values, at an optimum."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array
from formulations.derive.forms import Forms
from formulations.derive.hinges import multiple_of
from formulations.derive.standard import ROUNDING, Standard
from formulations.margins.owners import NOBODY, common_columns, row_owners

# Values of f that differ by less than this share of their size are the same.
SAME_LEVEL = 1e-7


def is_plain(forms: Forms) -> bool:
    """Whether the observations' own rows are hinges that share only the intercept."""
    problem, hinges = forms.problem, forms.hinges
    if hinges is None or problem.cones.zero or not np.array_equal(hinges.shared, problem.intercept):
        return False
    if np.count_nonzero(forms.reads_f) == len(hinges.row):
        return True
    return np.count_nonzero(row_owners(problem, forms.data.n) != NOBODY) == len(hinges.row)


class Additions:
    """Shared variables can act on the observations' own rows as a constant added to f would.

    In a primal they then stand in for the intercept. In the primal of a dual they are part of it.

    Parameters
    ----------
    problem, n, x
        A standard form, its number of observations and its optimum.
    size : float
        How much f varies, which sets what counts as a solver's error.

    Attributes
    ----------
    rows : array
        The rows that hold the decision values of one observation. The methods take and give
        positions in this array.
    common : array
        The undeclared variables that the rows of several observations hold.
    is_empty : bool
        Whether there is no variable that could add anything. Nothing else is worked out then.
    """

    def __init__(self, problem: Standard, n: int, x: Array, size: float) -> None:
        self.problem, self.x, self._noise = problem, x, SAME_LEVEL * size + ROUNDING
        A, self._owners = problem.A, row_owners(problem, n)
        is_undeclared = np.arange(len(x)) >= problem.scores
        is_undeclared[problem.intercept] = is_undeclared[problem.slope] = False
        common = common_columns(problem, self._owners)
        self.common = common[is_undeclared[common]]
        is_undeclared[common] = False
        tied = A.col[(A.row < problem.cones.zero) & (self._owners[A.row] == NOBODY)]
        self._tied = np.unique(tied[is_undeclared[tied]])
        self.is_empty = not (self.common.size or self._tied.size)
        if not self.is_empty:
            self._tabulate()

    def _tabulate(self) -> None:
        """Write the rows in the units of f, with what a constant in each f adds to them."""
        problem, K = self.problem, self.problem.outputs
        column = np.arange(len(self.x))
        output = np.where(column < problem.scores, column % K, -1)
        by_class = np.column_stack([problem.times(1.0 * (output == k)) for k in range(K)])
        self.rows = np.flatnonzero((self._owners != NOBODY) & by_class.any(axis=1))
        scale = np.abs(by_class[self.rows]).max(axis=1, keepdims=True)
        self._by_class = by_class[self.rows] / scale
        self._table = sp.csc_array(problem.A.tocsr()[self.rows] / scale)

    def holding(self, columns: Array) -> Array:
        """The rows that hold any of these variables."""
        return np.unique(self._table[:, columns].indices)

    def largest(self, columns: Array) -> Array:
        """Those of the variables that add more than a solver's error."""
        most = abs(self._table[:, columns]).max(axis=0).toarray() * np.abs(self.x[columns])
        return columns[most > self._noise / len(columns)]

    def together(self) -> Iterator[Array]:
        """Sets of variables that may add a constant between them.

        One that only moves the margin is left out. The first set also has the variables of single
        observations that an equation ties to others.
        """
        common = np.array([column for column in self.common if not self._is_margin(column)], int)
        if self._tied.size:
            yield np.union1d(common, self._tied)
        yield common

    def _is_margin(self, column: int) -> bool:
        """Whether the variable acts alike on rows that hold f from opposite sides."""
        if self.problem.column_counts[column] < len(self.rows):
            return False
        added = self._table[:, [column]] @ self.x[[column]]
        return bool(np.ptp(added) <= self._noise and np.ptp(self._by_class, axis=0).any())

    def constant(self, columns: Array, rows: Array) -> Array | None:
        """The constant for each f that would add to these rows what the variables do, if any would.

        Where no row uses the intercept, the variables may move the margin as well.
        """
        added, by_class = (self._table[:, columns] @ self.x[columns])[rows], self._by_class[rows]
        found = self._fit(by_class, added)
        if found is None and not self.problem.intercept.size:
            found = self._fit(np.c_[by_class, np.ones(len(rows))], added)
        return None if found is None else found[: self.problem.outputs]

    def acts_like(self, columns: Array, values: Array, scores: Array, rows: Array) -> bool:
        """Whether these values of the variables add to the rows a multiple of these scores."""
        like = self._table[:, : scores.size] @ scores.ravel()
        added = (self._table[:, columns] @ values)[rows]
        return bool(added.any() and multiple_of(added, like[rows]))

    def _fit(self, patterns: Array, added: Array) -> Array | None:
        """The combination of the patterns that gives ``added``, if there is one."""
        found = np.linalg.lstsq(patterns, added)[0]
        noise = max(self._noise, SAME_LEVEL * np.abs(added).max(initial=0))
        is_exact = np.abs(patterns @ found - added).max(initial=0) <= noise
        return found * (np.abs(found) > noise) if is_exact else None

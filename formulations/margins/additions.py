"""What variables other than the declared ones add to the decision values, at an optimum."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from formulations.core.inputs import Array
from formulations.derive.forms import Forms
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
    """Shared variables in the rows that hold f, which may act as a margin does, or as f does.

    A margin makes the rows harder or easier, whichever side they hold f from. A variable that acts
    as f does is part of the function that was fitted.

    Parameters
    ----------
    problem, n, x
        A standard form, its number of observations and its optimum.
    size : float
        How much f varies, which sets what counts as a solver's error.

    Attributes
    ----------
    rows : array
        The rows that a constant in f would move, or none if no variable could add anything to
        them. The methods take and give positions in this array.
    common : array
        The undeclared variables that the rows of several observations hold.
    """

    def __init__(self, problem: Standard, n: int, x: Array, size: float) -> None:
        self.problem, self.n, self.x, self._noise = problem, n, x, SAME_LEVEL * size + ROUNDING
        A, owners = problem.A, row_owners(problem, problem.scores)
        # Each further point, and each row on several observations, counts as one more observation.
        is_further = (owners == NOBODY) & problem.rows_holding(np.arange(problem.scores))
        self._owners = np.where(is_further, problem.scores + np.arange(len(owners)), owners)
        is_undeclared = np.arange(len(x)) >= problem.scores
        is_undeclared[problem.intercept] = is_undeclared[problem.slope] = False
        common = common_columns(problem, self._owners)
        self.common = common[is_undeclared[common]]
        self.holds_slope = bool(np.isin(problem.slope, common).any())
        is_undeclared[common] = False
        tied = A.col[(A.row < problem.cones.zero) & (self._owners[A.row] == NOBODY)]
        self._tied = np.unique(tied[is_undeclared[tied]])
        self.rows = np.arange(0)
        if self.common.size or self._tied.size or self.holds_slope:
            self._tabulate()

    def _tabulate(self) -> None:
        """Write the rows in the units of f, with what a constant in each f adds to them."""
        problem, K = self.problem, self.problem.outputs
        column = np.arange(len(self.x))
        output = np.where(column < problem.scores, column % K, -1)
        by_class = np.column_stack([problem.times(1.0 * (output == k)) for k in range(K)])
        terms = problem.times(1.0 * (output >= 0), of_sizes=True)
        self.rows = np.flatnonzero(np.abs(by_class).max(axis=1) > SAME_LEVEL * terms)
        scale = np.abs(by_class[self.rows]).max(axis=1, keepdims=True)
        self._by_class = by_class[self.rows] / scale
        self._table = sp.csc_array(problem.A.tocsr()[self.rows] / scale)

    def holding(self, columns: Array) -> Array:
        """The rows that hold any of these variables."""
        return np.unique(self._table[:, columns].indices)

    def active(self, columns: Array) -> Array:
        """Those of the variables that add more than a solver's error."""
        most = abs(self._table).max(axis=0).toarray()[columns] * np.abs(self.x[columns])
        return columns[most * len(columns) > self._noise]

    def _added(self, columns: Array | list[int]) -> Array:
        return self._table[:, columns] @ self.x[columns]

    # Margins

    def _is_one_way(self, added: Array) -> bool:
        """Whether this makes no row harder, or no row easier, where f itself would do both."""
        if np.abs(added).max(initial=0) <= self._noise:
            return True
        is_inequality = self.rows[np.abs(added) > self._noise] >= self.problem.cones.zero
        has_one_sign = min(added.max(), -added.min()) <= self._noise
        return bool(has_one_sign and is_inequality.all() and np.ptp(self._by_class, axis=0).any())

    def _is_margin(self, added: Array) -> bool:
        """Whether this acts one way, or alike on both sides of each observation, as a tube does."""
        pulls = (np.bincount(self._owners[self.rows], added * each) for each in self._by_class.T)
        return self._is_one_way(added) or max(np.abs(pull).max() for pull in pulls) <= self._noise

    def like_f(self, pulling: Array) -> Array:
        """The variables that are part of what the ``pulling`` rows have fitted, beside f."""
        columns = [k for k in self.active(self.common) if not self._is_margin(self._added([k]))]
        if self._is_model_of_slack(columns):
            columns = []
        found = np.r_[np.array(columns, int), self.unexplained()]
        # Another loss may hold f alone, for each of the observations that those rows are about.
        owners, holding = self._owners[self.rows], self.holding(found)
        has_another = (np.isin(owners, np.delete(owners, holding)) | (owners >= self.n))[
            holding
        ].all()
        return found[:0] if has_another and np.setdiff1d(pulling, holding).size else found

    def _is_model_of_slack(self, columns: list[int]) -> bool:
        """Whether further rows keep what these add one way, as with privileged information."""
        problem = self.problem
        is_further = problem.rows_holding(np.array(columns, int)) & (problem.row_counts > 1)
        is_further &= ~problem.rows_holding(np.arange(problem.scores))
        count = np.count_nonzero(is_further[problem.cones.zero : problem.cones.linear])
        return bool(count >= self.n) and self._is_one_way(self._added(self.common))

    def unexplained(self) -> Array:
        """The variables of single observations that only pass on what an equation gives them."""
        problem, tied = self.problem, self._tied
        lower, upper = (bounds.row[tied] >= 0 for bounds in problem.bounds)
        names = tied[~(lower | upper) & (problem.curvature[tied] == 0)]
        return names[:0] if self._is_one_way(self._added(names)) else self.active(names)

    # Constants

    def together(self) -> Iterator[Array]:
        """Sets of variables that may add a constant between them.

        One that moves the margin evenly is left out. The first set also has the variables of single
        observations that an equation ties to others.
        """
        common = np.array([column for column in self.common if not self._is_even(column)], int)
        if self._tied.size:
            yield np.union1d(common, self._tied)
        yield np.union1d(common, self.unexplained())

    def _is_even(self, column: int) -> bool:
        if self.problem.column_counts[column] < len(self.rows):
            return False
        added = self._added([column])
        return bool(np.ptp(added) <= self._noise) and self._is_one_way(added)

    def constant(self, columns: Array, rows: Array) -> Array | None:
        """The constant for each f that would add to these rows what the variables do, if any would.

        Where no row uses the intercept, the variables may move the margin as well.
        """
        added, patterns = self._added(columns)[rows], [self._by_class[rows]]
        if not self.problem.intercept.size:
            patterns.append(np.c_[patterns[0], np.ones(len(rows))])
        noise = max(self._noise, SAME_LEVEL * np.abs(added).max(initial=0))
        for pattern in patterns:
            found = np.linalg.lstsq(pattern, added)[0]
            if np.abs(pattern @ found - added).max(initial=0) <= noise:
                return (found * (np.abs(found) > noise))[: self.problem.outputs]
        return None

    def can_add_constant(self, columns: Array, binds: Array) -> bool:
        """Whether some change of these variables acts as a constant added to some f would.

        The change must keep each equation or binding row that holds only these variables.
        """
        problem = self.problem
        counts = np.bincount(problem.A.row, np.isin(problem.A.col, columns), len(problem.b))
        is_kept = binds | (np.arange(len(binds)) < problem.cones.zero)
        own = np.flatnonzero(((counts == problem.row_counts) & is_kept)[: problem.cones.linear])
        table = sp.vstack([self._table[:, columns], problem.A.tocsr()[own][:, columns]], "csc")
        table = table / abs(table).max(axis=0).toarray()
        constants = np.vstack([self._by_class, np.zeros((len(own), problem.outputs))]).T
        misses = (lsqr(table, wanted, atol=ROUNDING, btol=ROUNDING)[3] for wanted in constants)
        return min(misses) <= SAME_LEVEL * len(self.rows) ** 0.5

"""Which observation each row and each variable of a standard form belongs to."""

import numpy as np

from formulations.core.inputs import Array
from formulations.derive.standard import Standard

# The owner of a row or a variable that belongs to no observation, or to several.
NOBODY = -1


def row_owners(problem: Standard, n: int) -> Array:
    """For each row, the one observation among the first n whose scores it holds."""
    A = problem.A
    scored = np.flatnonzero(A.col < problem.scores)
    owners = _sole(A.row[scored], A.col[scored] // problem.outputs, len(problem.b))
    return np.where(owners < n, owners, NOBODY)


def common_columns(problem: Standard, owners: Array) -> Array:
    """The variables, other than scores, that are in the own rows of several observations."""
    A = problem.A
    entries = np.flatnonzero((owners[A.row] != NOBODY) & (A.col >= problem.scores))
    columns = A.col[entries]
    return np.unique(columns[_sole(columns, owners[A.row[entries]], len(problem.c))[columns] < 0])


def _sole(keys: Array, values: Array, size: int) -> Array:
    """The value that each key is always paired with, if there is just one."""
    found = np.full(size, NOBODY)
    found[keys] = values
    found[keys[found[keys] != values]] = NOBODY
    return found

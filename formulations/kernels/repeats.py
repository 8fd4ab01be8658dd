"""Repeated rows, which act in an expansion as one row."""

import numpy as np

from formulations.core.inputs import Array, Matrix


def distinct_rows(X: Matrix) -> tuple[Array, Array]:
    """The position of each distinct row, and which of those each row is.

    Rows are matched by a projection, and each match is then confirmed entry by entry.
    """
    n = X.shape[0]
    keys = X @ np.cos(np.arange(X.shape[1]))
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    original = first[group]
    copies = np.flatnonzero(original != np.arange(n))
    if not copies.size:
        return original, original
    unequal = copies[np.flatnonzero((X[copies] != X[original[copies]]).sum(axis=1))]
    original[unequal] = unequal
    first, group = np.unique(original, return_inverse=True)
    return first, group

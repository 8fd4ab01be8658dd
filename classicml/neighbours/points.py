"""Merge repeated training rows into points with counts.

A table of a few categorical columns may repeat a row thousands of times. All the copies tie, so
the search measures the row once and the vote counts it many times.
"""

from functools import cached_property

import numpy as np

from formulations.core.threads import thread_map

# Values that a thread handles at a time: enough to repay the hand-over, and a few megabytes.
VALUES_AT_ONCE = 2**18


def row_chunks(rows: int, columns: int, values: int = VALUES_AT_ONCE) -> list[slice]:
    """Cut a matrix into runs of rows with about the given number of values each."""
    step = max(1, values // columns)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


class Points:
    """A private copy of the distinct rows of a matrix. Rows with unlike labels stay apart.

    The points are shuffled, so that the first of them are a fair sample even of sorted data.

    Attributes
    ----------
    values : ndarray of shape (points, columns)
    counts : ndarray of shape (points,)
        The number of rows at each point.
    of_row : ndarray of shape (rows,)
        The point of each row.
    """

    def __init__(self, matrix: np.ndarray, labels: np.ndarray) -> None:
        random = np.random.default_rng(0)
        order, is_new = _group_equal_rows(matrix, labels, random)
        place = random.permutation(np.count_nonzero(is_new))
        self.of_row = np.empty(len(matrix), dtype=np.intp)
        self.of_row[order] = place[np.cumsum(is_new) - 1]
        self.counts = np.bincount(self.of_row)
        self.example_row = np.empty_like(place)
        self.example_row[place] = order[is_new]
        self.values = np.empty((len(place), matrix.shape[1]), dtype=matrix.dtype)

        def copy(chunk: slice) -> None:
            rows = self.example_row[chunk]
            if matrix.flags.c_contiguous:  # Then `take` needs no temporary copy.
                matrix.take(rows, axis=0, out=self.values[chunk], mode="clip")
            else:
                self.values[chunk] = matrix[rows]

        thread_map(copy, row_chunks(*self.values.shape))

    @cached_property
    def _rows_by_point(self) -> tuple[np.ndarray, np.ndarray]:
        return np.argsort(self.of_row, kind="stable"), np.cumsum(self.counts) - self.counts

    def first_rows(self, points: np.ndarray, how_many: np.ndarray) -> np.ndarray:
        """List the first ``how_many[i]`` rows at each ``points[i]``, end to end."""
        rows, starts = self._rows_by_point
        return rows[np.repeat(starts[points], how_many) + ranks_in_runs(how_many)]


def ranks_in_runs(lengths: np.ndarray) -> np.ndarray:
    """Number the members of consecutive runs, from 0 in each run.

    Examples
    --------
    >>> ranks_in_runs(np.array([2, 0, 3]))
    array([0, 1, 0, 1, 2])
    """
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def _group_equal_rows(
    matrix: np.ndarray, labels: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Order the rows so that equal ones meet, and mark the first of each run.

    Equal rows have equal random projections, and only rows with equal projections are compared.
    A collision may leave copies unmerged, which costs time and changes no answer.
    """
    order, is_new = np.arange(len(matrix)), np.ones(len(matrix), dtype=bool)
    if matrix.dtype == object:
        return order, is_new
    direction = random.random(matrix.shape[1])

    def project(chunk: slice) -> np.ndarray:
        keys = np.einsum("ij,j->i", matrix[chunk], direction)
        if np.isnan(keys).any():
            return np.einsum("ij,j->i", np.nan_to_num(matrix[chunk], nan=np.pi), direction)
        return keys

    keys = np.concatenate(thread_map(project, row_chunks(*matrix.shape)))
    keys = keys.view(np.int64) + labels  # The bits of the projection, moved by the label.
    if np.diff(np.sort(keys)).all():
        return order, is_new
    order = np.argsort(keys)
    suspects = 1 + np.flatnonzero((np.diff(keys[order]) == 0) & (np.diff(labels[order]) == 0))
    for chunk in row_chunks(len(suspects), matrix.shape[1]):
        this, previous = matrix[order[suspects[chunk]]], matrix[order[suspects[chunk] - 1]]
        equal = (this == previous) | (np.isnan(this) & np.isnan(previous))
        is_new[suspects[chunk]] = ~equal.all(axis=1)
    return order, is_new

"""Merge repeated training rows into points with counts.

A table of a few categorical columns may repeat a row thousands of times. All the copies tie, so
the search measures the row once and the vote counts it many times.
"""

from functools import cached_property

import numpy as np

from classicml.neighbours.rows import (
    ranks_in_runs,
    reduce_by_row,
    row_chunks,
    take,
    values_per_row,
)
from formulations.core.inputs import Array, Matrix
from formulations.core.threads import thread_map

# Columns of a very wide sparse table share this many random weights.
MOST_WEIGHTS = 2**16


class Points:
    """A private copy of the distinct rows of a matrix. Rows with unlike labels stay apart.

    The points are shuffled, so that the first of them are a fair sample even of sorted data.

    Attributes
    ----------
    values : ndarray or CSR matrix of shape (points, columns)
    counts : ndarray of shape (points,)
        The number of rows at each point.
    of_row : ndarray of shape (rows,)
        The point of each row.
    """

    def __init__(self, matrix: Matrix, labels: Array) -> None:
        random = np.random.default_rng(0)
        order, is_new = _group_equal_rows(matrix, labels, random)
        place = random.permutation(np.count_nonzero(is_new))
        self.of_row = np.empty(len(order), dtype=np.intp)
        self.of_row[order] = place[np.cumsum(is_new) - 1]
        self.counts = np.bincount(self.of_row)
        self.example_row = np.empty_like(place)
        self.example_row[place] = order[is_new]
        self.values = _copy_of_rows(matrix, self.example_row)

    @cached_property
    def _rows_by_point(self) -> tuple[Array, Array]:
        return np.argsort(self.of_row, kind="stable"), np.cumsum(self.counts) - self.counts

    def first_rows(self, points: Array, how_many: Array) -> Array:
        """List the first ``how_many[i]`` rows at each ``points[i]``, end to end."""
        rows, starts = self._rows_by_point
        return rows[np.repeat(starts[points], how_many) + ranks_in_runs(how_many)]

    def mean_of_copies(self, values: Array) -> Array:
        """Give, for each row, the mean value of the other rows at its point, or 0 if it has none.

        A point's largest value is kept out of its sum, so that taking it away loses no digits.
        """
        means = np.zeros(len(values))
        rows = np.flatnonzero(self.counts[self.of_row] > 1)
        rows = rows[np.argsort(np.abs(values[rows]))]
        point, own = self.of_row[rows], values[rows]
        last = np.zeros(len(self.counts), dtype=np.intp)
        np.maximum.at(last, point, np.arange(len(rows)))
        is_largest = last[point] == np.arange(len(rows))
        smaller = np.bincount(point, np.where(is_largest, 0, own))[point]
        others = np.where(is_largest, smaller, smaller - own + own[last[point]])
        means[rows] = others / (self.counts[point] - 1)
        return means


def _copy_of_rows(matrix: Matrix, rows: Array) -> Matrix:
    if not isinstance(matrix, np.ndarray):
        return matrix[rows]
    values = np.empty((len(rows), matrix.shape[1]), dtype=matrix.dtype)

    def copy(chunk: slice) -> None:
        if matrix.flags.c_contiguous:  # Then `take` needs no temporary copy.
            matrix.take(rows[chunk], axis=0, out=values[chunk], mode="clip")
        else:
            values[chunk] = matrix[rows[chunk]]

    thread_map(copy, row_chunks(values.shape))
    return values


def _group_equal_rows(
    matrix: Matrix, labels: Array, random: np.random.Generator
) -> tuple[Array, Array]:
    """Order the rows so that equal ones meet, and mark the first of each run.

    Equal rows have equal random projections, and only rows with equal projections are compared.
    A collision may leave copies unmerged, which costs time and changes no answer.
    """
    order, is_new = np.arange(len(labels)), np.ones(len(labels), dtype=bool)
    if matrix.dtype == object:
        return order, is_new
    keys = _random_projection(matrix, random).view(np.int64) + labels  # Bits, moved by the label.
    if np.diff(np.sort(keys)).all():
        return order, is_new
    order = np.argsort(keys)
    suspects = 1 + np.flatnonzero((np.diff(keys[order]) == 0) & (np.diff(labels[order]) == 0))
    for chunk in row_chunks((len(suspects), values_per_row(matrix))):
        places = suspects[chunk]
        is_new[places] = _differ(take(matrix, order[places]), take(matrix, order[places - 1]))
    return order, is_new


def _random_projection(matrix: Matrix, random: np.random.Generator) -> Array:
    if not isinstance(matrix, np.ndarray):
        shared = random.random(min(matrix.shape[1], MOST_WEIGHTS))
        return reduce_by_row(matrix, matrix.data * shared.take(matrix.indices % len(shared)))
    weights = random.random(matrix.shape[1:])

    def project(chunk: slice) -> Array:
        keys = np.einsum("ij,j->i", matrix[chunk], weights)
        if np.isnan(keys).any():
            return np.einsum("ij,j->i", np.nan_to_num(matrix[chunk], nan=np.pi), weights)
        return keys

    return np.concatenate(thread_map(project, row_chunks(matrix.shape)))


def _differ(A: Matrix, B: Matrix) -> Array:
    """Tell for each i whether row i of A differs from row i of B."""
    if not isinstance(A, np.ndarray):
        return np.diff((A - B).indptr) > 0
    return ~((A == B) | (np.isnan(A) & np.isnan(B))).all(axis=1)

"""Small operations on the rows of a matrix, dense or sparse, and on runs of values."""

from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from formulations.core.inputs import Array, Matrix

# Some rows of a matrix: a run of them, or their positions.
Rows: TypeAlias = slice | Array

EVERY = slice(None)
# Values that a thread handles at a time: enough to repay the hand-over, and a few megabytes.
VALUES_AT_ONCE = 2**18


def take(matrix: Matrix, rows: Rows) -> Matrix:
    """Give ``matrix[rows]``, but faster for short dense rows and for runs of sparse ones."""
    if isinstance(matrix, np.ndarray):
        can_take = isinstance(rows, np.ndarray) and matrix.flags.c_contiguous
        return matrix.take(np.asarray(rows), axis=0) if can_take else matrix[rows]
    if isinstance(rows, np.ndarray):
        return matrix[rows]
    first, end, _ = rows.indices(matrix.shape[0])
    starts = matrix.indptr[first : end + 1]
    stored = slice(starts[0], starts[-1])
    cells = matrix.data[stored], matrix.indices[stored], starts - starts[0]
    return csr_array(cells, shape=(end - first, matrix.shape[1]))


def positions(rows: Rows, places: Array) -> Array:
    """Give the positions in the whole matrix of these places among some of its rows."""
    return rows[places] if isinstance(rows, np.ndarray) else places + (rows.start or 0)


def rows_and_columns(places: Array, width: int) -> tuple[Array, Array]:
    """Give ``np.divmod(places, width)``, in a third of its time."""
    rows = places // width
    return rows, places - rows * width


def stable_order(labels: Array) -> Array:
    """Give the order that sorts whole numbers from 0 up. Small ones allow a radix sort."""
    return np.argsort(labels.astype(np.min_scalar_type(labels.max(initial=0))), kind="stable")


def values_per_row(matrix: Matrix) -> int:
    """Count the values that a row stores, on average."""
    if isinstance(matrix, np.ndarray):
        return matrix.shape[1]
    return 1 + matrix.nnz // max(matrix.shape[0], 1)


def row_chunks(shape: tuple[int, ...], values: int = VALUES_AT_ONCE) -> list[slice]:
    """Cut a matrix into runs of rows with about the given number of values each."""
    rows, step = shape[0], max(1, values // shape[1])
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def row_of_each_value(matrix: csr_array) -> Array:
    """Give the row of each value that a CSR matrix stores."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def reduce_by_row(matrix: csr_array, values: Array, operation: np.ufunc = np.add) -> Array:
    """Add up, or otherwise reduce, a value for each that a row stores. An empty row gives 0.

    Examples
    --------
    >>> matrix = csr_array([[1, 2], [0, 0], [0, 4], [0, 0]])
    >>> reduce_by_row(matrix, matrix.data**2)
    array([ 5.,  0., 16.,  0.])
    """
    result, filled = np.zeros(matrix.shape[0]), np.flatnonzero(np.diff(matrix.indptr))
    result[filled] = operation.reduceat(values, matrix.indptr[filled], dtype=np.float64)
    return result


def squared_norms(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def ranks_in_runs(lengths: Array) -> Array:
    """Number the members of consecutive runs, from 0 in each run.

    Examples
    --------
    >>> ranks_in_runs(np.array([2, 0, 3]))
    array([0, 1, 0, 1, 2])
    """
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def pad(values: Array, lengths: Array, filler: float) -> Array:
    """Lay consecutive runs of values out as the rows of a matrix.

    Examples
    --------
    >>> pad(np.array([7, 8, 9]), np.array([1, 2]), filler=0)
    array([[7, 0],
           [8, 9]])
    """
    matrix = np.full((len(lengths), lengths.max(initial=1)), filler, dtype=values.dtype)
    matrix[np.arange(matrix.shape[1]) < lengths[:, np.newaxis]] = values
    return matrix

"""Checks that turn what users pass into private float64 arrays, or name what is wrong."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from formulations.errors import NotConvex

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Array | sp.csr_array
# What a user may pass as X.
TableLike: TypeAlias = ArrayLike | pd.DataFrame | sp.sparray | sp.spmatrix
# A function of two tables that gives K between their rows.
Kernel: TypeAlias = Callable[[Matrix, Matrix], Matrix]

# Squares and sums of squares of values up to this stay far from overflow.
LARGEST_VALUE = 1e100
# A kernel matrix computed in float32 is off by this share of its largest entry.
GRAM_ROUNDING = 1e-6
# A matrix is compared with its transpose this many rows at a time, so that it is never copied.
COMPARED_ROWS = 64


def read_matrix(X: TableLike) -> Matrix:
    """Copy a table of finite numbers. A sparse one stays sparse; a vector is one column."""
    if sp.issparse(X):
        matrix = sp.csr_array(X, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        values = matrix.data
    else:
        matrix = values = _dense_matrix(X)
    if 0 in matrix.shape:
        raise ValueError(f"X has no {'rows' if matrix.shape[0] == 0 else 'columns'}.")
    if values.size and not -LARGEST_VALUE <= values.min() <= values.max() <= LARGEST_VALUE:
        cells = sp.coo_array(matrix)
        bad = np.flatnonzero(~(np.abs(cells.data) <= LARGEST_VALUE))[0]
        column = X.columns[cells.col[bad]] if isinstance(X, pd.DataFrame) else int(cells.col[bad])
        raise ValueError(
            f"X holds {cells.data[bad]} in row {cells.row[bad]}, column {column!r}. Values must "
            f"be finite (no NaN or infinity) and at most {LARGEST_VALUE:g} in size."
        )
    return matrix


def _dense_matrix(X: TableLike) -> Array:
    if not isinstance(X, pd.DataFrame):
        given, X = X, np.asarray(X)
        if X.ndim not in (1, 2):
            raise ValueError(f"X must be a table of rows and columns, but has shape {X.shape}.")
        X = X[:, None] if X.ndim == 1 else X
        if X.dtype.kind in "biuf":
            return np.array(X, dtype=np.float64, order="C")
        X = pd.DataFrame(np.array(given, dtype=object).reshape(X.shape))
    for position, dtype in enumerate(X.dtypes):
        if dtype.kind not in "biuf":
            _require_numbers(X.iloc[:, position])
    return np.array(X.to_numpy(np.float64, na_value=np.nan), order="C")


def _require_numbers(column: pd.Series) -> None:
    for row, value in enumerate(column):
        if not isinstance(value, Real | np.bool_) and not pd.isna(value):
            raise ValueError(
                f"Column {column.name!r} holds {value!r} in row {row}, which is not a real "
                "number. Correct it, or encode the column as numbers."
            )


def read_query(X: TableLike, width: int, columns: pd.Index | None) -> Matrix:
    """Copy new rows, which must have the columns of the training data in the same order."""
    if columns is not None and isinstance(X, pd.DataFrame) and not X.columns.equals(columns):
        missing = [name for name in columns if name not in X.columns]
        fault = f"lacks the columns {missing}" if missing else f"has columns {list(X.columns)}"
        raise ValueError(f"X {fault}; it needs exactly {list(columns)}, in that order.")
    matrix = read_matrix(np.reshape(X, (1, -1)) if np.ndim(X) == 1 and width > 1 else X)
    if matrix.shape[1] != width:
        raise ValueError(f"X has {matrix.shape[1]} columns, but the training data has {width}.")
    return matrix


def require_square(K: Matrix) -> None:
    if K.shape[0] != K.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix, but has shape {K.shape}.")


def require_symmetric(K: Matrix) -> None:
    """Refuse a square kernel matrix that differs from its transpose by more than rounding."""
    ends = range(COMPARED_ROWS, K.shape[0] + COMPARED_ROWS, COMPARED_ROWS)
    strips = ((slice(end - COMPARED_ROWS, end), slice(end)) for end in ends)
    gap = max(abs(K[rows, left] - K[left, rows].T).max() for rows, left in strips)
    # Only an indefinite matrix has its largest entry off the diagonal, so that is read last.
    if gap > GRAM_ROUNDING * K.diagonal().max() and gap > GRAM_ROUNDING * max(K.max(), -K.min()):
        raise NotConvex(
            f"The kernel is not symmetric: K(x, x′) differs from K(x′, x) by up to {gap:.3g}."
        )


def read_vector(values: ArrayLike | None, name: str, length: int) -> Array:
    vector = np.asarray(values)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise ValueError(f"{name} must hold one value for each row, but has shape {vector.shape}.")
    if len(vector) != length:
        raise ValueError(f"Lengths differ: X has {length} rows and {name} has {len(vector)}.")
    if (missing := pd.isna(vector)).any():
        raise ValueError(f"{name} is missing (NaN) in row {missing.argmax()}.")
    if vector.dtype.kind == "f" and (infinite := np.isinf(vector)).any():
        raise ValueError(f"{name} is infinite in row {infinite.argmax()}.")
    return vector


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if isinstance(matrix, sp.sparray | sp.spmatrix) else np.asarray(matrix)


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def read_weights(sample_weight: ArrayLike | None, length: int) -> Array:
    """Copy the weights of the rows, which are all 1 if none are given."""
    if sample_weight is None:
        return np.ones(length)
    weights = read_vector(sample_weight, "sample_weight", length).astype(np.float64)
    if (negative := weights < 0).any():
        raise ValueError(f"sample_weight is negative in row {negative.argmax()}.")
    return weights


def read_side(side: pd.DataFrame | None, length: int) -> pd.DataFrame | None:
    """Copy the columns that only edits read."""
    if side is not None and len(side := pd.DataFrame(side).copy()) != length:
        raise ValueError(f"Lengths differ: X has {length} rows and side has {len(side)}.")
    return side


def read_number(value: object, name: str, *, zero: bool = False) -> float:
    """Return a finite number that is positive, or also zero if ``zero`` is set."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf or (value == 0 and not zero):
        kind = "zero or more" if zero else "above zero"
        raise ValueError(f"{name} must be a finite number, {kind}, but is {value!r}.")
    return float(value)


TWO_MEANINGS = (
    "budget= is the C of the book's equation 9.15, a cap on total slack: more gives a wider "
    "margin. cost= is the C of scikit-learn, libsvm and the labs, a price on slack: more gives a "
    "narrower margin."
)


def refuse_bare_c(keywords: Mapping[str, object]) -> None:
    if "C" in keywords:
        raise TypeError(f"Two things are called C, so say which you mean. {TWO_MEANINGS}")


def check_budget_or_cost(budget: object, cost: object, unknown: Mapping[str, object]) -> None:
    """Require exactly one of the two tuning parameters, under its own name."""
    refuse_bare_c(unknown)
    if unknown:
        raise TypeError(f"Unexpected keyword argument {next(iter(unknown))!r}.")
    if (budget is None) == (cost is None):
        raise TypeError(f"Give exactly one of budget= and cost=. {TWO_MEANINGS}")
    if budget is None:
        read_number(cost, "cost")
    else:
        read_number(budget, "budget", zero=True)

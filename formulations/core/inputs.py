"""Checks of the vectors, numbers and kernel matrices that users pass. Tables go to `reader`."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import infer_dtype

from formulations.core.reader import TableLike as TableLike
from formulations.core.reader import as_array
from formulations.errors import NotConvex

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Array | sp.csr_array
# A function of two tables that gives K between their rows.
Kernel: TypeAlias = Callable[[Matrix, Matrix], Matrix]

# Squares and sums of squares of values up to this stay far from overflow.
LARGEST_VALUE = 1e100
# A weight below this share of the largest counts as zero, as dividing by it could overflow.
LEAST_WEIGHT = 1e-200
# A kernel matrix computed in float32 is off by this share of its largest entry.
GRAM_ROUNDING = 1e-6
# A matrix is compared with its transpose this many rows at a time, so that it is never copied.
COMPARED_ROWS = 64


def largest_magnitude(values: Array) -> float:
    """Give max |x| without copying the array, or NaN if it holds one."""
    return float(np.maximum(values.max(initial=0), -values.min(initial=0)))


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
    vector = as_array(values)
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


def as_typed(values: Array) -> Array:
    """Give numbers or booleans that are held as objects their own type, as scikit-learn needs."""
    if values.dtype != object:
        return values
    if infer_dtype(flat := values.ravel()) == "decimal":
        return values.astype(np.float64)
    return pd.Series(flat, dtype=object).infer_objects().to_numpy().reshape(values.shape)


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
    return np.where(weights < LEAST_WEIGHT * weights.max(initial=0), 0.0, weights)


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

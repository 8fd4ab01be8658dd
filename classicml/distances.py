"""Distances between rows: Euclidean, Manhattan, Hamming and Gower.

Each function takes two vectors and gives a number, or two tables and gives the matrix of all
pairs. The class above it is the formula, and the neighbour search measures with that class.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulations.core.columns import Columns
from formulations.core.reader import InputTable, as_one_row, is_vector

__all__ = ["euclidean", "gower", "hamming", "manhattan"]

# Differences of values up to this size, summed over millions of columns, do not overflow.
LARGEST_VALUE = 1e300
# Between these lengths, no square that matters has underflowed and none has overflowed.
SAFE_LENGTHS = (1e-140, 1e150)
# Terms computed at a time. In float64 they fit a core's cache.
TERMS_AT_ONCE = 2**16
# einsum adds short rows faster than sum does, but cuts long ones where its buffer ends.
SHORT_ROW = 1024


class Metric:
    """A distance that adds up one term for each column.

    The last axis of ``a`` and ``b`` runs over the columns, and the other axes broadcast.
    """

    def terms(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return _sum_over_columns(self.terms(a, b))

    def shares(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Give each column's fraction of the sum: 0 if the rows are equal, NaN if skipped."""
        terms = self.terms(a, b)
        total = np.nansum(terms, axis=-1, keepdims=True)
        return terms / np.where(total > 0, total, 1)

    def pairwise(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        """Measure every row of A against every row of B, a few rows at a time."""
        result = np.empty((len(A), len(B)))
        step = max(1, TERMS_AT_ONCE // B.size)
        for start in range(0, len(A), step):
            result[start : start + step] = self(A[start : start + step, np.newaxis], B)
        return result


def _difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.subtract(a, b, dtype=np.float64)


def _sum_over_columns(terms: np.ndarray) -> np.ndarray:
    """Add in the same order whatever the memory layout, so that a pair has one distance."""
    terms = np.ascontiguousarray(terms, dtype=np.float64)
    return np.einsum("...j->...", terms) if terms.shape[-1] <= SHORT_ROW else terms.sum(axis=-1)


class Euclidean(Metric):
    """√Σⱼ (aⱼ − bⱼ)²."""

    def terms(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        difference = _difference(a, b)
        return np.square(difference, out=difference)

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", under="ignore"):
            lengths = np.sqrt(_sum_over_columns(self.terms(a, b)))
        unsafe = (lengths < SAFE_LENGTHS[0]) | (lengths > SAFE_LENGTHS[1])
        if unsafe.any():
            a, b = np.broadcast_arrays(a, b)
            scaled, unit = _rescaled(_difference(a[unsafe], b[unsafe]))
            lengths[unsafe] = unit * np.sqrt(_sum_over_columns(scaled**2))
        return lengths

    def shares(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return super().shares(_rescaled(_difference(a, b))[0], np.zeros(1))


def _rescaled(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Divide each vector by its largest entry, so that it is safe to square."""
    unit = np.abs(vectors).max(axis=-1)
    return vectors / np.where(unit > 0, unit, 1)[..., np.newaxis], unit


def euclidean(a: Any, b: Any) -> Any:
    """Measure the straight-line distance, √Σⱼ (aⱼ − bⱼ)².

    Parameters
    ----------
    a, b : vector or table of numbers

    Returns
    -------
    float or ndarray
        One axis for each argument that is a table.

    Examples
    --------
    >>> euclidean([0, 0], [3, 4])
    5.0
    >>> euclidean([[0, 0], [3, 0]], [[3, 4]])
    array([[5.],
           [4.]])
    """
    return _measure("euclidean", a, b)


class Manhattan(Metric):
    """Σⱼ |aⱼ − bⱼ|."""

    def terms(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        difference = _difference(a, b)
        return np.abs(difference, out=difference)


def manhattan(a: Any, b: Any) -> Any:
    """Measure the distance along the axes, Σⱼ |aⱼ − bⱼ|.

    Parameters
    ----------
    a, b : vector or table of numbers

    Returns
    -------
    float or ndarray
        One axis for each argument that is a table.

    Examples
    --------
    >>> manhattan([0, 0], [3, 4])
    7.0
    """
    return _measure("manhattan", a, b)


class Hamming(Metric):
    """Σⱼ I(aⱼ ≠ bⱼ)."""

    def terms(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a != b


def hamming(a: Any, b: Any) -> Any:
    """Count the columns that differ, Σⱼ I(aⱼ ≠ bⱼ).

    Parameters
    ----------
    a, b : vector or table of strings, categories or numbers
        A lone string is a vector of characters.

    Returns
    -------
    int or ndarray
        One axis for each argument that is a table.

    Examples
    --------
    >>> hamming(["Yes", "Pass", "High"], ["No", "Fail", "High"])
    2
    >>> hamming("margin", "martin")
    1
    """
    a, b = (list(word) if isinstance(word, str) else word for word in (a, b))
    return _measure("hamming", a, b, dtype=int)


@dataclass(frozen=True, eq=False)
class Gower(Metric):
    """The mean, over the columns observed in both rows, of |aⱼ − bⱼ| / Rⱼ or I(aⱼ ≠ bⱼ).

    The range Rⱼ is 0 for a categorical or constant column, and that selects I(aⱼ ≠ bⱼ). Rows
    with no observed column in common are infinitely far apart.
    """

    ranges: np.ndarray

    def terms(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        gap = np.abs(_difference(a, b))
        with np.errstate(all="ignore"):
            terms = np.where(self.ranges > 0, gap / self.ranges, np.sign(gap))
        return np.minimum(terms, LARGEST_VALUE, out=terms)

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        terms = self.terms(a, b)
        total, observed = _sum_over_columns(np.fmax(terms, 0)), _sum_over_columns(~np.isnan(terms))
        return np.divide(total, observed, out=np.full_like(total, np.inf), where=observed > 0)


def gower(a: Any, b: Any, reference: Any = None) -> Any:
    """Measure Gower's distance, for tables that mix numbers, categories and missing values.

    It is the mean, over the columns observed in both rows, of |aⱼ − bⱼ| / Rⱼ for a numeric
    column of range Rⱼ, and of I(aⱼ ≠ bⱼ) for a categorical or constant one.

    Parameters
    ----------
    a, b : vector or table
    reference : table, optional
        The rows that give the ranges. The default is ``a`` and ``b`` together. The estimators
        use their training rows.

    Returns
    -------
    float or ndarray
        One axis for each argument that is a table.

    Examples
    --------
    >>> import pandas as pd
    >>> people = pd.DataFrame({"age": [20, 30, 60], "job": ["x", "y", "x"]})
    >>> gower(people.iloc[0], people)
    array([0.   , 0.625, 0.5  ])
    >>> gower([20, "x"], [30, None], reference=people)
    0.25
    """
    return _measure("gower", a, b, reference=reference)


METRIC_NAMES: dict[Callable[..., Any], str] = {
    function: function.__name__ for function in (euclidean, manhattan, hamming, gower)
}


def choose_metric(table: InputTable) -> str:
    """Choose Euclidean for numbers, Hamming for categories and Gower for a mixture."""
    categorical = len(table.categorical_columns())
    return {0: "euclidean", table.shape[1]: "hamming"}.get(categorical, "gower")


def encode(columns: Columns, table: InputTable, allow_missing: bool) -> np.ndarray:
    """Give a table as a matrix to measure, which may share memory with it."""
    if table.is_sparse and table.names is None:
        raise TypeError("Sparse matrices are not supported.")
    return columns.encode(table, allow_missing=allow_missing, largest=LARGEST_VALUE, copy=False)


def fit_metric(
    name: str, table: InputTable, ranges_from: slice = slice(None)
) -> tuple[Metric, Columns, np.ndarray]:
    """Give the named metric, the encoding that it needs, and the table so encoded."""
    categorical = table.categorical_columns() if name == "gower" else []
    if name == "hamming":
        categorical = list(range(table.shape[1]))
    encoding = Columns.of(table, categorical)
    matrix = encode(encoding, table, allow_missing=name == "gower")
    if name != "gower":
        metrics = {"euclidean": Euclidean, "manhattan": Manhattan, "hamming": Hamming}
        return metrics[name](), encoding, matrix
    ranges = _difference(np.fmax.reduce(matrix[ranges_from]), np.fmin.reduce(matrix[ranges_from]))
    ranges[categorical] = 0
    return Gower(np.nan_to_num(ranges)), encoding, matrix


def _stack(tables: list[InputTable]) -> InputTable:
    """Join tables end to end. A ``category`` column of any of them stays categorical."""
    first = next((table for table in tables if table.names is not None), tables[0])
    for table in tables:
        Columns.of(first).check(table)
    positions = range(first.shape[1])
    frames = [pd.DataFrame(table.data).set_axis(positions, axis=1) for table in tables]
    if len({tuple(frame.dtypes) for frame in frames}) > 1 and not all(t.is_numeric for t in tables):
        declared = {j for frame in frames for j in frame.select_dtypes("category")}
        joined = pd.concat([frame.astype(object) for frame in frames])
        joined = joined.astype(dict.fromkeys(declared, "category"))
    else:
        joined = pd.concat(frames)
    return InputTable(joined if first.names is None else joined.set_axis(first.names, axis=1))


def _measure(name: str, a: Any, b: Any, reference: Any = None, dtype: type = float) -> Any:
    """Encode the arguments as one table, so that their codes agree, and measure all pairs."""
    given = [a, b] if reference is None else [a, b, reference]
    tables = [InputTable(as_one_row(data)) for data in given]
    in_a, in_both = len(tables[0].index), len(tables[0].index) + len(tables[1].index)
    ranges_from = slice(0 if reference is None else in_both, None)
    metric, _, matrix = fit_metric(name, _stack(tables), ranges_from)

    matrix = np.ascontiguousarray(matrix)
    result = metric.pairwise(matrix[:in_a], matrix[in_a:in_both])
    if np.isinf(result).any():
        i, j = np.argwhere(np.isinf(result))[0]
        raise ValueError(
            f"Row {tables[0].index[i]} of a and row {tables[1].index[j]} of b have no observed "
            f"column in common, so their distance is undefined."
        )
    result = result.astype(dtype, copy=False)
    result = result[tuple(0 if is_vector(data) else slice(None) for data in (a, b))]
    return result if result.ndim else result.item()

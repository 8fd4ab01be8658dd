"""Distances between rows: Euclidean, Manhattan, cosine, Hamming and Gower.

Each function takes two vectors and gives a number, or two tables and gives the matrix of all
pairs. They measure with the formulas of ``neighbours.metrics``, as the neighbour search does.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse as sp

from classicml.neighbours.encoding import describe, encode, make_metric
from formulations.core.columns import Columns
from formulations.core.inputs import Array
from formulations.core.reader import InputTable, TableLike, as_one_row, is_vector

__all__ = ["cosine", "euclidean", "gower", "hamming", "manhattan"]


def euclidean(a: TableLike, b: TableLike) -> Array | float:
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


def manhattan(a: TableLike, b: TableLike) -> Array | float:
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


def cosine(a: TableLike, b: TableLike) -> Array | float:
    """Measure the cosine distance, 1 − a·b / (‖a‖ ‖b‖), which runs from 0 to 2.

    It is not a metric: a row and its double are at distance 0, and the triangle inequality
    fails, as in the example. A row of zeros has no direction, and is refused.

    Parameters
    ----------
    a, b : vector or table of numbers

    Returns
    -------
    float or ndarray
        One axis for each argument that is a table.

    Examples
    --------
    >>> cosine([1, 0], [0, 5])
    1.0
    >>> round(cosine([1, 0], [1, 1]) + cosine([1, 1], [0, 5]), 3)
    0.586
    """
    return _measure("cosine", a, b)


def hamming(a: TableLike, b: TableLike) -> Array | float:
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


def gower(a: TableLike, b: TableLike, reference: TableLike | None = None) -> Array | float:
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


def _describe(tables: list[InputTable], metric: str) -> Columns:
    """Describe the tables as if they were one, so that their categories get the same codes."""
    first = next((table for table in tables if table.names is not None), tables[0])
    columns = Columns.of(first)
    for table in tables:
        columns.check(table)
    has_text = not all(table.is_numeric for table in tables)
    is_sparse = any(table.is_sparse for table in tables)
    if not ((metric == "gower" and has_text) or (metric == "hamming" and not is_sparse)):
        return columns
    parts = [_join([table.column(j) for table in tables]) for j in range(columns.width)]
    joined = InputTable(pd.concat(parts, axis=1, ignore_index=True))
    return replace(columns, categories=describe(joined, metric).categories)


def _join(parts: list[pd.Series]) -> pd.Series:
    """Join columns end to end. If any of them is declared as categories, the whole is."""
    if len({part.dtype for part in parts}) == 1:
        return pd.concat(parts, ignore_index=True)
    joined = pd.concat([part.astype(object) for part in parts], ignore_index=True)
    is_declared = any(isinstance(part.dtype, pd.CategoricalDtype) for part in parts)
    return joined.astype("category") if is_declared else joined


def _measure(
    name: str, a: TableLike, b: TableLike, reference: TableLike | None = None, dtype: type = float
) -> Array | float:
    """Measure all pairs of a row of ``a`` and a row of ``b``."""
    given = [a, b] if reference is None else [a, b, reference]
    tables = [InputTable(as_one_row(data)) for data in given]
    columns = _describe(tables, name)
    parts = [encode(table, columns, name) for table in tables]
    is_sparse = any(sp.issparse(part) for part in parts)
    parts = [sp.csr_array(part, dtype=float) if is_sparse else part for part in parts]
    matrix = sp.vstack(parts, "csr") if is_sparse else np.ascontiguousarray(np.vstack(parts))

    in_a, in_both = tables[0].shape[0], tables[0].shape[0] + tables[1].shape[0]
    metric = make_metric(name, columns, matrix, slice(0 if reference is None else in_both, None))
    result = metric.pairwise(matrix[:in_a], matrix[in_a:in_both])
    if np.isinf(result).any():
        i, j = np.argwhere(np.isinf(result))[0]
        raise ValueError(
            f"In a, {tables[0].row(i)} has no observed column in common with {tables[1].row(j)} "
            f"of b, so their distance is undefined."
        )
    result = result.astype(dtype, copy=False)
    result = result[tuple(0 if is_vector(data) else slice(None) for data in (a, b))]
    return result if result.ndim else result.item()

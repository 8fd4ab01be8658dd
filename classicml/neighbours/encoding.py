"""What each distance asks of a table, and the rows that it then measures."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from classicml.neighbours import metrics
from classicml.neighbours.rows import EVERY
from formulations.core.columns import Columns
from formulations.core.inputs import Array, Matrix, dense
from formulations.core.reader import InputTable

# The name of a distance, or a function of two rows.
MetricLike: TypeAlias = str | Callable[[Array, Array], float]

_BY_NAME: dict[str, type[metrics.Metric]] = {
    "euclidean": metrics.Euclidean,
    "manhattan": metrics.Manhattan,
    "cosine": metrics.Cosine,
    "hamming": metrics.Hamming,
    "gower": metrics.Gower,
    "precomputed": metrics.Metric,  # Nothing is measured, and only the rule for ties is used.
}
METRIC_NAMES = list(_BY_NAME)


def choose_metric(table: InputTable) -> str:
    """Choose Euclidean for numbers, Hamming for categories and Gower for a mixture."""
    categorical = len(table.categorical_columns())
    return {0: "euclidean", table.shape[1]: "hamming"}.get(categorical, "gower")


def describe(table: InputTable, metric: MetricLike) -> Columns:
    """Describe the training columns. Hamming's distance takes every dense one for categories."""
    if metric == "hamming" and not table.is_sparse:
        return Columns.of(table, range(table.shape[1]))
    return Columns.of(table, table.categorical_columns() if metric == "gower" else ())


def encode(table: InputTable, columns: Columns, metric: MetricLike) -> Matrix:
    """Give the rows that the metric measures. Dense ones may share memory with the table."""
    if callable(metric) and not table.is_numeric:
        columns.check(table)
        return np.asarray(table.data, dtype=object)
    allow_missing = callable(metric) or metric == "gower"
    matrix = columns.encode(
        table, allow_missing=allow_missing, largest=metrics.LARGEST_VALUE, copy=False
    )
    if callable(metric):
        return matrix.astype(np.float64, copy=False)
    if metric == "cosine":
        matrix, is_zero = metrics.unit_rows(matrix)
        if is_zero.any():
            raise ValueError(
                f"X holds only zeros in {table.row(int(is_zero.argmax()))}, so that row has no "
                f"direction and no cosine distance. Leave out such rows (there are "
                f"{is_zero.sum()}), or use another metric."
            )
    if metric == "precomputed" and table.shape[0] and matrix.min() < 0:
        row, position = divmod(int(matrix.argmin()), matrix.shape[1])
        raise ValueError(
            f"Negative values in data: a precomputed distance must be 0 or more, but X holds "
            f"{matrix.min()} in {table.row(row)}, column {table.name(position)!r}."
        )
    return matrix


def make_metric(
    metric: MetricLike, columns: Columns, matrix: Matrix, ranges_from: slice = EVERY
) -> metrics.Metric:
    """Give the formula for encoded training rows, from which Gower's takes its ranges."""
    if callable(metric):
        return metrics.Custom(columns.width, metric)
    if metric != "gower":
        return _BY_NAME[metric](columns.width)
    rows = matrix[ranges_from]
    if isinstance(rows, np.ndarray):
        ranges = np.subtract(np.fmax.reduce(rows), np.fmin.reduce(rows), dtype=np.float64)
    else:
        require_complete(matrix)
        ranges = dense(rows.max(axis=0) - rows.min(axis=0)).ravel()
    ranges[list(columns.categories)] = 0
    return metrics.Gower(columns.width, np.nan_to_num(ranges))


def require_complete(matrix: Matrix) -> None:
    """Refuse missing values among sparse rows."""
    if not isinstance(matrix, np.ndarray) and np.isnan(matrix.data).any():
        raise ValueError(
            "Gower's distance skips missing values (NaN) only if the training rows are dense. "
            "Fill them in, or fit on a dense table."
        )

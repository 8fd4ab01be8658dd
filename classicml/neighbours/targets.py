"""Read y, which has one target or several."""

from collections.abc import Hashable
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.sparse import issparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from classicml.neighbours.metrics import LARGEST_VALUE
from formulations.core.inputs import Array, Matrix, as_typed, dense
from formulations.core.reader import InputTable, TableLike, as_array


class Targets(NamedTuple):
    """A private copy of each target's values, with the targets' names."""

    columns: list[Array]
    names: list[Hashable]

    @classmethod
    def read(cls, y: TableLike | None, rows: int) -> "Targets":
        """Check that y has a value of each target for each of the rows of X."""
        if y is None:
            raise ValueError("KNN requires y to be passed, but the target y is None.")
        y = dense(cast(Matrix, y)) if issparse(y) else y
        cells = as_array(y)
        if cells.ndim == 2 and cells.shape[1] > 1:
            table = InputTable(y, allow_empty=True)
            positions = range(table.shape[1])
            columns = [np.asarray(table.column(j)) for j in positions]
            names = [table.name(j) for j in positions]
            if isinstance(y, np.ndarray) and y.dtype.kind == "U":
                columns = [column.astype(y.dtype) for column in columns]
        else:
            is_vector = cells.ndim == 1 and cells.dtype.kind != "c"  # Then it needs no check.
            columns, names = [cells if is_vector else column_or_1d(cells, warn=True)], ["y"]
        titles = ["y"] if len(names) == 1 else [f"The target {name!r} of y" for name in names]
        return cls([_checked(*pair, rows) for pair in zip(columns, titles, strict=True)], names)

    def like(self, training: "Targets") -> list[Array]:
        """Give the columns, which must be the targets that a model was fitted on."""
        are_named = all(isinstance(name, str) for name in [*self.names, *training.names])
        if len(self.names) != len(training.names) or (are_named and self.names != training.names):
            raise ValueError(f"y has the targets {self.names}, but the model has {training.names}.")
        return self.columns


def _checked(values: Array, title: str, rows: int) -> Array:
    if len(values) != rows:
        raise ValueError(f"X has {rows} rows, but y has {len(values)}.")
    if (missing := pd.isna(values)).any():
        raise ValueError(f"{title} has a missing value (NaN) in row {missing.argmax()}.")
    values = as_typed(values)
    if values.dtype.kind == "f" and (huge := np.abs(values) > np.float64(LARGEST_VALUE)).any():
        raise ValueError(f"{title} is over {LARGEST_VALUE:g} or infinite in row {huge.argmax()}.")
    return values.copy()


def classes_and_codes(labels: Array) -> tuple[Array, Array]:
    """Give the sorted classes of one target, and each row's place among them."""
    if labels.dtype.kind == "f":
        check_classification_targets(labels)
    if labels.dtype == object and infer_dtype(labels) != "string":
        raise ValueError("Unknown label type: y must hold only strings or only whole numbers.")
    codes, classes = pd.factorize(labels)
    order = np.argsort(classes)
    return classes[order].astype(labels.dtype), np.argsort(order)[codes]


def side_by_side(columns: list[Array]) -> Array:
    """Give one target as a vector and several as a matrix, of objects if their kinds differ."""
    if len(columns) == 1:
        return columns[0]
    are_alike = len({column.dtype.kind for column in columns}) == 1
    return np.stack(columns, axis=1, dtype=None if are_alike else object)

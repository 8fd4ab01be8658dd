"""What a fitted model remembers of its columns, and how that turns a table into a matrix."""

import datetime
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Self, TypeAlias, TypedDict

import numpy as np
import pandas as pd
import scipy.sparse as sp

from formulations.core.inputs import LARGEST_VALUE, Array, Matrix, largest_magnitude
from formulations.core.reader import InputTable

# A name or a category in a form that JSON can hold. Any other object is its kind and its text.
Plain: TypeAlias = str | int | float | tuple[str, str]

# The code of a category that the training rows lack. It matches none of theirs.
UNSEEN = -1
# float32 holds whole numbers exactly up to this.
LARGEST_FLOAT32_CODE = 2**24
# A frame is copied about this many cells at a time, so that no second whole copy arises.
CELLS_AT_ONCE = 2**20
# Each part of a frame costs time for every column, which this many rows repay.
FEWEST_ROWS_AT_ONCE = 1024


class ColumnsAsJson(TypedDict):
    """`Columns` as ``json.dumps`` takes it. The keys of ``categories`` are positions."""

    width: int
    names: list[Plain] | None
    categories: dict[str, list[Plain]]


@dataclass(frozen=True)
class Columns:
    """A plain description of the training columns, by which every later table is read.

    Attributes
    ----------
    width : int
    names : tuple or None
        None if the training table had no names.
    categories : dict
        For the position of each categorical column, its values in the order of their codes.
        Every other column holds numbers.

    Examples
    --------
    >>> table = InputTable(pd.DataFrame({"age": [20, 30], "job": ["cook", "pilot"]}))
    >>> columns = Columns.of(table, table.categorical_columns())
    >>> columns.to_json()
    {'width': 2, 'names': ['age', 'job'], 'categories': {'1': ['cook', 'pilot']}}
    >>> columns.encode(InputTable([[25, "pilot"], [40, "nurse"]]))
    array([[25.,  1.],
           [40., -1.]])
    """

    width: int
    names: tuple[Plain, ...] | None = None
    categories: Mapping[int, tuple[Plain, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, table: InputTable, categorical: Iterable[int] = ()) -> Self:
        """Describe a training table, of which these columns are to be read as categories."""
        seen = {j: tuple(dict.fromkeys(_factorize(table, j)[1])) for j in categorical}
        return cls(table.shape[1], plain_names(table.names), seen)

    def to_json(self) -> ColumnsAsJson:
        """The description in lists, dicts, strings and numbers."""
        names = None if self.names is None else list(self.names)
        categories = {str(j): list(values) for j, values in self.categories.items()}
        return {"width": self.width, "names": names, "categories": categories}

    @classmethod
    def from_json(cls, saved: ColumnsAsJson) -> Self:
        """The description that `to_json` gave, after JSON has turned its pairs into lists."""

        def restored(values: list[Plain]) -> tuple[Plain, ...]:
            return tuple(tuple(v) if isinstance(v, list) else v for v in values)

        names = None if saved["names"] is None else restored(saved["names"])
        categories = {int(j): restored(values) for j, values in saved["categories"].items()}
        return cls(saved["width"], names, categories)

    def check(self, table: InputTable) -> None:
        """Refuse a table whose columns are not these, in this order."""
        found = plain_names(table.names)
        if self.names is not None and found is not None and found != self.names:
            present = set(found)
            lacking = [name for name in self.names if name not in present]
            fault = f"lacks the columns {lacking}" if lacking else f"has columns {list(found)}"
            raise ValueError(f"X {fault}; it needs exactly {list(self.names)}, in that order.")
        if table.shape[1] != self.width:
            raise ValueError(
                f"X has {table.shape[1]} columns, but the training data has {self.width}."
            )

    def encode(
        self,
        table: InputTable,
        *,
        allow_missing: bool = False,
        largest: float = LARGEST_VALUE,
        copy: bool = True,
    ) -> Matrix:
        """Check a table, and give it as a matrix in which categories are codes.

        Parameters
        ----------
        table : InputTable
            If it is sparse and no column is categorical, the matrix is sparse too.
        allow_missing : bool
            Whether a missing value becomes NaN. Otherwise it is refused.
        largest : float
            The greatest size of a value.
        copy : bool
            The default is a private float64 copy, in row order. With False a dense matrix may
            share memory with the table, and is float32 where that loses nothing.
        """
        self.check(table)
        if self.categories or not table.is_numeric:
            matrix = self._column_by_column(table, compact=not copy)
        elif table.is_sparse:
            cells = table.data if table.names is None else table.data.sparse.to_coo()
            matrix = sp.csr_array(cells, dtype=np.float64, copy=True)
            matrix.sum_duplicates()
        elif table.names is not None:
            matrix = _frame_of_numbers(table.data, copy)
        else:
            matrix = _array_of_numbers(table.data, copy)
        _check_values(matrix, table, allow_missing, largest)
        return matrix

    @cached_property
    def _codes(self) -> dict[int, dict[Plain, int]]:
        return {j: {v: i for i, v in enumerate(seen)} for j, seen in self.categories.items()}

    def _column_by_column(self, table: InputTable, compact: bool) -> Array:
        sizes = [len(seen) for seen in self.categories.values()]
        compact = compact and len(sizes) == self.width and max(sizes) <= LARGEST_FLOAT32_CODE
        matrix = np.empty(table.shape, dtype=np.float32 if compact else np.float64)
        for j in range(self.width):
            if j in self.categories:
                places, values = _factorize(table, j)
                codes = [self._codes[j].get(value, UNSEEN) for value in values]
                matrix[:, j] = np.array([*codes, np.nan])[places]
            else:
                matrix[:, j] = table.numbers(j)
        return matrix


def plain(value: Hashable) -> Plain:
    """A form of a name or a category that JSON can hold, and that equal values share.

    Examples
    --------
    >>> plain(np.int8(3)), plain(datetime.date(2020, 1, 2))
    (3, ('time', '2020-01-02T00:00:00'))
    """
    if isinstance(value, datetime.date | np.datetime64):
        time = pd.Timestamp(value)
        return "time", (time.tz_convert("UTC") if time.tzinfo else time).isoformat()
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return "duration", pd.Timedelta(value).isoformat()
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, str | int | float) and value == value:  # NaN would not equal itself.
        return value
    return type(value).__name__, str(value)


def plain_names(names: pd.Index | None) -> tuple[Plain, ...] | None:
    """The names of a table's columns as `Columns` holds them."""
    if names is None:
        return None
    return tuple(name if type(name) is str else plain(name) for name in names.tolist())


def _factorize(table: InputTable, position: int) -> tuple[Array, list[Plain]]:
    """Each row's place among a column's distinct values, or -1 if missing, and those values."""
    try:
        places, values = pd.factorize(table.column(position))
    except TypeError as error:
        raise TypeError(
            f"Column {table.name(position)!r} holds an {error}. Each entry of the argument must "
            "be a string or a number."
        ) from None
    is_plain = values.dtype.kind in "biuf"
    return places, values.tolist() if is_plain else [plain(value) for value in values.tolist()]


def _array_of_numbers(array: Array, copy: bool) -> Array:
    if copy:
        return np.array(array, dtype=np.float64, order="C")
    fits_float32 = array.dtype == np.float32 or array.dtype.itemsize < 4
    return array.astype(np.float32 if fits_float32 else np.float64, copy=False)


def _frame_of_numbers(frame: pd.DataFrame, copy: bool) -> Array:
    dtypes = set(frame.dtypes)
    is_numpy = all(isinstance(dtype, np.dtype) for dtype in dtypes)
    if is_numpy and len(dtypes) == 1 and not copy:
        return _array_of_numbers(frame.to_numpy(), copy=False)
    matrix = np.empty(frame.shape)
    step = max(FEWEST_ROWS_AT_ONCE, CELLS_AT_ONCE // frame.shape[1])
    missing = {} if is_numpy else {"na_value": np.nan}
    for start in range(0, len(frame), step):
        rows = slice(start, start + step)
        matrix[rows] = frame.iloc[rows].to_numpy(np.float64, **missing)
    return matrix


def _check_values(matrix: Matrix, table: InputTable, allow_missing: bool, largest: float) -> None:
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    if largest_magnitude(values) <= largest:
        return
    is_bad = np.abs(values) > np.float64(largest)
    if not allow_missing:
        is_bad |= np.isnan(values)
    if not is_bad.any():
        return
    first = int(is_bad.argmax())
    if isinstance(matrix, np.ndarray):
        row, position = divmod(first, matrix.shape[1])
    else:
        row, position = np.searchsorted(matrix.indptr, first, "right") - 1, matrix.indices[first]
    value = matrix[row, position]
    found = f"X holds {value} in {table.row(row)}, column {table.name(position)!r}"
    if np.isnan(value):
        raise ValueError(
            f"{found}: a missing value (NaN, null or masked). Fill it in, or leave the row out. "
            "Only nearest neighbours with metric='gower' skip missing values."
        )
    raise ValueError(f"{found}. Values must be finite and at most {largest:g} in size.")

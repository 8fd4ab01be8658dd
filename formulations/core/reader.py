"""The one reader of tables: NumPy arrays, lists of rows, sparse matrices and data frames.

`InputTable` gives every kind of table the same face, and `columns.Columns` turns it into a matrix.
Frames of polars, Arrow and the other libraries that narwhals knows are viewed as pandas frames,
so that a name, a category and a missing value have one meaning.
"""

import re
from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import TypeAlias, TypeGuard

import narwhals as nw
import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import infer_dtype

# What a user may pass as X. The frames of polars and Arrow count as array-like.
TableLike: TypeAlias = ArrayLike | pd.DataFrame | sp.sparray | sp.spmatrix
# What a user may pass as side=.
SideLike: TypeAlias = TableLike | Mapping[Hashable, ArrayLike]

# NumPy's kinds of real number: booleans, integers and floats.
REAL_KINDS = "biuf"
# What pandas infers for a column of real numbers.
NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
# What pandas infers for a column of dates or durations.
TIMES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "period"}
# The name under which pandas stores an index that has none.
STORED_INDEX = re.compile(r"__index_level_\d+__")


class InputTable:
    """A view of a user's table, whose errors name the row and the column.

    Attributes
    ----------
    data : ndarray, sparse matrix or pandas DataFrame
        The cells, which may share memory with the user's.
    names : pandas Index or None
        The names of the columns, if the table has any.

    Examples
    --------
    >>> table = InputTable(pd.DataFrame({"age": [20, 30], "job": ["cook", "pilot"]}))
    >>> table.shape, list(table.names), table.categorical_columns()
    ((2, 2), ['age', 'job'], [1])
    """

    def __init__(self, X: TableLike, allow_empty: bool = False) -> None:
        self.data = _cells(X)
        self.shape: tuple[int, int] = self.data.shape
        _check_shape(self.shape, allow_empty)
        self.names: pd.Index | None = getattr(self.data, "columns", None)
        self._dtypes = {self.data.dtype} if self.names is None else set(self.data.dtypes)
        if any(dtype.kind == "c" for dtype in self._dtypes):
            raise ValueError("Complex data not supported: X must hold real numbers.")

    @cached_property
    def index(self) -> pd.Index:
        """The labels of the rows. Without an index from pandas, they are the positions."""
        return pd.RangeIndex(self.shape[0]) if self.names is None else self.data.index

    @property
    def is_numeric(self) -> bool:
        """Whether the types alone show that every column holds real numbers."""
        return all(dtype.kind in REAL_KINDS for dtype in self._dtypes)

    @property
    def is_sparse(self) -> bool:
        """Whether this is a sparse matrix, or a pandas frame that stores none of its zeros."""
        return sp.issparse(self.data) or all(
            isinstance(dtype, pd.SparseDtype) and dtype.kind in REAL_KINDS and dtype.fill_value == 0
            for dtype in self._dtypes
        )

    def name(self, position: int) -> Hashable:
        """The name of a column, or its position if it has none."""
        return int(position) if self.names is None else self.names.tolist()[position]

    def row(self, position: int) -> str:
        """A row as an error names it: by its position, and by its label if that differs."""
        label = self.index[[position]].tolist()[0]
        is_position = isinstance(label, int) and label == position
        return f"row {position}" if is_position else f"row {position} (index {label!r})"

    def part(self, rows: NDArray[np.intp], columns: NDArray[np.intp] | None = None) -> TableLike:
        """Some of the rows, and optionally only some of their columns, by position."""
        if self.names is not None:
            return self.data.iloc[rows, slice(None) if columns is None else columns]
        cells = (sp.csr_array(self.data) if sp.issparse(self.data) else self.data)[rows]
        return cells if columns is None else cells[:, columns]

    def column(self, position: int) -> pd.Series:
        """One column, with the values as they were given."""
        if self.names is not None:
            return as_series(self.data.iloc[:, position])
        if sp.issparse(self.data):
            return pd.Series(self._by_column[:, [position]].toarray()[:, 0])
        return as_series(self.data[:, position])

    @cached_property
    def _by_column(self) -> sp.csc_array:
        return sp.csc_array(self.data)

    def categorical_columns(self) -> list[int]:
        """The columns that hold text or are declared as categories. Booleans are 0 and 1."""
        if self.is_numeric:
            return []
        return [j for j in range(self.shape[1]) if _is_categorical(self.column(j))]

    def numbers(self, position: int) -> NDArray[np.float64]:
        """One column as floats, with NaN where a value is missing."""
        column = self.column(position)
        kind = infer_dtype(column, skipna=True)
        if kind not in NUMBERS:
            values = column.astype(object)
            is_stray = values.notna() & ~values.map(_is_number).astype(bool)
            if is_stray.any():
                row = int(is_stray.argmax())
                raise self._not_a_number(values.iloc[row], row, position)
            if kind == "categorical" and values.notna().any():
                raise ValueError(
                    f"Column {self.name(position)!r} is declared as categories, which have no "
                    "size. Cast it to numbers if they are amounts, or else one-hot encode it."
                )
        return column.to_numpy(dtype=np.float64, na_value=np.nan)

    def _not_a_number(self, value: object, row: int, position: int) -> Exception:
        found = f"Column {self.name(position)!r} holds {value!r} in {self.row(row)}"
        if not isinstance(value, Hashable):
            return TypeError(f"{found}. Each entry of the argument must be a string or a number.")
        return ValueError(
            f"{found}, which is not a real number. Correct it, or encode the column as numbers. "
            "A training column of only text can also go to nearest neighbours with "
            "metric='hamming' or 'gower'."
        )


def _cells(X: TableLike) -> pd.DataFrame | sp.sparray:
    """X as a pandas frame, a sparse matrix or an array."""
    if isinstance(X, list | tuple) and any(map(_is_named_row, X)):
        return _frame_of_rows(X)
    cells = X if sp.issparse(X) else _as_frame(X)
    return as_array(X) if cells is None else cells


def _is_named_row(row: object) -> bool:
    return isinstance(row, pd.Series) and not isinstance(row.index, pd.RangeIndex)


def _frame_of_rows(rows: Sequence[pd.Series]) -> pd.DataFrame:
    names = next(filter(_is_named_row, rows)).index
    for position, row in enumerate(rows):
        if not (isinstance(row, pd.Series) and row.index.equals(names)):
            raise ValueError(
                f"Row {position} of X must have the names {names.tolist()}, in that order, as "
                "another row does."
            )
    return pd.DataFrame(list(rows))


def _is_dict(X: object) -> TypeGuard[Mapping[Hashable, ArrayLike]]:
    """Whether X maps names to values. SciPy's DOK matrices are dicts too, but are tables."""
    return isinstance(X, Mapping) and not sp.issparse(X)


def _check_shape(shape: tuple[int, ...], allow_empty: bool) -> None:
    """Refuse what is no table, in words that scikit-learn's checks of an estimator look for."""
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but has shape {shape}. Reshape your data: "
            "reshape(-1, 1) makes one column of a vector, and reshape(1, -1) one row."
        )
    if not shape[0] and not allow_empty:
        raise ValueError(f"X has no rows (shape={shape}).")
    if not shape[1]:
        raise ValueError(
            f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal | np.bool_)


def _is_categorical(column: pd.Series) -> bool:
    kind = infer_dtype(column, skipna=True)
    if kind in ("string", "bytes", "categorical"):
        return True
    # Among numbers, a stray "?" or "n/a" is a fault for `InputTable.numbers` to report.
    return not (kind in NUMBERS | TIMES or column.dropna().map(_is_number).any())


def _as_frame(X: object) -> pd.DataFrame | None:
    """View a frame of any library as a pandas frame. Anything else gives None."""
    if isinstance(X, np.ndarray | list | tuple):
        return None
    if isinstance(X, pd.DataFrame):
        return X
    stored = []
    if hasattr(X, "to_struct_array") and hasattr(X, "schema"):  # Arrow's tables and batches.
        stored = (X.schema.pandas_metadata or {}).get("index_columns", [])
        X = nw.from_arrow(X, backend="pyarrow")
    frame = nw.from_native(collected(X), pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return None
    cells = pd.DataFrame({part.name: _values(part) for part in frame.iter_columns()}, copy=False)
    index = [name for name in frame.columns if name in stored or STORED_INDEX.fullmatch(str(name))]
    return cells.set_index(index) if index else cells


def collected(X: TableLike) -> TableLike:
    """Compute a lazy frame, and leave anything else as it is."""
    frame = nw.from_native(X, pass_through=True)
    return frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else X


def _values(column: nw.Series) -> NDArray[np.generic] | pd.Series:
    """The values of a column. narwhals' own ``to_pandas`` would need pyarrow, and copy them."""
    dtype = column.dtype
    is_whole = (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)) or dtype == nw.Boolean
    if dtype.is_float() or (is_whole and not column.null_count()):
        return column.to_numpy()
    values = pd.Series(column.to_list(), dtype=object)
    if dtype in (nw.Categorical, nw.Enum):
        return values.astype("category")
    return values if is_whole else values.infer_objects()  # Objects keep large integers apart.


def as_array(values: object) -> NDArray[np.generic]:
    """Give ``np.asarray(values)``, but with masked entries missing, and no number made text."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        cells = values.data if values.dtype.kind == "f" else values.data.astype(object)
        return np.asarray(np.where(values.mask, np.nan, cells))
    if not isinstance(values, np.ndarray | pd.Series | pd.DataFrame | Sequence):
        if (frame := _as_frame(values)) is not None:
            return frame.to_numpy()
        if isinstance(column := _as_narwhals_series(values), nw.Series):
            return np.asarray(_values(column))
    if isinstance(values, list | tuple) and _holds_masks(values):
        values = [as_array(part).tolist() for part in values]
    array = np.asarray(values)
    if array.dtype.kind in "SU" and isinstance(values, Sequence):
        objects = np.array(values, dtype=object)
        return array if infer_dtype(objects.ravel(), skipna=False) == "string" else objects
    return array


def _holds_masks(values: Sequence[object]) -> bool:
    """Whether a list has masked rows or entries, whose masks ``np.asarray`` would drop."""
    entries = chain.from_iterable(row for row in values if isinstance(row, list | tuple))
    kinds = set(map(type, chain(values, entries)))
    return any(issubclass(kind, np.ma.MaskedArray) for kind in kinds)


def _as_narwhals_series(values: object) -> object:
    return nw.from_native(values, series_only=True, pass_through=True)


def as_series(values: object) -> pd.Series:
    """View one column of any library as a pandas Series."""
    if isinstance(values, pd.Series) and not isinstance(values.dtype, pd.ArrowDtype):
        return values
    if isinstance(column := _as_narwhals_series(values), nw.Series):
        return pd.Series(_values(column), copy=False)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    array = as_array(values)
    return pd.Series(array, dtype=object if array.dtype.kind in "OSUT" else None, copy=False)


def is_vector(X: object) -> bool:
    """Whether X is one row or one column, and not a table."""
    if _is_dict(X):
        return True
    if isinstance(X, Sequence):
        return not len(X) or np.ndim(X[0]) == 0
    if hasattr(X, "shape"):
        return len(X.shape) == 1
    return hasattr(X, "__len__") and np.asarray(X).ndim == 1


def as_one_column(X: TableLike) -> TableLike:
    """Turn a vector into a table of one column, and leave a table as it is."""
    if not is_vector(X) or _is_dict(X):
        return X
    return sp.coo_array(X).reshape(-1, 1) if sp.issparse(X) else as_array(X)[:, np.newaxis]


def as_one_row(row: TableLike | Mapping[Hashable, object]) -> TableLike:
    """Turn a vector, Series or dict into a table of one row, and leave a table as it is."""
    if _is_dict(row):
        return pd.DataFrame([row])
    if _is_named_row(row):
        return pd.Series(row).to_frame().T
    if not is_vector(row):
        return row
    return sp.coo_array(row).reshape(1, -1) if sp.issparse(row) else as_array(row)[np.newaxis]


def read_side(side: SideLike | None, length: int) -> pd.DataFrame | None:
    """Copy the columns that only edits read, with their rows matched to X by position."""
    if side is None:
        return None
    if isinstance(side, Mapping):
        named = list(side.items())
    elif is_vector(side):
        named = [(getattr(side, "name", None) or 0, side)]
    else:
        named = list(pd.DataFrame(_cells(side)).items())
    columns = [as_series(values).reset_index(drop=True) for _, values in named]
    for column in columns:
        if len(column) != length:
            advice = " Cross-validation does not slice a dict, so pass side as a data frame."
            raise ValueError(
                f"Lengths differ: X has {length} rows and side has {len(column)}."
                + (advice if isinstance(side, Mapping) else "")
            )
    frame = pd.DataFrame(dict(enumerate(map(_typed, columns))), pd.RangeIndex(length), copy=True)
    return frame.set_axis([name for name, _ in named], axis=1)


def _typed(column: pd.Series) -> pd.Series:
    """Give numbers that are held as objects a numeric type, as they would get in X."""
    if column.dtype == object and infer_dtype(column, skipna=True) in NUMBERS:
        column = column.infer_objects()
        if column.dtype == object:
            return pd.Series(column.to_numpy(np.float64, na_value=np.nan))
    return column

"""Check a table of numbers, text or both, and turn it into a matrix."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.utils import check_array

# Differences of values up to this size, summed over millions of columns, do not overflow.
LARGEST_VALUE = 1e300
# The code of a category that the training rows lack. It matches none of theirs.
UNSEEN = -1

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TIME_KINDS = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "period"}


class Table:
    """A user's array, DataFrame or list of rows, whose errors name the column and the row."""

    def __init__(self, data: Any, min_rows: int = 1) -> None:
        self.labelled = isinstance(data, pd.DataFrame)
        if not self.labelled:
            data = _as_array(data, min_rows)
        elif len(data) < min_rows or not data.shape[1]:
            raise ValueError(f"The table has {len(data)} rows and {data.shape[1]} columns.")
        self.data = data
        self.index: pd.Index = data.index if self.labelled else pd.RangeIndex(len(data))
        self.names: list[Hashable] = list(data.columns if self.labelled else range(data.shape[1]))
        dtypes = set(data.dtypes) if self.labelled else {data.dtype}
        self.plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)

    @classmethod
    def stack(cls, tables: Sequence["Table"], names: Sequence[Hashable]) -> "Table":
        """Join tables end to end. A ``category`` column of any of them stays categorical."""
        frames = [pd.DataFrame(table.data).set_axis(range(len(names)), axis=1) for table in tables]
        if len({tuple(frame.dtypes) for frame in frames}) > 1 and not all(t.plain for t in tables):
            declared = {j for frame in frames for j in frame.select_dtypes("category")}
            joined = pd.concat([frame.astype(object) for frame in frames])
            joined = joined.astype(dict.fromkeys(declared, "category"))
        else:
            joined = pd.concat(frames)
        return cls(joined.set_axis(names, axis=1))

    def column(self, position: int) -> pd.Series:
        if self.labelled:
            return self.data.iloc[:, position]
        values = self.data[:, position]
        return pd.Series(values, dtype=object if values.dtype.kind in "OSUT" else None, copy=False)

    def place(self, row: int, position: int) -> str:
        return f"column {self.names[position]!r}, row {self.index[row]}"

    def categorical_columns(self) -> list[int]:
        """Find the columns that hold text or have the ``category`` type. Booleans are 0 and 1."""
        if self.plain:
            return []
        return [position for position in range(len(self.names)) if self._is_categorical(position)]

    def _is_categorical(self, position: int) -> bool:
        column = self.column(position)
        kind = types.infer_dtype(column, skipna=True)
        if kind in ("string", "bytes", "categorical"):
            return True
        # Among numbers, a stray "?" or "n/a" is a fault for `numbers` to report.
        could_be_numbers = kind in _NUMBER_KINDS | _TIME_KINDS
        return not (could_be_numbers or column.dropna().map(_is_number).any())

    def numbers(self, position: int) -> np.ndarray:
        """Give a column as floats, with NaN where a value is missing."""
        column = self.column(position)
        if types.infer_dtype(column, skipna=True) not in _NUMBER_KINDS:
            values = column.astype(object)
            strays = np.flatnonzero(values.notna() & ~values.map(_is_number).astype(bool))
            if len(strays):
                value = values.iloc[strays[0]]
                place = self.place(strays[0], position)
                if not isinstance(value, Hashable):
                    raise TypeError(
                        f"Each entry of the argument must be a string or a number, "
                        f"but {place} holds {value!r}."
                    )
                raise ValueError(
                    f"Expected a real number in {place}, but found {value!r}. Categories need "
                    f"metric='hamming' or 'gower', and a training column of only strings or of "
                    f"the 'category' type."
                )
        return column.to_numpy(dtype=np.float64, na_value=np.nan)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_)


def _as_array(data: Any, min_rows: int) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data.astype(object))
    if isinstance(data, Sequence) and np.asarray(data).dtype.kind in "SU":
        data = np.array(data, dtype=object)  # NumPy would turn the numbers beside text into text.
    return check_array(data, dtype=None, ensure_all_finite=False, ensure_min_samples=min_rows)


@dataclass(frozen=True)
class Encoding:
    """How tables become matrices: numbers stay, categories get codes, missing values are NaN."""

    categories: dict[int, pd.Index]
    allows_missing: bool

    @classmethod
    def learn(cls, table: Table, categorical: Sequence[int], allows_missing: bool) -> "Encoding":
        """Give a code to each value that the table has in its categorical columns."""
        seen = {j: _as_objects(table.column(j).unique()).dropna() for j in categorical}
        return cls(seen, allows_missing)

    def apply(self, table: Table) -> np.ndarray:
        """Give the table as a float matrix, which may share memory with it."""
        if table.plain and not self.categories:
            matrix = np.asarray(table.data)
            if matrix.dtype.kind != "f" or matrix.dtype.itemsize not in (4, 8):
                matrix = matrix.astype(np.float32 if matrix.dtype.itemsize < 4 else np.float64)
        else:
            matrix = np.array([self._column(table, j) for j in range(len(table.names))]).T
        self._check_values(matrix, table)
        return matrix

    def _column(self, table: Table, position: int) -> np.ndarray:
        if position not in self.categories:
            return table.numbers(position)
        own_codes, values = pd.factorize(table.column(position))
        known = self.categories[position].get_indexer(_as_objects(values))
        codes = np.append(np.where(known < 0, UNSEEN, known), np.nan)
        # float32 holds whole numbers exactly up to 2²⁴. pandas codes a missing value as -1.
        small = len(self.categories[position]) <= 2**24
        return codes.astype(np.float32 if small else np.float64)[own_codes]

    def _check_values(self, matrix: np.ndarray, table: Table) -> None:
        if largest_magnitude(matrix) <= LARGEST_VALUE:
            return
        too_large = np.abs(matrix) > np.float64(LARGEST_VALUE)
        if too_large.any():
            row, position = np.argwhere(too_large)[0]
            raise ValueError(
                f"Found {matrix[row, position]} in {table.place(row, position)}. "
                f"Values must be finite and at most {LARGEST_VALUE:g} in size."
            )
        if not self.allows_missing:
            row, position = np.argwhere(np.isnan(matrix))[0]
            raise ValueError(
                f"Found a missing value (NaN) in {table.place(row, position)}. "
                f"Fill it in, or use the Gower distance (metric='gower'), which skips it."
            )


def _as_objects(values: Any) -> pd.Index:
    """Hold values as Python objects, which compare by ``==`` whatever column they came from."""
    return pd.Index(pd.Series(values).astype(object), dtype=object, tupleize_cols=False)


def largest_magnitude(matrix: np.ndarray) -> float:
    """Give max |x| without copying the matrix, or NaN if it holds one."""
    return float(np.maximum(matrix.max(initial=0), -matrix.min(initial=0)))


def check_same_columns(table: Table, names: Sequence[Hashable], labelled: bool) -> None:
    """Refuse a table whose columns are not the given ones, in the given order."""
    if len(table.names) != len(names) or (labelled and table.labelled and table.names != names):
        raise ValueError(f"Expected the columns {list(names)}, but found {table.names}.")


def as_one_row(row: Any) -> Any:
    """Turn a vector into a table of one row, and leave a table as it is."""
    if isinstance(row, pd.Series):
        return row.to_frame().T
    if isinstance(row, dict):
        return pd.DataFrame([row])
    if np.ndim(row) != 1:
        return row
    return row[np.newaxis] if isinstance(row, np.ndarray) else [list(row)]

"""Read a file of any format into a `Sheet`: its cells under their header, indexed by line."""

import codecs
import csv
import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Self

import arff
import numpy as np
import pandas as pd
from pandas.io.common import get_handle
from sklearn.datasets import load_svmlight_file

from classicml.cli.request import COMPRESSED, PARQUET, WORKBOOKS, Dialect
from classicml.cli.terminal import counted, listed

# The separator and the header are sought in this many lines.
HEAD = 50
# The decimal mark is judged by ten times this many cells, and a column by this many different ones.
SAMPLE = 1000
# With more different cells than this, "5 kg" is a measurement; with fewer, "2nd" is a category.
FEW_LEVELS = 10
# Rows times columns, once each category has a column: 400 MB for each copy.
MOST_CELLS = 50_000_000
LIKE_A_NUMBER = re.compile(r"[('+\-−$€£¥ ]*[.,]?\d[\d.,' ]*(?:[eE][+-]?\d+)?[)$€£¥% -]*")
# A last mark that must be decimal, as it does not set off a thousand: 0,125 or 1.234,5.
DECIMAL_MARK = re.compile(r"(?![^\d.,]*[1-9]\d?\d?[.,]\d{3}\D*$)(?:[^.]*\.|[^,]*(,))\d[^.,]*")
MOST_BYTES = 500_000_000
# A label and index:value pairs. LIBSVM's files have no ending of their own.
LIBSVM_LINE = re.compile(rb"^[-+.\deE]+(?:[ \t]+(?:qid|\d+):[-+.\deE]+)+\s*(?:#.*)?$", re.MULTILINE)


def tidy(cell: str) -> str:
    """The cell without padding, and with one spelling for each accented letter."""
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def as_text(value: object, decimal: str | None = None) -> str:
    """A value of a typed format, as it would stand in a CSV file."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating | Decimal):
        return "" if value != value else str(value).removesuffix(".0").replace(".", decimal or ".")
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value)


def with_decimal_mark(dialect: Dialect, cells: pd.DataFrame) -> Dialect:
    """Settle the decimal mark, if some of these cells leave no doubt of it."""
    sample = map(as_text, cells.iloc[:: max(1, cells.size // (10 * SAMPLE))].to_numpy().ravel())
    found = {cell: DECIMAL_MARK.fullmatch(cell) for cell in filter(LIKE_A_NUMBER.fullmatch, sample)}
    marks = [match[1] or "." for match in found.values() if match]
    usual = max(".,", key=marks.count) if marks else None
    doubts = sum("," in cell and not match for cell, match in found.items())
    is_doubtful = usual == "," and len(marks) < min(doubts, FEW_LEVELS)  # They may be codes: 1,2.
    return replace(dialect, decimal=dialect.decimal or (None if is_doubtful else usual))


def require_room(cells: int, what: str, remedy: str) -> None:
    if cells > MOST_CELLS:
        raise ValueError(f"{what} has {cells:,} cells; the limit is {MOST_CELLS:,}. {remedy}")


@dataclass(frozen=True)
class Sheet:
    """``cells`` holds text, or a typed format's numbers and categories, indexed by line.

    ``header_line`` is 0 if no line is the header, and None if the format names its columns.
    A message about a cell advises only the options that start with one of ``options``.
    """

    path: Path
    cells: pd.DataFrame
    dialect: Dialect
    header_line: int | None = None
    is_libsvm: bool = False
    options: tuple[str, ...] = ("--",)

    def __post_init__(self) -> None:
        if self.cells.empty:
            raise ValueError(f"{self.path} has a header but no rows.")

    @classmethod
    def of_frame(cls, path: Path, frame: pd.DataFrame, dialect: Dialect) -> Self:
        """Take a typed format's table, whose rows are counted from 1."""
        for name in frame.select_dtypes(exclude=["integer", "floating", "category"]):
            frame[name] = frame[name].astype(object).map(lambda v: as_text(v, dialect.decimal))
        frame = frame.rename(columns=str).set_axis(range(1, len(frame) + 1))
        return cls(path, frame, dialect.of_typed_format())

    @classmethod
    def of_rows(cls, path: Path, rows: dict[int, tuple[str, ...]], dialect: Dialect) -> Self:
        """Take the cells of each line. Blank rows go, and so do titles, which are half empty."""
        rows = {line: cells for line, cells in rows.items() if any(map(str.strip, cells))}
        if not rows:
            raise ValueError(f"{path} is empty.")
        # The first cell always counts, as pandas leaves it blank above an index.
        filled = {k: 1 + sum(map(bool, map(str.strip, rows[k][1:]))) for k in islice(rows, HEAD)}
        first = next(line for line, count in filled.items() if 2 * count > max(filled.values()))
        header, header_line = rows[first], 0 if dialect.header is False else first
        width, named = len(header), max(j for j, cell in enumerate(header, 1) if cell.strip())
        rows = {line: cells for line, cells in rows.items() if line > header_line}
        for line, cells in rows.items():
            if len(cells) < named or "".join(cells[width:]).strip():
                raise ValueError(
                    f"{path}, line {line}, has {counted(len(cells), 'cell')}, but line {first} has "
                    f"{width}. Delete it if it is a note, quote any cell with {dialect.sep!r}, or "
                    "pass the right --sep. From R, save with row.names=FALSE."
                )
            if dialect.header is None and (cells[0].lstrip("\ufeff"), *cells[1:]) == header:
                raise ValueError(
                    f"{path}, line {line}, repeats the header on line {first}, as in joined files. "
                    "Delete it, or pass --no-header if both lines are data."
                )
            rows[line] = cells[:width] + ("",) * (width - len(cells))
        names = header if header_line else [f"column {j + 1}" for j in range(width)]
        frame = pd.DataFrame(list(rows.values()), list(rows), list(names), dtype=object)
        return cls(path, frame, with_decimal_mark(dialect, frame), header_line)

    @cached_property
    def names(self) -> list[str]:
        return [tidy(cell) or f"(column {j})" for j, cell in enumerate(self.cells.columns, 1)]

    @cached_property
    def _positions(self) -> dict[str, np.ndarray]:
        return pd.Series(self.names).groupby([name.casefold() for name in self.names]).indices

    def find(self, name: str) -> int | None:
        """Find a column by its exact name, or else without regard to case."""
        alike = list(self._positions.get(tidy(name).casefold(), ()))
        if len(found := [j for j in alike if self.names[j] == tidy(name)] or alike) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns {name!r}. Rename one.")
        return int(found[0]) if found else None

    def require_header(self, target: str) -> None:
        """Refuse a header in which the target's name, or else any, is a number or recurs."""
        if self.header_line and self.dialect.header is None:
            for j in range(len(self.names)) if (named := self.find(target)) is None else [named]:
                name, column = self.names[j], self.cells.iloc[:, j]
                if LIKE_A_NUMBER.fullmatch(name) or (column.name and column.eq(column.name).any()):
                    raise ValueError(
                        f"{self.path} seems to have no header: {name!r} on line {self.header_line} "
                        "is a number or recurs below. Pass --no-header and the --target's position "
                        "(-1 is the last), or --header if that line does name the columns."
                    )

    def position(self, name: str, or_number: bool = True) -> int:
        """Find a column by its name, or else by its number: 1 is the first, and -1 the last."""
        if (found := self.find(name)) is not None:
            return found
        if or_number and re.fullmatch(r"-?[1-9]\d*", name) and abs(int(name)) <= len(self.names):
            return (int(name) - (int(name) > 0)) % len(self.names)
        known = listed(map(repr, self.names), most=100)
        if self.header_line and (below := self.cells[:HEAD].eq(name).any(axis=1)).any():
            known += f". If line {below.idxmax()} is the header, delete the titles above it"
        raise ValueError(f"{self.path} has no column {name!r}. Its columns are {known}.")


def read_sheet(path: Path, dialect: Dialect) -> Sheet:
    """Read a file in the format that its name gives. Any other name is LIBSVM or delimited text."""
    ending = Path(path.stem if path.suffix.lower() in COMPRESSED else path).suffix.lower()
    if ending in PARQUET and not find_spec("pyarrow"):
        raise ValueError(f'{path} needs the extra ".[parquet]", or `pip install pyarrow`.')
    read = dict.fromkeys(WORKBOOKS, _workbook) | dict.fromkeys(PARQUET, _parquet) | {".arff": _arff}
    path.stat()  # A missing file is not a damaged one.
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            content = opened.handle.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise ValueError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB. Take a part.")
        if content.startswith(codecs.BOM_UTF8):
            dialect = replace(dialect, encoding="utf-8-sig")
        plain = _libsvm if LIBSVM_LINE.search(content[:100_000]) else _delimited
        return read.get(ending, plain)(path, io.BytesIO(content), dialect)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {dialect.encoding} text. Pass its --encoding, such as cp1252 or "
            "utf-16, or give it the ending of its format, such as .xlsx."
        ) from None
    except Exception as error:  # Each library has its own errors for a damaged file.
        if isinstance(error, MemoryError) or str(error).startswith((f"{path} ", f"{path},")):
            raise
        raise ValueError(f"{path} cannot be read: {error}") from None


def _delimited(path: Path, content: io.BytesIO, dialect: Dialect) -> Sheet:
    """Read with `csv`, as pandas gives no line numbers and pads a short row without a word."""
    lines, rows, last = io.TextIOWrapper(content, dialect.encoding), {}, 0
    if "\0" in "".join(head := list(islice(lines, HEAD))):
        raise UnicodeError
    if head and dialect.sep != ":" and LIBSVM_LINE.match(f"0 {head[0]}".encode()):
        raise ValueError(f"{path} has LIBSVM rows without labels. Start each with one, such as 0.")
    lines.seek(0)
    try:
        sep = dialect.sep or _separator(head)
        reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True)
        for cells in reader:
            joined = (reader.line_num - last - 1) * (len(cells) - 1)
            may_be_prose = sep == "," and len(cells) == 2  # It can have a comma on each line.
            if joined > 2 and "".join(cells).count(sep) == joined and not may_be_prose:
                raise csv.Error(f"a quoted cell takes in whole rows, up to line {reader.line_num}")
            rows[last + 1], last = tuple(cells), reader.line_num
    except csv.Error as error:
        raise ValueError(f"{path}, line {last + 1}: {error}. Check its quotation marks.") from None
    return Sheet.of_rows(path, rows, replace(dialect, sep=sep))


def _separator(head: list[str]) -> str:
    """The mark that splits the most lines alike. Commas lose a tie, as they may be decimal."""

    def lines_alike(sep: str) -> int:
        widths = map(len, csv.reader(head, delimiter=sep, skipinitialspace=True))
        return max(Counter(width for width in widths if width > 1).values(), default=0)

    return sep if lines_alike(sep := max("\t;,|", key=lines_alike)) else " "


def _workbook(path: Path, content: io.BytesIO, dialect: Dialect) -> Sheet:
    """Read the named sheet, or else the first that holds more than a title."""
    sheets = [dialect.sheet] if dialect.sheet else None
    as_they_are = {"header": None, "dtype": object, "na_filter": False}
    book = pd.read_excel(content, sheets, engine="calamine", **as_they_are)
    grid = max(book.values(), key=lambda grid: min(len(grid), grid.ne("").any().sum()) > 1)
    grid = grid.loc[:, grid.ne("").any() | (dialect.header is False)]  # Positions must then hold.
    # Numbers that are stored as text may have decimal commas, and the others must then match.
    dialect = with_decimal_mark(dialect, grid).of_typed_format()
    rows = grid.map(as_text, decimal=dialect.decimal).itertuples(index=False, name=None)
    return Sheet.of_rows(path, dict(enumerate(rows, start=1)), dialect)


def _parquet(path: Path, content: io.BytesIO, dialect: Dialect) -> Sheet:
    frame = pd.read_parquet(content)
    return Sheet.of_frame(path, frame.reset_index(drop=not any(frame.index.names)), dialect)


def _arff(path: Path, content: io.BytesIO, dialect: Dialect) -> Sheet:
    found = arff.load(io.TextIOWrapper(content, dialect.encoding))
    frame = pd.DataFrame(found["data"], columns=[name for name, _ in found["attributes"]])
    nominal = {name: "category" for name, kind in found["attributes"] if isinstance(kind, list)}
    return Sheet.of_frame(path, frame.astype(nominal), dialect)


def _libsvm(path: Path, content: io.BytesIO, dialect: Dialect) -> Sheet:
    X, labels = load_svmlight_file(content, zero_based=True)
    require_room(X.shape[0] * X.shape[1], f"{path} as a table", "Fit it from Python, sparse.")
    frame = pd.DataFrame(X.toarray()).iloc[:, X.getnnz(axis=0) > 0]
    frame.insert(0, "label", labels)
    return replace(Sheet.of_frame(path, frame, dialect), is_libsvm=True)

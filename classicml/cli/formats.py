"""From a file to a `Sheet`, by one library call for each format."""

import codecs
import csv
import io
import re
from collections import Counter
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import arff
import pandas as pd
from pandas.io.common import get_handle
from sklearn.datasets import load_svmlight_file

from classicml.cli.request import COMPRESSED, PARQUET, WORKBOOKS, Dialect
from classicml.cli.sheet import HEAD, Sheet, as_text, require_room

MOST_BYTES = 500_000_000
# A label and index:value pairs. LIBSVM's files have no ending of their own.
LIBSVM_LINE = re.compile(rb"^[-+.\deE]+(?:[ \t]+(?:qid|\d+):[-+.\deE]+)+\s*(?:#.*)?$", re.MULTILINE)


def read_sheet(path: Path, dialect: Dialect) -> Sheet:
    """Read a file in the format that its name gives. Any other name is LIBSVM or delimited text."""
    ending = Path(path.stem if path.suffix.lower() in COMPRESSED else path).suffix.lower()
    if ending in PARQUET and not find_spec("pyarrow"):
        raise ValueError(f'{path} needs the extra ".[parquet]", or `pip install pyarrow`.')
    read = dict.fromkeys(WORKBOOKS, _workbook) | dict.fromkeys(PARQUET, _parquet) | {".arff": _arff}
    path.stat()  # A missing file is not a damaged one.
    try:
        content = _unpacked(path)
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


def _unpacked(path: Path) -> bytes:
    if path.stat().st_size <= MOST_BYTES:
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            if len(content := opened.handle.read(MOST_BYTES + 1)) <= MOST_BYTES:
                return content
    raise ValueError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB. Use fewer rows.")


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
            rows[last + 1], last = tuple(cells), reader.line_num
    except csv.Error as error:
        raise ValueError(f"{path}, line {last + 1}: {error}. Check its quotation marks.") from None
    return Sheet.of_rows(path, rows, replace(dialect, sep=sep)).with_decimal_mark()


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
    grids = [grid.loc[:, grid.ne("").any()] for grid in book.values()]
    grid = max(grids, key=lambda grid: min(grid.shape) > 1)

    def spelt(decimal: str | None) -> Sheet:
        text = grid.map(as_text, decimal=decimal).itertuples(index=False, name=None)
        marks = replace(dialect, decimal=decimal).of_typed_format()
        return Sheet.of_rows(path, dict(enumerate(text, start=1)), marks)

    # Numbers that are stored as text may have decimal commas, and the others must then match.
    sheet = spelt(dialect.decimal).with_decimal_mark()
    return spelt(",") if sheet.dialect.decimal == "," else sheet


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

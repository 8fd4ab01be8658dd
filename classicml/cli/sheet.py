"""A CSV file as columns of cells, with the line on which each row starts."""

import csv
import io
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from classicml.cli.request import Dialect
from classicml.cli.terminal import counted, listed

MOST_BYTES = 500_000_000
# The header is sought among this many rows, and the columns of text among this many.
HEADER_ROWS, SAMPLE_ROWS = 50, 1000
# What stands for a missing value among numbers. Among categories, each is a category.
NO_NUMBER = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "?")
BYTE_ORDER_MARK = "\ufeff"


def tidy(cell: str) -> str:
    """The cell without padding, and with one spelling for each accented letter."""
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def folded(cell: str) -> str:
    return tidy(cell).casefold()


class Sheet:
    """The rows under the header, which is the row that holds one of the ``expected`` names."""

    def __init__(self, path: Path, dialect: Dialect, expected: Sequence[str]) -> None:
        self.path, self.dialect = path, dialect
        text = _read_text(path, dialect.encoding)
        self.has_byte_order_mark = text.startswith(BYTE_ORDER_MARK)
        self._content = text.removeprefix(BYTE_ORDER_MARK).encode()
        self.header_line, self._header_end, self.header = self._find_header(expected)
        self.names = [tidy(cell) or f"(column {j + 1})" for j, cell in enumerate(self.header)]
        self._filled, self.lines, self._width = self._check_rows()
        self._key = [j for j, name in enumerate(self.names) if folded(name) == folded(expected[0])]

    def _rows(self) -> Iterator[tuple[int, int, list[str]]]:
        """Each row's first line, last line and cells."""
        lines = io.TextIOWrapper(io.BytesIO(self._content), "utf-8")
        reader = csv.reader(lines, delimiter=self.dialect.sep, skipinitialspace=True, strict=True)
        last = 0
        try:
            for cells in reader:
                yield last + 1, (last := reader.line_num), cells
        except csv.Error as error:
            raise ValueError(
                f"{self.path}, line {last + 1}: {error}. Check its quotation marks, and that the "
                f"cells are separated by {self.dialect.sep!r} (see --sep)."
            ) from None

    def _find_header(self, expected: Sequence[str]) -> tuple[int, int, list[str]]:
        """Rows above the header must be far emptier than it, as titles are."""
        wanted, fullest = set(map(folded, expected)), list[str]()
        for first, last, cells in islice(self._rows(), HEADER_ROWS):
            filled = [tidy(cell) for cell in cells if cell.strip()]
            if len(fullest) <= max(1, len(filled) // 2):
                if wanted.intersection(map(folded, filled)):
                    return first, last, cells
                fullest = max(fullest, filled, key=len)
        if not fullest:
            raise ValueError(f"{self.path} is empty.")
        for line in self._content[:100_000].decode(errors="ignore").splitlines()[:HEADER_ROWS]:
            for sep in sorted(set(",;\t|") - {self.dialect.sep}):
                if sep in line and wanted & {folded(c.strip('"')) for c in line.split(sep)}:
                    option = "tab" if sep == "\t" else repr(sep)
                    raise ValueError(f"{self.path} has {sep!r} between cells. Pass --sep {option}.")
        raise self._no_column(expected[0], fullest)

    def _check_rows(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Mark the rows that are not blank, and give their lines and the most cells in any.

        pandas would pad a short row, and so put its values under the wrong names.
        """
        named = max(j for j, cell in enumerate(self.header, start=1) if cell.strip())
        lines, width = [], len(self.header)
        for line, _, cells in self._rows():
            if line <= self._header_end:
                continue
            filled = any(map(str.strip, cells))
            if len(cells) != len(self.header):
                if filled and (len(cells) < named or "".join(cells[len(self.header) :]).strip()):
                    raise ValueError(
                        f"{self.path}, line {line}, has {counted(len(cells), 'cell')}, but the "
                        f"header on line {self.header_line} has {len(self.header)}. Delete it if "
                        f"it is a note, and quote any cell that holds {self.dialect.sep!r}."
                    )
                width = max(width, len(cells))
            lines.append(line * filled)
        if not any(lines):
            raise ValueError(f"{self.path} has a header but no rows.")
        starts = np.array(lines)
        return starts > 0, starts[starts > 0], width

    def _read(self, **settings: Any) -> pd.DataFrame:
        # A first row as wide as any tells pandas the width, whatever the blank rows hold.
        body = self._content.split(b"\n", self._header_end)[-1]
        positions = self.dialect.sep.join(map(str, range(self._width)))
        frame = pd.read_csv(
            io.BytesIO(positions.encode() + b"\n" + body),
            sep=self.dialect.sep,
            decimal=self.dialect.decimal,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            low_memory=False,
            **settings,
        ).rename(columns=int)
        return frame if self._filled.all() else frame[self._filled[: len(frame)]]

    @cached_property
    def _columns(self) -> tuple[dict[int, np.ndarray], pd.DataFrame]:
        """The columns that pandas reads as numbers, which is far faster, and some as text."""
        sample = self._read(nrows=SAMPLE_ROWS, na_values=NO_NUMBER)
        texts = {j for j, dtype in sample.dtypes.items() if dtype.kind not in "if"} | {*self._key}
        marks = {str(j): NO_NUMBER for j in sample if j not in texts}
        frame = self._read(dtype={str(j): str for j in texts}, na_values=marks)
        numbers = {j: c.to_numpy(float) for j, c in frame.items() if c.dtype.kind in "if"}
        return numbers, frame[sorted(texts)]

    def plain_numbers(self, position: int) -> np.ndarray | None:
        """The column, if it holds only numbers in their usual spelling and missing values."""
        return self._columns[0].get(position)

    def text(self, position: int) -> pd.Series:
        """The column's cells as they are written."""
        texts = self._columns[1]
        if position not in texts:
            texts = self._read(usecols=[position], dtype=str)
        return texts[position].fillna("")

    @cached_property
    def head(self) -> np.ndarray:
        """The cells of the first rows as they are written."""
        return self._read(nrows=SAMPLE_ROWS, dtype=object, na_filter=False).to_numpy()

    def rows(self) -> Iterator[list[str]]:
        """The cells of each row as they are written, as many as the header has."""
        body = (cells for line, _, cells in self._rows() if line > self._header_end)
        for cells in compress(body, self._filled):
            yield (cells + [""] * (len(self.header) - len(cells)))[: len(self.header)]

    def position(self, name: str) -> int:
        """Find a column by its exact name, or else without regard to case."""
        for spell in (tidy, folded):
            found = self._spellings[spell].get(spell(name), [])
            if len(found) > 1:
                raise ValueError(f"{self.path} has {len(found)} columns {name!r}. Rename one.")
            if found:
                return found[0]
        raise self._no_column(name, self.names)

    @cached_property
    def _spellings(self) -> dict[Any, dict[str, list[int]]]:
        found: dict[Any, dict[str, list[int]]] = {tidy: {}, folded: {}}
        for spell, positions in found.items():
            for j, name in enumerate(self.names):
                positions.setdefault(spell(name), []).append(j)
        return found

    def _no_column(self, name: str, names: Sequence[str]) -> ValueError:
        known = listed(map(repr, names), most=100)
        return ValueError(f"{self.path} has no column {name!r}. Its columns are {known}.")

    def place(self, row: int, position: int) -> str:
        return f"{self.path}, line {self.lines[row]}, column {self.names[position]!r}"


def _read_text(path: Path, encoding: str) -> str:
    advice = "Pass its --encoding, such as cp1252 or utf-16, or save it as a UTF-8 CSV file."
    too_large = ValueError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB. Use fewer rows.")
    if path.stat().st_size > MOST_BYTES:
        raise too_large
    try:
        with path.open(encoding=encoding) as file:
            text = file.read(MOST_BYTES + 1)  # A pipe has no size to check beforehand.
    except UnicodeError:
        raise ValueError(f"{path} is not {encoding} text. {advice}") from None
    if "\0" in text:
        raise ValueError(f"{path} holds zero bytes, so it is not {encoding} text. {advice}")
    if len(text) > MOST_BYTES:
        raise too_large
    return text

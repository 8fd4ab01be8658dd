"""One column's cells as numbers or as categories, or an error that names the odd cell."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from classicml.cli.sheet import FEW_LEVELS, LIKE_A_NUMBER, SAMPLE, Sheet, as_text, tidy
from classicml.cli.terminal import listed
from formulations.core.inputs import LARGEST_VALUE

# What stands for a missing value among numbers. Among categories, each is a category.
NO_NUMBER = {"", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "?"}
UNIT = re.compile("[$€£¥%]")
LIKE_A_MEASUREMENT = re.compile(rf"(?:[A-Z]{{3}} |[<>~])?{LIKE_A_NUMBER.pattern}[^\d ]{{0,8}}")
_THOUSANDS = r"[1-9]\d?\d?([,' ])(?:\d{3}\1)*\d{3}"
NUMBER = re.compile(rf"[+-]?(?=\.?\d)(?:{_THOUSANDS}|\d*)(\.\d*)?(e[+-]?\d+)?")
SWAPPED_MARKS = str.maketrans(".,", ",.")
# How a boolean or a number is spelt once a typed format has lost the file's own spelling.
VALUE = re.compile(r"(?i:true|false)|-?(0|[1-9]\d*)(\.\d*[1-9])?")


def loosely(category: str) -> str:
    """What is left of a category without its case, its letters' width, idle zeros or a last "."."""
    text = unicodedata.normalize("NFKC", category).casefold()
    return re.sub(r"^\+?0*(?=\d)|(?<=.)\.0*$|(\.\d*[1-9])0+$", r"\1", text)


class Cells:
    """One column of a sheet. The work is done once for each different cell."""

    def __init__(self, sheet: Sheet, position: int) -> None:
        self.sheet, self.name, self.dialect = sheet, sheet.names[position], sheet.dialect
        self.column, self.quoted = sheet.cells.iloc[:, position], shlex.quote(self.name)
        self.is_typed, is_text = self.column.dtype.kind in "iuf", self.column.dtype == object
        # Text holds no NaN, and the search for one is slow.
        self.codes, self.distinct = pd.factorize(np.asarray(self.column), use_na_sentinel=is_text)
        counts = np.bincount(self.codes)
        self.recurs = counts[self.codes] > 1
        # The first different cells that are not missing, with the rows that hold each.
        first = zip(self._tidied(slice(SAMPLE)), counts[:SAMPLE].tolist(), strict=True)
        self.sample = {cell: count for cell, count in first if cell not in NO_NUMBER}
        # The currency or per-cent sign that most of them carry, if any.
        units = Counter(UNIT.findall("".join(self.sample)))
        self.unit = next((unit for unit in units if 2 * units[unit] > len(self.sample)), "")

    def _tidied(self, which: np.ndarray | slice) -> list[str]:
        """Some of the different cells, with a missing one as the empty string."""
        cells = (tidy(as_text(value)) for value in self.distinct[which])
        return ["" if cell in self.dialect.missing else cell for cell in cells]

    def fault(self, is_faulty: np.ndarray, message: str, *remedies: str) -> ValueError:
        """An error at the first of the marked rows, with those remedies that the user has."""
        where = f"{self.sheet.path}, line {self.column.index[is_faulty.argmax()]}"
        offered = ", or ".join(each for each in remedies if each.startswith(self.sheet.options))
        advice = f" Or pass {offered}." if offered else ""
        return ValueError(f"{where}, column {self.name!r}: {message}{advice}")

    def mostly(self, pattern: re.Pattern[str]) -> bool:
        """Whether half of the rows match, or half of the different cells."""
        hits = [self.sample[cell] for cell in filter(pattern.fullmatch, self.sample)]
        rows = sum(self.sample.values())
        return bool(hits) and (2 * len(hits) >= len(self.sample) or 2 * sum(hits) >= rows)

    def are_numbers(self) -> bool:
        """Whether the column is meant to hold numbers, even if some cells cannot be read."""
        pattern = LIKE_A_MEASUREMENT if len(self.sample) > FEW_LEVELS else LIKE_A_NUMBER
        return self.is_typed or (self.column.dtype != "category" and self.mostly(pattern))

    @cached_property
    def plain(self) -> np.ndarray:
        """Each different cell as a number, if it has no unit, grouping or doubtful mark."""
        cells = self.distinct
        if not self.is_typed and self.dialect.point != ".":
            comma = "." if self.dialect.point else "?"
            cells = [as_text(cell).replace(".", "?").replace(",", comma) for cell in cells]
        return np.asarray(pd.to_numeric(cells, errors="coerce"), float)

    def readable(self, unit: str) -> np.ndarray:
        """Each different cell as a number with this unit, or else as NaN."""
        values = np.full(len(self.distinct), np.nan) if unit else self.plain.copy()
        rest = np.flatnonzero(np.isnan(values))
        values[rest] = [self._parse(cell, unit) for cell in self._tidied(rest)]
        return values

    def numbers(self, unit: str) -> np.ndarray:
        """The numbers, which must all carry this unit, with NaN where one is missing."""
        rest = np.flatnonzero(np.isnan(values := self.readable(unit)))
        if (odd := rest[[cell not in NO_NUMBER for cell in self._tidied(rest)]]).size:
            raise self.fault(self.codes == odd[0], *self._advice(self._tidied(odd), unit))
        if (huge := np.abs(values) > LARGEST_VALUE).any():
            raise self.fault(huge[self.codes], f"numbers must be finite, up to {LARGEST_VALUE:g}.")
        values[np.isin(values, [self._parse(mark, "") for mark in self.dialect.missing])] = np.nan
        return values[self.codes]

    def _parse(self, cell: str, unit: str) -> float:
        """Read a number with its unit and marks. While a mark is in doubt, that is NaN."""
        bare = re.sub(f" ?{re.escape(unit)} ?", "", cell, count=1) if unit else cell
        bare = bare.translate(SWAPPED_MARKS) if self.dialect.point == "," else bare
        doubtful = "" if self.dialect.decimal else "," if self.dialect.point else ".,"
        found = NUMBER.fullmatch(bare.replace("−", "-").lower())
        is_clear = unit in cell and set(doubtful).isdisjoint(bare)
        return float(found[0].replace(found[1] or "", "")) if found and is_clear else np.nan

    def _advice(self, odd: list[str], unit: str) -> list[str]:
        cell, others = odd[0], f" (nor {listed(map(repr, odd[1:]), most=3)})" * (len(odd) > 1)
        sign, option = f"the sign {unit}" if unit else "no unit", ""
        fix = f"Use {sign}, the decimal mark {self.dialect.point or '.'!r} and any minus sign first"
        if not LIKE_A_NUMBER.fullmatch(cell):
            fix, option = "Correct it", f"--missing={shlex.quote(cell)} if the value is unknown"
        elif not self.dialect.decimal and re.search(r"[.,]\d", cell):
            fix, option = "Its mark is ambiguous. Remove a mark of thousands", "--decimal MARK"
        otherwise = f"--categorical {self.quoted} if the column holds categories"
        return [f"{cell!r} is not a plain number{others}. {fix}.", option, otherwise]

    def categories(self, exact: bool = False, known: Sequence[str] = ()) -> pd.Categorical:
        """The tidied cells, in sorted categories. A missing one is the empty string.

        Unless ``exact``, each has one spelling: the ``known`` one, or else the commonest.
        A number or a boolean takes the known one unasked, so that 1 is 01 and True is TRUE.
        """
        found = pd.Categorical(self._tidied(slice(None)))[self.codes]
        if exact and not self.dialect.merge_spellings:
            return found
        usual = {loosely(level): level for level in reversed(known)}
        spelling, rivals = {level: level for level in known}, Counter(map(loosely, known))
        for level in found.value_counts().sort_values(ascending=False, kind="stable").index:
            alike = spelling.setdefault(level, usual.setdefault(key := loosely(level), level))
            if self.is_typed and rivals[key] > 1:
                raise self.fault(found == level, f"{level} is several categories. Give it as text.")
            is_same = self.dialect.merge_spellings or (rivals[key] == 1 and VALUE.fullmatch(level))
            if alike != level and not is_same:
                message = f"{level!r} looks like {alike!r}. Correct it."
                remedies = "--merge-spellings if they are the same", f"--categorical {self.quoted}"
                raise self.fault(found == level, message, *remedies)
        return pd.Categorical([spelling[level] for level in found.categories])[found.codes]

"""One column's cells as numbers or as categories, or an error that names the odd cell."""

import re
import shlex
import unicodedata
from collections import Counter
from functools import cached_property

import numpy as np
import pandas as pd

from classicml.cli.sheet import NO_NUMBER, Sheet, tidy
from classicml.cli.terminal import listed

# Squares of values up to this size do not overflow when a column is standardised.
LARGEST_VALUE = 1e100
# A column is judged by at most this many of its different cells.
SAMPLE = 1000
# With more different cells than this, "5 kg" is a measurement; with fewer, "2nd" is a category.
FEW_LEVELS = 10
CODE = re.compile(r"^0\d{3,}$", re.MULTILINE)
UNIT = re.compile("[$€£¥%]")
_DIGITS = r"[(<>~'+\-−$€£¥ ]*[.,]?\d[\d.,' ]*(?:[eE][+-]?\d+)?[)$€£¥% -]*"
LIKE_A_NUMBER = re.compile(_DIGITS)
LIKE_A_MEASUREMENT = re.compile(rf"(?:[A-Z]{{3}} )?{_DIGITS}[^\d ]{{0,8}}")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
LIKE_A_DATE = re.compile(
    rf"(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d\d?[ -]{_MONTH}[ -]\d+|{_MONTH} \d\d?, \d+|\d\d?:\d\d)"
    r"(?:[ T:].*)?"
)


class WrongMarks(ValueError):
    """The numbers have another decimal or thousands mark, which is a matter of the whole file."""


def loosely(category: str) -> str:
    """What is left of a category without its case, its letters' width and a last "." or ".0"."""
    return re.sub(r"(?<=.)\.0*$", "", unicodedata.normalize("NFKC", category).casefold())


class Cells:
    """The chosen rows of one column. The work is done once for each different cell."""

    def __init__(self, sheet: Sheet, position: int, rows: np.ndarray) -> None:
        self.sheet, self.position, self.rows = sheet, position, rows
        self.name, self.dialect = sheet.names[position], sheet.dialect
        self._plain = sheet.plain_numbers(position)

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, list[str]]:
        """Each row's place in a list of tidied cells, in which a missing one is empty."""
        codes, written = pd.factorize(self.sheet.text(self.position).iloc[self.rows])
        missing = set(map(tidy, self.dialect.missing))
        return codes, ["" if cell in missing else cell for cell in map(tidy, written.tolist())]

    def _first_place(self, cell: str) -> str:
        codes, cells = self._distinct
        return self.sheet.place(self.rows[np.argmax(codes == cells.index(cell))], self.position)

    def _mostly(self, pattern: re.Pattern[str]) -> bool:
        """Whether half of the rows match, or half of the different cells."""
        codes, cells = self._distinct
        counts = zip(cells[:SAMPLE], np.bincount(codes), strict=False)
        found = [(bool(pattern.fullmatch(cell)), n) for cell, n in counts if cell not in NO_NUMBER]
        matches, weights = np.transpose(found or [(False, 1)])
        return max(matches.mean(), np.average(matches, weights=weights)) >= 0.5

    def are_dates(self) -> bool:
        return self._plain is None and self._mostly(LIKE_A_DATE)

    def are_numbers(self) -> bool:
        """Whether the column is meant to hold numbers, even if some cells cannot be read."""
        if self._plain is not None:
            return True
        many = len(self._distinct[1]) > FEW_LEVELS
        return self._mostly(LIKE_A_MEASUREMENT if many else LIKE_A_NUMBER)

    def require_no_codes(self) -> None:
        """Refuse digits such as 01234, which are more often a postcode than an amount."""
        if code := CODE.search("\n".join(self.sheet.head[:, self.position])):
            name = shlex.quote(self.name)
            raise ValueError(
                f"Column {self.name!r} holds {code[0]!r}, whose leading zero suggests a code. Pass "
                f"--categorical {name}, --ignore {name}, or --numeric {name} if it is an amount."
            )

    def unit(self) -> str:
        """The currency or per-cent sign that most of the numbers carry, if any."""
        if self._plain is not None:
            return ""
        cells = (cell for cell in self._distinct[1] if LIKE_A_NUMBER.fullmatch(cell))
        units = Counter("".join(UNIT.findall(cell))[:1] for cell in cells)
        return units.most_common(1)[0][0] if units else ""

    def numbers(self, unit: str) -> np.ndarray:
        """The numbers, which must all carry this unit, with NaN where one is missing."""
        if self._plain is not None and not unit:
            values = self._plain[self.rows]
        else:
            codes, cells = self._distinct
            parsed = [np.nan if cell in NO_NUMBER else self._parse(cell, unit) for cell in cells]
            if odd := [cell for cell, value in zip(cells, parsed, strict=True) if value is None]:
                raise self._not_numbers(odd, unit)
            values = np.array(parsed)[codes]
        if (huge := np.abs(values) > LARGEST_VALUE).any():
            place = self.sheet.place(self.rows[huge.argmax()], self.position)
            raise ValueError(
                f"{place}: numbers must be finite and at most {LARGEST_VALUE:g} in size."
            )
        marks = [self._parse(mark, "") for mark in self.dialect.missing]
        return np.where(np.isin(values, [m for m in marks if m is not None]), np.nan, values)

    @cached_property
    def _spelling(self) -> re.Pattern[str]:
        point, group = re.escape(self.dialect.decimal), self.dialect.thousands
        whole = rf"[1-9]\d?\d?(?:{re.escape(group)}\d{{3}})+|\d+" if group else r"\d+"
        return re.compile(rf"[+-]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?")

    def _parse(self, cell: str, unit: str) -> float | None:
        bare = re.sub(f" ?{re.escape(unit)} ?", "", cell, count=1) if unit else cell
        bare = bare.replace("−", "-")
        if unit not in cell or not self._spelling.fullmatch(bare):
            return None
        return float(bare.replace(self.dialect.thousands or "", "").replace(",", "."))

    def _not_numbers(self, odd: list[str], unit: str) -> ValueError:
        cell, name = odd[0], shlex.quote(self.name)
        fault = f"{self._first_place(cell)}: {cell!r} is not a plain number"
        if not LIKE_A_NUMBER.fullmatch(cell):
            remedy = f"Correct it, or pass --missing={shlex.quote(cell)} if the value is unknown"
        elif "".join(UNIT.findall(cell)) != unit:
            remedy = f"The column's numbers should have {f'the sign {unit}' if unit else 'no unit'}"
        elif set(cell) & set("(<>~") or cell.endswith("-"):
            remedy = "Write it in digits, after a minus sign if it is negative"
        else:
            return WrongMarks(
                f"{fault} with the decimal mark {self.dialect.decimal!r}. Pass the file's "
                f"--decimal and --thousands marks, correct the cell, or pass --categorical {name}."
            )
        others = f" (nor {listed(map(repr, odd[1:]), most=3)})" if odd[1:] else ""
        return ValueError(
            f"{fault}{others}. {remedy}. If the column is not numeric, pass --categorical {name} "
            f"or --ignore {name}."
        )

    def categories(self) -> pd.Categorical:
        """The tidied cells, in sorted categories. A missing one is the empty string."""
        codes, cells = self._distinct
        positions, levels = pd.factorize(np.array(cells, object), sort=True)
        return pd.Categorical.from_codes(positions[codes], pd.Index(levels, dtype=object))

    def in_one_spelling(self, merge: bool) -> pd.Categorical:
        """The categories, each in one spelling, such as Yes for yes. The commonest wins."""
        found, spellings = self.categories(), dict[str, str]()
        for level in found.value_counts().sort_values(ascending=False, kind="stable").index:
            if (usual := spellings.setdefault(loosely(level), level)) != level and not merge:
                raise ValueError(
                    f"{self._first_place(level)}: {level!r} looks like {usual!r}. "
                    f"Pass --merge-spellings if they are the same, or --categorical "
                    f"{shlex.quote(self.name)} if not."
                )
        if len(spellings) == len(found.categories):
            return found
        return pd.Categorical(found.map(lambda level: spellings[loosely(level)]))

"""Decide which columns are features, and of what kind, and read new rows in the same way."""

import re
import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd

from classicml.cli.cells import FEW_LEVELS, Cells, WrongMarks, loosely
from classicml.cli.request import Roles
from classicml.cli.sheet import Sheet

IDENTIFIER_WORDS = {"id", "uuid", "guid", "identifier"}
# Last words that name an identifier only if no value repeats. pandas writes "Unnamed: 0".
COUNTER_WORDS = {"index", "idx", "row", "rownames", "no", "nr", "number", "key", "code", "unnamed"}
# A table this short has all-different values by chance.
FEW_ROWS = 4
# One run reports the faults of up to this many columns.
MOST_FAULTS = 10
# The code of a category that the training rows lack.
UNSEEN = -1


@dataclass(frozen=True)
class Column:
    """How a column is read. A categorical one has ``levels``, and a dropped one a ``reason``."""

    name: str
    kind: str
    missing: int = 0
    unit: str = ""
    levels: tuple[str, ...] = ()
    reason: str = ""


def declared_kinds(sheet: Sheet, roles: Roles) -> dict[int, str]:
    """The kind that the user gave to each column that they named."""
    named = {"dropped": roles.ignore, "numeric": roles.numeric, "categorical": roles.categorical}
    kinds: dict[int, str] = {}
    for kind, names in named.items():
        for name in names:
            if kinds.setdefault(sheet.position(name), kind) != kind:
                raise ValueError(f"Give {name!r} only one of --ignore, --numeric, --categorical.")
    return kinds


def read_features(
    sheet: Sheet, roles: Roles, rows: np.ndarray
) -> tuple[list[Column], pd.DataFrame]:
    """Describe every column but the target, and give those that are kept.

    Categories are coded by their place in the column's ``levels``.
    """
    kinds, target = declared_kinds(sheet, roles), sheet.position(roles.target)
    columns, values, faults = [], {}, list[ValueError]()
    for position, name in enumerate(sheet.names):
        if position == target:
            continue
        cells = Cells(sheet, position, rows)
        try:
            column, kept = _read(cells, kinds.get(position), roles.merge_spellings)
        except ValueError as fault:
            if not (type(fault) is WrongMarks and WrongMarks in map(type, faults)):
                faults.append(fault)
            continue
        columns.append(column)
        if kept is not None:
            values[sheet.names[sheet.position(name)]] = kept
    if faults:
        raise ExceptionGroup("Some columns cannot be read.", faults[:MOST_FAULTS])
    if not values:
        reasons = "; ".join(
            f"{column.name!r} is dropped: {column.reason}" for column in columns[:5]
        )
        raise ValueError(f"No column is left to predict from. {reasons}")
    return columns, pd.DataFrame(values)


def _read(cells: Cells, kind: str | None, merge_spellings: bool) -> tuple[Column, object]:
    name, words = cells.name, _words(cells.name)

    def dropped(reason: str) -> tuple[Column, None]:
        return Column(name, "dropped", reason=reason), None

    if kind == "dropped":
        return dropped("--ignore")
    if kind is None and IDENTIFIER_WORDS & {words[0], words[-1]}:
        return dropped("named like an identifier (--numeric or --categorical keeps it)")
    if kind is None and cells.are_dates():
        return dropped("dates or times (--categorical keeps them)")

    if kind == "numeric" or (kind is None and cells.are_numbers()):
        numbers = cells.numbers(unit := cells.unit())
        known = numbers[~np.isnan(numbers)]
        if not len(known) or known.min() == known.max():
            return dropped("one value only" if len(known) else "empty")
        if kind is None and _is_counter(name, known):
            return dropped("numbers the rows, like an identifier (--numeric keeps it)")
        if kind is None:
            cells.require_no_codes()
        return Column(name, "numeric", len(numbers) - len(known), unit), numbers

    found = cells.categories()
    distinct, filled = np.sum(found.categories != ""), int(np.sum(found != ""))
    if kind is None and (distinct == filled > FEW_ROWS or distinct > max(FEW_LEVELS, filled / 2)):
        return dropped("mostly unique text, like an identifier (--categorical keeps it)")
    if kind is None or merge_spellings:
        found = cells.in_one_spelling(merge_spellings)
    if len(found.categories) == 1:
        return dropped("one value only" if filled else "empty")
    column = Column(name, "categorical", len(found) - filled, levels=tuple(found.categories))
    return column, pd.Categorical(found.codes)


def _words(name: str) -> list[str]:
    """Split "PassengerId", "row_no" and the like. A header without a name is "unnamed"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"^(\(column \d+\)|#)$", "unnamed", name))
    return re.findall(r"[^\W\d_]+", spaced.casefold()) or [""]


def _is_counter(name: str, values: np.ndarray) -> bool:
    """Whether whole numbers that never repeat are named as a counter. Refuse a doubtful case."""
    if (values != values.round()).any() or not pd.Index(values).is_unique:
        return False
    last = _words(name)[-1]
    rises = np.ptp(values) == len(values) - 1 or (np.diff(values) > 0).all()
    if last in COUNTER_WORDS or (last.endswith("id") and rises):
        return True
    if len(values) > FEW_LEVELS and (rises or last.endswith("id")):
        raise ValueError(
            f"Column {name!r} runs from {values.min():.0f} to {values.max():.0f} without a "
            f"repeat, as an identifier does. Pass --ignore {shlex.quote(name)} if it is one, or "
            f"--numeric {shlex.quote(name)} if it is a measurement."
        )
    return False


def read_new_rows(sheet: Sheet, columns: list[Column], merge_spellings: bool) -> pd.DataFrame:
    """Give the kept columns of another file, coded as the training rows are."""
    values = {}
    for column in columns:
        cells = Cells(sheet, sheet.position(column.name), np.arange(len(sheet.lines)))
        if column.kind == "numeric":
            values[column.name] = cells.numbers(column.unit)
            continue
        found = cells.categories()
        codes = np.array(
            [_code(column, level, merge_spellings, sheet) for level in found.categories]
        )
        values[column.name] = pd.Categorical(codes[found.codes])
    return pd.DataFrame(values)


def _code(column: Column, level: str, merge_spellings: bool, sheet: Sheet) -> int:
    if level in column.levels:
        return column.levels.index(level)
    alike = [k for k, known in enumerate(column.levels) if loosely(known) == loosely(level)]
    if alike and not merge_spellings:
        raise ValueError(
            f"{sheet.path}, column {column.name!r}: {level!r} looks like the training rows' "
            f"{column.levels[alike[0]]!r}. Pass --merge-spellings if they are the same."
        )
    return alike[0] if alike else UNSEEN

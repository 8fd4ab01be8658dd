"""Decide what each column of the training file holds, and whether it is used."""

import re

import numpy as np
import pandas as pd

from classicml.cli.cells import FEW_LEVELS, Cells
from classicml.cli.recipe import Column
from classicml.cli.sheet import Sheet

# A first or last word that names an identifier, once "PassengerId" is split into words.
IDENTIFIER = re.compile(r"^(id|uuid|guid|identifier)\b|\b(id|uuid|guid|identifier)$")
# Names of an identifier only if no value repeats. pandas writes "Unnamed: 0".
COUNTER = re.compile(r"(row ?)?(index|idx|number|names|code)|unnamed|#|(.* )?(row|no|nr|key)")
CODE = re.compile(r"0\d{3,}")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
LIKE_A_DATE = re.compile(
    rf"(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d\d?[ -]{_MONTH}[ -]\d+|{_MONTH} \d\d?, \d+|\d\d?:\d\d)"
    r"(?:[ T:].*)?"
)
# A table this short has all-different values by chance.
FEW_ROWS = 4
# Whole numbers with more different values than this are amounts, not classes.
MOST_NUMBERED_CLASSES = 20
# One run reports the faults of up to this many columns.
MOST_FAULTS = 10


def read_target(cells: Cells, kind: str | None) -> tuple[Column, np.ndarray]:
    """The target, with each row's amount or its place among the classes, or else NaN."""
    if kind == "dropped":
        raise ValueError(f"{cells.name!r} is the target, so it cannot be ignored.")
    if kind == "numeric" or (not kind and cells.are_numbers()):
        known = ~np.isnan(y := cells.numbers(cells.unit()))
        values, first, codes = np.unique(y[known], return_index=True, return_inverse=True)
        few = len(values) <= min(MOST_NUMBERED_CLASSES, len(codes) / 2) and not (values % 1).any()
        if kind or not (len(values) <= 2 or few):
            return Column(cells.name, "target"), y
        classes = cells.categories(exact=True)[known][first]
    else:
        known = (found := cells.categories(exact=bool(kind))) != ""
        (codes, classes), y = pd.factorize(found[known], sort=True), np.full(len(found), np.nan)
    y[known] = codes
    return Column(cells.name, "target", levels=tuple(classes)), y


def read_features(
    sheet: Sheet, kinds: dict[int, str], target: Column
) -> tuple[tuple[Column, ...], pd.DataFrame]:
    """Describe every column, and give the values of those that are kept."""
    columns, values, faults = [], {}, []
    for position, name in enumerate(sheet.names):
        kind = kinds.get(position, "numeric" if sheet.is_libsvm else None)
        try:
            found = (target, None) if name == target.name else _read(Cells(sheet, position), kind)
        except ValueError as fault:
            faults.append(fault)
            continue
        if isinstance(found, str):
            columns.append(Column(name, "dropped", reason=found))
        else:
            sheet.find(name)  # Refuses two columns of one name.
            columns.append(found[0])
            values[name] = found[1]
    del values[target.name]
    if faults:
        raise ExceptionGroup("Some columns cannot be read.", faults[:MOST_FAULTS])
    if not values:
        reasons = [f"{c.name!r} is dropped: {c.reason}." for c in columns if c.reason]
        raise ValueError(f"No column is left to predict from. {' '.join(reasons[:5])}")
    return tuple(columns), pd.DataFrame(values, sheet.cells.index)


def _read(cells: Cells, kind: str | None) -> tuple[Column, object] | str:
    """The column and its values, or the reason to drop it. A given ``kind`` is not questioned."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cells.name if cells.column.name else "unnamed")
    words = " ".join(re.findall(r"[^\W\d_]+|#", spaced.casefold()))
    if kind == "dropped":
        return "--ignore"
    if not kind and IDENTIFIER.search(words):
        return "named like an identifier (--numeric or --categorical keeps it)"
    if not kind and cells.mostly(LIKE_A_DATE):
        return "dates or times (--categorical keeps them)"

    if kind == "numeric" or (not kind and cells.are_numbers()):
        numbers = cells.numbers(unit := cells.unit())
        known = numbers[~np.isnan(numbers)]
        if not len(known) or known.min() == known.max():
            return "one value only" if len(known) else "empty"
        is_numbering = not kind and not (known % 1).any() and pd.Index(known).is_unique
        counts_rows = is_numbering and np.ptp(known) == len(known) - 1 >= FEW_LEVELS
        if (is_numbering and COUNTER.fullmatch(words)) or (counts_rows and "ID" in cells.name):
            return "numbers the rows, like an identifier (--numeric keeps it)"
        if counts_rows or (not kind and any(map(CODE.fullmatch, cells.sample))):
            sign, name = "counts the rows" if counts_rows else "has leading zeros", cells.quoted
            raise ValueError(
                f"Column {cells.name!r} {sign}, as a code does. Pass --ignore {name} or "
                f"--categorical {name}, or --numeric {name} if it is a measurement."
            )
        return Column(cells.name, "numeric", len(numbers) - len(known), unit), numbers

    found = cells.categories(exact=True)
    distinct, filled = np.sum(found.categories != ""), int(np.sum(found != ""))
    if not kind and (distinct == filled > FEW_ROWS or distinct > max(FEW_LEVELS, filled / 2)):
        return "text that rarely repeats, and free text is not used (--categorical keeps it)"
    if len((found := cells.categories(exact=bool(kind))).categories) == 1:
        return "one value only" if filled else "empty"
    return Column(cells.name, "categorical", len(found) - filled, "", (*found.categories,)), found

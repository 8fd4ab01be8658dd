"""The column to predict: classes, or numbers for a regression."""

import shlex
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from classicml.cli.cells import Cells
from classicml.cli.columns import declared_kinds
from classicml.cli.request import Method, Roles
from classicml.cli.sheet import Sheet
from classicml.cli.terminal import counted

# Whole numbers with more different values than this are amounts, not classes.
MOST_NUMBERED_CLASSES = 20
# A margin classifier solves a program for each pair of classes.
MOST_CLASSES = 50


@dataclass(frozen=True)
class Target:
    """The target of each row that has one. ``rows`` holds their positions in the sheet.

    Classes are coded by their place in ``classes``, which is empty for a regression.
    """

    name: str
    y: np.ndarray
    rows: np.ndarray
    classes: list[str]

    def counts(self, rows: Any = slice(None)) -> dict[str, int]:
        counts = np.bincount(self.y[rows], minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))


def read_target(sheet: Sheet, roles: Roles, method: Method) -> Target:
    position = sheet.position(roles.target)
    kind = declared_kinds(sheet, roles).get(position)
    cells = Cells(sheet, position, np.arange(len(sheet.lines)))
    if kind == "dropped":
        raise ValueError(f"{cells.name!r} is the target, so it cannot be ignored.")
    if kind == "numeric" or (kind is None and cells.are_numbers()):
        target = _from_numbers(cells, amounts=kind == "numeric")
    else:
        found = cells.categories() if kind and not roles.merge_spellings else None
        found = cells.in_one_spelling(roles.merge_spellings) if found is None else found
        rows = np.flatnonzero(found != "")
        found = found[rows].remove_unused_categories()
        target = Target(cells.name, found.codes.astype(int), rows, found.categories.tolist())
    _check(target, sheet, method, trusted=kind is not None)
    return target


def _from_numbers(cells: Cells, amounts: bool) -> Target:
    """Two values are classes, and so are a few whole numbers that repeat."""
    numbers = cells.numbers(cells.unit())
    rows = np.flatnonzero(~np.isnan(numbers))
    values, first, codes = np.unique(numbers[rows], return_index=True, return_inverse=True)
    few = len(values) <= min(MOST_NUMBERED_CLASSES, len(rows) / 2) and not (values % 1).any()
    if amounts or not (len(values) <= 2 or few):
        return Target(cells.name, numbers[rows], rows, [])
    return Target(cells.name, codes, rows, cells.categories()[rows[first]].tolist())


def _check(target: Target, sheet: Sheet, method: Method, trusted: bool) -> None:
    name, count, quoted = target.name, len(target.classes), shlex.quote(target.name)
    if len(pd.unique(target.y)) < 2:
        found = "only one value" if len(target.y) else "no values"
        raise ValueError(f"The target {name!r} has {found}; two or more are needed.")
    if method.model != "knn" and not count:
        raise ValueError(
            f"The target {name!r} holds amounts, and {method.model} only classifies. Use knn for "
            f"a regression, or pass --categorical {quoted} if the numbers are classes."
        )
    if method.model != "knn" and count > MOST_CLASSES:
        raise ValueError(
            f"The target {name!r} has {count:,} classes; the limit for {method.model} is "
            f"{MOST_CLASSES}. Use knn, or check that this is the right column."
        )
    if not (count and method.folds):
        return
    sizes = np.bincount(target.y)
    if (lone := np.flatnonzero(sizes[target.y] == 1)).size and not (trusted and sum(sizes > 1) > 1):
        label, row = target.classes[target.y[lone[0]]], target.rows[lone[0]]
        raise ValueError(
            f"{sheet.place(row, sheet.position(name))}: no other row has the class {label!r} "
            f"({counted(len(lone), 'such row')} in all), so it cannot be cross-validated. Correct "
            f"it, drop it with --missing={shlex.quote(label)}, or pass --folds 0."
        )

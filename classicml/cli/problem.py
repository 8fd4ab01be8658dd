"""What is to be learnt from a file: its target, the columns that are used, and the estimator."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import typer
from sklearn.pipeline import Pipeline

from classicml.cli.cells import Cells
from classicml.cli.prepared import Column, Preparation, Recipe
from classicml.cli.request import Dialect, Method, Setting
from classicml.cli.sheet import FEW_LEVELS, Sheet
from classicml.cli.totals import total_lines

# A margin classifier solves a program for each pair of classes.
MOST_CLASSES = 50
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


@dataclass(frozen=True)
class Problem:
    """``X`` is indexed by line, and ``y`` holds amounts or places among the ``classes``."""

    recipe: Recipe
    X: pd.DataFrame
    y: np.ndarray
    classes: tuple[str, ...]
    method: Method
    lines_left_out: dict[str, list[int]]

    def pipeline(self) -> Pipeline:
        """The preparation of the columns, and then the estimator."""
        model = self.method.model
        prepare = Preparation(self.recipe, self.method.scale, "auto" if model.name == "knn" else "")
        return Pipeline([("prepare", prepare), ("model", model.estimator(bool(self.classes)))])


def parameters(setting: Setting) -> Setting:
    """A setting as a pipeline's parameters. A distance decides how the columns are prepared."""
    shared = {"prepare__metric": setting["metric"]} if "metric" in setting else {}
    return shared | {f"model__{name}": value for name, value in setting.items()}


def read_problem(sheet: Sheet, dialect: Dialect, method: Method) -> Problem:
    """Find the target and the features. New files will be read by the user's own ``dialect``."""
    if not (target := method.target or "label" * sheet.is_libsvm):
        raise typer.BadParameter("name the column to predict.", param_hint="--target")
    sheet.require_header(target)
    position, kinds = sheet.position(target), dict[int, str]()
    for name, kind in method.kinds:
        if kinds.setdefault(sheet.position(name), kind) != kind:
            raise ValueError(f"Give {name!r} only one of --ignore, --numeric, --categorical.")
    table = _columns(sheet)
    totals = [] if sheet.is_libsvm else total_lines(table, table[position], kinds)
    cells = _columns(sheet, totals)[position] if totals else table[position]
    usual = "numeric" if not method.model.classifier and cells.are_numbers() else None
    column, y = read_target(cells, kinds.get(position, usual))
    _check_target(cells, y, classes := column.levels, method, trusted=position in kinds)
    blank, y = cells.column.index[np.isnan(y)].tolist(), y[~np.isnan(y)]
    table = _columns(sheet, totals + blank) if totals or blank else table
    columns, X = read_features(table, kinds, column)
    sep = dialect.sep or (sheet.dialect.sep if X.shape[1] == 1 else None)  # One column shows none.
    recipe = Recipe(columns, replace(dialect, sep=sep, sheet=None))
    left_out = {"lines_without_target": blank, "total_lines": totals}
    return Problem(recipe, X, y.astype(int if classes else float), classes, method, left_out)


def _columns(sheet: Sheet, without: list[int] | None = None) -> list[Cells]:
    sheet = replace(sheet, cells=sheet.cells.drop(without)) if without else sheet
    return [Cells(sheet, position) for position in range(len(sheet.names))]


def _check_target(
    cells: Cells, y: np.ndarray, classes: tuple[str, ...], method: Method, trusted: bool
) -> None:
    target, model, sizes = f"The target {cells.name!r}", method.model, pd.Series(y).value_counts()
    if len(sizes) < 2:
        raise ValueError(f"{target} has {'only one value' if len(sizes) else 'no values'}.")
    if not (classes or model.regressor):
        raise ValueError(
            f"{target} holds amounts, and {model.name} only classifies. Use knn or svr for a "
            f"regression, or pass --categorical {cells.quoted} if the numbers are classes."
        )
    if classes and not model.classifier:
        raise ValueError(f"{target} holds classes, and {model.name} predicts amounts. Use svm.")
    if len(classes) > MOST_CLASSES and model.name != "knn":
        limit = f"the limit for {model.name} is {MOST_CLASSES}"
        raise ValueError(f"{target} has {len(classes):,} classes; {limit}. Use knn.")
    lone = np.isin(y, sizes.index[sizes == 1])
    if classes and method.folds and lone.any() and not (trusted and sum(sizes > 1) > 1):
        label = classes[int(y[lone][0])]
        remedy = f"Correct it, drop it with --missing={label!r}, or pass --folds 0."
        raise cells.fault(lone, f"one row of {label!r} is too few to cross-validate. {remedy}")


def read_target(cells: Cells, kind: str | None) -> tuple[Column, np.ndarray]:
    """The target, with each row's amount or its place among the classes, or else NaN."""
    if kind == "dropped":
        raise ValueError(f"{cells.name!r} is the target, so it cannot be ignored.")
    if kind == "numeric" or (not kind and cells.are_numbers()):
        known = ~np.isnan(y := cells.numbers(cells.unit))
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
    table: list[Cells], kinds: dict[int, str], target: Column
) -> tuple[tuple[Column, ...], pd.DataFrame]:
    """Describe every column, and give the values of those that are kept."""
    columns, values = [], {}
    for position, cells in enumerate(table):
        kind = kinds.get(position, "numeric" if cells.sheet.is_libsvm else None)
        if cells.name == target.name:
            columns.append(target)
        elif isinstance(found := _read(cells, kind), str):
            columns.append(Column(cells.name, "dropped", reason=found))
        else:
            cells.sheet.find(cells.name)  # Refuses two columns of one name.
            columns.append(found[0])
            values[cells.name] = found[1]
    if not values:
        reasons = [f"{c.name!r} is dropped: {c.reason}." for c in columns if c.reason]
        raise ValueError(f"No column is left to predict from. {' '.join(reasons[:5])}")
    return tuple(columns), pd.DataFrame(values, table[0].column.index)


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
        numbers = cells.numbers(cells.unit)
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
        return Column(cells.name, "numeric", len(numbers) - len(known), cells.unit), numbers

    found = cells.categories(exact=True)
    distinct, filled = np.sum(found.categories != ""), int(np.sum(found != ""))
    if not kind and (distinct == filled > FEW_ROWS or distinct > max(FEW_LEVELS, filled / 2)):
        return "text that rarely repeats, and free text is not used (--categorical keeps it)"
    if len((found := cells.categories(exact=bool(kind))).categories) == 1:
        return "one value only" if filled else "empty"
    return Column(cells.name, "categorical", len(found) - filled, "", (*found.categories,)), found

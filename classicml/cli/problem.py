"""What is to be learnt from a file: its observations, their target, and the estimator for them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import typer
from sklearn.pipeline import Pipeline

import classicml as cm
from classicml.cli.cells import Cells
from classicml.cli.columns import read_features, read_target
from classicml.cli.prepared import Preparation
from classicml.cli.recipe import Recipe
from classicml.cli.request import Dialect, Method
from classicml.cli.sheet import Sheet
from classicml.cli.totals import total_lines
from classicml.neighbours.encoding import choose_metric
from formulations.core.reader import InputTable

Setting = dict[str, Any]

# A margin classifier solves a program for each pair of classes.
MOST_CLASSES = 50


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
        model, prepare = self.method.model, Preparation(self.recipe, self.method.scale)
        estimator = getattr(cm, model.classifier if self.classes else model.regressor)()
        return Pipeline([("prepare", prepare), ("model", estimator)])

    def parameters(self, setting: Setting) -> Setting:
        """A setting as the pipeline's parameters. A distance decides how columns are prepared."""
        parameters = {f"model__{name}": value for name, value in setting.items()}
        if not self.method.model.has_neighbours:
            return parameters
        metric = setting.get("metric", "auto")
        metric = self._usual_metric if metric == "auto" else metric
        return parameters | {"model__metric": metric, "prepare__metric": metric}

    @cached_property
    def _usual_metric(self) -> str:
        return choose_metric(InputTable(self.X[:1]))


def read_problem(sheet: Sheet, dialect: Dialect, method: Method) -> Problem:
    """Find the target and the features. New files will be read by the user's own ``dialect``."""
    if not (target := method.target or "label" * sheet.is_libsvm):
        raise typer.BadParameter("name the column to predict.", param_hint="--target")
    sheet.require_header(target)
    position, kinds = sheet.position(target), dict[int, str]()
    for name, kind in method.kinds:
        if kinds.setdefault(sheet.position(name), kind) != kind:
            raise ValueError(f"Give {name!r} only one of --ignore, --numeric, --categorical.")
    totals = [] if sheet.is_libsvm else total_lines(sheet, position)
    cells = Cells(sheet := replace(sheet, cells=sheet.cells.drop(totals)), position)
    usual = "numeric" if not method.model.classifier and cells.are_numbers() else None
    column, y = read_target(cells, kinds.get(position, usual))
    _check_target(cells, y, column.levels, method, trusted=position in kinds)
    known = ~np.isnan(y)
    left_out = {"lines_without_target": sheet.cells.index[~known].tolist(), "total_lines": totals}
    columns, X = read_features(replace(sheet, cells=sheet.cells[known]), kinds, column)
    sep = dialect.sep or (sheet.dialect.sep if X.shape[1] == 1 else None)  # One column shows none.
    recipe, classes = Recipe(columns, replace(dialect, sep=sep, sheet=None)), column.levels
    return Problem(recipe, X, y[known].astype(int if classes else float), classes, method, left_out)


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
    if len(classes) > MOST_CLASSES and not model.has_neighbours:
        limit = f"the limit for {model.name} is {MOST_CLASSES}"
        raise ValueError(f"{target} has {len(classes):,} classes; {limit}. Use knn.")
    lone = np.isin(y, sizes.index[sizes == 1])
    if classes and method.folds and lone.any() and not (trusted and sum(sizes > 1) > 1):
        label = classes[int(y[lone][0])]
        remedy = f"Correct it, drop it with --missing={label!r}, or pass --folds 0."
        raise cells.fault(lone, f"one row of {label!r} is too few to cross-validate. {remedy}")

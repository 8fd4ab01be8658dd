"""Estimators behind the column handling of a `Recipe`: while they are tuned, and once saved."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from classicml.cli.cells import NO_NUMBER
from classicml.cli.recipe import Recipe
from classicml.cli.report import gaps
from classicml.cli.sheet import Sheet
from formulations.core.reader import InputTable, TableLike

# These distances take categories as they are. Gower's also scales, and skips missing numbers.
OWN_STEPS = {"gower": ("range", "match"), "hamming": ("impute", "match")}


class Preparation(TransformerMixin, BaseEstimator):
    """The first step of a pipeline: it learns the recipe from the rows that it is fitted to."""

    def __init__(self, recipe: Recipe, scale: bool, metric: str = "") -> None:
        self.recipe, self.scale, self.metric = recipe, scale, metric

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        usual = ("impute", *["standardise"] * self.scale, "encode")
        self.recipe_ = self.recipe.fitted(X, OWN_STEPS.get(self.metric, usual))
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame | np.ndarray:
        return self.recipe_.transform(X)


@dataclass(frozen=True)
class FileModel:
    """What `classicml.load` makes of a file from ``classicml fit --save``.

    The ``estimator`` takes the output of the ``recipe``, and knows the classes by their positions.
    """

    recipe: Recipe
    estimator: BaseEstimator

    def predict(self, X: TableLike) -> np.ndarray:
        """The class of each row as the training file spells it, or a regression's number.

        X is a data frame with that file's columns, in any order. A warning counts its missing
        numbers and unseen categories.
        """
        if (table := InputTable(X)).names is None:
            raise ValueError("This model finds its columns by name, so X must be a data frame.")
        sheet = Sheet.of_frame(Path("X"), table.data.copy(), self.recipe.dialect)
        rows = self.recipe.features(replace(sheet, options=()))
        for column in self.recipe.of_kind("categorical"):
            lost = (NO_NUMBER - {"", "?", "na"} | {"None"}).intersection(column.levels)
            if lost and table.column(sheet.position(column.name)).isna().any():
                raise ValueError(
                    f"Column {column.name!r} has a missing value, which may be its category "
                    f"{min(lost)!r}. Read the file with keep_default_na=False, or fill in ''."
                )
        if found := gaps(self.recipe.gaps(sheet, rows)):
            warnings.warn(found.strip(), stacklevel=2)
        y = self.estimator.predict(self.recipe.transform(rows))
        classes = self.recipe.of_kind("target")[0].levels
        return np.array(classes, dtype=object)[y] if classes else y

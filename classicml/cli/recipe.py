"""The handling of a file's columns, as plain data that can be stored and applied to another."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from classicml.cli.cells import Cells
from classicml.cli.formats import read_sheet
from classicml.cli.request import Dialect
from classicml.cli.sheet import Sheet, require_room


@dataclass(frozen=True)
class Column:
    """One column, whose ``kind`` is numeric, categorical, dropped (for a ``reason``) or target.

    ``levels`` are its categories or classes. ``mean`` stands in for a missing number.
    """

    name: str
    kind: str
    missing: int = 0
    unit: str = ""
    levels: tuple[str, ...] = ()
    reason: str = ""
    mean: float = 0.0
    deviation: float = 1.0


@dataclass(frozen=True)
class Recipe:
    """Every column of the training file, how new files are written, and what is done to features.

    ``steps`` may hold impute, standardise and encode. Any other is left to the distance.
    """

    columns: tuple[Column, ...]
    dialect: Dialect
    steps: tuple[str, ...] = ()

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self  # It never changes, and cross-validation clones it for every setting.

    def of_kind(self, *kinds: str) -> list[Column]:
        return [column for column in self.columns if column.kind in kinds]

    def fitted(self, X: pd.DataFrame, steps: tuple[str, ...]) -> Self:
        """Learn the means, the standard deviations and the categories from these rows alone."""

        def learn(column: Column) -> Column:
            if column.kind == "categorical":
                return replace(column, levels=tuple(sorted(X[column.name].unique())))
            if column.kind != "numeric" or np.isnan(values := X[column.name].to_numpy()).all():
                return column
            known = values[~np.isnan(values)]  # The others get the mean, and so deviate by 0.
            deviation = known.std() * (len(known) / len(X)) ** 0.5 if np.ptp(known) else 0
            return replace(column, mean=float(known.mean()), deviation=float(deviation or 1))

        return replace(self, columns=tuple(map(learn, self.columns)), steps=steps)

    def read(self, path: Path) -> tuple[Sheet, pd.DataFrame]:
        """Another file, and its features as numbers and categories."""
        sheet, features = read_sheet(path, self.dialect), self.of_kind("numeric", "categorical")
        if sheet.is_libsvm:  # An index that never occurs is a column of zeros.
            names = list(dict.fromkeys(sheet.names + [column.name for column in features]))
            sheet = replace(sheet, cells=sheet.cells.reindex(columns=names, fill_value=0))
        if sheet.header_line == 0:
            names = [column.name for column in self.columns]
            if len(names) != len(sheet.names):
                names.remove(self.of_kind("target")[0].name)
            if len(names) != len(sheet.names):
                raise ValueError(f"{path} has {len(sheet.names)} columns, not {len(names)}.")
            sheet = replace(sheet, cells=sheet.cells.set_axis(names, axis=1))
        return sheet, self.features(sheet)

    def features(self, sheet: Sheet) -> pd.DataFrame:
        """The features among a sheet's columns, as numbers and categories."""

        def values(column: Column) -> object:
            cells = Cells(sheet, sheet.position(column.name, or_number=False))
            if column.kind == "numeric":
                return cells.numbers(column.unit)
            return cells.categories(known=column.levels)

        return pd.DataFrame({c.name: values(c) for c in self.of_kind("numeric", "categorical")})

    def transform(self, X: pd.DataFrame) -> pd.DataFrame | np.ndarray:
        """The features as the estimator takes them. Once encoded, the numbers come first."""
        if "impute" not in self.steps:
            return X
        numeric, categorical = self.of_kind("numeric"), self.of_kind("categorical")
        if "encode" not in self.steps:
            return X.fillna({column.name: column.mean for column in numeric})
        width = len(numeric) + sum(len(column.levels) for column in categorical)
        require_room(len(X) * width, "The encoded table", "Use fewer rows or categories.")
        numbers, means = X[[c.name for c in numeric]].to_numpy(float), [c.mean for c in numeric]
        numbers = np.where(np.isnan(numbers), means, numbers)
        if "standardise" in self.steps:
            numbers = (numbers - means) / [column.deviation for column in numeric]
        indicators = [X[c.name] == level for c in categorical for level in c.levels]
        return np.column_stack([numbers, *indicators])

    @classmethod
    def from_json(cls, plain: dict[str, Any]) -> Self:
        columns = (Column(**each | {"levels": (*each["levels"],)}) for each in plain["columns"])
        return cls(tuple(columns), Dialect(**plain["dialect"]), tuple(plain["steps"]))

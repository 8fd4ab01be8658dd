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

# The options that can mend a cell of a new file. A column's kind is settled by then.
OPTIONS = ("--missing", "--merge-spellings", "--decimal")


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

    def read(self, cells: Cells) -> np.ndarray | pd.Categorical:
        """New cells as values of this column, in which 27% and 0.27 are the same number."""
        if self.kind == "categorical":
            return cells.categories(known=self.levels)
        if cells.sample and {self.unit, unit := cells.unit()} == {"%", ""}:
            given = cells.numbers(unit)
            values = given / 100 if unit else given * 100
            # A bare 27 may stand for 27% too, so the training rows must bear the reading out.
            off, off_as_given = (abs(pd.Series(v).mean() - self.mean) for v in (values, given))
            if off <= 3 * self.deviation and (self.unit or off_as_given > 3 * self.deviation):
                return values
        return cells.numbers(self.unit)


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
        sheet = replace(read_sheet(path, self.dialect), options=OPTIONS)
        if sheet.is_libsvm:  # An index that never occurs is a column of zeros.
            old = [column.name for column in self.columns if column.name.isdecimal()]
            starts_at_0, new = "0" in old, sheet.names[1:]
            is_one_up = new[-1:] == [str(max(map(int, old), default=0) + 1)]
            if old and starts_at_0 != ("0" in new) and (is_one_up or not starts_at_0):
                ours = f"{int(starts_at_0)}, but the training file from {int(not starts_at_0)}"
                raise ValueError(f"{path} numbers its indices from {ours}. Number them alike.")
            names = list(dict.fromkeys(sheet.names + old))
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
        used = self.of_kind("numeric", "categorical")
        cells = (Cells(sheet, sheet.position(column.name, or_number=False)) for column in used)
        return pd.DataFrame({c.name: c.read(each) for c, each in zip(used, cells, strict=True)})

    def gaps(self, sheet: Sheet, X: pd.DataFrame) -> dict[str, Any]:
        """Where a new sheet and its features X give the model nothing to go on."""
        unseen = {c.name: (~X[c.name].isin(c.levels)).sum() for c in self.of_kind("categorical")}
        counts = {"missing": X.isna().sum(), "unseen": pd.Series(unseen)}
        known = {column.name for column in self.columns}
        unknown = [name for name in sheet.names[1:] if sheet.is_libsvm and name not in known]
        return {key: n[n > 0].to_dict() for key, n in counts.items()} | {"new_indices": unknown}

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

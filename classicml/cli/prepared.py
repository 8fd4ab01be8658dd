"""The handling of a file's columns, as plain data that can be stored, and a model behind it."""

import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from classicml.cli.cells import NO_NUMBER, Cells
from classicml.cli.report import Facts, gaps
from classicml.cli.request import Dialect
from classicml.cli.sheet import LIKE_A_NUMBER, Sheet, as_text, read_sheet, require_room
from classicml.neighbours.encoding import choose_metric
from formulations.core.reader import InputTable, TableLike

# The options that can mend a cell of a new file. A column's kind is settled by then.
OPTIONS = ("--missing", "--merge-spellings", "--decimal")
# These distances take categories as they are. Gower's also scales, and skips missing numbers.
OWN_STEPS = {"gower": ("range", "match"), "hamming": ("impute", "match")}
# What a spreadsheet would evaluate, unless an apostrophe goes before it.
FORMULA = re.compile(rf"(?!{LIKE_A_NUMBER.pattern}\Z)\s*[=+\-@]+[^=+\-@]")
# Enough digits for any measurement, and few enough to hide the rounding of a mean.
DIGITS = 12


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
        """New cells as this column's values. They may lack its sign, unless 27 could mean 27%."""
        if self.kind == "categorical":
            return cells.categories(known=self.levels)
        return cells.numbers(self.unit if cells.unit or self.unit == "%" else "")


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

    @property
    def target(self) -> Column:
        return self.of_kind("target")[0]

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

    def read(self, path: Path, dialect: Dialect | None = None) -> tuple[Sheet, pd.DataFrame]:
        """Another file, and its features as numbers and categories."""
        sheet = replace(read_sheet(path, dialect or self.dialect), options=OPTIONS)
        if sheet.is_libsvm:  # An index that never occurs is a column of zeros.
            old = [column.name for column in self.columns if column.name.isdecimal()]
            if old and ("0" in old) != ("0" in sheet.names):
                raise ValueError(
                    f"{path} seems to number its indices from {int('0' in old)}, but the training "
                    "file does not. Renumber one, or if both count from 0, give each a 0:0."
                )
            names = list(dict.fromkeys(sheet.names + old))
            sheet = replace(sheet, cells=sheet.cells.reindex(columns=names, fill_value=0))
        if sheet.header_line == 0:
            has_target = len(sheet.names) == len(self.columns)
            names = [c.name for c in self.columns if has_target or c.kind != "target"]
            if len(names) != len(sheet.names):
                raise ValueError(f"{path} has {len(sheet.names)} columns, not {len(names)}.")
            may_be_stray = has_target and names[-1] != self.target.name  # From a last comma.
            if may_be_stray and sheet.cells.iloc[:, -1].eq("").all():
                raise ValueError(f"{path} ends in an empty column. Delete it, or fill it with NA.")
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


class Preparation(TransformerMixin, BaseEstimator):
    """The first step of a pipeline: it learns the recipe from the rows that it is fitted to."""

    def __init__(self, recipe: Recipe, scale: bool, metric: str = "") -> None:
        self.recipe, self.scale, self.metric = recipe, scale, metric

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        usual = ("impute", *["standardise"] * self.scale, "encode")
        metric = choose_metric(InputTable(X[:1])) if self.metric == "auto" else self.metric
        self.recipe_ = self.recipe.fitted(X, OWN_STEPS.get(metric, usual))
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
        return self._answers(rows)

    def _answers(self, X: pd.DataFrame) -> np.ndarray:
        y, classes = self.estimator.predict(self.recipe.transform(X)), self.recipe.target.levels
        if y.ndim > 1:
            raise ValueError("The model has several targets. Predict with it in Python.")
        return np.array(classes, dtype=object)[y] if classes else y

    def as_csv(self, sheet: Sheet, X: pd.DataFrame, path: Path) -> tuple[bytes, Facts]:
        """New rows as they were written, with the predictions from their features X, and a report.

        An empty column with the target's name is filled. One that holds values is kept.
        """
        dialect, name, y = sheet.dialect, self.recipe.target.name, self._answers(X)
        table = sheet.cells.astype(object).map(as_text, decimal=dialect.decimal)
        while (at := sheet.find(name)) is not None and "".join(table.iloc[:, at]).strip():
            name += "_predicted"
        answers = (float(f"{value:.{DIGITS}g}") for value in y) if y.dtype.kind == "f" else y
        column = name if at is None else table.columns[at]
        table[column] = [as_text(answer, dialect.decimal) for answer in answers]
        lines = np.vstack([table.columns, table])[sheet.header_line == 0 :]
        grid = pd.DataFrame(lines, dtype=object)
        safe = grid.map(lambda cell: f"'{cell}" if FORMULA.match(cell) else cell)
        text = safe.to_csv(sep=dialect.sep, header=False, index=False, lineterminator="\n")
        about = {"file": str(path), "rows": len(y), "column": name} | self.recipe.gaps(sheet, X)
        return text.encode(dialect.encoding), about | {"escaped": int(safe.ne(grid).sum().sum())}


def as_file_model(model: FileModel | BaseEstimator) -> FileModel:
    """A loaded model. One that was saved from Python takes its named columns as they are."""
    if isinstance(model, FileModel):
        return model
    if not hasattr(model, "feature_names_in_") or model._columns.categories:
        raise ValueError(
            "The model was saved from Python, and not every column of it is a named number. "
            "Predict with it there, or make the file with classicml fit --save."
        )
    columns = [Column(name, "numeric") for name in model.feature_names_in_]
    return FileModel(Recipe((*columns, Column("prediction", "target")), Dialect()), model)

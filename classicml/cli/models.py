"""The estimator for a setting, and the steps that prepare the columns for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import classicml as cm
from classicml.cli.columns import Column
from classicml.cli.request import Method
from classicml.cli.target import Target
from classicml.neighbours.encoding import choose_metric
from formulations.core.reader import InputTable

# Rows times columns, once each category has a column: 400 MB for each copy.
MOST_CELLS = 50_000_000
MARGIN_CLASSIFIERS = {
    "mmc": "MaximalMarginClassifier",
    "svc": "SupportVectorClassifier",
    "svm": "SupportVectorMachine",
}


@dataclass(frozen=True)
class Problem:
    """The kept columns, their values, and what to predict from them by which method."""

    columns: list[Column]
    X: pd.DataFrame
    target: Target
    method: Method

    def of_kind(self, kind: str) -> list[Column]:
        return [column for column in self.columns if column.kind == kind]

    def metric(self, setting: dict[str, Any]) -> str | None:
        """The distance that nearest neighbours use. A margin classifier has none."""
        if self.method.model != "knn":
            return None
        metric = setting.get("metric", "auto")
        return choose_metric(InputTable(self.X[:1])) if metric == "auto" else metric

    def estimator(self, setting: dict[str, Any]) -> Any:
        if self.method.model != "knn":
            return getattr(cm, MARGIN_CLASSIFIERS[self.method.model])(**setting)
        knn: Any = cm.KNNClassifier if self.target.classes else cm.KNNRegressor
        return knn(**setting | {"metric": self.metric(setting)})

    def steps(self, setting: dict[str, Any]) -> dict[str, list[str]]:
        """What is done to each kind of column. Gower and Hamming take categories as they are."""
        metric = self.metric(setting)
        if metric == "gower":
            return {"numeric": ["range"], "categorical": ["match"]}
        if metric == "hamming":
            return {"numeric": ["impute", "match"], "categorical": ["match"]}
        return {
            "numeric": ["impute", *["standardise"] * self.method.scale],
            "categorical": ["encode"],
        }

    def preparation(self, setting: dict[str, Any]) -> Any:
        """A transformer that has seen no rows yet, so that each fold fits its own."""
        steps = self.steps(setting)
        if "range" in steps["numeric"]:
            return FunctionTransformer()
        numbers: list[Any] = [SimpleImputer(keep_empty_features=True)]
        numbers += [StandardScaler(copy=False)] if "standardise" in steps["numeric"] else []
        categories: Any = "passthrough"
        if "encode" in steps["categorical"]:
            self._require_room()
            categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        parts = {"numeric": make_pipeline(*numbers), "categorical": categories}
        kinds = np.array([column.kind for column in self.columns])
        return ColumnTransformer([(kind, part, kinds == kind) for kind, part in parts.items()])

    def fit(self, setting: dict[str, Any]) -> Pipeline:
        """Fit on all rows."""
        steps = self.preparation(setting), self.estimator(setting)
        return make_pipeline(*steps).fit(self.X, self.target.y)

    def _require_room(self) -> None:
        cells = len(self.X) * sum(len(column.levels) or 1 for column in self.columns)
        if cells > MOST_CELLS:
            widest = max(self.columns, key=lambda column: len(column.levels))
            remedy = f"--ignore {widest.name!r}, which has {len(widest.levels):,} categories"
            raise ValueError(
                f"The encoded table would have {cells:,} cells; the limit is {MOST_CELLS:,}. "
                f"Use fewer rows, or {remedy if widest.levels else 'fewer columns'}."
            )

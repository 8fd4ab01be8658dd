"""The published cases: their data, their models, and each quantity that a source prints."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from classicml.estimators import (
    MaximalMarginClassifier,
    SupportVectorClassifier,
    SupportVectorMachine,
)
from classicml.neighbours.estimators import KNNClassifier
from classicml.textbook.findings import AGREEMENT, Finding

HERE = Path(__file__).parent
SHIPPED = HERE / "data"


def available_cases(extra: Path | None = None) -> list["Case"]:
    """The cases whose files ship with the package, and those whose files are in ``extra``."""
    cases, missing = [], set()
    for spec in json.loads((HERE / "cases.json").read_text(encoding="utf-8")):
        files = [spec[key] for key in ("file", "lattice") if key in spec]
        folders = [folder for folder in (SHIPPED, extra) if folder]
        folder = next((f for f in folders if all((f / name).is_file() for name in files)), None)
        if folder:
            cases.append(Case(spec, folder))
        else:
            missing.update(files)
    if extra and all(case.folder == SHIPPED for case in cases):
        raise ValueError(f"{extra} holds no case's files. Looked for {', '.join(sorted(missing))}.")
    return cases


@dataclass(frozen=True)
class Case:
    """One entry of ``cases.json``. Row numbers in it count the file's rows from 1."""

    spec: dict[str, Any]
    folder: Path

    @property
    def uses_solver(self) -> bool:
        return "k" not in self.spec["model"]

    @cached_property
    def table(self) -> pd.DataFrame:
        table = pd.read_csv(self.folder / self.spec["file"])
        needed = [self.spec.get("label", "y"), *self.spec.get("features", [])]
        needed += [self.spec["split"]] if "split" in self.spec else []
        if absent := [column for column in needed if column not in table]:
            raise ValueError(f"{self.folder / self.spec['file']} lacks the columns {absent}.")
        return table

    def rows(self, part: str) -> pd.DataFrame:
        split = self.spec.get("split")
        name = self.spec.get("test", "test") if part == "test" else part
        return self.table[self.table[split] == name] if split else self.table

    def features(self, rows: pd.DataFrame) -> np.ndarray:
        """The feature columns, scaled by the training rows as the source scales them."""
        columns = self.spec.get("features") or self.table.filter(regex=r"^[xV]\d+$").columns
        X, train = rows[columns].to_numpy(float), self.rows("train")[columns].to_numpy(float)
        match self.spec.get("scaling"):
            case "standardise":
                return (X - train.mean(axis=0)) / train.std(axis=0, ddof=1)
            case "min_max":
                return 2 * (X - train.min(axis=0)) / np.ptp(train, axis=0) - 1
        return X

    def data(self, part: str) -> tuple[np.ndarray, np.ndarray]:
        rows = self.rows(part)
        return self.features(rows), rows[self.spec.get("label", "y")].to_numpy()

    def estimator(self, solver: str | None) -> Any:
        model = dict(self.spec["model"])
        if not self.uses_solver:
            return KNNClassifier(**model)
        if model["kernel"] != "linear":
            return SupportVectorMachine(**model, solver=solver)
        if model.get("budget") == 0:
            return MaximalMarginClassifier(solver=solver)
        return SupportVectorClassifier(model.get("cost", 1.0), solver=solver)

    def findings(self, solver: str | None) -> Iterator[Finding]:
        fitted = _Quantities(self, self.estimator(solver).fit(*self.data("train")))
        for name, entry in self.spec["published"].items():
            computed, published = getattr(fitted, name)(), entry["value"]
            # A figure printed to a few digits stands for all that round to it.
            tolerance = 0.5 * 10.0 ** -entry["digits"] if "digits" in entry else AGREEMENT
            passed = _equal(computed, entry.get("exact", published), tolerance)
            yield Finding(
                name.replace("_", " "), published, computed, passed, entry.get("note", "")
            )


def _equal(computed: Any, expected: Any, tolerance: float) -> bool:
    if isinstance(expected, str) or np.shape(computed) != np.shape(expected):
        return bool(np.array_equal(computed, expected))
    return bool(np.allclose(computed, expected, rtol=0, atol=tolerance))


@dataclass(frozen=True)
class _Quantities:
    """One method for each name under ``published``."""

    case: Case
    model: Any

    def _numbers(self, positions: Any) -> Any:
        return np.sort(self.case.rows("train").index[positions] + 1)

    def _confusion(self, part: str) -> Any:
        """Predicted classes down, true classes across."""
        X, y = self.case.data(part)
        return confusion_matrix(self.model.predict(X), y)

    def train_confusion(self) -> Any:
        return self._confusion("train")

    def test_confusion(self) -> Any:
        return self._confusion("test")

    def train_errors(self) -> Any:
        return (table := self.train_confusion()).sum() - table.trace()

    def test_errors(self) -> Any:
        return (table := self.test_confusion()).sum() - table.trace()

    r_test_errors = test_errors

    def train_error_rate(self) -> Any:
        return self.train_errors() / len(self.case.rows("train"))

    def test_error_rate(self) -> Any:
        """The expected error under the known mixture, summed over its lattice."""
        lattice = pd.read_csv(self.case.folder / self.case.spec["lattice"])
        positive = self.model.predict(self.case.features(lattice)) == 1
        return lattice["marginal"] @ np.where(positive, 1 - lattice["prob"], lattice["prob"])

    def cv_accuracy(self) -> Any:
        folds = PredefinedSplit(self.case.rows("train")["fold"])
        grid = {"cost": self.case.spec["costs"]}
        search = GridSearchCV(self.model, grid, cv=folds, refit=False, error_score="raise")
        return search.fit(*self.case.data("train")).cv_results_["mean_test_score"]

    def n_support(self) -> Any:
        return len(self.model.support_)

    def n_support_by_class(self) -> Any:
        return self.model.n_support_

    def support_share(self) -> Any:
        return self.n_support() / len(self.case.rows("train"))

    def support_rows(self) -> Any:
        return self._numbers(self.model.support_)

    def rows_on_margin(self) -> Any:
        return self._numbers(self.model.solution_.observations["position"] == "on margin")

    def n_on_margin(self) -> Any:
        return len(self.rows_on_margin())

    def coef(self) -> Any:
        return self.model.coef_[0]

    def intercept(self) -> Any:
        return self.model.intercept_[0]

    def hyperplane(self) -> Any:
        """β₀, β₁, β₂, scaled so that the last is ±1."""
        return np.r_[self.intercept(), self.coef()] / abs(self.coef()[-1])

    def alpha(self) -> Any:
        return self.model.solution_.alpha

    def objective(self) -> Any:
        return self.model.solution_.objective

    def margin_M(self) -> Any:
        return self.model.margin_

    def prediction(self) -> Any:
        return self.model.predict([self.case.spec["query"]])[0]

    def neighbour_rows(self) -> Any:
        return self._numbers(self.model.kneighbors([self.case.spec["query"]])[1][0])

    def squared_distances(self) -> Any:
        distances, rows = self.model.kneighbors([self.case.spec["query"]], len(self.case.table))
        return distances[0, np.argsort(rows[0])] ** 2

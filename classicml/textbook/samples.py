"""The data of a published case: its file, its split, and the scaling that its source used."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets

SHIPPED = Path(__file__).parent / "data"
# The names of the feature columns, where a case gives neither a list nor a pattern of its own.
NUMBERED = r"^[xV]\d+$"


@dataclass(frozen=True)
class Sample:
    """The data that an entry of ``cases.json`` describes. Its row numbers count from 1."""

    spec: dict[str, Any]
    folder: Path = SHIPPED

    @property
    def label(self) -> str | None:
        """The column to predict. A detector has none."""
        return self.spec.get("label", "y")

    @cached_property
    def table(self) -> pd.DataFrame:
        if "dataset" in self.spec:  # One that comes with scikit-learn.
            return _numbered(getattr(datasets, f"load_{self.spec['dataset']}")().data)
        needed = [self.label, self.spec.get("split"), *self.spec.get("features", [])]
        table = _read(self.folder / self.spec["file"], [name for name in needed if name])
        return table.dropna() if self.spec.get("complete_rows") else table

    @cached_property
    def lattice(self) -> pd.DataFrame:
        """Points that cover the plane, with their weights and the true probability of class 1."""
        return _read(self.folder / self.spec["lattice"], ["x1", "x2", "prob", "marginal"])

    def rows(self, part: str) -> pd.DataFrame:
        split = self.spec.get("split")
        name = self.spec.get("test", "test") if part == "test" else part
        return self.table[self.table[split] == name] if split else self.table

    def features(self, rows: pd.DataFrame) -> np.ndarray:
        """The feature columns, with a column of ones if the source penalises its intercept."""
        pattern = self.spec.get("pattern", NUMBERED)
        X = self._scaled(
            rows, self.spec.get("features") or self.table.filter(regex=pattern).columns
        )
        return np.column_stack([X, np.ones(len(X))]) if self.spec.get("ones") else X

    def _scaled(self, rows: pd.DataFrame, columns: list[str] | str) -> np.ndarray:
        """These columns, scaled by the training rows as the source scales them."""
        X, train = rows[columns].to_numpy(float), self.rows("train")[columns].to_numpy(float)
        match self.spec.get("scaling"):
            case "standardise":
                return (X - train.mean(axis=0)) / train.std(axis=0, ddof=1)
            case "min_max":
                return 2 * (X - train.min(axis=0)) / np.ptp(train, axis=0) - 1
        return X

    def data(self, part: str) -> tuple[np.ndarray, np.ndarray | None]:
        """X and y of the "train" or "test" rows."""
        rows = self.rows(part)
        if self.label is None:
            return self.features(rows), None
        if self.spec.get("scale_label"):
            return self.features(rows), self._scaled(rows, self.label)
        return self.features(rows), rows[self.label].to_numpy()


def lab(name: str, part: str = "train") -> tuple[np.ndarray, np.ndarray]:
    """X and y of a file that ships: one part of it, or all if it has no split."""
    table = pd.read_csv(SHIPPED / f"{name}.csv")
    table = table[table["split"] == part] if "split" in table else table
    return table.filter(regex="^x").to_numpy(), table["y"].to_numpy()


def _read(path: Path, needed: list[str]) -> pd.DataFrame:
    """A CSV file, or without a suffix one in LIBSVM's format."""
    if path.suffix:
        table = pd.read_csv(path)
    else:
        X, y = datasets.load_svmlight_file(path)
        table = _numbered(X.toarray()).assign(y=y)
    if absent := [column for column in needed if column not in table]:
        raise ValueError(f"{path} lacks the columns {absent}.")
    return table


def _numbered(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X).rename(columns=lambda position: f"x{position + 1}")

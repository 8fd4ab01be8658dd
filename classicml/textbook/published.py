"""The published cases: each one's model, fitted and compared with what its source prints."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import formulations as fm
from classicml.estimators import (
    MaximalMarginClassifier,
    SupportVectorClassifier,
    SupportVectorMachine,
)
from classicml.neighbours.estimators import KNNClassifier, KNNRegressor
from classicml.textbook.findings import AGREEMENT, Finding
from classicml.textbook.quantities import OfEstimator, OfPredictions, OfSolution
from classicml.textbook.samples import SHIPPED, Sample

SPECS = json.loads(Path(__file__).with_name("cases.json").read_text(encoding="utf-8"))


def files_of(spec: dict[str, Any]) -> list[str]:
    return [spec[key] for key in ("file", "lattice") if key in spec]


def folder_of(spec: dict[str, Any], extra: Path | None) -> Path | None:
    """The package's own folder or else ``extra``, if it holds all the files that are named."""
    for folder in filter(None, (SHIPPED, extra)):
        if all((folder / name).is_file() for name in files_of(spec)):
            return folder
    return None


def available_cases(extra: Path | None = None) -> list["Case"]:
    """The cases whose files ship with the package, and those whose files are in ``extra``."""
    return [Case(spec, folder) for spec in SPECS if (folder := folder_of(spec, extra))]


class Case(Sample):
    """One entry of ``cases.json``. It names a builder as its ``program``, or fits an estimator."""

    @property
    def on_each_solver(self) -> bool:
        """Neighbours need no solver, and a slow case runs once, by the default method."""
        return "k" not in self.spec["model"] and not self.spec.get("once")

    def estimator(self, solver: str | None) -> Any:
        model = self.spec["model"]
        if "k" in model:
            return (KNNRegressor if self.spec.get("regression") else KNNClassifier)(**model)
        if model["kernel"] != "linear":
            return SupportVectorMachine(**model, solver=solver)
        if model.get("budget") == 0:
            return MaximalMarginClassifier(solver=solver)
        return SupportVectorClassifier(model.get("cost", 1.0), solver=solver)

    def program(self) -> fm.Program:
        model = dict(self.spec["model"])
        model["kernel"] = fm.Radial(model.pop("gamma")) if model["kernel"] == "rbf" else fm.Linear()
        return getattr(fm, self.spec["program"])(*self.data("train"), **model)

    def fitted(self, solver: str | None) -> OfPredictions:
        if "program" in self.spec:
            return OfSolution(self, self.program().solve(solver))
        return OfEstimator(self, self.estimator(solver).fit(*self.data("train")))

    def findings(self, solver: str | None) -> Iterator[Finding]:
        fitted = self.fitted(solver)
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

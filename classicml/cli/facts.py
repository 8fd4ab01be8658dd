"""The parts of the report of a fit, as plain values that JSON can hold."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from classicml.cli.columns import UNSEEN, Column
from classicml.cli.models import Problem
from classicml.cli.sheet import Sheet
from classicml.cli.target import Target
from classicml.cli.tuning import Trial, best
from formulations.errors import NotApplicable

Facts = dict[str, Any]


def data(sheet: Sheet, target: Target) -> Facts:
    return {
        "file": str(sheet.path),
        "header_line": sheet.header_line,
        "rows": len(target.rows),
        "lines_without_target": np.delete(sheet.lines, target.rows).tolist(),
    }


def target(column: Target) -> Facts:
    if column.classes:
        return {"name": column.name, "task": "classification", "classes": column.counts()}
    return {"name": column.name, "task": "regression", "mean": float(column.y.mean())}


def columns(every: list[Column], steps: dict[str, list[str]]) -> list[Facts]:
    found = []
    for column in every:
        details: Facts = {"reason": column.reason}
        if column.kind != "dropped":
            details = {"missing": column.missing, "steps": steps[column.kind]}
            details |= {"categories": column.levels} if column.levels else {"unit": column.unit}
        found.append({"name": column.name, "type": column.kind, **details})
    return found


def gaps(new_rows: pd.DataFrame) -> Facts:
    """Count, in each column of new rows, the missing numbers and the unseen categories."""
    counts = {
        "missing": new_rows.isna().sum(),
        "unseen": (new_rows.select_dtypes("category") == UNSEEN).sum(),
    }
    return {name: count[count > 0].to_dict() for name, count in counts.items()}


def validation(problem: Problem, trials: list[Trial], nested: list[float] | None) -> Facts:
    """The scores: accuracy, or for a regression the root mean squared error."""
    y, classifies, chosen = problem.target.y, bool(problem.target.classes), best(trials)

    def summary(scores: list[float]) -> Facts:
        mean, error = abs(float(np.mean(scores))), float(pd.Series(scores).sem())
        if not classifies and mean:
            mean, error = math.sqrt(mean), error / (2 * math.sqrt(mean))
        return {"score": mean, "std_error": error}

    def outcome(trial: Trial) -> Facts:
        return {"refused": str(trial.refusal)} if trial.refusal else summary(trial.scores)

    return {
        "measure": "accuracy" if classifies else "root mean squared error",
        "folds": len(chosen.scores),
        **summary(chosen.scores),
        "nested": summary(nested) if nested else None,
        "baseline": float(np.bincount(y).max() / len(y) if classifies else y.std()),
        "trials": [{"parameters": trial.setting, **outcome(trial)} for trial in trials],
    }


def fit(problem: Problem, model: Pipeline, lines: np.ndarray) -> Facts:
    estimator = model[-1]
    if problem.method.model == "knn":
        return {"k": estimator.k, "metric": estimator.metric_, "weights": estimator.weights}
    return {
        "support_vectors": problem.target.counts(estimator.support_),
        "support_lines": lines[estimator.support_].tolist(),
        "programs": [_program(problem, model[0], *item) for item in estimator.solutions_.items()],
    }


def _program(problem: Problem, preparation: Any, contest: Any, solution: Any) -> Facts:
    """One two-class fit. ``negative`` is None for the rest of the classes."""
    classes, proof, kernel = problem.target.classes, solution.certificate, solution.program.kernel
    negative, positive = contest if isinstance(contest, tuple) else (None, contest)
    found = {
        "positive": classes[positive],
        "negative": None if negative is None else classes[negative],
        "budget": solution.budget,
        "cost": solution.cost,
        "support_vectors": len(solution.support),
        "errors": solution.errors,
        "solver": solution.solver,
        "certificate": {"violation": proof.violation, "gap": proof.gap},
    }
    with suppress(NotApplicable):  # A nearly constant kernel leaves the margin unknown.
        found["margin"] = solution.M if math.isfinite(solution.M) else None
    if solution.w is None:
        return found | {"kernel": {name: float(value) for name, value in vars(kernel).items()}}
    return found | _coefficients(problem, preparation, solution)


def _coefficients(problem: Problem, preparation: Any, solution: Any) -> Facts:
    """β has length 1, w puts the margin at ±1, and ``raw`` is w in the file's own units."""
    parts, numeric = preparation.named_transformers_, problem.of_kind("numeric")
    terms: list[Facts] = [{"column": column.name} for column in numeric]
    for position, column in enumerate(problem.of_kind("categorical")):
        codes = parts["categorical"].categories_[position]
        terms += [{"column": column.name, "category": column.levels[code]} for code in codes]
    w, raw, raw_b = solution.w, solution.w, solution.b
    if numeric and problem.method.scale:
        scaler = parts["numeric"][-1]
        raw[: len(numeric)] /= scaler.scale_
        raw_b -= float(raw[: len(numeric)] @ scaler.mean_)

    def units(value: float, in_file: float) -> Facts:
        beta = value * solution.M if math.isfinite(solution.M) else None
        return {"beta": beta, "w": value, "raw": in_file}

    values = zip(terms, w.tolist(), raw.tolist(), strict=True)
    return {
        "intercept": units(solution.b, raw_b),
        "coefficients": [term | units(value, in_file) for term, value, in_file in values],
    }

"""The parts of the report of a fit, as plain values that JSON can hold."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from classicml.cli.problem import Problem
from classicml.cli.recipe import Column, Recipe
from classicml.cli.sheet import Sheet
from classicml.cli.tuning import best
from classicml.tuning.search import Trial
from formulations.errors import NotApplicable

Facts = dict[str, Any]

# The steps of a recipe that can apply to each kind of feature.
STEPS = {"numeric": ("impute", "standardise", "range", "match"), "categorical": ("encode", "match")}


def data(sheet: Sheet, problem: Problem, recipe: Recipe) -> Facts:
    """What became of the rows, the target and each other column."""

    def described(column: Column) -> Facts:
        if column.kind == "dropped":
            return {"reason": column.reason}
        steps = [step for step in recipe.steps if step in STEPS[column.kind]]
        details = {"categories": column.levels} if column.levels else {"unit": column.unit}
        steps = ["range"] if "range" in steps else steps
        return {"missing": column.missing, "steps": steps, **details}

    rows = {"header_line": sheet.header_line or None, "rows": len(problem.y)}
    task: Facts = {"task": "regression", "mean": float(problem.y.mean())}
    if problem.classes:
        task = {"task": "classification", "classes": _counts(problem, problem.y)}
    others = recipe.of_kind("dropped", *STEPS)
    return {
        "model": problem.method.model.name,
        "data": {"file": str(sheet.path), **rows, **problem.lines_left_out},
        "target": {"name": recipe.of_kind("target")[0].name, **task},
        "columns": [{"name": c.name, "type": c.kind, **described(c)} for c in others],
    }


def _counts(problem: Problem, y: np.ndarray) -> dict[str, int]:
    return {name: int(np.sum(y == code)) for code, name in enumerate(problem.classes)}


def gaps(recipe: Recipe, X: pd.DataFrame) -> Facts:
    """Count, in each column of new rows, the missing numbers and the unseen categories."""
    unseen = {c.name: (~X[c.name].isin(c.levels)).sum() for c in recipe.of_kind("categorical")}
    counts = {"missing": X.isna().sum(), "unseen": pd.Series(unseen)}
    return {name: count[count > 0].to_dict() for name, count in counts.items()}


def validation(problem: Problem, trials: list[Trial], nested: list[float] | None) -> Facts | None:
    """The scores: accuracy, or for a regression the root mean squared error."""
    if not problem.method.folds:
        return None
    y, classifies, chosen = problem.y, bool(problem.classes), best(trials)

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


def fit(problem: Problem, recipe: Recipe, estimator: BaseEstimator) -> Facts:
    if problem.method.model.has_neighbours:
        return {"k": estimator.k, "metric": estimator.metric_, "weights": estimator.weights}
    return {
        "support_vectors": _counts(problem, problem.y[estimator.support_]),
        "support_lines": problem.X.index[estimator.support_].tolist(),
        "programs": [_program(recipe, *item) for item in estimator.solutions_.items()],
    }


def _program(recipe: Recipe, contest: Any, solution: Any) -> Facts:
    """One solved program: of two classes, of all classes together, or of a regression."""
    proof, kind = solution.certificate, solution.program.data.target.kind
    found: Facts = {
        "support_vectors": len(solution.support),
        "solver": solution.solver,
        "certificate": {"violation": proof.violation, "gap": proof.gap},
    }
    if kind == "number":
        found["tube"] = solution[solution.program.tube]
    else:
        found["errors"] = solution.errors
    if kind == "two classes":
        found |= _two_classes(recipe, contest, solution)
    if solution.w is None:
        return found | {"kernel": {k: float(v) for k, v in vars(solution.program.kernel).items()}}
    if kind != "several classes":
        return found | _coefficients(recipe, solution.w, solution.b, found.get("margin"))
    by_class = zip(recipe.of_kind("target")[0].levels, solution.w.T, solution.b, strict=True)
    return found | {"by_class": {k: _coefficients(recipe, w, b, None) for k, w, b in by_class}}


def _two_classes(recipe: Recipe, contest: Any, solution: Any) -> Facts:
    """The sides and the margin. ``negative`` is None for the rest of the classes."""
    classes = recipe.of_kind("target")[0].levels
    negative, positive = contest if isinstance(contest, tuple) else (None, contest)
    found = {
        "positive": classes[positive],
        "negative": None if negative is None else classes[negative],
        "budget": solution.budget,
        "cost": solution.cost,
    }
    with suppress(NotApplicable):  # A nearly constant kernel leaves the margin unknown.
        found["margin"] = solution.M if math.isfinite(solution.M) else None
    return found


def _coefficients(recipe: Recipe, w: np.ndarray, b: float, margin: float | None) -> Facts:
    """β has length 1 if there is a margin, and ``raw`` is w in the file's own units."""
    numeric, raw, raw_b = recipe.of_kind("numeric"), w.copy(), float(b)
    terms: list[Facts] = [{"column": column.name} for column in numeric]
    for column in recipe.of_kind("categorical"):
        terms += [{"column": column.name, "category": level} for level in column.levels]
    if "standardise" in recipe.steps:
        raw[: len(numeric)] /= [column.deviation for column in numeric]
        raw_b -= float(raw[: len(numeric)] @ [column.mean for column in numeric])

    def units(value: float, in_file: float) -> Facts:
        return {"beta": None if margin is None else value * margin, "w": value, "raw": in_file}

    values = zip(terms, w.tolist(), raw.tolist(), strict=True)
    return {
        "intercept": units(float(b), raw_b),
        "coefficients": [term | units(value, in_file) for term, value, in_file in values],
    }

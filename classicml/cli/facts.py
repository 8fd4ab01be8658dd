"""The parts of the report of a fit, as plain values that JSON can hold."""

import math

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from classicml.cli.problem import Problem
from classicml.cli.recipe import Column, Recipe
from classicml.cli.report import Facts
from classicml.cli.sheet import Sheet
from classicml.cli.tuning import best
from classicml.estimators.sides import Sides, sides_of
from classicml.tuning.search import Trial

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
    whole, is_linear = estimator._whole, hasattr(estimator, "coef_")
    if whole.scheme in ("ovo", "ovr"):
        found = [_two_sides(problem.classes, sides) for sides in sides_of(whole)]
    else:
        sole = estimator.solution_
        found = [{"errors": sole.errors} if problem.classes else {"tube": sole.tube}]
    for k, (program, record) in enumerate(zip(found, whole.records, strict=True)):
        proof = {"violation": record.figures.violation, "gap": record.figures.gap}
        program |= {"solver": record.figures.solver, "certificate": proof}
        program["support_vectors"] = len(record.support)
        if not is_linear:
            program["kernel"] = {name: float(value) for name, value in vars(whole.kernel).items()}
        elif whole.scheme == "joint":
            each = zip(problem.classes, sole.w.T, sole.b, strict=True)
            program["by_class"] = {name: _coefficients(recipe, w, b, None) for name, w, b in each}
        else:
            w, b = estimator.coef_[k], estimator.intercept_[k]
            program |= _coefficients(recipe, w, b, program.get("margin"))
    return {
        "support_vectors": _counts(problem, problem.y[estimator.support_]),
        "support_lines": problem.X.index[estimator.support_].tolist(),
        "programs": found,
    }


def _two_sides(classes: tuple[str, ...], sides: Sides) -> Facts:
    """``negative`` is None for the rest. A nearly constant kernel hides the margin."""
    names, (_, negative, positive) = dict[int | None, str](enumerate(classes)), sides.contest
    found: Facts = {"positive": names[positive], "negative": names.get(negative)}
    if not isinstance(margin := sides.record.margin, str):
        found["margin"] = margin if math.isfinite(margin) else None
    return found | {"errors": sides.errors, "budget": sides.budget, "cost": sides.cost}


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

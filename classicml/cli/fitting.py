"""``classicml fit`` from start to end, with its report as plain values that JSON can hold."""

import math
from dataclasses import asdict

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from classicml.cli import pictures
from classicml.cli.prepared import Column, FileModel, Recipe
from classicml.cli.problem import Problem, read_problem
from classicml.cli.report import Facts
from classicml.cli.request import Dialect, Files, Method
from classicml.cli.sheet import Sheet, read_sheet
from classicml.cli.tuning import best, cross_validate, fit_best, nested_scores
from classicml.estimators.sides import Sides, sides_of
from classicml.saving import save_with_extra
from classicml.tuning.search import Trial

# The steps of a recipe that can apply to each kind of feature.
STEPS = {"numeric": ("impute", "standardise", "range", "match"), "categorical": ("encode", "match")}


def run(files: Files, dialect: Dialect, method: Method) -> Facts:
    """Do all that was asked, and give the report. Files are written only once all else is done."""
    problem = read_problem(sheet := read_sheet(files.data, dialect), dialect, method)
    if files.predict:
        new = problem.recipe.fitted(problem.X, ()).read(files.predict)
    if files.plot:
        pictures.require_drawable(problem)
    chosen, model = fit_best(problem, trials := cross_validate(problem))
    recipe, estimator, contents = model["prepare"].recipe_, model["model"], {}
    report = _data(sheet, problem, recipe) | {
        "parameters": chosen.setting,
        "cross_validation": _validation(problem, trials) if method.folds else None,
        "fit": _fit(problem, recipe, estimator),
    }
    if path := files.output:
        contents[path], report["predictions"] = FileModel(recipe, estimator).as_csv(*new, path)
    if path := files.plot:
        contents[path] = pictures.picture(problem, model, trials, path.suffix)
        report["plot"] = str(path)
    if files.save:
        save_with_extra(estimator, files.save, {"recipe": asdict(recipe)})
        report["saved"] = str(files.save)
    for path, content in contents.items():
        files.write(path, content)
    return report


def _data(sheet: Sheet, problem: Problem, recipe: Recipe) -> Facts:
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
        "target": {"name": recipe.target.name, **task},
        "columns": [{"name": c.name, "type": c.kind, **described(c)} for c in others],
    }


def _counts(problem: Problem, y: np.ndarray) -> dict[str, int]:
    return {name: int(np.sum(y == code)) for code, name in enumerate(problem.classes)}


def _validation(problem: Problem, trials: list[Trial]) -> Facts:
    """The scores: accuracy, or for a regression the root mean squared error."""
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
        "nested": summary(nested) if (nested := nested_scores(problem, trials)) else None,
        "baseline": float(np.bincount(y).max() / len(y) if classifies else y.std()),
        "trials": [{"parameters": trial.setting, **outcome(trial)} for trial in trials],
    }


def _fit(problem: Problem, recipe: Recipe, estimator: BaseEstimator) -> Facts:
    if problem.method.model.name == "knn":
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
    numeric, raw = recipe.of_kind("numeric"), np.r_[b, w]
    terms: list[Facts] = [{}, *({"column": column.name} for column in numeric)]
    for column in recipe.of_kind("categorical"):
        terms += [{"column": column.name, "category": level} for level in column.levels]
    for j, column in enumerate(numeric if "standardise" in recipe.steps else [], start=1):
        raw[j] /= column.deviation
        raw[0] -= raw[j] * column.mean
    for term, value, in_file in zip(terms, np.r_[b, w].tolist(), raw.tolist(), strict=True):
        term |= {"beta": None if margin is None else value * margin, "w": value, "raw": in_file}
    return {"intercept": terms[0], "coefficients": terms[1:]}

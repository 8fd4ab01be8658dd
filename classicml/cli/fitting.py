"""``classicml fit`` from start to end: read, cross-validate, fit, write and describe."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from classicml.cli import facts, outputs
from classicml.cli.columns import read_features, read_new_rows
from classicml.cli.models import Problem
from classicml.cli.request import Dialect, Files, Method, Roles
from classicml.cli.sheet import Sheet
from classicml.cli.target import read_target
from classicml.cli.terminal import listed, progress
from classicml.cli.tuning import REFUSALS, Trial, best, cross_validate, nested_scores
from formulations.errors import NotSeparable


def run(files: Files, dialect: Dialect, roles: Roles, method: Method) -> dict[str, Any]:
    """Do all that was asked, and give the report. Files are written only once all else is done."""
    with progress("Reading"):
        sheet = Sheet(files.data, dialect, [roles.target])
        target = read_target(sheet, roles, method)
        columns, X = read_features(sheet, roles, target.rows)
        problem = Problem([c for c in columns if c.kind != "dropped"], X, target, method)
        if files.predict:
            new_sheet = Sheet(files.predict, dialect, list(X))
            new_rows = read_new_rows(new_sheet, problem.columns, roles.merge_spellings)
    if files.plot:
        outputs.require_drawable(problem)

    lines, trials = sheet.lines[target.rows], cross_validate(problem)
    with progress("Fitting"):
        chosen, model = _fit_best(problem, trials, lines)
    nested = nested_scores(problem, trials)
    report = {
        "model": method.model,
        "data": facts.data(sheet, target),
        "target": facts.target(target),
        "columns": facts.columns(columns, problem.steps(chosen.setting)),
        "parameters": chosen.setting,
        "cross_validation": facts.validation(problem, trials, nested) if method.folds else None,
        "fit": facts.fit(problem, model, lines),
    }

    contents = {}
    with progress("Writing"):
        if files.output:
            predicted = model.predict(new_rows)
            contents[files.output], about = outputs.predictions(new_sheet, target, predicted)
            gaps = facts.gaps(new_rows)
            report["predictions"] = {"file": str(files.output), **about, **gaps}
        if files.plot:
            contents[files.plot] = outputs.picture(problem, model, trials, files.plot.suffix)
            report["plot"] = str(files.plot)
    for path, content in contents.items():
        files.write(path, content)
    return report


def _fit_best(problem: Problem, trials: list[Trial], lines: np.ndarray) -> tuple[Trial, Pipeline]:
    """Fit the best setting that works on all rows, which can need more slack than a fold does."""
    while any(not trial.refusal for trial in trials):
        trial = best(trials)
        try:
            return trial, problem.fit(trial.setting)
        except REFUSALS as refusal:
            trial.refusal = refusal
    raise _explain(problem, trials[0], lines)


def _explain(problem: Problem, trial: Trial, lines: np.ndarray) -> ValueError:
    """Say why a setting fails, in terms of the whole file rather than of a fold."""
    try:
        problem.fit(trial.setting)
    except NotSeparable as refusal:
        # With more classes, the positions count only the rows of the pair that failed.
        where = f", at lines {listed(lines[np.array(refusal.rows, int)], 10)}" * (
            len(problem.target.classes) == 2
        )
        return ValueError(
            f"The classes overlap{where}, so there is no hard margin. Allow slack: fit svc or svm, "
            "with a --cost or a --budget above 0."
        )
    except REFUSALS as refusal:
        return ValueError(str(refusal))
    return ValueError(
        f"The model fits all rows, but not those of one fold. {trial.refusal} Pass --folds 0 to "
        "fit without cross-validation."
    )

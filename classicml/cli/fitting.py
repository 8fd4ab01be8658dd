"""``classicml fit`` from start to end: read, cross-validate, fit, write and describe."""

from dataclasses import asdict

import numpy as np
from sklearn.pipeline import Pipeline

from classicml.cli import facts, outputs
from classicml.cli.formats import read_sheet
from classicml.cli.problem import Problem, read_problem
from classicml.cli.report import Facts
from classicml.cli.request import Dialect, Files, Method
from classicml.cli.terminal import busy, listed
from classicml.cli.tuning import best, cross_validate, nested_scores
from classicml.saving import save_with_extra
from classicml.tuning.search import Trial
from formulations.errors import Infeasible, NotCertified, NotSeparable, UnboundedMargin

# Errors that are the fault of one setting, so that another may still work.
REFUSALS = (Infeasible, UnboundedMargin, NotCertified)


def run(files: Files, dialect: Dialect, method: Method) -> Facts:
    """Do all that was asked, and give the report. Files are written only once all else is done."""
    with busy("Reading"):
        problem = read_problem(sheet := read_sheet(files.data, dialect), dialect, method)
        if files.predict:
            cells, new = problem.recipe.fitted(problem.X, ()).read(files.predict)
    if files.plot:
        outputs.require_drawable(problem)
    trials, contents = cross_validate(problem), {}
    with busy("Fitting"):
        chosen, model = _fit_best(problem, trials)
    recipe, estimator = model["prepare"].recipe_, model["model"]
    report = facts.data(sheet, problem, recipe) | {
        "parameters": chosen.setting,
        "cross_validation": facts.validation(problem, trials, nested_scores(problem, trials)),
        "fit": facts.fit(problem, recipe, estimator),
    }
    with busy("Writing"):
        if path := files.output:
            y = model.predict(new)
            contents[path], report["predictions"] = outputs.predictions(cells, new, recipe, y, path)
        if path := files.plot:
            contents[path] = outputs.picture(problem, model, trials, path.suffix)
            report["plot"] = str(path)
    if files.save:
        save_with_extra(estimator, files.save, {"recipe": asdict(recipe)})
        report["saved"] = str(files.save)
    for path, content in contents.items():
        files.write(path, content)
    return report


def _fit_best(problem: Problem, trials: list[Trial]) -> tuple[Trial, Pipeline]:
    """Fit the best setting that works on all rows, which can need more slack than a fold does.

    If none is left, the first is fitted to all rows too, so that the error is about the file.
    """
    while True:
        is_last = all(trial.refusal for trial in trials)
        trial = trials[0] if is_last else best(trials)
        model = problem.pipeline().set_params(**problem.parameters(trial.setting))
        try:
            model.fit(problem.X, problem.y)
        except REFUSALS as refusal:
            trials[trials.index(trial)] = trial._replace(refusal=refusal)
            if all(trial.refusal for trial in trials):
                raise _in_the_file(problem, refusal) from None
            continue
        if is_last:
            advice = "Pass --folds 0 to fit without cross-validation."
            raise ValueError(f"All rows can be fitted, but not one fold. {trial.refusal} {advice}")
        return trial, model


def _in_the_file(problem: Problem, refusal: Exception) -> Exception:
    if not isinstance(refusal, NotSeparable):
        return refusal
    # With more classes, the positions count only the rows of the pair that failed.
    where = f", at lines {listed(problem.X.index[np.array(refusal.rows, int)], 10)}"
    return ValueError(
        f"The classes overlap{where * (len(problem.classes) == 2)}, so there is no hard margin. "
        "Allow slack: fit svc or svm, with a --cost or a --budget above 0."
    )

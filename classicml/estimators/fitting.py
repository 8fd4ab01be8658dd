"""From the training rows and the contests to their records. Every fit goes through here."""

import time
from functools import partial

from sklearn.utils.parallel import delayed
from tqdm import tqdm

from classicml.estimators.contests import Contest, Training
from classicml.estimators.programs import (
    data_of,
    program_of,
    record_of,
    require_constants_in_use,
)
from classicml.estimators.recipe import Recipe
from classicml.estimators.records import Record
from classicml.estimators.together import Together, goes_together
from classicml.parallel import run_all
from formulations.core.data import Data
from formulations.core.inputs import Array, read_number
from formulations.core.limits import DEFAULT_TIME_LIMIT, OutOfTime
from formulations.errors import FormulationError
from formulations.solving.plan import new_job


def time_limit_of(recipe: Recipe) -> float:
    limit = DEFAULT_TIME_LIMIT if recipe.time_limit is None else recipe.time_limit
    return read_number(limit, "time_limit")


def fit_contests(
    training: Training,
    contests: list[Contest],
    recipe: Recipe,
    known: list[Record | None] | None = None,
) -> list[Record]:
    """The record of each contest's certified optimum, all within one time limit.

    Those that are ``known`` already, or that a batch certifies, get no program of their own.
    """
    limit = time_limit_of(recipe)
    # Workers may be on other machines, which share only the time of day.
    deadline = time.time() + limit
    try:
        if known is None and len(contests) > 1 and goes_together(recipe):
            with new_job(None, True, limit, recipe.progress, {}) as job:
                [known] = Together([(training, contests)], recipe).records(recipe, job)
        known = known or [None] * len(contests)
        rest = [contest for contest, record in zip(contests, known, strict=True) if record is None]
        solved = iter(
            _one_by_one(training, rest, recipe, deadline, len(contests) == 1) if rest else ()
        )
        return [record or next(solved) for record in known]
    except OutOfTime:
        raise OutOfTime(
            f"No certified fit within the time limit of {limit:g} s, which covers the whole fit. "
            "Raise time_limit, standardise the columns, or use a lower cost or fewer rows."
        ) from None


def _one_by_one(
    training: Training, contests: list[Contest], recipe: Recipe, deadline: float, is_sole: bool
) -> list[Record]:
    """Solve a program for each contest. A worker is sent only the rows of its own."""
    if is_sole:
        data, rows = data_of(training, contests[0], recipe), training.rows_of(contests[0])
        return [_solved(data, rows, recipe, deadline, is_sole=True)]
    tasks = (
        delayed(_one_of_several)(
            contest, data_of(training, contest, recipe), training.rows_of(contest), recipe, deadline
        )
        for contest in contests
    )
    bar = partial(tqdm, desc="Solving") if recipe.progress else None
    return run_all(tasks, len(contests), recipe.n_jobs, bar)


def _one_of_several(
    contest: Contest, data: Data, rows: Array, recipe: Recipe, deadline: float
) -> Record:
    try:
        return _solved(data, rows, recipe, deadline, is_sole=False)
    except FormulationError as refusal:
        if contest.negative is None:
            refusal.args = (f"For the class {contest.name!r} against the rest: {refusal}",)
        else:
            refusal.args = (f"Among the rows of the classes {contest.name}: {refusal}",)
        raise


def _solved(data: Data, rows: Array, recipe: Recipe, deadline: float, is_sole: bool) -> Record:
    program = program_of(data, recipe)
    require_constants_in_use(program, recipe)
    if (left := deadline - time.time()) <= 0:
        raise OutOfTime
    solution = program.solve(recipe.solver, recipe.presolve, left, recipe.progress and is_sole)
    record = record_of(solution, rows)
    if is_sole:
        return record._replace(solution=solution)
    return record._replace(text=str(solution.program)) if recipe.edits else record

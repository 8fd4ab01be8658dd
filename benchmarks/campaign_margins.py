"""Solve generated margin problems, and have every answer judged from outside."""

import pandas as pd
from joblib import Parallel, delayed

import formulations as fm
from benchmarks.campaign_cases import Case
from benchmarks.campaign_families import GENERATORS, draw
from benchmarks.campaign_judges import Verdict, judge, judge_refusal
from formulations.core.limits import OutOfTime

OUTCOMES = ("right", "rightly refused", "not judged", "not certified", "out of time", "wrong")
TIME_LIMIT = 20
# Each special generator adds one problem for this many general ones.
GENERAL_PER_SPECIAL = 25


def attempt(case: Case) -> Verdict:
    """The outcome of one problem, and the reason if it is not right."""
    solver = None if case.solver == "default" else case.solver
    try:
        solution = case.program().solve(solver, presolve=case.presolve, time_limit=TIME_LIMIT)
        return judge(case, solution)
    except OutOfTime:
        return "out of time", ""
    except fm.NotCertified as error:
        return "not certified", str(error)
    except fm.FormulationError as error:
        return judge_refusal(case, error)


def trial(seed: int, number: int, generator: str = "general") -> dict[str, object]:
    """One line of `run`."""
    case = draw(seed, number, generator)
    outcome, reason = attempt(case)
    line = {"generator": generator, "number": number, "family": case.family, "solver": case.solver}
    return line | {"outcome": outcome, "problem": case.title, "reason": reason}


def run(count: int = 5000, seed: int = 0, jobs: int = -1) -> pd.DataFrame:
    """One line a problem: ``count`` general ones, and some from each special generator.

    ``draw(seed, number, generator)`` gives any of them again, and its ``to_json`` stores it.
    """
    counts = dict.fromkeys(GENERATORS, count // GENERAL_PER_SPECIAL) | {"general": count}
    trials = (delayed(trial)(seed, k, name) for name in counts for k in range(counts[name]))
    return pd.DataFrame(Parallel(jobs)(trials))

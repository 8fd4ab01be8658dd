"""Generated margin problems, from easy to absurd, with every answer judged from outside.

An unedited program's answer is proved by weak duality in high precision, or failing that (if
it is linear) compared with a hand-written program. An edited one is a well-scaled problem in
disguise (other units, an offset), whose value a hand-written program gives.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import formulations as fm
from benchmarks.references import by_hand, in_units, least_slack, lower_bound
from formulations import edits
from formulations.core.limits import OutOfTime

OUTCOMES = ("right", "rightly refused", "not certified", "out of time", "wrong")
# The certificate's 1e-6 is on M, which is 2e-6 on ½‖w‖².
AGREEMENT = 2e-6
TIME_LIMIT = 20


@dataclass(frozen=True)
class Problem:
    """``refusal`` is the error that is the right answer, if there is one."""

    title: str
    program: fm.Program
    is_right: Callable[[fm.Solution], bool]
    refusal: type[Exception] | None = None
    solvers: tuple[str, ...] = ()


def _base(rng: np.random.Generator, separable: bool, small: bool) -> tuple[Any, Any, str]:
    """Data near unit scale, on a grid so that adding an offset is exact."""
    traits = ["plain", "duplicates", "collinear", "unbalanced", "wide", "large", "discrete"]
    trait = rng.choice(traits[:3] if small else traits, p=None)
    n, p = int(rng.integers(8, 60)), int(rng.integers(2, 6))
    n = {"unbalanced": 202, "large": int(rng.integers(450, 700))}.get(trait, n)
    p = n + int(rng.integers(1, 20)) if trait == "wide" else p
    X = np.round(rng.standard_normal((n, p)) * 2**16) / 2**16
    if trait == "discrete":
        X = np.round(X)
    if trait == "duplicates":
        X[n // 2 :] = X[rng.integers(0, n // 2, n - n // 2)]
    if trait == "collinear":
        X[:, -1] = 2 * X[:, 0]
    score = X[:, 0] + (0 if separable else rng.choice([0.2, 1, 5])) * rng.standard_normal(n)
    cut = np.sort(score)[-3] if trait == "unbalanced" else np.median(score)
    y = np.where(score > cut if (score > cut).any() else score >= cut, 1.0, -1.0)
    if separable:  # Bring the classes to within a chosen gap of each other.
        gap = X[y > 0, 0].min() - X[y < 0, 0].max()
        X[y > 0, 0] += 2.0 ** -rng.choice([0, 4, 10, 16]) - gap
    return X, y, str(trait)


def _unedited(rng: np.random.Generator) -> Problem:
    form = rng.choice(["hard", "budget", "cost"], p=[0.2, 0.3, 0.5])
    kernel = rng.choice(["primal", "linear", "radial", "polynomial"], p=[0.55, 0.1, 0.25, 0.1])
    base, y, trait = _base(rng, rng.random() < (0.8 if form == "hard" else 0.25), False)
    if kernel == "polynomial" and trait in ("large", "unbalanced"):
        kernel = "radial"  # The judge's decimal Gram matrix would take seconds.
    units = rng.choice(["unit", "scaled", "unlike", "offset"])
    scale = np.ones(base.shape[1])
    if units != "unit":
        scale = (
            2.0 ** np.round(rng.uniform(-27, 27, len(scale) if units == "unlike" else 1)) * scale
        )
    X = (base + (2.0 ** rng.integers(5, 31) if units == "offset" else 0)) * scale
    gamma = 10 ** rng.uniform(-1, 1) / X.var(axis=0).sum()
    if kernel == "polynomial":
        gamma = 1 / (X**2).sum(axis=1).mean()
    chosen = {"radial": fm.Radial(gamma), "polynomial": fm.Polynomial(3, gamma)}.get(kernel)

    most, refusal = 2 * min(np.sum(y > 0), np.sum(y < 0)), None
    least = least_slack(base, y)
    least = 0.0 if least < 1e-7 else least
    if form == "cost":
        tuning = {"cost": 10 ** rng.uniform(-4, 6)}
    elif chosen:  # Whatever a line achieves, these kernels achieve too.
        ends = [0.0, 1e-3, 0.3, 0.9, 1 - 1e-4] if form == "budget" else [0.0]
        tuning = {"budget": least + rng.choice(ends) * (most - least)}
    else:
        ends = [-0.01, 0, 1e-6, 0.01, 0.5, 1 - 1e-3, 1 - 1e-6, 1]
        budget = least + rng.choice(ends) * (most - least)
        tuning = {"budget": max(budget, 0.0) if form == "budget" else 0.0}
        if tuning["budget"] < least:
            refusal = fm.BudgetTooSmall if tuning["budget"] else fm.NotSeparable
    if tuning.get("budget", 0) >= most * (1 - 1e-9):
        tuning, refusal = {"budget": float(most)}, fm.UnboundedMargin
    if kernel != "primal":
        program = fm.svm(X, y, kernel=chosen or fm.Linear(), **tuning)
    else:
        program = fm.mmc(X, y) if form == "hard" else fm.svc(X, y, **tuning)

    def is_right(solution: fm.Solution) -> bool:
        shortfall = 1 - y * solution.decision_function(X)
        slack, budget = shortfall[shortfall > AGREEMENT / 2].sum(), tuning.get("budget", np.inf)
        primal = solution.M**-2 / 2 + tuning.get("cost", 0) * slack
        lower = lower_bound(X, y, solution, kernel if chosen else "linear", gamma, **tuning)
        if primal > lower * (1 + AGREEMENT) and not chosen:  # α in float64 may prove too little.
            lower = in_units(base, y, scale, primal, **tuning)
        return slack <= budget + AGREEMENT * max(1, budget) and primal <= lower * (1 + AGREEMENT)

    return Problem(f"{kernel} {trait} {units} {tuning}", program, is_right, refusal)


def _edited(rng: np.random.Generator) -> Problem:
    kind = rng.choice(["sign", "ordered", "l1", "class", "fair", "robust", "require", "few"])
    base, y, trait = _base(rng, False, kind == "few")
    (n, p), s = base.shape, 2.0 ** np.round(rng.uniform(-27, 27))
    offset = 2.0 ** rng.integers(5, 31) * rng.integers(2)
    signs, z, point = rng.choice([-1, 1], p), rng.integers(2, size=n), -3 * base[y > 0].mean(axis=0)
    point, share = np.round(point * 2**16) / 2**16, rng.uniform(0.1, 0.6)
    edit, same = {
        "sign": (edits.Sign(dict(enumerate(signs))), {"signs": signs}),
        "ordered": (edits.Ordered(range(p)), {"ordered": True}),
        "l1": (edits.L1(), {"l1_ratio": 1}),
        "class": (edits.NeymanPearson(1, share), {"positive_slack": share * np.sum(y > 0)}),
        "fair": (edits.Fairness("z", share / 20), {"z": z, "bound": share / 20}),
        "robust": (edits.Robust(share / 4 * s), {"radius": share / 4}),
        "require": (edits.Require([(point + offset) * s], [1]), {"point": point}),
        "few": (edits.MaxFeatures(1 + p // 3), {"columns": 1 + p // 3}),
    }[kind]
    degree, most = 1 if kind == "l1" else 2, 2 * min(np.sum(y > 0), np.sum(y < 0))
    if rng.random() < 0.5:
        cost = 10 ** rng.uniform(-2, 3)
        value, tuning = by_hand(base, y, cost, **same), {"cost": cost / s**degree}
    else:
        tuning = {"budget": rng.uniform(0.4, 0.95) * most}
        value = by_hand(base, y, **tuning, **same)
    program = edit(fm.svc((base + offset) * s, y, side={"z": z}, **tuning))

    def is_right(solution: fm.Solution) -> bool:
        found = solution.objective if "cost" in tuning else solution.M**-degree / degree
        return bool(np.isclose(found * s**degree, value, rtol=AGREEMENT, atol=1e-9))

    solvers = {"robust": ("CLARABEL", "ECOS", "SCS"), "few": ("default",)}.get(kind, ())
    title = f"{kind} {trait} units={s:.0e} offset={offset:.0e} {tuning}"
    return Problem(title, program, is_right, fm.Infeasible if np.isinf(value) else None, solvers)


def trial(seed: int, number: int) -> tuple[str, str, str]:
    """The solver, the outcome and the title of one problem."""
    rng = np.random.default_rng([seed, number])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # From the reference.
        problem = (_edited if rng.random() < 0.3 else _unedited)(rng)
    installed = [s for s in ("default", *fm.installed_solvers()) if s in (problem.solvers or [s])]
    solver = "default" if rng.random() < 0.4 else str(rng.choice(installed))
    try:
        solution = problem.program.solve(
            None if solver == "default" else solver,
            presolve=solver == "default" or bool(rng.integers(2)),
            time_limit=TIME_LIMIT,
        )
        outcome = "right" if not problem.refusal and problem.is_right(solution) else "wrong"
    except OutOfTime:
        outcome = "out of time"
    except fm.NotCertified:
        outcome = "not certified"
    except fm.FormulationError as error:
        outcome = "rightly refused" if isinstance(error, problem.refusal or ()) else "wrong"
    return solver, outcome, problem.title


def run(count: int = 5000, seed: int = 0) -> pd.DataFrame:
    """One line a problem, with its solver and outcome. `trial` repeats any one of them."""
    lines = Parallel(-1)(delayed(trial)(seed, number) for number in range(count))
    return pd.DataFrame(lines, columns=["solver", "outcome", "problem"])

"""The fast path through the dual, for kernels and for linear programs with many columns."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.decision import best_intercept, slack
from formulations.errors import NotCertified
from formulations.kernels.features import gram
from formulations.core.inputs import Array
from formulations.kernels.functions import Linear, is_mercer
from formulations.core.limits import Hopeless, Job, require_room
from formulations.solving.conic.attempts import Units, optimise
from formulations.solving.cost_search import cost_for_budget
from formulations.solving.kernel.decomposition import Decomposition
from formulations.numerics.fits import Fit, classifier_of, dual_fit, least_cost, training_matrix
from formulations.kernels.products import KernelMatrix
from formulations.numerics.repeats import Repeats
from formulations.numerics.standard import Standard, cones
from formulations.numerics.whole import Answer
from formulations.core.rows import Statement

NAME = "DECOMPOSITION"
# The total slack is matched to a budget to this relative error.
BUDGET_TOLERANCE = 1e-10
# A hard margin is sought at these multiples of 1/variance; beyond them rounding swamps the margin.
HARD_MARGIN_COSTS = (1e2, 1e5, 1e8, 1e10)
# Solves are slow from this multiple on, so the search gives up if slack that fell this many times
# faster would still leave this many margins too much. A few close rows can give way at once.
HIGH_COST, HOPEFUL, MANY_ROWS = 1e4, 3, 20
# Up to this many rows, K takes 8 MB at most and is computed once.
STORED_ROWS = 1000
# A user's kernel is checked to be positive semidefinite on at most this many rows.
CHECKED_ROWS = 4000
# A named solver gets the rows on the margin and at least this many of the nearest others.
NEIGHBOURS = 50


def _decomposed(program: Statement, K: KernelMatrix, job: Job) -> tuple[Array, Array]:
    """α and the scores K(αy). A named solver solves on the working set that decomposition finds."""
    data, repeats = program.data, Repeats.find(program.data)
    distinct = repeats.merged()
    if distinct is not data:
        rows = K.A[repeats.first]
        K = KernelMatrix(K.kernel, rows, rows)
    if distinct.n <= STORED_ROWS:
        K.store()
    start = job.memory.get("alpha")
    method = Decomposition(K, distinct, job, None if start is None else repeats.totals(start))
    if "cost" in program.tuning:
        method.at_cost(program.tuning["cost"])
    else:
        _meet_budget(method, program.tuning["budget"])
    alpha, scores = method.alpha, method.scores
    if job.wants_solver:
        alpha = _on_working_set(method, job)
        scores = K.times(alpha * distinct.y)
    return repeats.shared(alpha), scores[repeats.group]


def _meet_budget(method: Decomposition, budget: float) -> None:
    """Leave the method at the cost whose total slack is the budget."""

    sample, tried = np.arange(0, method.data.n, 1 + method.data.n // 100), []
    block = method.K.block(sample, sample)
    variance = block.diagonal().mean() - block.mean()  # Of the rows, in the kernel's space.
    unit = 1 / (max(variance, 1e-8 * method.K.diagonal.mean()) or 1)

    def slack_at(cost: float) -> float:
        method.at_cost(cost)
        total = float(
            method.data.weights @ (slack(method.decisions, method.data.y) * method.capped)
        )
        tried.append((cost / unit, (total - budget) / method.data.weights.mean()))
        if len(tried) > 1 and _is_out_of_reach(*tried[-2:]):
            refusal = NotCertified if method.K.is_stored else Hopeless
            raise refusal(f"Even at a cost of {cost:.0e} the total slack is {total:.4g}.")
        return total

    first = method.cost or unit
    if budget == 0:  # Any cost that leaves no slack gives the hard margin.
        if all(slack_at(first * factor) for factor in HARD_MARGIN_COSTS):
            raise NotCertified("No cost within reach leaves every row outside the margin.")
        return
    cost = cost_for_budget(slack_at, budget, first, BUDGET_TOLERANCE)
    if cost != method.cost:
        method.at_cost(cost)


def _is_out_of_reach(before: tuple[float, float], now: tuple[float, float]) -> bool:
    """Whether slack, as (cost, excess over the budget), falls too slowly to meet the budget."""
    (lower, earlier), (cost, excess) = before, now
    if cost < max(HIGH_COST, 2 * lower):
        return False
    fall = (earlier - excess) * np.log(HARD_MARGIN_COSTS[-1] / cost) / np.log(cost / lower)
    return excess - HOPEFUL * fall > MANY_ROWS


def solve_by_decomposition(program: Statement, job: Job) -> Fit:
    """An unedited dual."""
    data, kernel, note = program.data, program.kernel or Linear(), ""
    if not is_mercer(kernel):
        stride = -(-data.n // CHECKED_ROWS)
        gram(kernel, data.X[::stride])
        note = f"; the kernel was checked to be semidefinite on one row in {stride}" * (stride > 1)
    K = training_matrix(kernel, data)
    alpha, scores = _decomposed(program, K, job)
    solver = job.running if job.wants_solver else NAME
    fit = dual_fit(program, alpha, solver, classifier_of(K, data, alpha, scores=scores))
    return replace(fit, certificate=replace(fit.certificate, basis=fit.certificate.basis + note))


def _on_working_set(method: Decomposition, job: Job) -> Array:
    """α from the job's solver, with the rows that are clear of the margin held at their bounds."""
    data, alpha = method.data, method.alpha
    caps = method.cost * data.weights
    free = (alpha > 0) & (alpha < caps)
    distance = np.where(free, -1, np.abs(1 - data.y * method.decisions))
    live = np.flatnonzero(caps)
    rows = live[np.argsort(distance[live])[: free.sum() + NEIGHBOURS]]
    require_room(len(rows) ** 2, f"The working set of {len(rows):,} rows")
    alpha[rows], y = 0, data.y[rows]
    Q = y[:, None] * method.K.block(rows, rows) * y
    Q[np.abs(Q) < np.finfo(float).eps ** 2 * Q.max()] = 0
    c = y * method.K.times(alpha * data.y, rows) - 1
    identity = sp.eye_array(len(rows))
    A = sp.vstack([y[None], -identity, identity], "coo")
    b = np.r_[-alpha @ data.y, np.zeros(len(rows)), caps[rows]]
    problem = Standard(sp.coo_array(Q), c, A, b, cones(1, 2 * len(rows)))
    units = Units(np.minimum(caps[rows], method.alpha.max()), np.arange(len(rows)))
    alpha[rows] = np.clip(optimise(problem, units, job).point.x, 0, caps[rows])
    return alpha


def solve_wide(convex: Statement, job: Job) -> Answer:
    """An unedited linear primal on centred data, from its dual."""
    data, tuning, (w, b) = convex.data, convex.tuning, convex.plane
    alpha, scores = _decomposed(convex, KernelMatrix(Linear(), data.X, data.X), job)
    slope = (alpha * data.y) @ data.X
    cost = tuning.get("cost") or least_cost(alpha, data)
    bound = alpha.sum() - slope @ slope / 2 - tuning.get("budget", 0) * cost
    values = {w: slope, b: np.array(best_intercept(scores, data))}
    duals = {"margin": alpha, "slack": cost * data.weights - alpha, "budget": np.array(cost)}
    return Answer(values, {name: duals[name] for name in duals if convex.row(name)}, bound, NAME)

"""The fast path through the dual, for kernels and for linear programs with many columns."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.decision import best_intercept, slack
from formulations.features import gram
from formulations.inputs import Array
from formulations.kernels import Linear, is_mercer
from formulations.limits import Job, require_room
from formulations.numerics.attempts import Units, optimise
from formulations.numerics.cost_search import cost_for_budget
from formulations.numerics.decomposition import Decomposition
from formulations.numerics.fits import (
    Classifier,
    Fit,
    classifier_of,
    dual_fit,
    least_cost,
    training_matrix,
)
from formulations.numerics.standard import Standard, cones
from formulations.numerics.whole import Answer
from formulations.rows import Statement

NAME = "DECOMPOSITION"
# The total slack is matched to a budget to this relative error.
BUDGET_TOLERANCE = 1e-10
# Up to this many rows, K takes 8 MB at most and is computed once.
STORED_ROWS = 1000
# A user's kernel is checked to be positive semidefinite on at most this many rows.
CHECKED_ROWS = 4000
# A named solver gets the rows on the margin and at least this many of the nearest others.
NEIGHBOURS = 50


def _decomposed(
    program: Statement, job: Job, start: Array | None
) -> tuple[Decomposition, Classifier]:
    data, tuning = program.data, program.tuning
    K = training_matrix(program.kernel or Linear(), data)
    if data.n <= STORED_ROWS:
        K.store()
    method = Decomposition(K, data, job, start)

    def slack_at(cost: float) -> float:
        method.at_cost(cost)
        decisions = method.scores + best_intercept(method.scores, data)
        return float(data.weights @ (slack(decisions, data.y) * method.capped))

    cost = tuning.get("cost")
    if cost is None:
        first = 1 / (K.diagonal.mean() or 1) if start is None else method.cost
        cost = cost_for_budget(slack_at, tuning["budget"], first, BUDGET_TOLERANCE)
    if cost != method.cost or "cost" in tuning:
        method.at_cost(cost)
    return method, classifier_of(K, data, method.alpha, scores=method.scores)


def solve_by_decomposition(program: Statement, job: Job, start: Array | None) -> Fit:
    """An unedited dual. A named solver solves it on the working set that decomposition finds."""
    data, kernel, note = program.data, program.kernel or Linear(), ""
    if not is_mercer(kernel):
        stride = -(-data.n // CHECKED_ROWS)
        gram(kernel, data.X[::stride])
        note = f"; the kernel was checked to be semidefinite on one row in {stride}" * (stride > 1)
    method, classifier = _decomposed(program, job, start)
    alpha, solver = method.alpha, NAME
    if job.solver or job.options:
        alpha, solver = _on_working_set(method, classifier, job), job.solver or "CLARABEL"
        classifier = classifier_of(method.K, data, alpha)
    fit = dual_fit(program, alpha, solver, classifier)
    return replace(fit, certificate=replace(fit.certificate, basis=fit.certificate.basis + note))


def _on_working_set(method: Decomposition, classifier: Classifier, job: Job) -> Array:
    """α from the job's solver, with the rows that are clear of the margin held at their bounds."""
    data, alpha = method.data, method.alpha
    caps = method.cost * data.weights
    free = (alpha > 0) & (alpha < caps)
    distance = np.where(free, -1, np.abs(1 - data.y * classifier.decisions))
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


def solve_wide(convex: Statement, job: Job, start: Array | None) -> Answer:
    """An unedited linear primal on centred data, from its dual."""
    data, tuning, (w, b) = convex.data, convex.tuning, convex.plane
    method, classifier = _decomposed(replace(convex, kernel=None), job, start)
    alpha = method.alpha
    cost = tuning.get("cost") or least_cost(alpha, data)
    bound = alpha.sum() - classifier.squared_norm / 2 - tuning.get("budget", 0) * cost
    values = {w: (alpha * data.y) @ data.X, b: np.array(classifier.decision.b)}
    duals = {"margin": alpha, "slack": cost * data.weights - alpha, "budget": np.array(cost)}
    return Answer(values, {name: duals[name] for name in duals if convex.row(name)}, bound, NAME)

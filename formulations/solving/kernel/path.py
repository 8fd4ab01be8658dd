"""The fast path through the dual, for kernels and for linear programs with many columns."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.core.limits import Abandoned, Job, require_room
from formulations.core.threads import single_threaded_blas
from formulations.derive.cones import Cones
from formulations.derive.conic_dual import ConicDual
from formulations.derive.forms import Forms
from formulations.derive.standard import Standard
from formulations.errors import NotCertified
from formulations.kernels.features import pivoted_cholesky
from formulations.kernels.functions import Linear
from formulations.kernels.products import KernelMatrix
from formulations.kernels.spaces import Columns, Space, Span
from formulations.solving.completion import NO_SLACK, completed
from formulations.solving.conic.attempts import Units, optimise
from formulations.solving.conic.conditioning import Frame
from formulations.solving.cost_search import cost_for_budget
from formulations.solving.kernel.decomposition import Decomposition
from formulations.solving.kernel.examples import Examples

NAME = "DECOMPOSITION"
# The total slack is matched to a budget to this relative error.
BUDGET_TOLERANCE = 1e-10
# A hard margin is sought at these multiples of 1/variance; beyond them rounding swamps the margin.
HARD_MARGIN_COSTS = (1e2, 1e5, 1e8, 1e10)
# Solves are slow from this multiple on, so the search then asks whether the budget is in reach.
HIGH_COST = 1e4
# It assumes that slack might fall this many times faster than it has.
SPEEDUP = 3
# It gives up if this many margins too much would be left. A few close rows can give way at once.
MANY_ROWS = 20
# Up to this many rows, K takes 8 MB at most and is computed once.
STORED_ROWS = 1000
# A named solver gets the rows on the margin and at least this many of the nearest others.
NEIGHBOURS = 50


def can_decompose(forms: Forms) -> bool:
    """Whether the problem is ½κ‖w‖² and hinges of one kind, beside any rows that may be idle."""
    separable, problem = forms.separable, forms.problem
    if separable is None or not separable.level or not problem.ridge or problem.discrete.size:
        return False
    hinges, others = separable.hinges, separable.columns.copy()
    others[problem.slope] = False
    lower, upper = (bounds.value[others] for bounds in problem.bounds)
    costs = problem.c[others]
    rests_at_zero = (costs == 0) | np.where(costs > 0, lower == 0, upper == 0)
    return bool(
        min(separable.sides) > 0
        and (hinges.is_one_each or (hinges.each(forms.data.y) == hinges.sign).all())
        and np.isin(problem.P.row, problem.slope).all()
        and not (problem.c[problem.slope].any() or problem.c[: problem.scores].any())
        and rests_at_zero.all()
        and (separable.is_priced or separable.budgets or not hinges.is_soft.any())
    )


@single_threaded_blas()
def solve_by_decomposition(forms: Forms, space: Space, job: Job) -> Proposal:
    """The optimum of the hinges and their price or budget. Any other row is taken to be idle."""
    separable, problem = forms.separable, forms.problem
    assert separable is not None and separable.level is not None
    hinges, level = separable.hinges, separable.level
    span = space if isinstance(space, Span) else Span(Linear(), space.X)

    # Copies of an observation act as one, with their total weight. Left apart, they would multiply
    # the work and make its linear systems singular.
    row = span.group[hinges.observation]
    keys, example = np.unique(2 * row + (hinges.sign > 0), return_inverse=True)
    K, rows, scale = span.K, keys // 2, separable.weights.mean()
    if not np.array_equal(rows, np.arange(len(span.first))):
        K = KernelMatrix(K.kernel, *[K.A[rows]] * 2)
    examples = Examples(2.0 * (keys % 2) - 1, np.bincount(example, separable.weights / scale))
    if examples.n <= STORED_ROWS and not K.is_stored:
        K.store()

    def merged(a: Array) -> Array:
        return np.bincount(rows, level * a, len(span.first))

    def fresh(a: Array) -> Array:
        """Ka by the span's own product, which the certificate then need not repeat."""
        return span.K.remembered_times(merged(a))[rows] / level

    to_multiplier = problem.ridge * level
    with job.traced(NAME, examples.n, 2 * examples.n + 1) as step:
        start = job.memory[NAME] if np.shape(job.memory.get(NAME, ())) == keys.shape else None
        method = Decomposition(K, examples, fresh, job, start)
        budget = separable.budget / scale / level
        if separable.is_priced:
            method.at_cost(scale / to_multiplier)
        binds = not separable.is_priced or (budget < np.inf and _total_slack(method) > budget)
        if binds:
            _meet_budget(method, budget)
        step.error = method.violation
    alpha, intercept, name = method.alpha, method.intercept, NAME
    job.memory[NAME] = alpha
    if job.wants_solver:
        alpha, name = _on_working_set(method, job)
        intercept = examples.best_intercept(fresh(alpha * examples.y), examples.majority)

    x, origin, z = *np.zeros((2, len(problem.c))), np.zeros(len(problem.b))
    origin[problem.intercept] = level * examples.majority
    x[problem.intercept] = level * intercept
    totals = np.where(examples.weights > 0, examples.weights, 1)[example] * scale
    z[hinges.row] = to_multiplier * alpha[example] * (separable.weights / totals) / hinges.scale
    if binds and separable.budgets:
        cap = min(separable.budgets, key=separable.budgets.__getitem__)
        usage = separable.usage[np.searchsorted(separable.totals, cap)].sum()
        cost = method.cost if budget else examples.least_cost(alpha)
        z[cap] = (to_multiplier * cost * len(example) - hinges.price.sum()) / usage
    slope = merged(alpha * examples.y)[:, None]
    if isinstance(space, Columns):
        slope = (slope[:, 0] @ span.K.A)[:, None]
    return completed(hinges, Proposal(x, z, name, origin, space=space, slope=slope))


def _total_slack(method: Decomposition) -> float:
    shortfall = 1 - method.data.y * method.decisions
    return float(method.data.weights @ (shortfall * (shortfall > NO_SLACK) * method.capped))


def _meet_budget(method: Decomposition, budget: float) -> None:
    """Leave the method at the cost whose total slack is the budget."""

    sample, tried = np.arange(0, method.data.n, 1 + method.data.n // 100), []
    block = method.K.block(sample, sample)
    variance = block.diagonal().mean() - block.mean()  # Of the rows, in the kernel's space.
    unit = 1 / (max(variance, 1e-8 * method.K.diagonal.mean()) or 1)

    def slack_at(cost: float) -> float:
        method.at_cost(cost)
        total = _total_slack(method)
        tried.append((cost / unit, (total - budget) / method.data.weights.mean()))
        if len(tried) > 1 and _is_out_of_reach(*tried[-2:]):
            refusal = NotCertified if method.K.is_stored else Abandoned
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
    return excess - SPEEDUP * fall > MANY_ROWS


def _on_working_set(method: Decomposition, job: Job) -> tuple[Array, str]:
    """α from the job's solver, and what found it. Rows clear of the margin keep their α."""
    data, alpha = method.data, method.alpha
    caps = method.cost * data.weights
    free = (alpha > 0) & (alpha < caps)
    distance = np.where(free, -1, np.abs(1 - data.y * method.decisions))
    live = np.flatnonzero(caps)
    rows = live[np.argsort(distance[live])[: free.sum() + NEIGHBOURS]]
    require_room(len(rows) ** 2, f"The working set of {len(rows):,} rows")
    alpha[rows], y = 0, data.y[rows]
    # The variables are the move of w in a factor of these rows' K, the intercept, and the slack.
    L, unit = pivoted_cholesky(method.K.block(rows, rows))[0], sp.eye_array(len(rows))
    L[np.abs(L) < np.finfo(float).eps * L.max(initial=0)] = 0
    A = -sp.block_array([[y[:, None] * L, y[:, None], unit], [None, None, unit]], format="coo")
    b = np.r_[y * method.K.times(alpha * data.y, rows) - 1, np.zeros(len(rows))]
    c = np.r_[np.zeros(L.shape[1]), -alpha @ data.y, caps[rows]]
    primal = Standard(sp.coo_array((len(c),) * 2), c, A, b, Cones(0, len(b)))
    problem = ConicDual(primal.minimising(c, squares=np.arange(L.shape[1])), np.inf).problem
    units = Units(Frame(np.minimum(caps[rows], method.alpha.max())), np.arange(len(rows)))
    point = optimise(problem, units, replace(job, observations=len(rows)))
    alpha[rows] = np.clip(point.values, 0, caps[rows])
    return alpha, point.method

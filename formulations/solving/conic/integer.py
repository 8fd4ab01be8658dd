"""Integer variables and counts of non-zeros, by outer approximation.

HiGHS takes no quadratic objective together with integers. It, or the solver that the user names, is
given a linear relaxation, the *master*, in which tangents stand for the squares and the cones. Each
choice of integers that the master proposes is solved exactly as a continuous problem, whose optimum
adds more tangents.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.certificate.results import Proposal
from formulations.core.inputs import Array, Matrix
from formulations.core.limits import Job
from formulations.derive.standard import Standard
from formulations.errors import UnsupportedSolver
from formulations.solving.conic.attempts import NoSolution, Units, optimise
from formulations.solving.conic.conditioning import Conditioned, Frame
from formulations.solving.conic.highs import NAME, LinearRows, Vertex, minimise
from formulations.solving.conic.posed import require_integers

# The search ends when no other choice can be better by this share of the objective.
INTEGER_GAP = 1e-7
# Until a feasible choice is known, counted entries are sought up to this size (conditioned).
FIRST_REACH = 1e4
# Where each square has its first tangents.
TANGENT_POINTS = np.outer([-1, 1], 2.0 ** np.arange(-4, 5)).ravel()
# In conditioned units, a continuous solve leaves an entry that is held at zero below this.
ZERO = 1e-9


class _Master:
    """The linear relaxation. Its variables are x, a height under each square, and a switch for
    each counted group of entries; an entry whose switch is off is zero."""

    def __init__(self, problem: Standard) -> None:
        self.problem, self.integers, counts = problem, problem.integers, problem.counts
        groups = [group for columns, _ in counts for group in columns]
        self.counted = np.concatenate([np.arange(0), *groups])
        self.group = np.array([k for k, group in enumerate(groups) for _ in group], int)
        self.squared = np.flatnonzero(problem.P.diagonal())
        ends = np.cumsum([len(problem.c), len(self.squared), len(groups)])
        self.heights, self.switches = np.arange(ends[0], ends[1]), np.arange(ends[1], ends[2])
        self.cost = np.r_[problem.c, np.ones(len(self.heights)), np.zeros(len(self.switches))]
        self.unit = sp.eye_array(ends[2], format="csr")
        self.A = problem.A.tocsr() @ self.unit[: ends[0]]
        linear = np.arange(problem.cones.linear)
        lower = np.where(linear < problem.cones.zero, problem.b[linear], -np.inf)
        self.rows = [LinearRows(self.A[linear], problem.b[linear], lower)]
        first = 0
        for columns, most in counts:
            self.limit(self.unit[self.switches[first : first + len(columns)]].sum(axis=0), most)
            first += len(columns)
        self.reach = np.full(len(self.counted), FIRST_REACH)
        for value in TANGENT_POINTS:
            self.touch_squares(np.full(len(problem.c), value))

    def limit(self, rows: Matrix, upper: Array | float) -> None:
        self.rows.append(LinearRows(rows, upper))

    def touch_squares(self, x: Array) -> None:
        """height ≥ P(x̄x - ½x̄²), the tangent at x̄."""
        at = x[self.squared]
        slopes = self.problem.P.diagonal()[self.squared] * at
        tangents = self.unit[self.squared].multiply(slopes[:, None]) - self.unit[self.heights]
        self.limit(tangents, slopes * at / 2)

    def touch_cones(self, z: Array) -> None:
        """z·(b - Ax) ≥ 0 on the cones: a tangent at an optimum, or an infeasible choice's cut."""
        curved = slice(self.problem.cones.linear, None)
        if (size := np.abs(z[curved]).max(initial=0)) > 0:
            z = self.problem.cones.nearest_dual(z)[curved] / size
            self.limit(z @ self.A[curved], z @ self.problem.b[curved])

    def touch(self, point: Proposal) -> None:
        """Add the tangents at an optimum."""
        self.touch_squares(point.values)
        self.touch_cones(point.multipliers)

    def exclude(self, on: Array) -> None:
        """Require a switch outside this set, whose subsets can do no better than it did."""
        self.limit(-self.unit[self.switches[~on]].sum(axis=0), -1)

    def tighten(self, job: Job) -> None:
        """Bound each counted entry over the relaxation, which by now holds an objective cut."""
        for position, column in enumerate(self.counted):
            direction = self.unit[[column]].toarray()[0]
            ends = [self._run(sign * direction, [], np.arange(0), job) for sign in (1, -1)]
            values = [abs(end.bound) for end in ends if end is not None]
            self.reach[position] = 1.001 * max(values, default=0)

    def propose(self, job: Job) -> Vertex | None:
        entries = self.unit[self.counted]
        room = self.unit[self.switches[self.group]].multiply(self.reach[:, None])
        links = [LinearRows(sign * entries - room, 0) for sign in (1, -1)]
        return self._run(self.cost, links, np.r_[self.integers, self.switches], job)

    def _run(self, cost: Array, links: list[LinearRows], whole: Array, job: Job) -> Vertex | None:
        lower, upper = np.full((2, len(cost)), [[-np.inf], [np.inf]])
        lower[self.heights], lower[self.switches], upper[self.switches] = 0, 0, 1
        return minimise(cost, [*self.rows, *links], (lower, upper), whole, INTEGER_GAP, job)


def optimise_integers(whole_problem: Standard, units: Units, job: Job) -> Proposal:
    """The best choice of integers and non-zero entries, and the continuous optimum there."""
    if job.solver:
        require_integers(job.solver)
    if not whole_problem.is_separable:
        raise UnsupportedSolver("Integer variables need a sum of squares; edit primal() instead.")
    continuous, integers = job.by_default(), whole_problem.integers
    relaxed = optimise(whole_problem, units, continuous)
    scale = np.maximum(units.natural.scale, np.abs(relaxed.values))
    largest = np.abs(relaxed.values[units.normed]).max(initial=0) or np.inf
    scale[units.normed], scale[integers] = np.minimum(scale[units.normed], largest), 1
    conditioned = Conditioned(whole_problem, Frame(scale))
    problem = conditioned.problem
    master = _Master(problem)
    start = _with_fixed(problem, np.arange(0), np.zeros(0), continuous)
    master.touch(start)

    # The first choice rounds the relaxation, and keeps the largest entries of each count.
    whole = np.round(start.values[integers])
    sizes = ((np.abs(start.values[at]).max(axis=1), most) for at, most in problem.counts)
    ranks = [np.argsort(np.argsort(-size)) < most for size, most in sizes]
    on = np.concatenate([np.zeros(0, bool), *ranks])
    best, best_value, seen = None, np.inf, set()
    while (choice := (*whole, *on)) not in seen:
        seen.add(choice)
        fixed = np.r_[integers, master.counted[~on[master.group]]]
        try:
            values = np.r_[whole, np.zeros(len(fixed) - len(whole))]
            point = _with_fixed(problem, fixed, values, continuous)
        except NoSolution as proof:
            if proof.ray is not None:
                master.touch_cones(proof.ray[len(fixed) :])
        else:
            master.touch(point)
            if (value := problem.objective(point.values)) < best_value:
                master.limit(master.cost, value - INTEGER_GAP * abs(value))
                if best is None:
                    master.tighten(job)
                best, best_value = point, value
        if not integers.size:
            master.exclude(on)
        job.step(f"{len(seen)} choices of integers solved")
        result = master.propose(job)
        if result is None:  # No other choice beats the best.
            bound = best_value - INTEGER_GAP * abs(best_value) if best else np.inf
            break
        whole, on = np.round(result.x[integers]), result.x[master.switches] > 0.5
        bound = result.bound
    if best is None:
        raise NoSolution("No choice of the integers satisfies the rows.")
    bound = conditioned.offset + conditioned.weight * bound
    found = conditioned.restore(Proposal(best.values, best.multipliers, job.solver or NAME))
    return replace(found, fixed=best.fixed, bound=bound)


def _with_fixed(problem: Standard, columns: Array, values: Array, job: Job) -> Proposal:
    """The continuous optimum with some entries of x held at given values."""
    units = Units(Frame(np.ones(len(problem.c))), np.arange(0))
    point = optimise(problem.fixing(columns, values), units, job)
    x = np.where(np.abs(point.values) > ZERO, point.values, 0.0)
    x[columns] = values
    return Proposal(x, point.multipliers[len(columns) :], point.method, fixed=columns)

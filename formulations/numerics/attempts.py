"""Solving a standard problem: condition, run the solver, polish, examine, and try again."""

from dataclasses import dataclass, replace

import numpy as np

from formulations.errors import NotCertified
from formulations.inputs import Array
from formulations.limits import Job
from formulations.numerics.conditioning import Conditioned, Frame
from formulations.numerics.optimality import Evidence, examine, proves_infeasible
from formulations.numerics.polish import polished
from formulations.numerics.solvers import run_solver
from formulations.numerics.standard import Point, Standard

# Each attempt takes its units from where the one before ended.
ATTEMPTS = 5
# An error this small is rounding, and ends the search.
EXACT = 1e-11
# A point that cannot be polished ends the search at this error, and at last is taken at this one.
ACCURATE, ACCEPTABLE = 1e-8, 5e-7
# A solver that stops further from feasibility than this has not done its part: no polishing.
NEARLY_FEASIBLE = 1e-2


class NoSolution(NotCertified):
    """The rows contradict each other. The diagnosis says how."""


@dataclass(frozen=True)
class Units:
    """What is known beforehand about the size of x.

    Attributes
    ----------
    scale : array
        Natural sizes, or NaN.
    normed : array of positions
        A block of x (w or α) whose entries the objective can hold far below their natural sizes.
    first : Frame, optional
        A better guess, to be tried first.
    """

    scale: Array
    normed: Array
    first: Frame | None = None

    def around(self, problem: Standard, x: Array) -> Frame:
        """The frame that an earlier attempt's point suggests."""
        scale = self.scale.copy()
        scale[self.normed] = np.minimum(
            scale[self.normed], np.abs(x[self.normed]).max(initial=0) or np.inf
        )
        size = abs(x @ (problem.P @ x)) / 2 + abs(problem.c @ x)
        return Frame(np.maximum(scale, np.abs(x)), objective=size or np.inf)


@dataclass(frozen=True)
class Optimum:
    """A point, and a lower bound on the optimal value."""

    point: Point
    bound: float


def optimise(problem: Standard, units: Units, job: Job) -> Optimum:
    """The optimum, to an error of at most `ACCEPTABLE`."""
    frames = [frame for frame in (units.first, Frame(units.scale)) if frame]
    best: tuple[float, Optimum] | None = None
    for attempt in range(ATTEMPTS + len(frames) - 1):
        frame = frames[attempt]
        conditioned = Conditioned(problem, frame)
        local = conditioned.problem
        given = local if frame.origin is None else replace(local, b=conditioned.pulled_in())
        raw = run_solver(given, job, thorough=attempt > 0)
        if frame.origin is None and proves_infeasible(local, raw.z):
            raise NoSolution("The rows contradict each other.")
        point, evidence = _best_of(local, raw)
        bound = conditioned.offset + conditioned.weight * (local.objective(point.x) - evidence.gap)
        optimum = Optimum(conditioned.restore(point), bound)
        if best is None or evidence.error < best[0]:
            best = evidence.error, optimum
        if best[0] <= (ACCURATE if attempt or not problem.is_quadratic_program else EXACT):
            break
        job.step(f"attempt {attempt + 1} ended at an error of {evidence.error:.0e}")
        if frame.origin is None:
            frames.insert(attempt + 1, units.around(problem, conditioned.restore(raw).x))
    if best is None or best[0] > ACCEPTABLE:
        raise NotCertified(
            f"{job.solver or 'CLARABEL'} came no closer than {best and best[0]:.1e}."
        )
    return best[1]


def _best_of(problem: Standard, raw: Point) -> tuple[Point, Evidence]:
    """The solver's point or a polished one, whichever has the least error."""
    best = raw, examine(problem, raw)
    if problem.is_quadratic_program and best[1].infeasibility <= NEARLY_FEASIBLE:
        for point in polished(problem, raw):
            evidence = examine(problem, point)
            if evidence.error <= EXACT:
                return point, evidence
            if evidence.error < best[1].error:
                best = point, evidence
    return best

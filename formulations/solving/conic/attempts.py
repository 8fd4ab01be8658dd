"""Solving a standard problem: condition, run the solver, polish, examine, and try again."""

from dataclasses import dataclass

import numpy as np

from formulations.errors import NotCertified
from formulations.core.inputs import Array
from formulations.core.limits import Hopeless, Job
from formulations.solving.conic.conditioning import Conditioned, Frame
from formulations.solving.conic.highs import LinearRows, minimise
from formulations.numerics.optimality import Evidence, examine, proves_infeasible
from formulations.solving.conic.polish import polished
from formulations.solving.conic.solvers import run_solver
from formulations.numerics.standard import Point, Standard

# Each attempt takes its units from where the one before ended. One whose objective comes out below
# `MISJUDGED` in its own units has only found the scale, and does not count against the patience.
ATTEMPTS, PATIENCE, MISJUDGED = 12, 4, 1e-6
# Errors, from small to large. Rounding error ends the polishing. An accurate point ends the
# attempts, and an acceptable one is taken when they run out. A close one is worth correcting.
EXACT, ACCURATE, ACCEPTABLE, CLOSE = 1e-11, 1e-8, 5e-7, 1e-4
# The size of a correction, in conditioned units.
ZOOM = 1e-4
# A solver that stops further from feasibility than this has not done its part: no polishing.
NEARLY_FEASIBLE = 1e-2
# Up to this many matrix entries, a failure is followed by a simplex search for a contradiction.
SIMPLEX_ENTRIES = 200_000


class NoSolution(Hopeless):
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
        return Frame(np.maximum(scale, np.abs(x)), objective=problem.size(x) or np.inf)


@dataclass(frozen=True)
class Optimum:
    """A point, and a lower bound on the optimal value."""

    point: Point
    bound: float


def optimise(problem: Standard, units: Units, job: Job) -> Optimum:
    """The optimum, to an error of at most `ACCEPTABLE`."""
    frame, best, least = units.first or Frame(units.scale), None, np.inf
    patience = PATIENCE
    for attempt in range(ATTEMPTS):
        conditioned = Conditioned(problem, frame)
        local = conditioned.problem
        raw = run_solver(conditioned.for_solver(), job, thorough=attempt > 0)
        if frame.origin is None:
            _refuse_if_infeasible(local, raw.z)
        point, evidence = _best_of(local, [raw])
        if EXACT < evidence.error <= CLOSE:
            point, evidence = _best_of(local, [point, _closer(local, point, job)])
        if evidence.error < least:
            bound = conditioned.weight * (local.objective(point.x) - evidence.gap)
            best = Optimum(conditioned.restore(point), conditioned.offset + bound)
            least = evidence.error
        if least <= ACCURATE:
            break
        patience -= local.size(raw.x) > MISJUDGED
        if not patience:
            break
        job.step(f"attempt {attempt + 1} ended at an error of {evidence.error:.0e}")
        ended = conditioned.restore(raw).x
        frame = Frame(units.scale) if frame is units.first else units.around(problem, ended)
    if best is None or least > ACCEPTABLE:
        if problem.A.nnz <= SIMPLEX_ENTRIES:
            natural = Conditioned(problem, Frame(units.scale)).problem
            _refuse_if_infeasible(natural, _contradiction(natural, job))
        raise NotCertified(f"{job.running} came no closer than {least:.1e}.")
    return best


def _contradiction(problem: Standard, job: Job) -> Array:
    """The multipliers of the linear rows that come nearest to proving them infeasible.

    The simplex method gives these to rounding error, where the other solvers can be vague.
    """
    row = np.arange(len(problem.b))
    box = -1.0 * (row < problem.cones.zero), 1.0 * (row < problem.linear_rows)
    balanced = [LinearRows(problem.A.T, 0, 0)]
    vertex = minimise(problem.b, balanced, box, np.arange(0), 0.0, job.by_default())
    return vertex.x if vertex else np.zeros(len(row))


def _refuse_if_infeasible(problem: Standard, z: Array) -> None:
    if proves_infeasible(problem, z):
        raise NoSolution("No solution lies within reach of float64.")


def _closer(problem: Standard, point: Point, job: Job) -> Point:
    """Solve for the correction to a point, in finer units."""
    zoomed = Conditioned(problem, Frame(np.full(len(point.x), ZOOM), point.x))
    return zoomed.restore(run_solver(zoomed.for_solver(), job))


def _best_of(problem: Standard, points: list[Point]) -> tuple[Point, Evidence]:
    """Of these points and those polished from the last, the one with the least error."""
    judged = [(point, examine(problem, point)) for point in points]
    if problem.is_quadratic_program and judged[-1][1].infeasibility <= NEARLY_FEASIBLE:
        for point in polished(problem, points[-1]):
            judged.append((point, examine(problem, point)))
            if judged[-1][1].error <= EXACT:
                return judged[-1]
    return min(judged, key=lambda pair: pair[1].error)

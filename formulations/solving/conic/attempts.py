"""Solving a standard problem: condition, run the solver, polish, examine, and try again."""

from dataclasses import dataclass, replace

import numpy as np

from formulations.certificate.bound import examine, proves_infeasible
from formulations.certificate.results import Certificate, Proposal
from formulations.core.inputs import Array
from formulations.core.limits import Abandoned, Job, OutOfTime
from formulations.derive.standard import Standard, snapped
from formulations.errors import NotCertified
from formulations.solving.conic import polish
from formulations.solving.conic.conditioning import Conditioned, Frame
from formulations.solving.conic.highs import LinearRows, minimise
from formulations.solving.conic.slack import faintness, with_faint_slack, with_far_slack
from formulations.solving.conic.solvers import run_solver

# Each attempt takes its units from where the one before ended. There are at most this many.
ATTEMPTS = 12
# So many of them may fail in units that suited them.
PATIENCE = 4
# An attempt whose objective comes out below this in its own units has only found the scale.
MISJUDGED = 1e-6
# An error this small is rounding, and ends the polishing.
EXACT = 1e-11
# An error this small ends the attempts.
ACCURATE = 1e-8
# An error this small is accepted when the attempts run out.
ACCEPTABLE = 5e-7
# A point with this error is worth correcting, by a step of about this size in conditioned units.
CLOSE = 1e-4
# A point further than this from feasibility is not polished. A solver is credited with the
# polished point only if its own error, or its distance from that point, is within this.
NEAR = 1e-2
# In conditioned units, a smaller slope may be a solver's stand-in for zero.
NO_SLOPE = 1e-9
# Where the slope moves f by less than this share of the intercept, f is nearly constant.
NEARLY_FLAT = 1e-3
# Squares that are a smaller share of the objective than this can be lost in a solver's tolerance.
OUTWEIGHED = 1e-2
# Multipliers within this share of the largest are the ones that a solver can tell from zero.
LEADING = 1e-5
# Multipliers may come in this many orders of size, each of which takes a solve of its own.
ORDERS = 3
# Up to this many matrix entries, a failure is followed by a simplex search for a contradiction.
SIMPLEX_ENTRIES = 200_000


class NoSolution(Abandoned):
    """The rows contradict each other. ``ray`` holds multipliers that prove it, if any are known."""

    def __init__(self, message: str, ray: Array | None = None) -> None:
        super().__init__(message)
        self.ray = ray


@dataclass(frozen=True)
class Units:
    """What is known beforehand about x.

    Attributes
    ----------
    natural : Frame
        Natural sizes, about any origin that the data call for.
    normed : array of positions
        A block of x (w or α) whose entries the objective can hold far below their natural sizes.
    first : Frame, optional
        A better guess, to be tried first.
    """

    natural: Frame
    normed: Array
    first: Frame | None = None

    def around(self, problem: Standard, point: Proposal) -> Frame:
        """The frame that an earlier attempt's point suggests."""
        scale, origin, x = self.natural.scale.copy(), self.natural.origin, point.values
        variation = (np.abs(x[problem.slope]) * problem.spread).max(initial=0)
        level = np.abs(point.x[problem.intercept]).max(initial=0)
        if 0 < variation < NEARLY_FLAT**2 * level:  # Solve for the departure from a constant f.
            # A small entry of the origin would be rounded away in its rows, so none is kept.
            origin, scale = snapped(x, NEARLY_FLAT * scale), scale * variation / level
            origin[problem.slope], scale[problem.slope] = 0, np.abs(x[problem.slope]).max()
            return Frame(scale, origin, is_close=True)
        x = x if origin is None else x - origin
        largest = np.abs(x[self.normed]).max(initial=0) or np.inf
        scale[self.normed] = np.minimum(scale[self.normed], largest)
        objective = problem.size(point.values) or np.inf
        return replace(self.natural, scale=np.maximum(scale, np.abs(x)), objective=objective)


Judged = tuple[Proposal, Certificate]


def _error(judged: Judged) -> tuple[bool, float]:
    """The order of merit. A point that is close in its objective beats any that is not."""
    certificate = judged[1]
    return not certificate.objective_error <= CLOSE, certificate.error


def optimise(problem: Standard, units: Units, job: Job) -> Proposal:
    """The optimum, to an error of at most `ACCEPTABLE`."""
    units = replace(units, natural=with_far_slack(problem, units.natural))
    point, certificate = _best_attempt(problem, units, job, ORDERS)
    if certificate.error > ACCEPTABLE:
        if problem.A.nnz <= SIMPLEX_ENTRIES:
            natural = Conditioned(problem, units.natural)
            _refuse_if_infeasible(natural, natural.restore(_contradiction(natural.problem, job)))
        raise NotCertified(f"{job.running} came no closer than {certificate.error:.1e}.")
    return point


def _best_attempt(problem: Standard, units: Units, job: Job, orders: int) -> Judged:
    """The best point of the attempts. If time or memory runs out, an acceptable one will do."""
    found: list[Judged] = []
    try:
        return _attempts(problem, units, job, orders, found)
    except (OutOfTime, MemoryError):
        if acceptable := [judged for judged in found if judged[1].error <= ACCEPTABLE]:
            return min(acceptable, key=_error)
        raise


def _attempts(
    problem: Standard, units: Units, job: Job, orders: int, found: list[Judged]
) -> Judged:
    """Run the solver until a point is accurate, and add each point to ``found``."""
    frame, patience = units.first or units.natural, PATIENCE
    for attempt in range(ATTEMPTS):
        conditioned = Conditioned(problem, frame)
        raw = run_solver(conditioned.for_solver(), job, thorough=attempt > 0)
        if not frame.is_close and proves_infeasible(conditioned.problem, raw.z):
            _refuse_if_infeasible(Conditioned(problem, units.natural), conditioned.restore(raw))
        latest = _polished(problem, conditioned, raw, job)
        point, certificate = latest
        found.append(latest)
        is_close = certificate.objective_error <= CLOSE
        if (
            is_close
            and certificate.error > ACCURATE
            and orders > 1
            and _is_outweighed(problem, point)
        ):
            found += _beyond_leading_multipliers(problem, conditioned, point, units, job, orders)
        if is_close and certificate.objective_error > EXACT and min(found, key=_error) is latest:
            found.append(_corrected(problem, conditioned, point, job))
        best = min(found, key=_error)
        if best[1].error <= ACCURATE and (attempt or best[0].method != polish.NAME):
            credited = [j for j in found if j[1].error <= ACCURATE and j[0].method != polish.NAME]
            return min(credited or [best], key=_error)
        patience -= conditioned.problem.size(raw.x) > MISJUDGED or not raw.x.any()
        if not patience:
            break
        job.step(f"attempt {attempt + 1} ended at an error of {certificate.error:.0e}")
        is_sound = certificate.objective_error <= ACCURATE
        ended = point if is_sound else conditioned.restore(raw)
        frame = units.natural if frame is units.first else units.around(problem, ended)
    return min(found, key=_error)


def _polished(problem: Standard, conditioned: Conditioned, raw: Proposal, job: Job) -> Judged:
    """Of the solver's point and those polished from it, the one with the least error."""
    local = conditioned.problem

    def judged(point: Proposal) -> Judged:
        points = [conditioned.restore(point)]
        if (settled := with_faint_slack(local, point)) is not point:
            points.append(conditioned.restore(settled))
        if problem.slope.size and np.abs(point.x[problem.slope]).max() < NO_SLOPE:
            flat = point.x.copy()
            flat[problem.slope] = 0
            for x in flat, snapped(point.x, NO_SLOPE):
                if not np.array_equal(x, point.x):
                    points.insert(0, conditioned.restore(replace(point, x=x)))
        if not problem.c.any():  # An objective of zero needs no multipliers to prove it least.
            zeros = (each for each in points if not problem.curving(each.values).any())
            points = [*(replace(each, z=0 * each.z) for each in zeros), *points]
        return min(((each, examine(problem, each)) for each in points), key=_error)

    best = judged(raw)
    own = job.trace[-1].error = best[1].objective_error
    slack = local.b - local.times(raw.x)
    excess = np.abs(slack - local.cones.nearest(slack)) / np.maximum(np.abs(local.b), 1)
    if excess.max(initial=0) > NEAR:
        return best
    seen = faintness(local)[0] == 1  # A solver is not asked to place the other variables.
    with job.traced(polish.NAME, len(raw.x), len(raw.z)) as step, np.errstate(all="ignore"):
        step.status = "no better"
        try:
            for point in polish.polished(local, with_faint_slack(local, raw), job):
                change, length = (np.linalg.norm(x[seen]) for x in (point.x - raw.x, point.x))
                moved = float(change / (length or 1))
                point = replace(point, method=raw.method) if min(own, moved) <= NEAR else point
                if _error(better := judged(point)) < _error(best):
                    best, step.status = better, "improved"
                # A solver's own point can have a tiny gap, yet hold a weakly active row loosely.
                if best[1].error <= (EXACT if step.status == "improved" else EXACT**2):
                    break
        except (OutOfTime, MemoryError) as shortage:
            if best[1].error > ACCEPTABLE:
                raise
            step.status = "out of time" if isinstance(shortage, OutOfTime) else "out of memory"
        step.error = best[1].objective_error
    return best


def _corrected(problem: Standard, conditioned: Conditioned, point: Proposal, job: Job) -> Judged:
    """Solve for the correction to a point, in finer units."""
    x = point.x / conditioned.scale
    zoomed = Conditioned(conditioned.problem, Frame(np.full(len(x), CLOSE), x, is_close=True))
    step = zoomed.restore(run_solver(zoomed.for_solver(), job))
    return _polished(problem, conditioned, Proposal(step.values, step.z, step.method), job)


def _is_outweighed(problem: Standard, point: Proposal) -> bool:
    """Whether the linear terms of the objective hide its squares from a solver."""
    x = point.x
    return bool(x @ problem.curving(x) < OUTWEIGHED * np.abs(problem.c) @ np.abs(x))


def _beyond_leading_multipliers(
    problem: Standard,
    conditioned: Conditioned,
    point: Proposal,
    units: Units,
    job: Job,
    orders: int,
) -> list[Judged]:
    """Solve again with the rows of the leading multipliers as equations, and their costs paid.

    While those rows hold, the part of the objective that they balance is a constant. What is left
    then sets the solver's tolerances, however small it is beside that constant.
    """
    local, cones = conditioned.problem, problem.cones
    x, z = conditioned.scaled(point)
    linear = np.arange(len(z)) < cones.linear
    share = np.abs(z) / (np.abs(z[linear]).max(initial=0) or 1)
    leading = linear & (share > np.maximum(LEADING, local.b - local.times(x)))
    leading[: cones.zero] = True
    try:
        held = polish.stationary(
            local.minimising(local.c), leading, x, z, polish.STRONG_REGULARISATION, job
        )[1]
        held = conditioned.restore(Proposal(x, held, point.method)).z
        terms = np.abs(problem.c) + problem.adjoint(np.abs(held), of_sizes=True)
        c = snapped(problem.c + problem.adjoint(held), problem.column_rounding * terms)
        order, count = np.argsort(~leading, kind="stable"), int(leading.sum())
        rest = replace(problem, c=c).with_rows(
            order, replace(cones, zero=count, nonneg=cones.linear - count)
        )
        found = _best_attempt(rest, units, job, orders - 1)[0]
    except OutOfTime:
        raise
    except (RuntimeError, NotCertified):
        return []
    back = np.argsort(order)
    held += 0 if found.held is None else found.held[back]
    found = replace(found, z=found.z[back], held=held)
    added = replace(found, z=found.multipliers, held=None)  # One part is quicker, where it will do.
    if (certificate := examine(problem, added)).error <= EXACT:
        return [(added, certificate)]
    return [(found, examine(problem, found))]


def _contradiction(problem: Standard, job: Job) -> Proposal:
    """The multipliers of the linear rows that come nearest to proving them infeasible.

    The simplex method gives these to rounding error, where the other solvers can be vague.
    """
    row = np.arange(len(problem.b))
    box = -1.0 * (row < problem.cones.zero), 1.0 * (row < problem.cones.linear)
    balanced = [LinearRows(problem.A.T, 0, 0)]
    vertex = minimise(problem.b, balanced, box, np.arange(0), 0.0, job.by_default())
    return Proposal(np.zeros(len(problem.c)), vertex.x if vertex else np.zeros(len(row)), "HIGHS")


def _refuse_if_infeasible(natural: Conditioned, point: Proposal) -> None:
    if proves_infeasible(natural.problem, natural.scaled(point)[1]):
        raise NoSolution("No solution lies within reach of float64.", point.z)

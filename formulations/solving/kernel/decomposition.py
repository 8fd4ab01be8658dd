"""Solving box duals on working sets, so that the n × n kernel matrix is never needed.

A working set holds the free coefficients and those that are nearest to moving. It starts small.
After each solve on it, one pass over all the rows gives the next. A problem that turns out to have
many support vectors starts again from the optimum of a low-rank model of K.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.core.threads import thread_map
from formulations.derive.box import BoxDual, Point
from formulations.errors import NotCertified
from formulations.kernels.products import KernelMatrix
from formulations.kernels.spaces import NOISE_MARGIN
from formulations.solving.kernel.batch import EPSILON, EXACT, SWAMPED, Batch
from formulations.solving.kernel.low_rank import LowRank, is_sparse_and_wide, own_rank
from formulations.solving.kernel.matrix import Matrices
from formulations.solving.kernel.newton import DAMPING, settle
from formulations.solving.kernel.passes import ROUGH, STORED, Passes
from formulations.solving.kernel.systems import Narrow, System, stored
from formulations.solving.kernel.working_set import FEW, FIRST

MAX_PASSES = 100
# Up to this many columns, steps on all the rows of a linear problem cost less than growing a set.
NARROW = 48
# An earlier optimum is a better start than none if the boxes have changed by under this factor.
NEAR = 4.0


class Optimum(NamedTuple):
    """Some problems, and the point that was found for each."""

    dual: BoxDual
    at: Point


@np.errstate(over="ignore", invalid="ignore")  # Steps that diverge are refused by `Batch.goal`.
def decompose(K: Matrices, dual: BoxDual, job: Job, earlier: Optimum | None = None) -> Point:
    """The optimum of each problem, as nearly as it was found, with scores fresh in float64.

    The scores of one that ran out of passes are NaN. The search starts from an ``earlier`` optimum
    if that was for like problems with other boxes.
    """
    batch, zero = Batch(K, dual, job), 0 * dual.target
    is_alike = earlier and earlier.dual.pushes.shape == dual.pushes.shape
    try:
        if earlier and is_alike and np.array_equal(earlier.dual.point, dual.point):
            if (start := _carried_over(dual, *earlier)) is not None:
                moved = np.abs(start.a - earlier.at.a).sum(axis=1) / np.abs(start.a).sum(axis=1)
                return _from_sides(batch, start, moved)
            if np.count_nonzero(earlier.at.a) > 2 * FEW * len(dual):
                return _from_a_guess(batch)
        is_feasible = not (dual.total.any() or dual.clip(zero).any())
        is_few = is_feasible and dual.is_free(zero).sum(axis=1).max() <= FIRST < dual.size / 2
        if is_few and own_rank(K) > NARROW and not is_sparse_and_wide(K):
            return _refined(Passes(batch, dual.origin(), zero[:, 0]), is_growing=True)
        return _from_a_guess(batch)
    except np.linalg.LinAlgError as error:
        raise NotCertified(str(error)) from None


def refine(K: Matrices, dual: BoxDual, job: Job, near: Point) -> Point:
    """The optima, from a point near them whose scores are fresh in float64."""
    return _refined(Passes(Batch(K, dual, job), near, np.zeros(len(dual))))


def _refined(passes: Passes, is_growing: bool = False) -> Point:
    """Pass after pass, until each problem is done."""
    found = passes.at.copy()
    for count in range(MAX_PASSES):
        is_over = passes.is_done
        if is_growing and (is_large := _has_outgrown(passes, count) & ~is_over).any():
            passes.at.put(is_large, _from_a_guess(passes.batch.taken(is_large)))
            is_over |= is_large
        if is_over.any():
            found.put(passes.place[is_over], passes.at.taken(is_over))
            if is_over.all():
                return found
            passes.keep(~is_over)
        passes.batch.job.step(f"violation {passes.worst.max():.0e}")
        chosen, sizes = passes.working_set(is_growing=is_growing)
        if chosen.shape[1] > STORED and len(sizes) > 1:
            at, error = passes.at, passes.error
            break
        passes.improve(chosen, sizes)
    else:
        found.scores[passes.place] = np.nan
        return found
    alone = _apart(passes.batch, lambda one, k: _refined(Passes(one, at.taken(k), error[k])))
    found.put(passes.place, alone)
    return found


def _has_outgrown(passes: Passes, count: int) -> Array:
    """Marks the problems that have shown that they will have many support vectors."""
    size, support = passes.batch.dual.size, np.count_nonzero(passes.at.a, axis=1)
    few = min(max(FEW, 4 * size**0.5), FIRST + 2 * own_rank(passes.batch.K))
    has_many = (support > few) | (count > MAX_PASSES // 4)
    is_noisy = (passes.fewest_violators > max(size / 3, 4 * FEW)) & (count > 2)
    return is_noisy | (has_many & (passes.violators > 2 * support))


def _apart(batch: Batch, solve: Callable[[Batch, slice], Point]) -> Point:
    """The optima of problems that are too large to gain from being solved together."""
    places = [slice(k, k + 1) for k in range(len(batch))]
    points = thread_map(lambda place: solve(batch.taken(place), place), places)
    return Point(*map(np.concatenate, zip(*points, strict=True)))


def _from_a_guess(batch: Batch) -> Point:
    """Start with every coefficient free: on K itself if it is small, or else on its model."""
    dual, typical, job, is_small = batch.dual, batch.typical, batch.job, batch.dual.size <= 2 * FEW
    system: System
    if is_small:
        system = stored(batch.K, dual.point, np.full(len(dual), dual.size))
    elif len(dual) == 1:
        system = batch.model
    elif isinstance(batch.K, KernelMatrix) and own_rank(batch.K) <= NARROW:
        system = Narrow(batch.K, dual.point)
    else:
        return _apart(batch, lambda one, _: _from_a_guess(one))
    job.step("first guess")
    widths = np.nan_to_num(dual.upper - dual.lower, posinf=0)
    width = widths.sum(axis=1) / np.maximum(np.count_nonzero(widths, axis=1), 1)
    width[width == 0] = np.inf
    reach = typical * dual.size**0.5  # How far coefficients of size 1 with random signs move f.
    unit = np.where(dual.unit, dual.unit, np.minimum(width, np.abs(dual.total).sum(axis=1)) * reach)
    # At the first ridge, a violation of two margins just takes a coefficient across its box.
    ridge = np.maximum(2 * unit / width, DAMPING * typical) * ~(dual.softness > 0).all(axis=1)
    goal = ROUGH * unit
    if is_small and dual.unit.all():  # No later pass will overturn this solve.
        goal = np.clip(NOISE_MARGIN * EPSILON * width * reach, EXACT * unit / 4, goal)
    at = settle(system, dual, dual.origin(), ridge, goal, job, release="all")

    # Where a variable sets the margin, each guess says how closely the next must be solved.
    while ((found := dual.units(at)) < ROUGH * unit).any():
        if (SWAMPED * found <= batch.noise(at)).any():
            break
        ridge, unit = batch.ridge(at, ROUGH * unit), np.minimum(found, unit)
        at = settle(system, dual, at, ridge, ROUGH * unit, job)
    # A model that is close to K can settle many more sides, which would cost far more on K itself.
    while isinstance(system, LowRank) and dual.is_free(at.a).sum() > 2 * FEW:
        goal = np.minimum(goal, ROUGH * unit)
        error = np.maximum(np.median(system.rest) * np.linalg.norm(at.a), SWAMPED * unit)
        if not goal * DAMPING > error:  # The error is NaN if the steps have diverged.
            break
        at = settle(system, dual, at, batch.ridge(at, goal), goal := goal * DAMPING, job)
    # The model's errors add up over capped coefficients, and would then mislead more than its f.
    free = dual.is_free(at.a).sum()
    if isinstance(system, LowRank) and not system.is_exact and np.count_nonzero(at.a) > 3 * free:
        return _from_sides(batch, at, np.ones(1))
    scores, error = batch.scores(at.a, ROUGH * unit * (not is_small))
    return _refined(Passes(batch, at._replace(scores=scores), error))


def _from_sides(batch: Batch, start: Point, change: Array) -> Point:
    """Start with the sides and the f of an optimum whose coefficients have moved by a share."""
    passes = Passes(batch, start, np.full(len(batch), np.inf))
    chosen, sizes = passes.working_set(spare=1)
    if chosen.shape[1] > STORED and len(batch) > 1:
        return _apart(batch, lambda one, k: _from_sides(one, start.taken(k), change[k]))
    passes.improve(chosen, sizes, change)
    return _refined(passes)


def _carried_over(dual: BoxDual, earlier: BoxDual, at: Point) -> Point | None:
    """An earlier optimum with its coefficients moved to these boxes, unless those differ much."""
    bound = np.where(at.a > 0, dual.upper, dual.lower)
    is_capped = (at.a != 0) & ~earlier.is_free(at.a) & np.isfinite(bound)
    before, after = (np.abs(np.where(is_capped, a, 0)).sum(axis=1) for a in (at.a, bound))
    ratio = np.where(before > 0, after / (before + (before == 0)), 1)[:, None]
    start = at._replace(a=dual.clip(np.where(is_capped, bound, ratio * at.a)))
    room = np.abs(start.a * dual.is_free(start.a)).sum(axis=1, keepdims=True)
    can_meet_totals = (np.abs(dual.shortage(start)) <= room / 2).all()
    is_near = 1 / NEAR <= np.median(ratio) <= NEAR and start.a.any(axis=1).all()
    return start if can_meet_totals and is_near and np.isfinite(at.scores).all() else None

"""For a solver, the same problem on the hinges near the margin, and centroids of the rest.

Replacing a group of hinges by their weighted centroid relaxes the problem, because a hinge is
convex. If no group has members on both sides of the margin, the loss is linear across each group
and nothing was lost: the optimum of the small problem is the optimum of the whole.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.certificate.bound import with_scores
from formulations.certificate.judge import unit_of
from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.core.threads import single_threaded_blas
from formulations.derive.forms import Forms
from formulations.derive.separable import Separable
from formulations.derive.standard import Standard, sparse
from formulations.errors import NotCertified
from formulations.kernels.spaces import Columns
from formulations.solving.completion import completed, shortfalls
from formulations.solving.conic.explicit import Explicit
from formulations.solving.conic.ties import with_middle_intercept
from formulations.solving.conic.whole import flat_shortfall, natural_units, solve_explicit
from formulations.solving.linear.smoothing import NAME, SmoothedHinges, most_kept

# Merging pays from this many hinges.
MIN_ROWS = 400
# It also needs this many for each column.
MIN_ROWS_PER_COLUMN = 5
# The guess factorises a dense matrix over all the variables that are kept, so they must be few.
MAX_COLUMNS = 2000
# In each round, so many hinges are kept apart for each coefficient.
NEAR_PER_COLUMN = 2
# So many more are kept apart beside those.
NEAR_EXTRA = 40
MAX_ROUNDS = 60
# A hinge this close to the margin counts as lying on either side.
EITHER_SIDE = 1e-10


def is_tall(forms: Forms, width: float) -> bool:
    """Whether there are many observations, beside coordinates of this width."""
    return forms.data.n >= max(MIN_ROWS, MIN_ROWS_PER_COLUMN * width) and width <= MAX_COLUMNS


def can_merge(forms: Forms, width: int) -> bool:
    """Whether the problem is a sum of many hinges, in coordinates of this width."""
    separable = forms.separable if is_tall(forms, width) else None
    if separable is None or not separable.weights.any():
        return False
    return int(np.count_nonzero(separable.columns)) <= most_kept(width)


class _Merging:
    """The skeleton is the problem without its hinges. Each round adds one hinge for each group."""

    def __init__(self, forms: Forms, separable: Separable, skeleton: Explicit) -> None:
        self.forms, self.separable, self.skeleton = forms, separable, skeleton
        self.hinges, self.space, hinges = separable.hinges, skeleton.space, separable.hinges
        self.totals = self.skeleton.row_of(separable.totals)
        self.flat = flat_shortfall(forms)
        # Hinges can share a group only if their slack counts in proportion in every row.
        counts = np.vstack([hinges.price, separable.usage])
        counts = counts[counts.any(axis=1)]
        counts = counts / np.abs(counts).max(axis=1, keepdims=True, initial=0)
        self.weights = np.where(hinges.is_soft, np.abs(counts).sum(axis=0), 1.0)
        self.kinds = 2 * hinges.is_soft + (hinges.sign > 0)
        if len(counts) > 1:
            mix = np.cos(np.arange(len(counts))) @ counts / np.where(self.weights, self.weights, 1)
            self.kinds += 4 * np.unique(mix.round(10), return_inverse=True)[1]

    def solve(self, groups: Array, job: Job) -> tuple[Proposal, Array]:
        """The optimum with the hinges of each group merged, and each hinge's share in its group."""
        hinges, skeleton = self.hinges, self.skeleton.problem
        totals = np.bincount(groups, self.weights)
        shares = self.weights / np.where(totals, totals, 1)[groups]
        live = np.flatnonzero(totals)
        each = np.arange(len(groups) + 1)
        adding = sp.csc_array((np.ones(len(groups)), groups, each))
        averaging = sp.csc_array((shares, groups, each))
        signed = sp.csc_array((shares * hinges.sign, groups, each))
        X = self.space.X if hinges.is_one_each else self.space.X[hinges.observation]
        centroids = sp.coo_array((signed @ X)[live])
        pushes = sp.coo_array((averaging @ hinges.pushes)[live])
        soft = np.flatnonzero((averaging @ hinges.is_soft)[live])
        count, width = len(live), len(skeleton.c)
        slack, wider = width + np.arange(len(soft)), width + len(soft)

        usage = sp.coo_array((adding @ self.separable.usage.T)[live[soft]])
        A, P = skeleton.A, skeleton.P
        entries = (
            np.r_[A.data, usage.data],
            np.r_[A.row, self.totals[usage.col]],
            np.r_[A.col, slack[usage.row]],
        )
        problem: Standard = replace(
            skeleton,
            P=sparse(P.data, P.row, P.col, (wider, wider)),
            c=np.r_[skeleton.c, (adding @ hinges.price)[live[soft]]],
            A=sparse(*entries, (len(skeleton.b), wider)),
        )
        rows = sparse(
            np.r_[-centroids.data, pushes.data, -np.ones(2 * len(soft))],
            np.r_[centroids.row, pushes.row, soft, count + np.arange(len(soft))],
            np.r_[centroids.col, self.skeleton.position[hinges.shared[pushes.col]], slack, slack],
            (count + len(soft), wider),
        )
        if np.isin(hinges.shared, self.forms.problem.slope).any():
            rows.sum_duplicates()
        b = np.r_[-(averaging @ hinges.level)[live], np.zeros(len(soft))]
        cones, first = problem.cones, problem.cones.zero
        problem = problem.inserting(first, rows, b, replace(cones, nonneg=cones.nonneg + len(b)))
        resting = (averaging @ self.flat)[live[soft]]
        units = natural_units(self.forms, problem, slack, np.ones(len(soft)), resting)
        job = replace(job, observations=count)
        found = solve_explicit(problem, units, job)
        point = with_middle_intercept(problem, found, hinges, self.skeleton.position, job)
        self.is_tied = point is not found

        added = slice(first, first + len(b))
        small = replace(
            point,
            x=point.x[:width],
            z=np.delete(point.z, added),
            origin=None if point.origin is None else point.origin[:width],
            held=None if point.held is None else np.delete(point.held, added),
        )
        found = self.skeleton.restore(small)
        for whole, part in (found.z, point.z), (found.held, point.held):
            if whole is not None and part is not None:
                by_group = np.zeros(len(totals))
                by_group[live] = part[first : first + count]
                whole[hinges.row] = by_group[groups] * shares / hinges.scale
        return with_scores(self.forms.problem, found), shares


def _least_distinct(scores: Array, count: int) -> Array:
    """Whether each score is among the ``count`` least values. Copies of a row count once."""
    rounded = scores.astype(np.float32)
    reach = min(4 * count, len(rounded) - 1)
    distinct = np.unique(np.partition(rounded, reach)[: reach + 1])
    if len(distinct) < count:
        distinct = np.unique(rounded)
    return rounded <= distinct[min(count, len(distinct)) - 1]


def _split(groups: Array, side: Array, apart: Array, shortfall: Array) -> Array:
    """Divide each group by ``side``, and give the hinges marked ``apart`` groups of their own."""
    groups = 2 * groups + side
    keys = groups[apart] + 1j * shortfall[apart].astype(np.float32)
    groups[apart] = groups.max() + 1 + np.unique(keys, return_inverse=True)[1]
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]


def _ends(sign: Array, inside: Array, outside: Array, shortfall: Array) -> Array:
    """The hinge of each sign that is nearest to the margin from each side."""
    sides = ((inside, shortfall), (outside, -shortfall))
    found = (np.where(side & (sign == s), away, np.inf) for side, away in sides for s in (-1, 1))
    return np.array([distances.argmin() for distances in found if distances.min() < np.inf], int)


@single_threaded_blas()
def solve_merged(forms: Forms, space: Columns, job: Job) -> Proposal:
    """Solve on groups, and split those that straddle the margin until none does."""
    assert forms.separable is not None
    smoothed = SmoothedHinges(forms, space, job)
    merging, unit = _Merging(forms, forms.separable, smoothed.skeleton), unit_of(forms)
    hinges, live = merging.hinges, merging.weights > 0
    near = NEAR_PER_COLUMN * (space.width + 1) + NEAR_EXTRA
    with job.traced(NAME, len(smoothed.newton.x), len(smoothed.newton.problem.b)):
        shortfall = smoothed.shortfalls(near)
    apart = _least_distinct(np.abs(shortfall), near)
    groups = _split(merging.kinds, shortfall > 0, apart, shortfall)
    for _ in range(MAX_ROUNDS):
        job.step(f"solving on {groups.max() + 1} of {len(groups)} rows")
        point, shares = merging.solve(groups, job)
        coarse, fine = shortfalls(hinges, point)
        shortfall = coarse + fine
        noise = 4 * np.finfo(float).eps * (unit if point.origin is None else np.abs(fine).max())
        tolerance = EITHER_SIDE * min(unit, np.ptp(point.x[: hinges.n])) + noise
        inside, outside = live & (shortfall > tolerance), live & (shortfall < -tolerance)
        straddling = (np.bincount(groups, inside) > 0) & (np.bincount(groups, outside) > 0)
        if not straddling.any():
            # An interval of intercepts ends at single hinges, so those must stand apart.
            fine = shortfall if point.origin is None else fine
            ends = _ends(hinges.sign, inside, outside, fine) if merging.is_tied else np.arange(0)
            means = np.bincount(groups, fine * shares)[groups[ends]] if ends.size else ends
            if np.allclose(means, fine[ends], rtol=0, atol=tolerance):
                return completed(hinges, point)
            groups = _split(groups, inside & False, np.isin(np.arange(len(live)), ends), fine)
            continue
        straddles = straddling[groups]
        offends = straddles & (inside != (np.bincount(groups, shortfall * shares) > 0)[groups])
        apart = _least_distinct(np.abs(shortfall), near)
        apart[offends] |= offends.any() and _least_distinct(-np.abs(shortfall[offends]), near)
        groups = _split(groups, straddles & inside, apart, shortfall)
    raise NotCertified(f"The rows near the margin had not settled after {MAX_ROUNDS} rounds.")

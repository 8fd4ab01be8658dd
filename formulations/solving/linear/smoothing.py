"""A guess at a linear model, by Newton steps on hinges that are rounded at their corners."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp

from formulations.certificate.bound import proves_infeasible
from formulations.certificate.judge import unit_of
from formulations.core.inputs import Array, Matrix, dense
from formulations.core.limits import Job
from formulations.derive.forms import Forms
from formulations.kernels.spaces import LEAST_SPREAD
from formulations.solving.conic.attempts import NoSolution
from formulations.solving.conic.conditioning import Conditioned
from formulations.solving.conic.explicit import Explicit
from formulations.solving.conic.solvers import run_solver
from formulations.solving.conic.whole import natural_units
from formulations.solving.cost_search import cost_for_budget
from formulations.solving.line_search import best_step

NAME = "SMOOTHING"
# The rounded part starts this wide, in margins.
WIDEST = 4.0
# It narrows by this factor at a time.
NARROWING = 4.0
# It gets no narrower than this.
NARROWEST = 1e-9
# There are at most this many steps at one width.
MAX_STEPS = 12
# A width is settled once a step moves the rows in the band by less than this share of it.
SETTLED = 0.25
# The Hessian only steers, so it is formed from at most this many rows for each coefficient.
HESSIAN_ROWS = 60
# The sample has this many hinges for each coefficient.
SAMPLE_ROWS = 150
# It places the boundary well enough for a band of this width.
SAMPLED_WIDTH = 0.2
# A hinge this many widths from the margin is taken to stay on its side.
NEAR_WIDTHS = 4
# It pays to leave those out once they are this share of all.
MOSTLY = 0.8
# A hard hinge among soft ones is given this many times their mean weight.
HARD_WEIGHT = 100


def smoothed_shortfall(
    forms: Forms, skeleton: Explicit, totals: Array, band_rows: int, job: Job
) -> Array:
    """Each hinge's shortfall near the optimum. Of the ``totals``, only a budget is seen."""
    separable = forms.separable
    assert separable is not None
    weights, soft = separable.weights, separable.hinges.is_soft
    scale = weights.mean()
    smoothed = job.memory.pop(NAME, None)
    if smoothed is None or len(smoothed.rows.sign) != len(weights):
        hard = 1 if soft.all() or not soft.any() else np.where(soft, 1, np.nan)
        shares = np.nan_to_num(weights / scale * hard, nan=HARD_WEIGHT, copy=False)
        smoothed = SmoothedHinge(forms, skeleton, totals, shares, band_rows)
    with job.traced(NAME, len(smoothed.x), len(smoothed.problem.b)):
        if separable.is_priced:
            smoothed.at_cost(scale, job)
        else:
            smoothed.at_budget(separable.budget / scale / smoothed.unit, job)
    job.memory[NAME] = smoothed
    return smoothed.rows.shortfall


@dataclass
class Rows:
    """Some of the hinges. A hinge's shortfall changes by ``pushes``·Δshared - sign·X·Δw."""

    X: Matrix
    sign: Array
    pushes: Array
    weights: Array
    shortfall: Array

    def taken(self, chosen: Array, factor: float = 1) -> "Rows":
        weights, shortfall = factor * self.weights[chosen], self.shortfall[chosen]
        return Rows(self.X[chosen], self.sign[chosen], self.pushes[chosen], weights, shortfall)

    def change(self, step: Array) -> Array:
        """How the shortfalls change with the slope and the shared variables."""
        p = self.X.shape[1]
        return np.dot(self.pushes, step[p:]) - self.sign * (self.X @ step[:p])

    def gradient(self, slopes: Array) -> Array:
        """The gradient of Σ weight·slope·shortfall."""
        pull = slopes * self.weights
        return np.concatenate([-((pull * self.sign) @ self.X), pull @ self.pushes])


class SmoothedHinge:
    """Minimises the skeleton's objective + cost·Σ weightᵢ·hinge(uᵢ) subject to the skeleton's rows.

    Here uᵢ is the shortfall of hinge i, in margins. A hinge's slope rises from 0 to 1 across a band
    of some width about u = 0, which narrows until it holds only ``band_rows`` hinges. While the
    band is wide, a sample of the hinges is enough. Once it is narrow, those far from it are linear.
    """

    def __init__(
        self, forms: Forms, skeleton: Explicit, totals: Array, weights: Array, band_rows: int
    ) -> None:
        hinges, problem, none = forms.hinges, skeleton.problem, np.arange(0)
        assert hinges is not None
        kept = problem.row_counts > 0
        kept[problem.cones.linear :] = True
        kept[totals[totals < problem.cones.linear]] = False
        problem = problem.only(kept)
        shared = skeleton.position[hinges.shared]
        self.columns, self.unit = np.r_[problem.slope, shared], unit_of(forms)
        frame = natural_units(forms, problem, none, none, none).natural
        sizes = self.unit / np.maximum(np.abs(hinges.pushes).max(axis=0), LEAST_SPREAD)
        frame.scale[shared] = np.fmin(frame.scale[shared], sizes)
        conditioned = Conditioned(problem, frame)
        self.problem, self.weight = conditioned.problem, conditioned.weight
        self.scale = conditioned.scale[self.columns] / self.unit
        self.P, self.spread = self.problem.P.toarray(), problem.spread
        X = skeleton.space.X if hinges.is_one_each else skeleton.space.X[hinges.observation]
        start = 0 if frame.origin is None else hinges.pushes @ frame.origin[shared]
        self.rows = Rows(X, hinges.sign, hinges.pushes, weights, (hinges.level + start) / self.unit)
        self.x, self.band_rows = np.zeros(len(problem.c)), band_rows
        self.width, self.cost, self.feasible = WIDEST, 0.0, not len(self.problem.b)
        self._mean_weight = weights.mean()

    @cached_property
    def _sample(self) -> Array | None:
        """An even sample of the hinges, unless it would not be much smaller than all of them."""
        n, count = len(self.rows.sign), SAMPLE_ROWS * len(self.columns)
        return (
            np.unique(np.random.default_rng(0).integers(n, size=count)) if n > 4 * count else None
        )

    def at_cost(self, cost: float, job: Job) -> float:
        """Move to the optimum for a cost, and return the total slack there."""
        change = abs(np.log(cost / self.cost)) if self.cost else np.inf
        self.cost, self.width = cost, float(np.clip(change / 8, self.width, WIDEST))
        rows, n = self.rows, len(self.rows.sign)
        if self.width > SAMPLED_WIDTH and (sample := self._sample) is not None:
            self._narrow_on(rows.taken(sample, n / len(sample)), 0, SAMPLED_WIDTH, job)
        while not self._narrow(rows, 0, self.width, job):
            far = np.abs(rows.shortfall) > NEAR_WIDTHS * self.width
            if np.count_nonzero(far) > MOSTLY * n:
                is_short, width = far & (rows.shortfall > 0), self.width
                self._narrow_on(rows.taken(np.flatnonzero(~far)), rows.gradient(is_short), 0, job)
                if np.count_nonzero(far & (is_short != (rows.shortfall > 0))) <= self.band_rows:
                    break
                self.width = width
        return float(rows.weights @ np.maximum(rows.shortfall, 0))

    def at_budget(self, budget: float, job: Job) -> None:
        """Move to where the total slack is the budget, give or take a part of the band."""
        start = self.cost or self.unit / self.spread.max() ** 2
        tolerance = (self.band_rows / len(self.rows.sign)) ** 2 + 1e-5
        cost_for_budget(partial(self.at_cost, job=job), budget, start, tolerance)

    def _narrow_on(self, some: Rows, rest: Array | float, down_to: float, job: Job) -> None:
        """Narrow the band on some of the hinges, and then bring the others up to date."""
        start = self.x.copy()
        self._narrow(some, rest, down_to, job)
        self.rows.shortfall += self.rows.change((self.x - start)[self.columns] * self.scale)

    def _narrow(self, rows: Rows, rest: Array | float, down_to: float, job: Job) -> bool:
        """Settle at each width down to this one. Says whether the band is as narrow as it need be.

        ``rest`` is the gradient of the hinges that are left out.
        """
        while self.width >= down_to:
            job.step(f"smoothing over a width of {self.width:.0e}")
            for _ in range(MAX_STEPS):
                if self._newton_step(rows, rest, job) <= SETTLED * self.width:
                    break
            band = np.abs(rows.shortfall)
            band = band[band < self.width / 2]
            # A band that holds only copies of a few rows gets no emptier.
            is_few = len(band) <= self.band_rows or (
                len(band) < len(self.rows.sign) / 2 and _is_few_values(band, self.band_rows // 2)
            )
            if is_few or self.width < NARROWEST:
                return True
            self.width /= NARROWING
        return False

    def _newton_step(self, rows: Rows, rest: Array | float, job: Job) -> float:
        """Take one step, and return how far it moved the rows in the band."""
        u, price = rows.shortfall, self.cost * self.unit / self.weight
        across = u / self.width + 0.5

        def spread_out(gradient: Array) -> Array:
            return np.bincount(self.columns, price * gradient * self.scale, len(self.x))

        smooth = self.P @ self.x + self.problem.c + spread_out(rest + 0 * self.scale)
        gradient = smooth + spread_out(rows.gradient(np.clip(across, 0, 1)))
        band = np.flatnonzero(np.abs(u) < self.width / 2)
        direction = self._direction(gradient, self._hessian(rows, band, price), job)
        change, step = rows.change(direction[self.columns] * self.scale), 1.0
        if self.feasible:
            slope, curvature = smooth @ direction / price, direction @ self.P @ direction / price
            ramp = across, change / self.width, (0.0, 1.0)
            step = best_step(slope, curvature, rows.weights * change, *ramp, tolerance=0.02)
        self.x += step * direction
        u += step * change
        self.feasible = True
        return float(np.abs(change[band]).mean()) if band.size else np.inf

    def _hessian(self, rows: Rows, band: Array, price: float) -> Array:
        stride = max(1, len(band) // (HESSIAN_ROWS * len(self.columns)))
        at = band[::stride]
        table = np.hstack([dense(rows.X[at]), -rows.sign[at, None] * rows.pushes[at]])
        table *= self.scale
        table *= np.sqrt(rows.weights[at] * stride)[:, None]
        # A sliver of an imaginary row in each direction keeps the step finite if the band is empty.
        curvature = table.T @ table + 1e-4 * self._mean_weight * np.eye(len(self.columns))
        hessian = self.P.copy()
        np.add.at(hessian, np.ix_(self.columns, self.columns), curvature * (price / self.width))
        return hessian

    def _direction(self, gradient: Array, hessian: Array, job: Job) -> Array:
        if not len(self.problem.b):
            return np.linalg.solve(hessian + np.diag(hessian.diagonal() == 0), -gradient)
        size, room = hessian.max(), self.problem.b - self.problem.times(self.x)
        model = replace(self.problem, P=sp.coo_array(hessian / size), c=gradient / size, b=room)
        point = run_solver(model, replace(job.by_default(), observations=0))
        if not self.feasible and proves_infeasible(model, point.z):
            raise NoSolution("The rows on the coefficients contradict each other.")
        return point.x


def _is_few_values(values: Array, most: int) -> bool:
    """Whether there are at most so many distinct values. The first few usually tell."""
    rounded = values.astype(np.float32)
    return all(len(np.unique(part)) <= most for part in (rounded[: 4 * most], rounded))

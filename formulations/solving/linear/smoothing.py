"""A guess at a linear model, by Newton steps on hinges that are rounded at their corners."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from formulations.certificate.bound import proves_infeasible
from formulations.certificate.judge import unit_of
from formulations.core.inputs import Array, Matrix, dense
from formulations.core.limits import Job
from formulations.derive.forms import Forms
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
# A hard hinge among soft ones is given this many times their mean weight.
HARD_WEIGHT = 100


def smoothed_shortfall(
    forms: Forms, skeleton: Explicit, totals: Array, band_rows: int, job: Job
) -> Array:
    """Each hinge's shortfall near the optimum. Of the ``totals`` of slack, only a budget is seen."""
    separable = forms.separable
    assert separable is not None
    weights, soft = separable.weights, separable.hinges.is_soft
    scale = weights.mean()
    smoothed = job.memory.pop(NAME, None)
    if smoothed is None or len(smoothed.shortfall) != len(weights):
        hard = 1 if soft.all() or not soft.any() else np.where(soft, 1, np.nan)
        shares = np.nan_to_num(weights / scale * hard, nan=HARD_WEIGHT, copy=False)
        smoothed = SmoothedHinge(forms, skeleton, totals, shares, band_rows)
    with job.traced(NAME, len(smoothed.x), len(smoothed.problem.b)):
        if separable.is_priced:
            smoothed.at_cost(scale, job)
        else:
            smoothed.at_budget(separable.budget / scale / smoothed.unit, job)
    job.memory[NAME] = smoothed
    return smoothed.shortfall


class SmoothedHinge:
    """Minimises the skeleton's objective + cost·Σ weightᵢ·hinge(uᵢ) subject to the skeleton's rows.

    Here uᵢ is the shortfall of hinge i, in margins. A hinge's slope rises from 0 to 1 across a band
    of some width about u = 0, which narrows until it holds only ``band_rows`` hinges.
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
        with np.errstate(divide="ignore"):
            sizes = self.unit / np.abs(hinges.pushes).max(axis=0)
        frame.scale[shared] = np.fmin(frame.scale[shared], sizes)
        conditioned = Conditioned(problem, frame)
        self.problem, self.weight = conditioned.problem, conditioned.weight
        self.scale = conditioned.scale[self.columns] / self.unit
        self.P, self.spread = self.problem.P.toarray(), problem.spread
        X = skeleton.space.X
        self.X: Matrix = X if hinges.is_one_each else X[hinges.observation]
        self.sign, self.pushes = hinges.sign, hinges.pushes
        self.weights, self.band_rows = weights, band_rows
        start = 0 if frame.origin is None else self.pushes @ frame.origin[shared]
        self.x, self.shortfall = np.zeros(len(problem.c)), (hinges.level + start) / self.unit
        self.width, self.cost, self.feasible = WIDEST, 0.0, not len(self.problem.b)

    def at_cost(self, cost: float, job: Job) -> float:
        """Move to the optimum for a cost, and return the total slack there."""
        change = abs(np.log(cost / self.cost)) if self.cost else np.inf
        self.cost, self.width = cost, float(np.clip(change / 8, self.width, WIDEST))
        prices, before = self.weights * (cost * self.unit / self.weight), -1
        while True:
            job.step(f"smoothing over a width of {self.width:.0e}")
            for _ in range(MAX_STEPS):
                if self._newton_step(prices, job) <= SETTLED * self.width:
                    break
            inside = int(np.count_nonzero(np.abs(self.shortfall) < self.width / 2))
            only_ties = inside == before and inside < len(prices) / 2
            if inside <= self.band_rows or only_ties or self.width < NARROWEST:
                return float(self.weights @ np.maximum(self.shortfall, 0))
            self.width, before = self.width / NARROWING, inside

    def at_budget(self, budget: float, job: Job) -> None:
        """Move to where the total slack is the budget, give or take a part of the band."""
        start = self.cost or self.unit / self.spread.max() ** 2
        tolerance = (self.band_rows / len(self.weights)) ** 2 + 1e-5
        cost_for_budget(partial(self.at_cost, job=job), budget, start, tolerance)

    def _newton_step(self, prices: Array, job: Job) -> float:
        """Take one step, and return how far it moved the rows in the band."""
        X, u, p = self.X, self.shortfall, self.X.shape[1]
        across = u / self.width + 0.5
        pull = np.clip(across, 0, 1) * prices
        smooth = self.P @ self.x + self.problem.c
        loss = np.concatenate([-((pull * self.sign) @ X), pull @ self.pushes]) * self.scale
        gradient = smooth + np.bincount(self.columns, loss, len(smooth))
        band = np.flatnonzero(np.abs(u) < self.width / 2)
        direction = self._direction(gradient, self._hessian(band, prices), job)
        plane = direction[self.columns] * self.scale
        change = np.dot(self.pushes, plane[p:]) - self.sign * (X @ plane[:p])
        step = 1.0
        if self.feasible:
            slope, curvature = smooth @ direction, direction @ self.P @ direction
            ramp = across, change / self.width, (0.0, 1.0)
            step = best_step(slope, curvature, prices * change, *ramp, tolerance=0.02)
        self.x += step * direction
        u += step * change
        self.feasible = True
        return float(np.abs(change[band]).mean()) if band.size else np.inf

    def _hessian(self, band: Array, prices: Array) -> Array:
        stride = max(1, len(band) // (HESSIAN_ROWS * len(self.columns)))
        sample = band[::stride]
        rows = np.hstack([dense(self.X[sample]), -self.sign[sample, None] * self.pushes[sample]])
        rows *= self.scale
        rows *= np.sqrt(prices[sample] * stride / self.width)[:, None]
        # A sliver of an imaginary row in each direction keeps the step finite if the band is empty.
        damping = 1e-4 * prices.mean() / self.width * np.eye(len(self.columns))
        hessian = self.P.copy()
        np.add.at(hessian, np.ix_(self.columns, self.columns), rows.T @ rows + damping)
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

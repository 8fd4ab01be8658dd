"""A guess at a linear classifier, by Newton steps on a hinge that is rounded at its corner."""

from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array
from formulations.kernels.functions import dense
from formulations.core.limits import Job
from formulations.solving.conic.attempts import NoSolution
from formulations.solving.conic.conditioning import Conditioned, Frame
from formulations.solving.cost_search import cost_for_budget
from formulations.solving.line_search import best_step
from formulations.numerics.optimality import proves_infeasible
from formulations.solving.conic.solvers import run_solver
from formulations.numerics.standard import Compiled
from formulations.numerics.whole import natural_units
from formulations.core.rows import Row, Statement

# The rounded part starts this wide, in margins, and narrows by this factor down to this width.
WIDEST, NARROWING, NARROWEST = 4.0, 4.0, 1e-9
# Steps at one width, and the share of that width by which the last may move the rows near it.
MAX_STEPS, SETTLED = 12, 0.25
# The Hessian only steers, so it is formed from at most this many rows for each coefficient.
HESSIAN_ROWS = 60


class SmoothedHinge:
    """Minimises the ``skeleton``'s objective + cost·Σ hinge(uᵢ) subject to the skeleton's rows.

    Here uᵢ = 1 - yᵢf(xᵢ) is the shortfall of row i. The hinge's slope rises from 0 to 1 across a
    band of some width about u = 0, which narrows until it holds only ``band_rows`` rows.
    """

    def __init__(self, skeleton: Statement, band_rows: int) -> None:
        self.data, self.band_rows = skeleton.data, band_rows
        w, b = skeleton.plane
        # The extra term makes CVXPY give w and b columns, and is taken out again.
        compiled = Compiled(skeleton.with_rows([*skeleton.rows, Row("", None, cp.sum(w) + b)]))
        self.columns = np.r_[compiled.columns(w), compiled.columns(b)]
        compiled.standard.c[self.columns] -= 1
        conditioned = Conditioned(compiled.standard, Frame(natural_units(compiled).scale))
        self.problem, self.weight = conditioned.problem, conditioned.weight
        self.scale = conditioned.scale[self.columns]
        self.P = self.problem.P.toarray()
        self.x, self.shortfall = np.zeros(len(self.problem.c)), np.ones(self.data.n)
        self.width, self.cost, self.feasible = WIDEST, 0.0, not len(self.problem.b)

    def at_cost(self, cost: float, job: Job) -> float:
        """Move to the optimum for a cost, and return the total slack there."""
        change = abs(np.log(cost / self.cost)) if self.cost else np.inf
        self.cost, self.width = cost, float(np.clip(change / 8, self.width, WIDEST))
        prices, before = self.data.weights * (cost / self.weight), -1
        while True:
            job.step(f"smoothing over a width of {self.width:.0e}")
            for _ in range(MAX_STEPS):
                if self._newton_step(prices, job) <= SETTLED * self.width:
                    break
            inside = int(np.count_nonzero(np.abs(self.shortfall) < self.width / 2))
            only_ties = inside == before and inside < self.data.n / 2
            if inside <= self.band_rows or only_ties or self.width < NARROWEST:
                return float(self.data.weights @ np.maximum(self.shortfall, 0))
            self.width, before = self.width / NARROWING, inside

    def at_budget(self, budget: float, job: Job) -> None:
        """Move to where the total slack is the budget, give or take a part of the band."""
        start = self.cost or 1 / self.data.units[1].max() ** 2 / self.data.weights.mean()
        tolerance = (self.band_rows / self.data.n) ** 2 + 1e-5
        cost_for_budget(partial(self.at_cost, job=job), budget, start, tolerance)

    def _newton_step(self, prices: Array, job: Job) -> float:
        """Take one step, and return how far it moved the rows in the band."""
        X, y, u = self.data.X, self.data.y, self.shortfall
        across = u / self.width + 0.5
        pull = np.clip(across, 0, 1) * prices * y
        smooth = self.P @ self.x + self.problem.c
        gradient = smooth.copy()
        gradient[self.columns] -= np.append(pull @ X, pull.sum()) * self.scale
        band = np.flatnonzero(np.abs(u) < self.width / 2)
        direction = self._direction(gradient, self._hessian(band, prices), job)
        plane = direction[self.columns] * self.scale
        change = (X @ plane[:-1] + plane[-1]) * -y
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
        rows = np.column_stack([dense(self.data.X[sample]), np.ones(len(sample))]) * self.scale
        rows *= np.sqrt(prices[sample] * stride / self.width)[:, None]
        # A sliver of an imaginary row in each direction keeps the step finite if the band is empty.
        damping = 1e-4 * prices.mean() / self.width * np.eye(len(self.columns))
        hessian = self.P.copy()
        hessian[np.ix_(self.columns, self.columns)] += rows.T @ rows + damping
        return hessian

    def _direction(self, gradient: Array, hessian: Array, job: Job) -> Array:
        if not len(self.problem.b):
            return np.linalg.solve(hessian, -gradient)
        size, room = hessian.max(), self.problem.b - self.problem.A @ self.x
        model = replace(self.problem, P=sp.coo_array(hessian / size), c=gradient / size, b=room)
        point = run_solver(model, job.by_default())
        if not self.feasible and proves_infeasible(model, point.z):
            raise NoSolution("The rows on the coefficients contradict each other.")
        return point.x

"""Newton steps on losses with rounded corners, which find the few rows that decide the optimum.

Each corner is rounded over a band of residuals, which narrows. While it is wide, a sample of the
rows is enough. Once it is narrow, the rows far from it are linear, and the steps go on with the
others alone. When few are left they are solved exactly, and all the rest are checked.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from formulations.certificate.bound import proves_infeasible
from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.derive.standard import ROUNDING, Standard
from formulations.solving.conic.attempts import NEARLY_FLAT, NoSolution
from formulations.solving.conic.conditioning import Conditioned, Frame
from formulations.solving.conic.polish import polished
from formulations.solving.conic.solvers import run_solver
from formulations.solving.kernel.systems import inverse_of
from formulations.solving.linear.interior import Interior
from formulations.solving.linear.line_search import best_step
from formulations.solving.linear.rows import Distinct, Rows

# The band starts this wide, in margins.
WIDEST = 4.0
# It narrows by this factor at a time.
NARROWING = 4.0
# A sample places the boundary well enough for a band of this width.
SAMPLED_WIDTH = 0.25
# From this width on, nearly every narrowing leaves fewer rows in the band.
NARROW = 1 / 16
# The band gets no narrower than this.
NARROWEST = 1e-9
# A change of cost by a factor eᵈ moves a row near the margin by up to d, which is so many widths.
WARM_WIDTHS = 8
# No loop runs more than this many times.
PATIENCE = 12
# A width is settled once a step moves the rows in the band by less than this share of it.
SETTLED = 0.2
# So many rows for each variable are few: enough for a sample, and quick to solve exactly.
FEW_ROWS = 30
# It pays to go on with only some of the rows if they are at most this share of all.
SOME = 0.35
# A row without a cap on its multiplier is as stiff as this many typical ones.
HARD_WEIGHT = 100
# A row of the problem's own may hold back all the losses, so it is as stiff as this share of them.
OWN_WEIGHT = 0.1
# At the optimum, a row is within this share of the variation of f from where it should be.
EXACT = 1e-13


class Newton:
    """Minimises the objective of a small ``problem`` plus the losses of many rows.

    The problem's own linear rows are losses too, whose multipliers have no cap. If it has cones,
    each step is found by a solver instead. The job remembers each optimum, to start the next from.

    Attributes
    ----------
    scale : array
        The natural size of each variable, at which it moves f by about one ``unit``.
    """

    def __init__(self, problem: Standard, frame: Frame, unit: float, job: Job) -> None:
        self.problem, self.unit, self.job = problem.about(frame.origin), unit, job
        conditioned = Conditioned(self.problem, Frame(frame.scale))
        self.scale, self._natural_weight = conditioned.scale, conditioned.weight / unit
        self.P, self.x = self.problem.P.toarray(), np.zeros(len(problem.c))
        self._A = self.problem.A.toarray()
        sizes = np.abs(self._A * self.scale).max(axis=1) / unit
        self._row_sizes = np.where(sizes, sizes, 1)
        self._own: list[Rows] = []
        self._by_solver, self._is_feasible = np.zeros(len(sizes)), problem.is_quadratic_program
        self.width = NARROW

    def minimise(self, rows: Rows, band_rows: int = 0) -> bool:
        """Go to the optimum from residuals for x = 0, and say whether it was reached.

        With ``band_rows``, stop at a guess: once the band holds only so many rows.
        """
        self._band_rows, weight = band_rows, self._weigh(rows)
        self._has_targets = bool(rows.residual.any())
        start, earlier = self.job.memory.pop("slope", ((), 0))
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            is_reached, residual = False, rows.residual
            if len(start) == len(self.x):
                self.width = min(
                    max(abs(np.log(weight / earlier)) / WARM_WIDTHS, self.width), WIDEST
                )
                rows.residual = residual + rows.change(start)
                is_reached = self._solve(rows, start, weight, WARM_WIDTHS * self.width)
            if not is_reached:
                self.width, rows.residual = WIDEST, residual
                is_reached = self._solve(rows, np.zeros(len(self.x)), weight, np.inf)
            if is_reached:
                self.job.memory["slope"] = self.x, weight
            return is_reached
        return False

    def variation(self, x: Array) -> float:
        """Roughly how much the slope makes f vary, in units."""
        return float(np.linalg.norm(x[self.problem.slope] * self.problem.spread)) / self.unit

    @property
    def level(self) -> float:
        """The size of f, in units. Where no row has a target, as with ν, only x can tell."""
        return 1.0 if self._has_targets else float(np.abs(self.x / self.scale).max()) or 1.0

    @property
    def multipliers(self) -> Array:
        """Those of the problem's own rows."""
        return self._own[0].z / self._row_sizes if self._own else self._by_solver

    def is_tied(self, rows: Rows) -> bool:
        """Whether a variable that the rows share, such as the intercept, may have other optima."""
        cones, p = self.problem.cones, len(self.problem.slope)
        clear = NARROWEST * max(rows.z.max(), -rows.z.min())
        free = rows.pushes[(rows.lower + clear < rows.z) & (rows.z < rows.upper - clear)]
        pushes = np.zeros((len(rows.shared), len(self.x)))
        pushes[:, rows.shared] = free.T @ free
        binds = np.abs(self.multipliers) * self._row_sizes > clear
        binds[: cones.zero] = binds[cones.linear :] = True
        held = np.vstack([pushes, self._A[binds], self.P[p:]])[:, p:] * self.scale[p:]
        sizes = np.abs(held).max(axis=1, keepdims=True, initial=0)
        moves = scipy.linalg.null_space(held / np.where(sizes, sizes, 1), NARROWEST)
        return bool((np.abs(moves[rows.shared[rows.shared >= p] - p]) > NARROWEST).any())

    def _weigh(self, rows: Rows) -> float:
        """Give each row a band of the same width, and return the typical size of a multiplier."""
        sizes, is_soft = rows.upper - rows.lower, rows.softness > 0
        sizes[is_soft] = self.unit / rows.softness[is_soft]
        is_known = (sizes > 0) & (sizes < np.inf)
        weight = float(sizes[is_known].mean()) if is_known.any() else self._natural_weight
        sizes[~is_known] = HARD_WEIGHT * weight
        rows.give = self.unit / sizes * ~is_soft
        return weight

    def _own_rows(self, weight: float) -> Rows:
        """The problem's linear rows, in the units of f."""
        problem, p = self.problem, len(self.problem.slope)
        A, none = self._A / self._row_sizes[:, None], np.zeros(len(problem.b))
        lower = np.where(np.arange(len(none)) < problem.cones.zero, -np.inf, 0)
        others, residual = np.arange(p, len(self.x)), A @ self.x - problem.b / self._row_sizes
        rows = Rows(A[:, :p], None, others, A[:, p:], residual, lower, none + np.inf, none)
        # A row that holds a variable with a cost, as those of ‖w‖₁ do, need only outweigh that.
        costs = np.abs(problem.c[p:] / np.where(A[:, p:], A[:, p:], np.inf)).max(axis=1, initial=0)
        rows.give, rows.z = self.unit / np.where(costs, NARROWING * costs, weight), none
        return rows

    # Fewer and fewer rows

    def _narrow_on_a_sample(self, rows: Rows) -> None:
        n, start = len(rows), self.x
        count = max(FEW_ROWS * len(start), round(n ** (2 / 3)))
        if count > SOME * n or self.width <= SAMPLED_WIDTH:
            return
        chosen = np.unique(np.random.default_rng(0).integers(n, size=count))
        sample = rows.taken(chosen, n / len(chosen))
        self._settle(sample, self.problem.c, sample.middle())
        while self.width > SAMPLED_WIDTH:
            self.width /= NARROWING
            self._settle(sample, self.problem.c, sample.middle())
        rows.residual += rows.change(self.x - start)

    def _solve(self, rows: Rows, start: Array, weight: float, reach: float) -> bool:
        """From a start at which each residual is thought to be within ``reach`` of its last."""
        problem, self.x, rows.z = self.problem, start, np.zeros(len(rows))
        self._is_feasible = problem.is_quadratic_program
        if problem.is_quadratic_program and len(problem.b):
            self._own = [self._own_rows(weight * max(HARD_WEIGHT, OWN_WEIGHT * len(rows)))]
        self._narrow_on_a_sample(rows)
        is_smooth = not (self._band_rows or rows.give.any())
        if is_smooth and self._recentre_until_exact(rows, problem.c):
            return True
        near = self._narrow(rows, reach)
        if reach < np.inf and np.count_nonzero(rows.room() < -self.width * self.unit) > len(near):
            return False
        return bool(self._band_rows) or (self.width >= NARROWEST and self._finish_all(rows, near))

    def _narrow(self, rows: Rows, reach: float) -> Array:
        """Narrow the band until few rows are near it, and give their positions.

        A row whose residual is beyond the ``reach`` is taken to be on its final side already.
        """
        some, c, band = rows, self.problem.c, 2 * len(rows)
        places, updated, next_width = np.arange(len(rows)), self.x, self.width

        def leave_out_the_far(is_near: Array) -> None:
            nonlocal some, places, c
            if 2 * len(c) < len(near := np.flatnonzero(is_near)) <= SOME * len(some):
                rows.z[places], c = some.z, c + some.gradient(np.where(is_near, 0, some.z), len(c))
                some, places = some.taken(near), places[near]

        if reach < np.inf:
            rows.z = np.where(rows.residual > 0, rows.upper, rows.lower)
            is_open = np.isinf(rows.z) | (rows.give == 0)
            leave_out_the_far(is_open | (np.abs(rows.residual) < reach * self.unit))
        while True:
            moves = some.residual.copy()
            is_settled = self._settle(some, c, some.middle()) <= self.width
            moves = np.abs(moves - some.residual)
            if some is rows:
                updated, next_width = self.x, self.width / NARROWING
            elif not is_settled or moves.mean() > self.unit:  # It needed some of the others.
                for own in self._own:
                    own.residual += own.change(updated - self.x)
                some, c, places = rows, self.problem.c, np.arange(len(rows))
                self.x, self.width = updated, next_width
                self._is_feasible = self.problem.is_quadratic_program
                continue
            # A row that has just moved far is likely to do so again.
            is_near = some.room() < self.width * self.unit + moves
            count, before, band = np.count_nonzero(is_near), band, int(some.band().sum())
            if self._band_rows:
                is_last = self._is_band_small(some)
            else:  # A band gets no emptier if its rows are all on the margin, or have squares.
                variation = np.clip(self.variation(self.x), NEARLY_FLAT * self.level, 1)
                is_stuck = self.width < NARROW * variation and band > (1 - SOME / 2) * before
                is_last = bool(is_stuck or count <= FEW_ROWS / 2 * len(c))
            if is_last or self.width < NARROWEST:
                break
            leave_out_the_far(is_near)
            self.width /= NARROWING
        if some is not rows:
            rows.z[places] = some.z
            rows.residual += rows.change(self.x - updated)
        return places[is_near] if count else places

    def _is_band_small(self, rows: Rows) -> bool:
        """Whether the band holds few rows, or only copies of a few. The first ones tell."""
        band, most = rows.residual[rows.band()], self._band_rows
        is_copies = len(np.unique(band[: 4 * most].astype(np.float32))) <= most // 2
        return len(band) <= most or (is_copies and 2 * len(band) < len(rows) + most)

    # The exact optimum

    def _is_exact(self, error: float, x: Array) -> bool:
        rounding = ROUNDING * max(np.abs(x / self.scale).sum(), self.level)
        return error <= EXACT * min(self.variation(x), 1) + rounding

    def _finish_all(self, rows: Rows, near: Array) -> bool:
        """Solve on the ``near`` rows with the others held, and add any that then change sides."""
        if not self._has_targets:  # The residuals carry the rounding of a far larger f.
            rows.residual = rows.change(self.x)
        start, width, residual, was_solved = self.x, self.width, rows.residual, True
        for _ in range(PATIENCE):
            self.x, self.width, rows.residual = start, width, residual
            some, held = rows.taken(near), rows.z.copy()
            held[near] = 0
            is_solved = self._finish(some, self.problem.c + rows.gradient(held, len(start)))
            rows.residual = residual + rows.change(self.x - start)
            room = rows.room() / self.unit
            room[near] = np.inf
            if is_solved and self._is_exact(-room.min(), self.x):
                rows.z[near] = some.z
                return True
            # Too few rows can be unbounded, if the held ones pull on them. That gets one more try.
            if not (is_solved or (was_solved and held.any())):
                break
            wanted = np.count_nonzero(room < 0) + len(start) if is_solved else len(near)
            count = min(2 * wanted, np.count_nonzero(room < np.inf))
            near, was_solved = np.r_[near, np.argpartition(room, count - 1)[:count]], is_solved
        return False

    def _finish(self, rows: Rows, c: Array) -> bool:
        if not self.problem.is_quadratic_program:
            return self._recentre_until_exact(rows, c)
        distinct = Distinct(rows, self.scale * np.cos(np.arange(len(c))))
        units = self.scale * self.level, self.unit * self.level
        interior = Interior(self.P, c, self.x, [distinct.rows, *self._own], *units)
        x = interior.optimum(lambda error, x: self._is_exact(error / self.unit, x), self.job)
        if x is None:
            return False
        self.x, rows.z = x, distinct.multipliers()
        return True

    def _recentre_until_exact(self, rows: Rows, c: Array) -> bool:
        """The method of multipliers: each band is centred on the multiplier that it last gave."""
        for _ in range(2 * PATIENCE):
            terms = [rows, *self._own]
            centres = [each.z for each in terms]
            moved = self._settle(rows, c, rows.z)
            errors = (abs(each.z - z) @ each.give for each, z in zip(terms, centres, strict=True))
            if moved < NARROWEST and self._is_exact(self.width * sum(errors) / self.unit, self.x):
                return True
            self.width = max(self.width / NARROWING, NARROWEST)
        return False

    # The steps

    def _settle(self, rows: Rows, c: Array, centre: Array) -> float:
        """Take steps at the present width, and return how far the last moved the band's rows."""
        self.job.step(f"smoothing over a width of {self.width:.0e}")
        terms = [rows, *self._own]
        for each in terms:
            each.round_corners(self.width, centre if each is rows else each.z)
            each.z = each.clip(each.aim)
        for _ in range(PATIENCE):
            if (moved := self._step(terms, c)) <= SETTLED * self.width:
                break
        return moved

    def _step(self, terms: list[Rows], c: Array) -> float:
        """Take a step, and return how far a whole one moves the rows in or across the band."""
        gradient, hessian = self.P @ self.x + c, self.P.copy()
        for rows in terms:
            gradient += rows.gradient(rows.z, len(c))
            rows.add(rows.curvature(), hessian)
        # Damping holds back a variable that the band hardly sees, and fades as the gradient does.
        reach = np.maximum(self.scale * min(max(self.level, self.width), 1), np.abs(self.x))
        diagonal = hessian.ravel()[:: len(c) + 1]
        diagonal += np.abs(gradient + self._by_solver @ self._A) / reach + ROUNDING * diagonal
        diagonal[diagonal == 0] = 1
        direction = self._direction(gradient, hessian)
        if not np.isfinite(direction).all():
            raise np.linalg.LinAlgError
        changes, step = [rows.change(direction) for rows in terms], 1.0
        ramps = np.hstack([*map(Rows.ramps, terms, changes)])
        if self._is_feasible:
            step = best_step(gradient @ direction, direction @ self.P @ direction, ramps)
        self.x, self._is_feasible = self.x + step * direction, True
        for rows, change in zip(terms, changes, strict=True):
            rows.move(step * change)
        return float(np.abs(ramps[0] if ramps.size else changes[0]).mean()) / self.unit

    def _direction(self, gradient: Array, hessian: Array) -> Array:
        if self.problem.is_quadratic_program:
            return inverse_of(hessian)(-gradient[None])[0]
        room, job = self.problem.b - self.problem.times(self.x), self.job.by_default()
        model = replace(self.problem, P=sp.coo_array(hessian), c=gradient, b=room)
        conditioned = Conditioned(model, Frame(self.scale))
        point = run_solver(conditioned.problem, replace(job, observations=0))
        if not self._is_feasible and proves_infeasible(conditioned.problem, point.z):
            raise NoSolution("The rows on the coefficients contradict each other.")
        if not self._band_rows:
            *_, point = point, *islice(polished(conditioned.problem, point, job), 2)
        point = conditioned.restore(point)
        self._by_solver = point.z
        return point.x

"""The exact optimum of a quadratic plus the losses of some rows, by an interior-point method.

Each multiplier z keeps a *gap* from each of its bounds, and each gap has a *price*. Mehrotra's
steps take their products to zero together, and each solves one system in the columns of X. By then
it is plain which multipliers end at a bound, and the others follow from linear equations.
"""

from collections.abc import Callable

import numpy as np

from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.solving.kernel.systems import inverse_of
from formulations.solving.linear.rows import Rows

MAX_STEPS = 60
# A step goes this share of the way to the nearest bound.
SHORT_OF_BOUND = 0.995
# The sides are read once gap × price has fallen to each of these shares of its natural size.
GOALS = (1e-9, 1e-13)
# A multiplier whose gap and price both vanish is at its bound, so the price counts this much more.
LEANING = 30
# The sides may be corrected this many times.
CORRECTIONS = 10
# A row on the margin is held there this many times more stiffly than the objective holds x.
STIFFNESS = 1e6
# What that leaves of its residual is removed by at most this many more solves.
REFINEMENTS = 8
# A variable without a square gets this share of a typical one, about its start. Otherwise it could
# run off along a ray of optima. The last solves are about the point itself, and leave no bias.
DAMPING = 1e-5


class Interior:
    """Minimises ½xᵀPx + cᵀx plus the losses of the ``terms``, whose residuals are those at x.

    ``scale`` is the size of each variable that moves a residual by about one ``unit``.
    """

    def __init__(
        self, P: Array, c: Array, x: Array, terms: list[Rows], scale: Array, unit: float
    ) -> None:
        self.P, self.c, self.x, self.terms, self.scale, self.unit = P, c, x, terms, scale, unit
        self.u, self.lower, self.upper, self.softness, self.give, z = (
            np.concatenate([getattr(rows, name) for rows in terms])
            for name in ("residual", "lower", "upper", "softness", "give", "z")
        )
        ends = np.cumsum([len(rows) for rows in terms])
        self.parts = [slice(end - len(rows), end) for rows, end in zip(terms, ends, strict=True)]
        below, above = np.flatnonzero(self.lower > -np.inf), np.flatnonzero(self.upper < np.inf)
        self.row, self.side = np.r_[below, above], np.repeat([1.0, -1.0], [len(below), len(above)])
        self.bound = np.r_[self.lower[below], self.upper[above]]

        # Start with each gap × price about the same, and with prices that explain the residuals.
        excess, size = self.u - self.softness * z, self.upper - self.lower
        least = np.abs(excess).mean() + unit / STIFFNESS**0.5
        self.price = np.maximum(-self.side * excess[self.row], 0) + least
        share = 1 - self.price / self._by_row(self.price)[self.row]
        typical = np.abs(z).mean() or unit / (self.give + self.softness).mean()
        open_gap = self.side * (z[self.row] - self.bound) + typical * least / self.price
        self.gap = np.where(size[self.row] < np.inf, share * size[self.row], open_gap)
        z[self.row] = self.bound + self.side * self.gap
        self.z, self.infeasibility = z, 1.0
        curvatures = (P.diagonal() * scale**2)[P.diagonal() > 0]
        self.firmness = np.median(curvatures) if curvatures.size else typical * unit
        self.start, self.damping = x, (P.diagonal() == 0) * DAMPING * self.firmness / scale**2

    def optimum(self, is_exact: Callable[[float, Array], bool], job: Job) -> Array | None:
        """x, or None if it was not found. The terms are given their multipliers there.

        ``is_exact`` says whether an error in the residuals is small enough at some x.
        """
        goals = list(GOALS)
        for _ in range(MAX_STEPS):
            job.remaining()
            mean = self._step() if self.row.size else 0.0
            if not np.isfinite(mean):
                break
            if max(mean / (np.abs(self.z).mean() * self.unit), self.infeasibility**2) > goals[0]:
                continue
            if (x := self._vertex(is_exact)) is not None:
                return x
            if not (goals := goals[1:]):
                break
        return None

    def _by_row(self, by_bound: Array) -> Array:
        return np.bincount(self.row, by_bound, len(self.u))

    def _solver(
        self, rate: Array, is_anchored: bool
    ) -> Callable[[Array, Array], tuple[Array, Array]]:
        """Newton's step in x and in u, from some x and z, if z grows with u at this rate."""
        hessian, pairs = self.P.copy(), [*zip(self.terms, self.parts, strict=True)]
        for rows, part in pairs:
            rows.add(rows.gram(np.flatnonzero(rate[part]), rate[part]), hessian)
        hessian.ravel()[:: len(hessian) + 1] += self.damping
        inverse = inverse_of(hessian)

        def solve(x: Array, z: Array) -> tuple[Array, Array]:
            pulls = sum(rows.gradient(z[part], len(x)) for rows, part in pairs)
            pulls += is_anchored * self.damping * (x - self.start)
            step = -inverse((self.P @ x + self.c + pulls)[None])[0]
            return step, np.concatenate([rows.change(step) for rows in self.terms])

        return solve

    def _step(self) -> float:
        """Take a predictor-corrector step, and return the mean of gap × price."""
        gap, price, side = self.gap, self.price, self.side
        ratio, excess = price / gap, self.u - self.softness * self.z
        rate = 1 / (self.softness + self._by_row(ratio) + GOALS[0] * self.give)
        solve = self._solver(rate, is_anchored=True)

        def towards(products: Array | float) -> tuple[float, Array, Array, Array, Array, Array]:
            wanted = products / gap
            rise = rate * (excess + self._by_row(side * wanted))
            dx, du = solve(self.x, self.z + rise)
            dz = rise + rate * du
            dgap = side * dz[self.row]
            dprice = wanted - price - ratio * dgap
            fall = -min((dgap / gap).min(), (dprice / price).min())
            return SHORT_OF_BOUND / max(fall, SHORT_OF_BOUND), dx, du, dz, dgap, dprice

        length, *_, dgap, dprice = towards(0.0)
        now, hoped = gap @ price, (gap + length * dgap) @ (price + length * dprice)
        length, *changes = towards((hoped / now) ** 3 * now / len(gap) - length * dgap * dprice)
        self.x, self.u, self.z, self.gap, self.price = (
            old + length * change
            for old, change in zip((self.x, self.u, self.z, gap, price), changes, strict=True)
        )
        self.infeasibility *= 1 - length
        return float(self.gap @ self.price) / len(gap)

    def _vertex(self, is_exact: Callable[[float, Array], bool]) -> Array | None:
        """Hold the multipliers that are near their bounds there, and solve for the others."""
        x, u, z, typical = self.x, self.u, self.z.copy(), np.abs(self.z).mean()
        is_held = self.gap * self.unit < LEANING * self.price * typical
        z[self.row[is_held]] = self.bound[is_held]
        is_free = self._by_row(is_held) == 0
        stiff = 1 / (self.softness + self.unit**2 / (STIFFNESS * self.firmness))
        for _ in range(CORRECTIONS):
            solve = self._solver(rate := stiff * is_free, is_anchored=False)
            for _ in range(REFINEMENTS):
                excess = (u - self.softness * z) * is_free
                is_last = is_exact(np.abs(excess).max(), x)
                z = z if is_last else z + rate * excess  # Rounding error must not move z.
                dx, du = solve(x, z)
                x, u, z = x + dx, u + du, z + rate * du
                if is_last and np.abs(dx / self.scale).max() < GOALS[0]:
                    break
            inside, excess = np.clip(z, self.lower, self.upper), u - self.softness * z
            wrong = np.maximum(excess * (inside < self.upper), -excess * (inside > self.lower))
            is_outside = np.abs(z - inside) > GOALS[-1] * typical
            if not is_outside.any() and is_exact(wrong.max(), x):
                for rows, part in zip(self.terms, self.parts, strict=True):
                    rows.z = inside[part]
                return x
            z, is_free = inside, (is_free | (wrong > GOALS[-1] * self.unit)) & ~is_outside
        return None

"""How far a proposal can be from the optimum of a standard form, by the Lagrangian.

For multipliers z in the dual cones and r = Px + c + Aᵀz, the optimum is at least the objective
less a *gap*: z·(b - Ax), plus rⱼ²/2Pⱼⱼ for each variable with curvature of its own, plus |rⱼ| times
the size of each other variable. No term is negative, so nothing cancels. With ½κ‖w‖² in the
objective, ½κ‖w - w*‖² is at most the same gap.
"""

from dataclasses import replace

import numpy as np

from formulations.certificate.results import Certificate, Proposal
from formulations.core.inputs import Array
from formulations.derive.standard import ROUNDING, Standard, snapped
from formulations.kernels.spaces import NOISE_MARGIN, Columns, Span

EPSILON, TINY = np.finfo(float).eps, np.finfo(float).tiny
# Multipliers prove infeasibility if they rule out every x up to this size, in conditioned units.
FARKAS_REACH = 1e9
# A slope of zero is measured against this share of the terms that cancel in it.
ZERO_SLOPE = 1e-5

CHECKED = "multipliers, checked in float64"
ESTIMATED = "; the residual of a variable without curvature is priced at an estimate of its size"


def _beyond(values: Array, rounding: Array | float) -> Array:
    """How far each value exceeds its rounding error."""
    return np.maximum(np.abs(values) - rounding, 0)


def with_scores(problem: Standard, proposal: Proposal) -> Proposal:
    """The proposal with scores that are computed here from its slope, whatever it said of them."""
    if (space := proposal.space) is None:
        return proposal
    x, slope = proposal.x.copy(), proposal.slope
    x[: problem.scores] = space.scores(slope)
    x[problem.slope] = space.squared_norm(slope) ** 0.5 if problem.only_norm else slope.ravel("F")
    return replace(proposal, x=x)


def examine(problem: Standard, proposal: Proposal) -> Certificate:
    """The certificate of a proposal whose scores, if it has any, come from `with_scores`."""
    with np.errstate(all="ignore"):
        return _Examination(problem, proposal).certificate()


class _Examination:
    def __init__(self, whole: Standard, proposal: Proposal) -> None:
        self.whole, self.problem = whole, whole.about(proposal.origin)
        self.proposal, self.x, self.space = proposal, proposal.x, proposal.space
        given = proposal.multipliers
        self.multipliers = whole.cones.nearest_dual(given)
        changed = self.multipliers - given
        self.z = self.multipliers if proposal.held is None else proposal.z + changed
        self.size = np.abs(self.x)
        self.spread = whole.spread
        if isinstance(self.space, Columns):
            self.spread = np.tile(self.space.spread, whole.outputs)
        self.slack = self.problem.b - self.problem.times(self.x)
        self.terms = self.problem.times(self.size, of_sizes=True) + np.abs(self.problem.b)

    def certificate(self) -> Certificate:
        problem, proposal = self.problem, self.proposal
        residual, rounding, slope_residual, slope_rounding = self._stationarity()
        if proposal.fixed is not None:
            residual[np.intersect1d(proposal.fixed, problem.discrete)] = 0
        excess = _beyond(self.slack - problem.cones.nearest(self.slack), self._rounding(self.terms))
        residual = _beyond(residual, rounding)
        curvature = problem.curvature
        flat = np.flatnonzero((residual > 0) & (curvature == 0))
        violated = np.flatnonzero(excess)
        size = self._sizes(flat, violated)

        violation = self._violation(excess, violated, size)
        costed = flat[self.whole.c[flat] != 0]  # Multipliers must be feasible for the dual too.
        terms = np.abs(self.whole.c[costed]) + rounding[costed] / ROUNDING
        violation = max(violation, (residual[costed] / terms).max(initial=0))
        curved = np.flatnonzero((residual > 0) & (curvature > 0))
        estimate = residual[flat] @ size[flat]
        rest = estimate + residual[curved] ** 2 @ (0.5 / curvature[curved])

        of_slope = self._cost_of(_beyond(slope_residual, slope_rounding))
        gap = self._complementarity(self.terms) + rest + of_slope
        values = proposal.values
        objective = self.whole.objective(values)
        relative = gap / max(self.whole.size(values), TINY) if gap else 0.0
        if self.space is not None and gap:  # Rounding in the scores is no fault of the slope.
            inflated = self.size.copy()
            inflated[: problem.scores] += self.space.terms(proposal.slope)
            terms = problem.times(inflated, of_sizes=True) + np.abs(problem.b)
            rest += self._complementarity(terms)
        else:
            rest = gap - of_slope
        is_estimated = estimate > 0 or (of_slope > 0 and not self._slope_curvature.all())
        distance = self._distance(rest, of_slope, slope_rounding)
        basis = CHECKED + ESTIMATED * bool(is_estimated)
        return Certificate(float(violation), float(relative), basis, distance, objective - gap)

    # Feasibility and complementarity

    def _rounding(self, terms: Array) -> Array:
        return self.problem.row_rounding * self._by_cone(terms)

    def _by_cone(self, terms: Array) -> Array:
        """The terms, with each row of a cone given the largest of that cone's."""
        cones = self.problem.cones
        if not cones.lengths.size:
            return terms
        largest = np.maximum.reduceat(terms, cones.starts).repeat(cones.lengths)
        return np.concatenate([terms[: cones.linear], largest])

    def _violation(self, excess: Array, violated: Array, size: Array) -> float:
        if not violated.size:
            return 0.0
        terms = self._by_cone(self.problem.times(size, of_sizes=True) + np.abs(self.problem.b))
        return float(np.max(excess[violated] / terms[violated]))

    def _complementarity(self, terms: Array) -> float:
        z, cones, rounding = self.multipliers, self.problem.cones, self._rounding(terms)
        linear = slice(cones.linear)
        total = np.abs(z[linear]) @ _beyond(self.slack[linear], rounding[linear])
        if cones.lengths.size:
            products = np.add.reduceat(z * self.slack, cones.starts)
            total += _beyond(products, np.add.reduceat(np.abs(z) * rounding, cones.starts)).sum()
        return float(total)

    def _sizes(self, columns: Array, rows: Array) -> Array:
        """|x|, raised for these columns and those in these rows to the size that the rows imply.

        That is the least at which the variable would outweigh the other terms of one of its rows.
        """
        problem, size, terms = self.problem, self.size, self.terms
        if not (columns.size or rows.size):
            return size
        A, size = problem.sizes, size.copy()
        if self.space is not None and not problem.only_norm:
            size[problem.slope] = self._slope_sizes
            terms = problem.times(size, of_sizes=True) + np.abs(problem.b)
        wanted, marked = np.zeros(len(size), bool), np.zeros(len(terms), bool)
        wanted[columns] = marked[rows] = True
        if rows.size:
            wanted[A.col[marked[A.row]]] = True
        entries = np.flatnonzero(wanted[A.col])
        at, own = A.col[entries], A.data[entries]
        others = self._by_cone(terms)[A.row[entries]] - own * size[at]
        telling = others > ROUNDING * own * size[at]
        implied = np.full(len(size), np.inf)
        np.minimum.at(implied, at[telling], others[telling] / own[telling])
        return np.where(implied < np.inf, np.maximum(size, implied), size)

    # Stationarity

    def _gradient(self, start: Array, z: Array) -> tuple[Array, Array, Array, Array]:
        """``start`` + Aᵀz with its rounding error, for the other variables and for the slope."""
        problem, space = self.problem, self.space
        total = start + problem.adjoint(z)
        terms = np.abs(start) + problem.adjoint(np.abs(z), of_sizes=True)
        rounding = problem.column_rounding * terms
        own, own_rounding = total[problem.slope], rounding[problem.slope]
        if space is not None:
            slope, K = self.proposal.slope, problem.outputs
            pulls, sizes = (part[: problem.scores].reshape(-1, K) for part in (total, terms))
            if problem.only_norm:  # The gradient of ‖w‖ is w/‖w‖, or any shorter vector at zero.
                norm = self.x[problem.slope[0]]
                own, own_rounding = own * slope / (norm or 1), own_rounding * abs(slope) / (norm or 1)
            else:
                own, own_rounding = (part.reshape(K, -1).T for part in (own, own_rounding))
            if isinstance(space, Span):
                own = own + space.merged(pulls[:-1])
                own_rounding = own_rounding + ROUNDING * space.merged(sizes[:-1])
            else:
                n = space.X.shape[0]
                own = own + space.pulled(pulls[:, 0] if K == 1 else pulls.T).T.reshape(-1, K)
                further = (sizes[n:].T @ abs(space.others)).T
                own_rounding = own_rounding + ROUNDING * (np.outer(space.spread, sizes[:n].sum(0)) + further)
            total[: problem.scores] = 0
        total[problem.slope] = 0
        return total, rounding, own.ravel("F"), own_rounding.ravel("F")

    def _stationarity(self) -> tuple[Array, Array, Array, Array]:
        problem, held = self.problem, self.proposal.held
        curving = problem.P @ self.x
        if held is None:
            parts = self._gradient(curving + problem.c, self.z)
            parts[1][:] += ROUNDING * np.abs(problem.c)
        else:  # Where the held multipliers balance the costs to rounding, they do so exactly.
            coarse, fine = self._gradient(problem.c, held), self._gradient(curving, self.z)
            left = snapped(coarse[0], coarse[1]), snapped(coarse[2], coarse[3])
            roundings = fine[1] + coarse[1] * (left[0] != 0), fine[3] + coarse[3] * (left[1] != 0)
            parts = left[0] + fine[0], roundings[0], left[1] + fine[2], roundings[1]
        if not problem.is_separable:
            parts[1][:] += problem.column_rounding * (abs(problem.P) @ self.size)
        if not isinstance(self.space, Span):
            return parts
        left = snapped(parts[2], parts[3]).reshape(self.proposal.slope.shape, order="F")
        length = np.array([self.space.squared_norm(left) ** 0.5])
        return parts[0], parts[1], length, np.zeros(1)

    # The slope

    @property
    def _slope(self) -> Array:
        is_written = isinstance(self.space, Columns)
        return self.proposal.slope.ravel("F") if is_written else self.x[self.problem.slope]

    @property
    def _slope_curvature(self) -> Array:
        return self.problem.curvature[self.problem.slope]

    @property
    def _variation(self) -> float:
        """Roughly how much the slope makes f vary."""
        if isinstance(self.space, Span):
            return float(np.abs(self.x[: self.problem.scores]).max())
        return float((np.abs(self._slope) * self.spread).max(initial=0))

    @property
    def _slope_sizes(self) -> Array:
        """For each entry of the slope, the size at which it would matter to f."""
        slope = np.abs(self._slope)
        if isinstance(self.space, Span):
            return np.where(slope > 0, slope, 1 / self.space.lengths.max())
        return np.maximum(slope, (self._variation or 1.0) / self.spread)

    def _cost_of(self, residual: Array) -> float:
        """What a residual in the slope's gradient adds to the gap."""
        if not residual.any():
            return 0.0
        if self.problem.only_norm and not self.x[self.problem.slope[0]]:
            held_back = self.problem.adjoint(self.multipliers)[self.problem.slope[0]]
            residual = residual * max(1 - max(held_back, 0) / np.linalg.norm(residual), 0)
        curvature = self._slope_curvature
        costs = np.where(curvature > 0, residual**2 / (2 * curvature), residual * self._slope_sizes)
        return float(costs.sum())

    def _distance(self, gap: float, of_slope: float, rounding: Array) -> float | None:
        """A bound on ‖w - w*‖ / ‖w‖, with what rounding could hide from the gap."""
        problem, norm = self.problem, self.problem.norm
        least = problem.curvature[norm].min() if norm.size else 0.0
        energy = least * (self.x[norm] @ self.x[norm]) / 2
        if not least:
            part = np.zeros(len(self.x))
            part[norm] = self.x[norm]
            if not (energy := part @ (problem.P @ part) / 2) > 0:
                return None
        if not self._slope.any():
            natural = self._slope_sizes
            if rounding.any():
                natural = np.minimum(natural, rounding / ROUNDING / least)
            energy = least * (natural @ natural) / 2
            return float(np.sqrt((gap + of_slope / ZERO_SLOPE**2) / energy)) if gap + of_slope else 0.0
        hidden = np.minimum(rounding**2 / (2 * least), rounding * self._slope_sizes).sum()
        blur = EPSILON * np.abs(self.x[problem.intercept]).max(initial=0)
        if isinstance(self.space, Span):
            blur += EPSILON * np.median(self.space.terms(self.proposal.slope)) / NOISE_MARGIN
        return float(np.sqrt((gap + of_slope + hidden) / energy) + blur / max(self._variation, TINY))


def proves_infeasible(problem: Standard, z: Array) -> bool:
    """Farkas: any feasible x has (Aᵀz)·x ≤ b·z, which fails if Aᵀz ≈ 0 and b·z < 0."""
    z = problem.cones.nearest_dual(z)
    contradiction = -(problem.b @ z) - ROUNDING * (np.abs(problem.b) @ np.abs(z))
    return bool(np.abs(problem.adjoint(z)).max(initial=0) * FARKAS_REACH < contradiction)

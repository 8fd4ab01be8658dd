"""How far a proposal can be from the optimum of a standard form, by the Lagrangian.

For multipliers z in the dual cones and r = Px + c + Aᵀz, the optimum is at least the objective
less a *gap*: z·(b - Ax), plus rⱼ²/2Pⱼⱼ for each variable with curvature of its own, plus |rⱼ| times
the size of each other variable. No term is negative, so nothing cancels. With ½κ‖w‖² in the
objective, ½κ‖w - w*‖² is at most the same gap.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from formulations.certificate.results import SLOPE_TOLERANCE, Certificate, Proposal
from formulations.core.inputs import Array
from formulations.derive.standard import ROUNDING, Standard, snapped
from formulations.kernels.spaces import NOISE_MARGIN, Columns, Span

EPSILON, TINY = np.finfo(float).eps, np.finfo(float).tiny
# Multipliers prove infeasibility if they rule out every x up to this size, in conditioned units.
FARKAS_REACH = 1e9
# An error within this many times its rounding is too small for its measure to matter.
CLEAR = 1e4
# A slope of zero is measured against this share of the terms that cancel in it.
ZERO_SLOPE = 1e-5

CHECKED = "multipliers, checked in float64"
ESTIMATED = "; the residual of a variable without curvature is priced at an estimate of its size"
BLURRED = "; the distance is that of f, since rounding in the kernel leaves ‖w‖ uncertain"


class Sum(NamedTuple):
    """Sums, and the rounding error of each."""

    value: Array
    rounding: Array


def _beside(coarse: Sum, fine: Sum) -> Sum:
    """The total. Where held multipliers balance the costs to rounding, they do so exactly."""
    left = snapped(*coarse)
    return Sum(left + fine.value, fine.rounding + coarse.rounding * (left != 0))


def _beyond(values: Array, rounding: Array | float) -> Array:
    """How far each value exceeds its rounding error."""
    excess = np.abs(values)
    excess -= rounding
    return np.maximum(excess, 0, out=excess)


def with_scores(problem: Standard, proposal: Proposal) -> Proposal:
    """The proposal with scores that are computed here from its slope, whatever it said of them."""
    if (space := proposal.space) is None:
        return proposal
    x, slope, scores = proposal.x, proposal.slope, space.scores(proposal.slope)
    entries = space.squared_norm(slope) ** 0.5 if problem.only_norm else slope.ravel("F")
    if (x[problem.slope] == entries).all() and np.array_equal(x[: problem.scores], scores):
        return proposal
    x = x.copy()
    x[: problem.scores], x[problem.slope] = scores, entries
    if problem.cones.zero:
        _follow_scores(problem.about(proposal.origin), x)
    return replace(proposal, x=x)


def _follow_scores(problem: Standard, x: Array) -> None:
    """Solve again for each squared variable, such as a residual y - f, that one equation defines.

    An error in the scores then costs the gap only its square.
    """
    A, is_defined = problem.A, (problem.column_counts == 1) & (problem.curvature > 0)
    is_defined[problem.slope] = is_defined[problem.intercept] = False
    entries = np.flatnonzero(is_defined[A.col] & (A.row < problem.cones.zero))
    rows, first = np.unique(A.row[entries], return_index=True)
    x[A.col[entries[first]]] += (problem.b - problem.times(x))[rows] / A.data[entries[first]]


def examine(
    problem: Standard, proposal: Proposal, absorbed: Callable[[Array], float] | None = None
) -> Certificate:
    """The certificate of a proposal whose scores, if it has any, come from `with_scores`.

    ``absorbed`` gives another bound on what errors of some sizes in the slope's gradient can cost.
    """
    with np.errstate(all="ignore"):
        return _Examination(problem, proposal, absorbed).certificate()


class _Examination:
    def __init__(
        self, whole: Standard, proposal: Proposal, absorbed: Callable[[Array], float] | None
    ) -> None:
        self.absorbed = absorbed
        self.whole, self.problem = whole, whole.about(proposal.origin)
        self.proposal, self.x, self.space = proposal, proposal.x, proposal.space
        given = proposal.multipliers
        self.multipliers = whole.cones.nearest_dual(given)
        self.z = self.multipliers
        if proposal.held is not None:
            self.z = proposal.z + (self.multipliers - given)
        self.size = np.abs(self.x)
        self.spread = whole.spread
        if isinstance(self.space, Columns):
            self.spread = np.tile(self.space.spread, whole.outputs)
        self.slack = self.problem.b - self.problem.times(self.x)
        self.terms = self._terms_at(self.size)
        self.rounding = self._rounding(self.terms)

    def certificate(self) -> Certificate:
        problem, proposal, whole = self.problem, self.proposal, self.whole
        others, slope = self._stationarity()
        residual = _beyond(*others)
        if proposal.fixed is not None:
            residual[np.intersect1d(proposal.fixed, problem.discrete)] = 0
        excess = _beyond(self.slack - problem.cones.nearest(self.slack), self.rounding)
        unbalanced = np.flatnonzero(residual != 0)
        is_curved = problem.curvature[unbalanced] > 0
        flat, curved = unbalanced[~is_curved], unbalanced[is_curved]
        violated = np.flatnonzero(excess != 0)
        size = self._sizes(flat[residual[flat] > CLEAR * others.rounding[flat]], excess, violated)

        violation, fine_violation = self._violations(excess, violated, size)
        costed = flat[whole.c[flat] != 0]  # Multipliers must be feasible for the dual too.
        terms = np.abs(whole.c[costed]) + others.rounding[costed] / ROUNDING
        violation = max(violation, (residual[costed] / terms).max(initial=0))

        estimate, of_slope = residual[flat] @ size[flat], self._cost_of(_beyond(*slope))
        rest = estimate + residual[curved] ** 2 @ (0.5 / problem.curvature[curved])
        slackness = self._complementarity(self.rounding)
        gap, values = slackness + rest + of_slope, proposal.values
        is_estimated = estimate > 0 or (of_slope > 0 and not self._slope_curvature.all())
        basis = CHECKED + ESTIMATED * bool(is_estimated)
        size_at_point = whole.size(values)
        relative = float(gap / max(size_at_point, TINY)) if gap else 0.0
        found = Certificate(float(violation), relative, basis, None, whole.objective(values) - gap)

        if self.space is not None and (slackness or violated.size):
            # Rounding in the scores is no fault of the slope.
            inflated = self.size.copy()
            inflated[: problem.scores] += self._score_terms
            slackness = self._complementarity(rounding := self._rounding(self._terms_at(inflated)))
            excess = _beyond(excess, rounding)
        distance = self._distance(slackness + rest, of_slope, slope.rounding, fine_violation)
        if distance is not None and not (size_at_point or self._slope.any()):
            found = replace(found, gap=distance**2)  # An optimum of zero has only w's scale.
        if (
            isinstance(self.space, Span)
            and self._kernel_blur > SLOPE_TOLERANCE / 2
            and problem.ridge
        ):
            unpriced = np.abs(self.multipliers).max() * excess.sum()
            distance = self._distance_of_f(slackness + rest + of_slope + unpriced)
            return replace(found, basis=basis + BLURRED, distance=distance, covers_norm=False)
        return replace(found, distance=distance)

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

    def _terms_at(self, size: Array) -> Array:
        terms = self.problem.times(size, of_sizes=True)
        terms += np.abs(self.problem.b)
        return terms

    def _violations(self, excess: Array, violated: Array, size: Array) -> tuple[float, float]:
        """The worst excess relative to a row's terms, and to what is left of them at the origin."""
        if not violated.size:
            return 0.0, 0.0
        fine = self.terms if size is self.size else self._terms_at(size)
        sizes = (self._by_cone(terms)[violated] for terms in (fine + np.abs(self.whole.b), fine))
        coarse_violation, fine_violation = (np.max(excess[violated] / terms) for terms in sizes)
        return float(coarse_violation), float(fine_violation)

    def _complementarity(self, rounding: Array) -> float:
        z, cones = self.multipliers, self.problem.cones
        linear = slice(cones.linear)
        total = np.abs(z[linear]) @ _beyond(self.slack[linear], rounding[linear])
        if cones.lengths.size:
            products = np.add.reduceat(z * self.slack, cones.starts)
            total += _beyond(products, np.add.reduceat(np.abs(z) * rounding, cones.starts)).sum()
        return float(total)

    def _sizes(self, columns: Array, excess: Array, rows: Array) -> Array:
        """|x|, raised for these columns and those in these rows to the size that the rows imply.

        That is the least at which the variable would outweigh the other terms of one of its rows.
        """
        problem, size, terms = self.problem, self.size, self.terms
        size[problem.intercept] = np.maximum(size[problem.intercept], self._variation)
        rows = rows[excess[rows] > CLEAR * self.rounding[rows]]
        if not (columns.size or rows.size):
            return size
        A, size = problem.sizes, size.copy()
        if self.space is not None and not problem.only_norm:
            size[problem.slope] = self._slope_sizes
            terms = self._terms_at(size)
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

    def _gradient(self, start: Array, z: Array) -> tuple[Sum, Sum]:
        """``start`` + Aᵀz, for the other variables and for the slope."""
        problem = self.problem
        total, terms = problem.adjoint(z), problem.adjoint(np.abs(z), of_sizes=True)
        total += start
        terms += np.abs(start)
        rounding = problem.column_rounding * terms
        slope = Sum(total[problem.slope], rounding[problem.slope])
        if self.space is not None:
            slope = self._through_scores(slope, total[: problem.scores], terms[: problem.scores])
        total[: problem.scores] = total[problem.slope] = 0
        return Sum(total, rounding), slope

    def _through_scores(self, own: Sum, pulls: Array, terms: Array) -> Sum:
        """The slope's own gradient, plus what reaches it through the scores."""
        assert self.space is not None
        slope, outputs = self.proposal.slope, self.problem.outputs
        if self.problem.only_norm:  # The gradient of ‖w‖ is w/‖w‖. At zero, see `_cost_of`.
            unit = slope.ravel("F") / (self.x[self.problem.slope[0]] or 1)
            own = Sum(own.value * unit, own.rounding * np.abs(unit))
        value, sizes = self.space.gradient(pulls.reshape(-1, outputs), terms.reshape(-1, outputs))
        return Sum(own.value + value.ravel("F"), own.rounding + ROUNDING * sizes.ravel("F"))

    def _stationarity(self) -> tuple[Sum, Sum]:
        """Px + c + Aᵀz, for the other variables and for the slope."""
        problem, held = self.problem, self.proposal.held
        curving = problem.curving(self.x)
        if held is None:
            others, slope = self._gradient(curving + problem.c, self.z)
            squared = problem.P.row  # There the two terms may have cancelled already.
            others.rounding[squared] += ROUNDING * np.abs(problem.c[squared])
        else:
            pairs = zip(
                self._gradient(problem.c, held), self._gradient(curving, self.z), strict=True
            )
            others, slope = (_beside(coarse, fine) for coarse, fine in pairs)
        if not problem.is_separable:
            others.rounding[:] += problem.column_rounding * (abs(problem.P) @ self.size)
        if isinstance(self.space, Span):  # Its gradient is an expansion too, and needs a length.
            left = snapped(*slope).reshape(self.proposal.slope.shape, order="F")
            unseen = EPSILON * np.sum((left.T * self.space.lengths) ** 2)  # K's rounding hides it.
            slope = Sum(np.sqrt([self.space.squared_norm(left) + unseen]), np.zeros(1))
        return others, slope

    # The slope

    @property
    def _slope(self) -> Array:
        is_written = isinstance(self.space, Columns)
        return self.proposal.slope.ravel("F") if is_written else self.x[self.problem.slope]

    @cached_property
    def _score_terms(self) -> Array | float:
        """The size that the rounding error of each score is relative to.

        The coefficient of a row with both labels is known only as well as its two multipliers are.
        """
        assert self.space is not None
        problem, slope = self.problem, self.proposal.slope
        if isinstance(self.space, Span) and problem.ridge and len(slope) < len(self.space.group):
            pulls = problem.adjoint(self.multipliers)[: problem.scores - problem.outputs]
            sizes = self.space.merged(np.abs(pulls).reshape(-1, problem.outputs))
            slope = np.maximum(np.abs(slope), sizes / problem.ridge)
        return self.space.terms(slope)

    @property
    def _slope_curvature(self) -> Array:
        return self.problem.curvature[self.problem.slope]

    @cached_property
    def _variation(self) -> float:
        """Roughly how much the slope makes f vary."""
        if isinstance(self.space, Span):
            scores = self.x[: self.problem.scores - self.problem.outputs]
            # An intercept with a price, as a detector's has, does not absorb a common score.
            is_centred = (
                self.problem.intercept.size and not self.whole.c[self.problem.intercept].any()
            )
            return float(np.ptp(scores) if is_centred else np.abs(scores).max())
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

    @property
    def _score_noise(self) -> float:
        return float(EPSILON * np.median(self._score_terms) / NOISE_MARGIN)

    @cached_property
    def _kernel_blur(self) -> float:
        """The relative error that rounding in K leaves in the scores and in ‖w‖² = aᵀKa."""
        if not (isinstance(self.space, Span) and self.proposal.slope.any()):
            return 0.0
        terms = np.sum((self.proposal.slope.T * self.space.lengths) ** 2)
        return float(
            self._score_noise / np.float64(self._variation) + EPSILON * terms / self._slope[0] ** 2
        )

    def _distance(
        self, gap: float, of_slope: float, rounding: Array, violation: float
    ) -> float | None:
        """A bound on ‖w - w*‖ / ‖w‖, with what rounding and a violation could hide from the gap."""
        problem, norm = self.problem, self.problem.norm
        least = problem.curvature[norm].min() if norm.size else 0.0
        energy = least * (self.x[norm] @ self.x[norm]) / 2
        if not least:
            part = np.zeros(len(self.x))
            part[norm] = self.x[norm]
            if not (energy := part @ problem.curving(part) / 2) > 0:
                return None
        if not self._slope.any():
            natural = self._slope_sizes
            if rounding.any():
                natural = np.minimum(natural, rounding / ROUNDING / least)
            total = gap + of_slope / ZERO_SLOPE**2
            return float(np.sqrt(2 * total / (least * natural @ natural))) if total else 0.0
        hidden = np.minimum(rounding**2 / (2 * least), rounding * self._slope_sizes).sum()
        if self.absorbed and hidden > energy * (SLOPE_TOLERANCE / 2) ** 2:
            hidden = min(hidden, self.absorbed(rounding))
        level = np.abs(self.x[problem.intercept]).max(initial=0) / max(self._variation, TINY)
        blur = violation + (violation + EPSILON) * level + self._kernel_blur
        return float(np.sqrt((gap + of_slope + hidden) / energy) + blur)

    def _distance_of_f(self, gap: float) -> float:
        """A bound on the error in f, relative to a typical |f|: |f(x) - f*(x)| ≤ ‖w - w*‖·‖x‖."""
        assert isinstance(self.space, Span)
        problem, values = self.problem, self.proposal.values
        error = np.sqrt(2 * gap / problem.ridge) * self.space.lengths.max() + self._score_noise
        scores = values[: problem.scores].reshape(-1, problem.outputs)[:-1]
        level = values[problem.intercept] if problem.intercept.size else 0
        return float(error / np.median(np.abs(scores + level)))


def proves_infeasible(problem: Standard, z: Array) -> bool:
    """Farkas: any feasible x has (Aᵀz)·x ≤ b·z, which fails if Aᵀz ≈ 0 and b·z < 0."""
    z = problem.cones.nearest_dual(z)
    contradiction = -(problem.b @ z) - ROUNDING * (np.abs(problem.b) @ np.abs(z))
    return bool(np.abs(problem.adjoint(z)).max(initial=0) * FARKAS_REACH < contradiction)

"""The fast path through the dual: for kernels, wide tables, and any loss that is made of pieces."""

from dataclasses import replace

import numpy as np

from formulations.certificate.judge import target_units, unit_of
from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.core.limits import Abandoned, Job
from formulations.core.threads import single_threaded_blas
from formulations.derive.box import BALANCED, Point
from formulations.derive.forms import Forms
from formulations.derive.standard import snapped
from formulations.errors import NotCertified
from formulations.kernels.spaces import Space, Span
from formulations.solving.completion import with_bound_multipliers
from formulations.solving.conic.whole import flat_intercept
from formulations.solving.kernel.batch import ACCURATE, SWAMPED
from formulations.solving.kernel.copies import Copies
from formulations.solving.kernel.decomposition import Optimum, decompose
from formulations.solving.kernel.handover import on_working_set
from formulations.solving.kernel.middle import with_middle_shared
from formulations.solving.kernel.posing import Posed
from formulations.solving.kernel.totals import Totals

NAME = "DECOMPOSITION"
# A hard margin is sought at these multiples of 1/variance; beyond them rounding swamps the margin.
HARD_MARGIN_COSTS = (1e2, 1e5, 1e8, 1e10)
# Solves are slow from this multiple on, so the search then asks whether the budget is in reach.
HIGH_COST = 1e4
# It assumes that slack might fall this many times faster than it has.
SPEEDUP = 3
# It gives up if this many margins too much would be left. A few close rows can give way at once.
MANY_ROWS = 20

NO_HARD_MARGIN = "No cost within reach leaves every row outside the margin."


@single_threaded_blas()
def solve_by_decomposition(forms: Forms, space: Space, span: Span, job: Job) -> Proposal:
    """The optimum of the pieces and their totals. ``span`` holds the kernel of the ``space``."""
    search = _Search(forms, space, span, job)
    pieces = search.pieces
    with job.traced(NAME, len(pieces.row), len(pieces.shared) + len(pieces.totals)) as step:
        if pieces.totals.size:
            search.meet_totals()
        elif not pieces.private.column.size and len(pieces.row) >= forms.data.n:
            search.find_hard_margin()
        else:
            search.solve(np.zeros(0))
        step.error = search.error
    if job.wants_solver:
        search.adopt(*on_working_set(search.posed.K, search.dual, search.at, job))
    point, z = search.proposal, search.proposal.z.copy()
    z[pieces.totals] = search.prices * search.signs
    return with_bound_multipliers(forms.problem, replace(point, z=z), point.values)


class _Search:
    """Solves at one price for each total after another, and keeps the last answer.

    ``usage`` holds the totals' rows, with the ``signs`` that turn an equation into a cap.
    """

    def __init__(self, forms: Forms, space: Space, span: Span, job: Job) -> None:
        assert forms.pieces is not None
        self.pieces, self.problem, self.job = forms.pieces, forms.problem, job
        span.K.store_if_small()
        self.posed = Posed(self.pieces, space, span, origin_of(forms), margin_unit(forms))
        usage = self.problem.lines(self.pieces.totals)
        is_turned = (self.pieces.totals < self.problem.cones.zero) & (usage.max(axis=1) <= 0)
        self.signs = np.where(is_turned, -1, 1)
        self.usage = usage * self.signs[:, None]
        self._tried = 0.0, 0.0

    def solve(self, prices: Array, cap: float = np.inf) -> None:
        """Solve at these prices, with no coefficient larger than the cap."""
        self.c, self.prices = self.problem.c + prices @ self.usage, prices.copy()
        dual = self.posed.dual(self.c)
        if cap < np.inf:
            dual = replace(dual, lower=dual.lower.clip(-cap), upper=dual.upper.clip(max=cap))
        self.copies = Copies(dual)
        self.dual = self.copies.merged
        at = decompose(self.posed.K, self.dual, self.job, self.job.memory.get(NAME))
        self.error = max(float(self.dual.violations(at).max()), 0.0)
        if not self.error <= SWAMPED * self.dual.units(at)[0]:
            raise NotCertified(f"The decomposition stopped at a violation of {self.error:.1e}.")
        self.job.memory[NAME] = Optimum(self.dual, at)
        self.adopt(at, NAME)

    def adopt(self, at: Point, method: str) -> None:
        self.at = at = with_middle_shared(self.dual, at)
        by_point = np.bincount(self.dual.point[0], at.a[0], len(self.posed.K.diagonal))
        a, shared = self.copies.spread(at.a[0]), at.shared[0]
        # For a constant target, what is left of w is rounding.
        noise = ACCURATE * self.posed.unit
        if np.abs(at.scores).max() < noise and not self.dual.target.any():
            by_point, shared = 0 * by_point, snapped(shared, noise)
        # So it is when equal rows with opposite labels cancel.
        if np.abs(by_point).max() <= BALANCED * np.abs(a).max():
            by_point = 0 * by_point
        self.proposal = self.posed.proposal(self.c, a, shared, by_point, method)

    def find_hard_margin(self) -> None:
        """Cap the coefficients of the hard rows, and raise the cap until none reaches it."""
        natural = self._natural_coefficient()
        for factor in HARD_MARGIN_COSTS:
            self.solve(np.zeros(0), natural * factor)
            is_capped = (self.at.a != 0) & ~self.dual.is_free(self.at.a)
            if not (is_capped := is_capped & (self.dual.lower < self.dual.upper)).any():
                return
            self._require_reach(factor, np.abs(self.dual.gradient(self.at)[is_capped]).sum())
        raise NotCertified(NO_HARD_MARGIN)

    def meet_totals(self) -> None:
        """Find the prices at which no total exceeds its cap."""
        problem, usage, (piece, column, push) = self.problem, self.usage, self.pieces.private
        resting = np.zeros(len(problem.c))
        resting[column] = self.pieces.resting(problem.c + usage.sum(axis=0))[0]
        caps = self.signs * problem.b[self.pieces.totals] - usage @ resting
        # What a total gains if a typical row falls short by 1, and a price of about natural size.
        gains = np.abs(usage[:, column] * self.posed.factor[piece] / push)
        gain = gains.sum(axis=1) / np.maximum(np.count_nonzero(gains, axis=1), 1)
        natural = problem.ridge * self._natural_coefficient() / np.where(gain, gain, 1)
        prices, widest = np.zeros(len(caps)), int(np.count_nonzero(usage, axis=1).argmax())
        is_priced = problem.c[column].any() or problem.curvature[column].any()
        if not is_priced:  # Every slack needs some cost to start from.
            prices[widest] = self.job.memory.get("price", natural[widest])
            has_more = usage[:, usage[widest] == 0].any(axis=1)
            prices[has_more] = natural[has_more]

        def slack_at(prices: Array) -> Array:
            self.solve(prices)
            slack = self.proposal.values - resting
            excess = (usage[widest] @ slack - caps[widest]) / (gain[widest] or 1)
            self._require_reach(prices[widest] / natural[widest], excess)
            return slack

        if (is_hard := caps <= 0).any():  # Any price that leaves no slack will do.
            for factor in HARD_MARGIN_COSTS:
                prices[is_hard] = natural[is_hard] * factor
                if not (usage[is_hard] @ slack_at(prices)).any():
                    return self._lower_the_price() if len(caps) == 1 else None
            raise NotCertified(NO_HARD_MARGIN)
        given = np.abs(usage) @ np.abs(problem.c) / (usage**2).sum(axis=1)
        given = np.where(given, given, natural * is_priced)
        prices = Totals(slack_at, usage, caps, given).prices(prices, not usage[0, column].all())
        if not np.array_equal(prices, self.prices):
            self.solve(prices)
        self.job.memory["price"] = prices[widest] or natural[widest]
        return None

    def _natural_coefficient(self) -> float:
        """The size of a coefficient that moves f by about one margin."""
        K = self.posed.span.K
        sample = np.arange(0, len(K.diagonal), 1 + len(K.diagonal) // 100)
        block = K.block(sample, sample)
        variance = block.diagonal().mean() - block.mean()  # Of the rows, in the kernel's space.
        return (self.posed.unit or 1) / (max(variance, 1e-8 * K.diagonal.mean()) or 1)

    def _lower_the_price(self) -> None:
        """Take the least price of the only total at which the multipliers stay in their boxes."""
        gradient, usage = self.problem.c + self.problem.adjoint(self.proposal.z), self.usage[0]
        used = np.intersect1d(np.flatnonzero(usage), self.pieces.private.column)
        self.prices = np.clip(np.max(-gradient[used] / usage[used]), 0, self.prices)

    def _require_reach(self, cost: float, excess: float) -> None:
        """Give up if slack falls too slowly with the cost to meet its cap."""
        excess /= self.posed.unit or 1
        (lower, earlier), self._tried = self._tried, (cost, excess)
        if not lower or cost < max(HIGH_COST, 2 * lower):
            return
        fall = (earlier - excess) * np.log(HARD_MARGIN_COSTS[-1] / cost) / np.log(cost / lower)
        if excess - SPEEDUP * fall > MANY_ROWS:
            refusal = Abandoned if self.posed.span.K.whole is None else NotCertified
            raise refusal(f"Even at a very high cost, the slack is {excess:.4g} margins too much.")


def origin_of(forms: Forms) -> Array:
    """A constant f near the optimum's. Posing the dual about it keeps the digits of the scores."""
    origin, data = np.zeros(len(forms.problem.c)), forms.data
    if data.target.kind == "number":
        origin[forms.problem.intercept] = target_units(data)[0]
    else:
        origin[forms.problem.intercept] = flat_intercept(forms)
    return origin


def margin_unit(forms: Forms) -> float:
    """The size of a margin, or zero if the rows leave that to a variable."""
    assert forms.pieces is not None
    is_fixed = forms.data.target.kind == "number" or forms.problem.b[forms.pieces.row].any()
    return unit_of(forms) if is_fixed else 0.0

"""The multipliers of the rows that cap a total of slack. Each acts as a price on that slack.

The optimum at given prices is a concave function of them, whose gradient is each total's excess
over its cap. The right prices are the non-negative ones that maximise it.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.optimize import nnls

from formulations.core.inputs import Array
from formulations.solving.cost_search import STRIDE, USUAL_POWER, cost_for_budget

# A total is matched to its cap to this relative error.
TOLERANCE = 1e-10
MAX_STEPS = 60


class Totals:
    """The totals ``usage @ slack``, where ``slack_at`` solves at some prices and gives the slack.

    ``given`` is what each total's slack costs without its own price.
    """

    def __init__(
        self, slack_at: Callable[[Array], Array], usage: Array, caps: Array, given: Array
    ) -> None:
        used = usage.any(axis=0)
        self.usage, self.caps, self.given = usage[:, used], caps, given
        self._slack = lru_cache(2)(lambda prices: slack_at(np.array(prices))[used])

    def prices(self, start: Array, is_partial: bool) -> Array:
        """Prices at which each total is at its cap, or is below it and has no price.

        A total on only part of the slack falls about twice as fast, as the intercept can give way.
        """
        if self._is_met(start, self._excess(start)):
            return start
        if len(start) > 1:
            return self._by_quasi_newton(start)

        def price_of(cost: float) -> Array:
            return np.maximum(cost - self.given, 0)

        def total_at(cost: float) -> float:
            return (self._excess(price_of(cost)) + self.caps)[0]

        cost, power = (self.given + start)[0], USUAL_POWER * (1 + is_partial)
        return price_of(cost_for_budget(total_at, self.caps[0], cost, TOLERANCE, power))

    def _excess(self, prices: Array) -> Array:
        return self.usage @ self._slack(tuple(prices)) - self.caps

    def _is_met(self, prices: Array, excess: Array) -> bool:
        return bool((np.where(prices > 0, np.abs(excess), excess) <= TOLERANCE * self.caps).all())

    def _costs(self, prices: Array) -> Array:
        """What a unit of each slack costs in all."""
        sizes = np.abs(self.usage)
        return prices @ sizes + (self.given[:, None] * sizes).max(axis=0)

    def _guessed_curvature(self, prices: Array) -> Array:
        """Minus the Hessian, if each slack fell as the usual power of its own cost.

        It is singular if one total is the sum of others, and the updates leave it so.
        """
        allowed = np.mean(self.caps / np.abs(self.usage).sum(axis=1))
        sizes = (np.abs(self._slack(tuple(prices))) + allowed) / 2
        return self.usage * (USUAL_POWER * sizes / self._costs(prices)) @ self.usage.T

    def _by_quasi_newton(self, prices: Array) -> Array:
        """BFGS steps among the non-negative prices. No step changes a cost by over a stride."""
        excess, curvature = self._excess(prices), self._guessed_curvature(prices)
        size = curvature.trace()
        for _ in range(MAX_STEPS):
            if not (curvature.diagonal() > 0).all():  # Rounding has spoilt the updates.
                break
            step = _best_prices(prices, excess, curvature) - prices
            rises = self._costs(prices + step) / self._costs(prices) - 1
            step /= max(1, rises.max() / (STRIDE - 1), rises.min() / (1 / STRIDE - 1))
            fall, expected = excess - self._excess(prices + step), curvature @ step
            if min(fall @ step, expected @ step) > 0:
                curvature += np.outer(fall, fall) / (fall @ step)
                curvature -= np.outer(expected, expected) / (expected @ step)
            else:  # The slack did not move.
                curvature /= STRIDE
            if fall @ step > 2 * excess @ step:  # The step went so far as to lose.
                continue
            prices, excess = prices + step, excess - fall
            if self._is_met(prices, excess):
                break
            # The update saw the middle of the step, so it lacks half of the change in size.
            size, before = self._guessed_curvature(prices).trace(), size
            curvature *= np.sqrt(size / before)
        return prices


def _best_prices(prices: Array, excess: Array, curvature: Array) -> Array:
    """The non-negative prices that maximise a quadratic model about the present ones."""
    units = np.sqrt(curvature.diagonal())
    values, vectors = np.linalg.eigh(curvature / np.outer(units, units))
    root = np.sqrt(np.maximum(values, TOLERANCE))[:, None] * vectors.T
    wanted = root @ (prices * units) + np.linalg.solve(root.T, excess / units)
    return nnls(root, wanted)[0] / units

"""The multipliers of the rows that cap a total of slack. Each acts as a price on that slack."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import root

from formulations.core.inputs import Array
from formulations.solving.cost_search import cost_for_budget

# A total is matched to its cap to this relative error.
TOLERANCE = 1e-10
# Where several caps bind, each is met in turn at most this many times.
MAX_SWEEPS = 3


def prices_for(
    used_at: Callable[[Array], Array], caps: Array, prices: Array, given: Array
) -> Array:
    """Prices at which each total is at its cap, or is below it with a price of zero.

    The search starts from ``prices``. ``given`` is what each total's slack costs without its own.
    """
    used, prices = cache(lambda prices: used_at(np.array(prices))), prices.copy()

    def faults() -> Array:
        excess = used(tuple(prices)) - caps
        return np.flatnonzero(np.where(prices > 0, np.abs(excess), excess) > TOLERANCE * caps)

    def meet(row: int, tolerance: float) -> None:
        def used_at_cost(cost: float) -> float:
            prices[row] = max(cost - base, 0)
            return used(tuple(prices))[row]

        base = given[row] or np.delete(prices, row).max(initial=0)
        used_at_cost(cost_for_budget(used_at_cost, caps[row], base + prices[row], tolerance))

    def shares(logarithms: Array) -> Array:
        prices[binding] = np.exp(np.clip(logarithms, start - 2, start + 2))
        return (used(tuple(prices)) / caps - 1)[binding]

    for _ in range(MAX_SWEEPS):
        if not (rows := faults()).size:
            break
        is_alone = len(np.union1d(rows, np.flatnonzero(prices))) == 1
        for row in rows:
            meet(row, TOLERANCE if is_alone else TOLERANCE**0.25)
        if not is_alone and (binding := prices > 0).any():
            start = np.log(prices[binding])
            shares(root(shares, start, options={"xtol": TOLERANCE / 100}).x)
    return prices

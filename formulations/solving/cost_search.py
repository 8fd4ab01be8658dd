"""The cost at which the total slack equals a budget."""

from collections.abc import Callable
from functools import cache

from scipy.optimize import brentq

# The search widens by this factor a step, for at most this many steps.
STRIDE, MAX_STRIDES = 6.0, 16


def cost_for_budget(
    slack_at: Callable[[float], float], budget: float, cost: float, tolerance: float
) -> float:
    """Search from ``cost`` until ``slack_at``, which falls as the cost rises, is within a relative
    ``tolerance`` of the budget. Returns the last cost tried if no cost gets there."""

    @cache
    def excess(cost: float) -> float:
        over = slack_at(cost) - budget
        return over if abs(over) > tolerance * budget else 0.0

    for _ in range(MAX_STRIDES):
        if excess(cost) == 0:
            break
        further = cost * STRIDE if excess(cost) > 0 else cost / STRIDE
        if excess(further) * excess(cost) < 0:
            return brentq(excess, cost, further, xtol=1e-300, rtol=1e-12, maxiter=40, disp=False)
        cost = further
    return cost

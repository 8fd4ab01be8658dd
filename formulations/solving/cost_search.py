"""The cost at which the total slack equals a budget."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import brentq

# A step changes the cost by at most this factor, and there are at most this many steps.
STRIDE, MAX_STRIDES = 6.0, 24
# The search ends this many times above or below its start.
REACH = 1e12
# The first step takes the slack to fall as this power of the cost.
USUAL_POWER = 0.4


def cost_for_budget(
    slack_at: Callable[[float], float],
    budget: float,
    cost: float,
    tolerance: float,
    power: float = USUAL_POWER,
) -> float:
    """Search from ``cost`` until ``slack_at``, which falls as the cost rises, is within a relative
    ``tolerance`` of the budget. Returns the last cost tried if no cost gets there.

    Slack is nearly a power of the cost, first guessed to be -``power``. So the search is on their
    logarithms: by secant steps until it has passed the budget, and then by Brent's method.
    """

    @cache
    def excess(rise: float) -> float:
        slack = slack_at(cost * np.exp(rise))
        if not abs(slack - budget) > tolerance * budget:
            return 0.0
        # Either may be zero, and beyond this ratio a step is a full stride anyway.
        return np.log(np.clip(slack / budget if budget > 0 else STRIDE, 1 / STRIDE, STRIDE))

    rise = 0.0
    for _ in range(MAX_STRIDES):
        if excess(rise) == 0 or abs(rise) > np.log(REACH):
            break
        further = rise + excess(rise) / max(power, abs(excess(rise)) / np.log(STRIDE))
        if excess(further) * excess(rise) < 0:
            rise = brentq(excess, rise, further, xtol=1e-12, maxiter=40, disp=False)
            break
        rise, power = further, (excess(rise) - excess(further)) / (further - rise)
    return cost * np.exp(rise)

"""The exact step along a piecewise quadratic, shared by the two Newton methods."""

import numpy as np
from scipy.optimize import brentq

from formulations.core.inputs import Array


def best_step(
    slope: float,
    curvature: float,
    rates: Array,
    start: Array,
    change: Array,
    limits: tuple[Array, Array] | tuple[float, float],
    tolerance: float,
) -> float:
    """The s in [0, 1] that minimises a convex function whose derivative is

    slope + s·curvature + rates·clip(start + s·change, limits).
    """
    before, after = np.clip(start, *limits), np.clip(start + change, *limits)
    if slope + curvature + rates @ after <= 0:
        return 1.0
    moving = np.flatnonzero(before != after)
    slope += rates @ before
    rates, start, change, before = rates[moving], start[moving], change[moving], before[moving]
    lower, upper = (limit[moving] if isinstance(limit, np.ndarray) else limit for limit in limits)

    def derivative(s: float) -> float:
        clipped = np.minimum(np.maximum(start + s * change, lower), upper)
        return slope + s * curvature + rates @ (clipped - before)

    if slope >= 0 or derivative(1.0) <= 0:  # Only rounding error is left.
        return 1.0
    return brentq(derivative, 0, 1, xtol=1e-15, rtol=tolerance, disp=False)

"""The exact step along a piecewise quadratic."""

import numpy as np
from scipy.optimize import brentq

from formulations.core.inputs import Array

# A step need only be within this share of the best.
TOLERANCE = 0.02


def best_step(slope: float, curvature: float, ramps: Array) -> float:
    """The s in [0, 1] that minimises a convex function, given its ``slope`` at 0.

    The five rows of ``ramps`` are a factor, a start, a change and two limits. The derivative is a
    constant + s·curvature + Σ factor·clip(start + s·change, limits).
    """
    factor, start, change, lower, upper = ramps
    before = np.minimum(np.maximum(start, lower), upper)

    def derivative(s: float) -> float:
        after = np.minimum(np.maximum(start + s * change, lower), upper)
        return slope + s * curvature + factor @ (after - before)

    if not slope < 0 < derivative(1.0):
        return 1.0
    return brentq(derivative, 0, 1, xtol=1e-15, rtol=TOLERANCE, disp=False)

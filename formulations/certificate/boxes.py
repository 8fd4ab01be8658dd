"""The certificate of many small problems at once, from their box duals.

With w = Σ a·φ and the shared variables, the duality gap is a sum over the coefficients: each one
times how far its row is from where that coefficient needs it. As ½‖w - w*‖² is at most the gap, the
slope is covered too. Rounding counts against the answer, and the limits are stricter than those for
a whole program, since a problem that fails here is then solved and judged as one.
"""

import numpy as np

from formulations.certificate.results import SLOPE_TOLERANCE, TOLERANCE, Certificate
from formulations.core.inputs import Array
from formulations.derive.box import BoxDual, Point
from formulations.derive.standard import ROUNDING

BASIS = "multipliers, checked in float64 on the box dual"
# No row may be further from where it belongs than this share of the variation of f.
CLOSE = TOLERANCE / 100
# The bound on w may leave f in doubt by this share of its variation.
VISIBLE = 1e-3


def certify_boxes(dual: BoxDual, at: Point, diagonal: Array) -> list[Certificate | None]:
    """Each problem's certificate, or None if it fails. The scores must be fresh in float64."""
    lengths = np.sqrt(diagonal)
    noise = ROUNDING * np.linalg.norm(at.a * lengths, axis=1, keepdims=True) * lengths
    errors = np.maximum(dual.violations(at), 0) + noise * (dual.lower < dual.upper)
    variation, energy = np.ptp(at.scores, axis=1), np.vecdot(at.a, at.scores) / 2
    sizes = np.abs(at.shared) + variation[:, None]
    gap = np.vecdot(np.abs(at.a), errors) + np.vecdot(np.abs(dual.shortage(at)), sizes)
    value = np.vecdot(at.a, dual.target - dual.softness * at.a / 2) - energy
    with np.errstate(all="ignore"):
        violation = errors.max(axis=1) / np.minimum(variation, dual.unit)
        distance = np.sqrt(gap / energy) + violation
        passes = (violation <= CLOSE) & (distance <= SLOPE_TOLERANCE) & (gap <= TOLERANCE * value)
        passes &= np.sqrt(2 * gap) * lengths.max(axis=1) <= VISIBLE * variation
        passes &= (at.a == dual.clip(at.a)).all(axis=1)
        figures = np.column_stack([violation, gap / value, distance, value]).tolist()
    return [
        Certificate(violation, gap, BASIS, distance, bound) if passed else None
        for passed, (violation, gap, distance, bound) in zip(passes, figures, strict=True)
    ]

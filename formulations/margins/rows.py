"""The constraints of a program that hold its observations to a margin."""

import numpy as np

from formulations.core.cvxpy_api import Inequality
from formulations.core.inputs import Array
from formulations.core.rows import Statement
from formulations.derive.forms import Forms
from formulations.errors import NotApplicable


def margin_rows(program: Statement) -> dict[str, Array | float]:
    """The name of each such constraint, and the multiple of y·f that its entries hold."""
    forms, found = Forms(program), {}
    scales = np.zeros(len(forms.problem.b))
    if (hinges := forms.hinges) is not None:
        scales[hinges.row] = hinges.scale * (hinges.sign == hinges.each(forms.data.y))
    for row, segments in forms.compiled.multipliers.items():
        scale = scales[segments[0].rows]
        if isinstance(row.item, Inequality) and len(segments) == 1 and scale.any():
            found[row.name] = float(scale[0]) if not np.ptp(scale) else scale.copy()
            scale[:] = 0
    if scales.any() or not found:
        raise NotApplicable(
            "This edit needs the margin as a constraint of its own, such as y·f ≥ 1 - eps."
        )
    return found

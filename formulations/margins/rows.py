"""The constraints of a program that hold its observations to a margin."""

import cvxpy as cp
import numpy as np

from formulations.core.cvxpy_api import Inequality
from formulations.core.inputs import Array
from formulations.core.model import Primal
from formulations.core.rows import Statement
from formulations.derive.forms import Forms
from formulations.errors import NotApplicable
from formulations.margins.shares import Shares


def margin_rows(program: Statement) -> dict[str, Array | float]:
    """The name of each such constraint, and the multiple of f that its entries hold.

    Both sides of a regressor's tube count as margins.
    """
    forms, found = Forms(program), {}
    scales = np.zeros(len(forms.problem.b))
    if (hinges := forms.hinges) is not None:
        is_tube = forms.data.target.kind == "number"
        scales[hinges.row] = hinges.scale * (is_tube | (hinges.sign == hinges.each(forms.data.y)))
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


def is_plain_margin(program: Statement, row: str) -> bool:
    """Whether this row says y·f ≥ 1 - slack for every observation, however it is spelt."""
    forms = Forms(program)
    hinges = forms.hinges
    if hinges is None or not (hinges.is_one_each and forms.compiled.rows_of(row)[hinges.row].all()):
        return False
    is_unit = (hinges.level == 1) & (hinges.scale == 1) & (hinges.sign == forms.data.y)
    return bool(is_unit.all()) and hinges.intercept is not None and len(hinges.shared) == 1


def shares_of(program: Statement) -> Shares | None:
    """The ν structure of a primal, which is compiled only if a scalar in its objective may be ρ."""
    assert isinstance(program.model, Primal)
    scalars = (v for v in program.goal.variables() if v.size == 1 and v is not program.model.slope)
    is_possible = len(program.goal.variables()) > 1 and next(scalars, None) is not None
    return Shares.of(Forms(program)) if is_possible else None


def variable_level(program: Statement) -> cp.Expression | None:
    """The value of y·f at the margin, if the objective rewards that as a ν classifier's does."""
    if program.data.target.kind != "two classes" or (shares := shares_of(program)) is None:
        return None
    columns = shares.forms.compiled.columns
    level = next(
        (v for v in program.variables if list(columns.get(v, ())) == [shares.column]), None
    )
    return level if level is None or shares.push == 1 else shares.push * level

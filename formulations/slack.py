"""The slack of each class, and the size of a margin, for edits whose bounds are in margins."""

from collections.abc import Collection, Hashable

import cvxpy as cp
import numpy as np

from formulations.core.inputs import Array
from formulations.derive.convexify import maximised
from formulations.derive.forms import Forms
from formulations.derive.hinges import ALIKE
from formulations.errors import NotApplicable
from formulations.margins.rows import variable_level
from formulations.program import Program


def one_margin(program: Program) -> cp.Expression | float:
    """One margin in the units of ``program.f``: M, ρ, or the level that y·f is held to."""
    for variable in (maximised, variable_level):
        if (margin := variable(program)) is not None:
            return margin
    is_read = program.data.target.kind == "two classes"
    return (is_read and _constant_level(Forms(program))) or 1


def class_slack(
    program: Program, labels: Collection[Hashable]
) -> tuple[dict[Hashable, cp.Expression], cp.Expression | float]:
    """By how much the observations of each class fall short of the margin, and one margin's worth.

    That is the sum of ``eps``, unless the rows give that name to something else. The primal of a
    rescaled dual may have it in other units, and squared slack needs no sign.
    """
    totals = {label: program.total_slack(label) for label in labels}
    if maximised(program) is not None:  # The book's M(1 - ε) counts ε in margins.
        return totals, 1
    forms, level = Forms(program), variable_level(program)
    if _is_eps_the_shortfall(program, forms):
        return totals, 1 if level is None else level
    margin = _constant_level(forms) if level is None else level
    if margin is None:
        raise NotApplicable(
            "In this program, eps is not the number of margins by which an observation falls "
            "short. Make this edit first, or write the bound as a row with add()."
        )
    members = {label: program.data.target.members(label) for label in labels}
    shortfall = cp.pos(margin - cp.multiply(program.y, program.f))
    return {k: program.weights[rows] @ shortfall[rows] for k, rows in members.items()}, margin


def _constant_level(forms: Forms) -> float | None:
    """The one positive number that the hinges hold every y·f to, if there is one."""
    hinges = forms.hinges
    if hinges is None or forms.data.target.kind != "two classes":
        return None
    levels = hinges.level[hinges.sign == hinges.each(forms.data.y)]
    if len(levels) < forms.data.n or not np.ptp(levels) < ALIKE * levels[0]:
        return None
    return float(levels[0])


def _is_eps_the_shortfall(program: Program, forms: Forms) -> bool:
    """Whether eps is at least zero, is the only slack, and takes a margin off a row per unit."""
    problem, hinges, A = forms.problem, forms.hinges, forms.problem.A
    is_eps = np.zeros(len(problem.c), bool)
    for variable, columns in forms.compiled.columns.items():
        if any(variable is program.symbols.get(name) for name in ("eps", "eps_star")):
            is_eps[columns] = True
    if not (problem.bounds[0].value[is_eps] >= 0).all():
        return False
    if hinges is not None and (hinges.private & ~is_eps).any():
        return False

    # A margin is a row's constant. Where there is no one level, it is a unit of f.
    scored = A.col < problem.scores
    unit: Array = np.zeros(len(problem.b))
    unit[A.row[scored]] = np.abs(A.data[scored])
    entries = is_eps[A.col] & (unit[A.row] > 0)
    if problem.outputs > 1 or _constant_level(forms):
        unit = np.where(problem.b != 0, np.abs(problem.b), unit)
    return np.allclose(np.abs(A.data[entries]), unit[A.row[entries]], rtol=ALIKE, atol=0)

"""Whether the hinges of a classifier make a margin, and at what value of y·f."""

from typing import NamedTuple

import numpy as np

from formulations.core.inputs import Array
from formulations.derive.forms import Forms
from formulations.derive.hinges import Hinges
from formulations.derive.standard import ROUNDING
from formulations.margins.additions import SAME_LEVEL

# Values of f that span less than this many margins are one value, rounded in several ways.
FLAT = 1e-14


class Level(NamedTuple):
    """A margin in the units of the convex form.

    Attributes
    ----------
    unit : float
        The value of y·f that is one margin.
    edge : float
        The value of y·f below which an observation has slack. A robust row puts it further out.
    """

    unit: float
    edge: float


def margin_tolerance(f: Array) -> float:
    """How close y·f must come to the edge to be on it. The flatter f is, the closer."""
    variation = float(np.ptp(f))
    return SAME_LEVEL * (min(1, variation) if variation > FLAT else 1) + ROUNDING


def margin_level(forms: Forms, x: Array, shift: float) -> Level | None:
    """The one positive level that the rows hold every y·f to at the optimum x, if there is one."""
    hinges, problem = forms.hinges, forms.problem
    if hinges is None or (chosen := _margin_hinges(forms, hinges)) is None:
        return None
    values, pushes, first = x[hinges.shared], hinges.pushes, int(chosen.argmax())
    intercept = shift + x[problem.intercept].sum()
    edges = (hinges.level + np.dot(pushes, values) + hinges.sign * intercept)[chosen]
    edge, constant = float(edges[0]), float(hinges.level[first])
    if not np.ptp(edges) < SAME_LEVEL * edge:
        return None
    if abs(edge - constant) <= SAME_LEVEL * edge and np.array_equal(
        hinges.shared, problem.intercept
    ):
        return Level(constant, constant)
    f = x[: forms.data.n] + intercept
    if constant <= 0 and edge <= SAME_LEVEL * np.quantile(np.abs(f), 0.9):  # Zero, but rounded.
        return None
    # A variable without a cost, such as a robust row's ‖w‖, pushes the edge out and not the unit.
    is_reach = (np.ptp(pushes[chosen], axis=0) <= SAME_LEVEL * np.abs(pushes[first])) & (
        problem.c[hinges.shared] == 0
    )
    reach = float(is_reach @ (pushes[first] * values))
    return Level(edge - reach if 0 < reach < edge * (1 - SAME_LEVEL) else edge, edge)


def _margin_hinges(forms: Forms, hinges: Hinges) -> Array | None:
    """Marks each observation's soft hinges, or else its hard one, if every observation has some."""
    data, is_soft = forms.data, hinges.is_soft
    own = hinges.sign == hinges.each(data.y)
    if (forms.problem.c[: data.n] * data.y > 0)[data.weights > 0].all():  # Excess has a price too.
        return None
    if not is_soft.any() and _has_another_loss(forms, hinges):
        return None
    own &= is_soft | hinges.each(data.weights > 0)
    if own.all() and hinges.is_one_each:
        return own
    chosen = own & (is_soft | (hinges.each(hinges.totals(1.0 * (own & is_soft))) == 0))
    is_covered = hinges.totals(1.0 * chosen)[data.weights > 0].all()
    return chosen if is_covered and not (is_soft & ~own).any() else None


def _has_another_loss(forms: Forms, hinges: Hinges) -> bool:
    """Whether there is a loss of another kind, beside which hard rows make no margin."""
    problem, reads_f = forms.problem, forms.reads_f
    if np.count_nonzero(reads_f) == len(hinges.row):
        return False
    is_further = np.arange(len(problem.c)) >= problem.scores
    is_further[hinges.shared] = False
    is_loss = problem.rows_holding(is_further)
    is_loss[problem.cones.linear :] = True
    return bool(np.count_nonzero(reads_f & is_loss) >= forms.data.n)

"""The tube of a regressor: how far f may lie from y before an observation needs slack."""

import numpy as np

from formulations.certificate.judge import unit_of
from formulations.core.inputs import Array
from formulations.derive.forms import Forms
from formulations.derive.standard import ROUNDING, Standard
from formulations.margins.additions import SAME_LEVEL
from formulations.margins.owners import NOBODY, common_columns, row_owners


def half_width(forms: Forms, x: Array, shift: float) -> float | None:
    """t, if without slack the rows hold every f between y - t and y + t at the optimum x.

    ``shift`` is what the program's intercept has beyond that of the standard form.
    """
    if (edges := _edges(forms, x, shift)) is None:
        return None
    live = forms.data.weights > 0
    y, lower, upper = (values[live] for values in (forms.data.y, *edges))
    reaches = np.concatenate([y - (lower + shift), (upper + shift) - y])
    if not np.isfinite(reaches).all():
        return None
    width = float(np.median(reaches))
    roundings = ROUNDING * (np.abs(np.tile(y, 2)) + abs(width))
    near = SAME_LEVEL * min(np.ptp(y), unit_of(forms))
    rounding = max(np.median(roundings), ROUNDING * min(np.abs(y).max(), unit_of(forms)))
    if (np.abs(reaches - max(width, 0)) > near + 4 * np.maximum(roundings, rounding)).any():
        return None
    # The rows hold y ± t, so the digits of t below the rounding of y are noise.
    if width > rounding:
        return round(width, -int(np.ceil(np.log10(rounding))))
    return None if _has_squared_slack(forms) else 0.0


def _has_squared_slack(forms: Forms) -> bool:
    """Whether a miss costs its square, so that the loss has no kink where the miss begins."""
    problem, A = forms.problem, forms.problem.A
    owner = row_owners(problem, forms.data.n)
    is_squared = problem.curvature > 0
    is_squared[common_columns(problem, owner)] = False
    return bool(is_squared[A.col[owner[A.row] != NOBODY]].any())


def _edges(forms: Forms, x: Array, shift: float) -> tuple[Array, Array] | None:
    """The least and the largest f that each observation's own rows allow without slack.

    Where there is slack, hard rows such as f ≥ 0 are further conditions, and are left out.
    """
    problem, data, A = forms.problem, forms.data, forms.problem.A
    owner = row_owners(problem, data.n)
    is_own = (owner != NOBODY) & (data.weights[owner] > 0)
    if is_own[: problem.cones.zero].any() or is_own[problem.cones.linear :].any():
        return None  # Another loss, such as a square, prices every miss.
    is_slack, is_own, ceilings = _slack(problem, np.where(is_own, owner, NOBODY))
    is_entry = is_own[A.row] & is_slack[A.col]
    is_entry[ceilings] = False
    entries = np.flatnonzero(is_entry)
    rest = _resting(problem, is_slack, is_own, entries, int(np.count_nonzero(data.weights)))
    endless = entries[rest == -np.inf]
    if (rest == np.inf).any() or np.bincount(A.row[endless]).max(initial=0) > 1:
        return None
    x = x.copy()
    x[: problem.scores], x[problem.intercept] = 0, 0
    x[A.col[entries]] = np.where(rest == -np.inf, 0, rest)
    if endless.size:  # Slack with no bound of its own, as in |y - f|, rests where f = y leaves it.
        x[: data.n] = data.y - shift
        needs = (problem.b - problem.times(x))[A.row[endless]] / A.data[endless]
        if np.isnan(needs).any():
            return None
        x[: data.n], x[A.col[endless]] = 0, -np.inf
        np.maximum.at(x, A.col[endless], needs)
    _raise_to_ceilings(problem, x, ceilings)
    if np.isnan(x).any():
        return None

    is_edge = problem.rows_holding(is_slack) & is_own if entries.size else is_own
    scored = np.flatnonzero(is_edge[A.row] & (A.col < data.n))
    observation, factor = A.col[scored], A.data[scored]
    edge = (problem.b - problem.times(x))[A.row[scored]] / factor
    lower, upper = np.full(data.n, -np.inf), np.full(data.n, np.inf)
    np.maximum.at(lower, observation[factor < 0], edge[factor < 0])
    np.minimum.at(upper, observation[factor > 0], edge[factor > 0])
    return lower, upper


def _slack(problem: Standard, owner: Array) -> tuple[Array, Array, Array]:
    """Marks the observations' own variables and rows, and gives the entries that are ceilings.

    A variable without a cost, such as the u ≥ |y - f| of 2u ≤ tube + ε, only passes a miss on. The
    rows that hold it from above are its ceilings, and belong to its observation too.
    """
    A, cones = problem.A, problem.cones
    is_costless = (problem.c == 0) & (problem.curvature == 0)
    may_cap = (A.row >= cones.zero) & (A.row < cones.linear) & (A.data > 0) & is_costless[A.col]
    may_cap &= ~problem.rows_holding(np.arange(problem.scores))[A.row]
    while True:
        is_own, whose = owner != NOBODY, np.full(len(problem.c), NOBODY)
        whose[A.col[is_own[A.row]]] = owner[A.row[is_own[A.row]]]
        whose[: problem.scores] = whose[common_columns(problem, owner)] = NOBODY
        whose[problem.slope] = whose[problem.intercept] = NOBODY
        caps = np.flatnonzero(may_cap & (whose[A.col] != NOBODY))
        ceilings = caps[np.bincount(A.row[caps])[A.row[caps]] == 1]
        if is_own[A.row[ceilings]].all():
            return whose != NOBODY, is_own, ceilings
        owner[A.row[ceilings]] = whose[A.col[ceilings]]


def _raise_to_ceilings(problem: Standard, x: Array, ceilings: Array) -> None:
    """Give each variable that x has as NaN the most that its ceilings allow, outermost first."""
    A = problem.A
    while (ceilings := ceilings[np.isnan(x[A.col[ceilings]])]).size:
        rows, columns, is_open = A.row[ceilings], A.col[ceilings], np.isnan(x)
        waits = np.bincount(A.row, is_open[A.col], len(problem.b))[rows] > 1
        if not (ready := ~np.isin(columns, columns[waits])).any():
            return
        room = (problem.b - problem.times(np.nan_to_num(x)))[rows] / A.data[ceilings]
        np.fmin.at(x, columns[ready], room[ready])


def _resting(
    problem: Standard, is_slack: Array, is_own: Array, entries: Array, observations: int
) -> Array:
    """For these entries of A, the value at which the slack costs least, or NaN if it is free.

    Slack is paid for by a price, a square, a norm, or a budget on that of all the observations.
    """
    A, cones = problem.A, problem.cones
    column, push, row = A.col[entries], A.data[entries], np.arange(len(problem.b))
    is_norm = (row >= cones.linear) & (row < cones.linear + sum(cones.soc)) & (problem.b == 0)
    is_budget = (np.bincount(A.row, is_slack[A.col], len(row)) >= observations) & ~is_own
    in_norm, in_budget = (
        np.bincount(A.col, rows[A.row], len(is_slack))[column] > 0 for rows in (is_norm, is_budget)
    )
    cost, curvature = problem.c[column], problem.curvature[column]
    cheapest = np.select(
        [curvature > 0, (cost * push < 0) | in_budget, in_norm],
        [-cost / np.where(curvature > 0, curvature, 1), push * np.inf, 0.0],
        np.nan,
    )
    return np.clip(cheapest, *(bounds.value[column] for bounds in problem.bounds))

"""A figure against a tuning parameter: along a path of values, or over k."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from classicml.plot import style

TITLES = {"budget": "budget C", "M": "margin M", "support": "support vectors"}


def path(
    table: pd.DataFrame,
    columns: str | Sequence[str] | None = None,
    *,
    against: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw columns of a `formulations.path` table. A refused step leaves a gap.

    Parameters
    ----------
    table : DataFrame
    columns : str or list of str, optional
        The default is the coefficients, or M if a kernel leaves none, or else the objective.
    against : str, optional
        The column on the horizontal axis, by default the first: the swept constant, or the budget
        on a path of ``costs``. "cost" gets a logarithmic axis.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import formulations as fm
    >>> table = fm.path(fm.svc([-1, 1], [-1, 1], budget=0), budgets=[0, 1, 1.5])
    >>> path(table, "M").get_ylabel()
    'margin M'
    """
    if table.empty:
        raise ValueError("The table has no lines to draw.")
    against = table.columns[0] if against is None else against
    coefficients = [name for name in table if name.startswith("w[")]
    if columns is None:
        columns = coefficients or ("M" if "M" in table else "objective")
    names = [columns] if isinstance(columns, str) else list(columns)
    if unknown := [name for name in (against, *names) if name not in table]:
        raise ValueError(f"There is no column {unknown[0]!r}. The columns are {list(table)}.")
    if table[against].dtype == object:
        raise ValueError(f"The column {against!r} does not hold numbers. Give against=.")
    style.require_few(len(names), "columns")
    ax, table = style.axes(ax), table.sort_values(against)
    entries: list[style.Entry] = []
    for k, name in enumerate(names):
        dash = style.DASHES[k % len(style.DASHES)]
        (line,) = ax.plot(table[against], table[name], ".", color=style.colour(k), linestyle=dash)
        entries.append((line, name[2:-1] if name in coefficients else TITLES.get(name, name)))
    if against == "cost":
        ax.set_xscale("log")
    if set(names) <= set(coefficients):
        vertical = "coefficient w"
        ax.axhline(0, color="grey", linewidth=0.6, zorder=0)
    else:
        vertical = entries[0][1] if len(names) == 1 else ""
    style.name_axes(ax, TITLES.get(against, against), vertical)
    if vertical != entries[0][1]:
        style.add_legend(ax, entries)
    return ax


def scores(selection: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out score against k, with a band of one standard error, and mark the best k.

    Parameters
    ----------
    selection : the result of `classicml.select_k`
        A regressor's scores, which are minus its mean squared error, are drawn as that error.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from classicml import select_k
    >>> X, y = [[0], [1], [2], [10], [11], [12]], list("aaabbb")
    >>> scores(select_k(X, y, [1, 3, 5], cv="loo")).get_ylabel()
    'accuracy'
    """
    if not isinstance(selection, tuple):
        raise TypeError("Pass the whole result of select_k: the scores and the best k.")
    (table, best), ax = selection, style.axes(ax)
    score, error, colour = table["score"].abs(), table["std_error"], style.colour(0)
    (line,) = ax.plot(table.index, score, ".-", color=colour)
    band = ax.fill_between(table.index, score - error, score + error, color=colour, alpha=0.2, lw=0)
    (mark,) = ax.plot(best, score[best], "o", color=style.INK, markersize=11, fillstyle="none")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.name_axes(ax, "k", "mean squared error" if table["score"].min() < 0 else "accuracy")
    style.add_legend(
        ax, [(line, "held out"), (band, "standard error"), (mark, f"best: k = {best}")]
    )
    return ax

"""Several fitted models side by side."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import formulations as fm
from classicml.plot import fitted, style
from classicml.plot.boundaries import boundary
from classicml.plot.plane import two_columns
from classicml.plot.tubes import tube


def panel(solutions: Mapping[Any, Any], *, ax: Any = None) -> np.ndarray:
    """Draw several boundaries or tubes side by side, with one legend.

    Parameters
    ----------
    solutions : dict
        A `Solution` or a fitted estimator of one program for each title.
    ax : array of Axes, optional
        One for each solution.

    Returns
    -------
    ndarray of Axes
        Flat, in the order of the solutions.

    Examples
    --------
    >>> X, y = [[1, 1], [2, 0], [2, 3]], [0, 0, 1]
    >>> drawn = panel({"hard": fm.mmc(X, y).solve(), "soft": fm.svc(X, y, budget=1).solve()})
    >>> [ax.get_title() for ax in drawn]
    ['hard', 'soft']
    """
    count = len(solutions)
    if not count:
        raise ValueError("There is nothing to draw.")
    if ax is None:
        import matplotlib.pyplot as plt

        columns = 2 if count == 4 else min(count, 3)
        rows = -(-count // columns)
        figure = plt.figure(figsize=(3.4 * columns + 1.6, 3.3 * rows), layout="constrained")
        ax = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    if len(cells := np.ravel(ax)) != count:
        raise ValueError(f"There are {count} solutions, but ax holds {len(cells)} Axes.")
    for cell, (title, solution) in zip(cells, solutions.items(), strict=True):
        (tube if fitted.target_kind(solution) == "number" else boundary)(solution, ax=cell)
        style.write(cell.title, title)
        cell.title.set_fontsize("medium")
    # The legends merge at the end of the first row. Entries that look and read alike are one.
    merged = {}
    for legend in (cell.get_legend() for cell in cells):
        for handle, text in zip(legend.legend_handles, legend.texts, strict=True):
            merged[text.get_text(), handle.get_marker()] = handle
        legend.remove()
    entries = [(handle, words) for (words, _), handle in merged.items()]
    style.add_legend(max(cells, key=lambda cell: cell.get_position(original=True).x1), entries)
    return cells


def budgets(
    X: Any, y: Any, values: Iterable[float], *, kernel: Any = None, ax: Any = None
) -> np.ndarray:
    """Solve the support vector classifier at each budget C, and draw a `panel` of them.

    Parameters
    ----------
    X, y : table of two columns and its labels
    values : iterable of float
        `formulations.budget_range` gives the usable ones.
    kernel : Polynomial, Radial or callable, optional
    ax : array of Axes, optional

    Returns
    -------
    ndarray of Axes

    Examples
    --------
    >>> budgets([[-1, 0], [1, 0]], [0, 1], [0, 1])[1].get_title()
    'C = 1: M = 2, 2 support vectors'
    """
    two_columns(X)
    solutions = {}
    for C in values:
        program = fm.svm(X, y, kernel=kernel, budget=C) if kernel else fm.svc(X, y, budget=C)
        fit = program.solve()
        solutions[f"C = {C:g}: M = {fit.M:.3g}, {len(fit.support)} support vectors"] = fit
    return panel(solutions, ax=ax)

"""Margin classifiers: the boundary, its margins, the support vectors and their slack."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch

import formulations as fm
from classicml.plot import style
from classicml.plot.plane import REGION_OPACITY, Plane, final_step, two_columns

# A ring's area, in markers.
RING = 4.0
SLACK_COLOUR = "#777777"
BINS = 40


def boundary(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    slack: bool = True,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the boundary f = 0 and the margins f = ±1, and ring the support vectors.

    What the program's rows give no meaning is left out. A robust row's margins lie further out.
    With more than two classes, it draws the predicted regions in place of the margins.

    Parameters
    ----------
    model : Solution, fitted margin classifier, or pipeline that ends in one
    X, y : table of two columns and its labels, optional
        The default is the training data, but a pipeline or a fit of several classes needs them.
        Other rows than the training data are drawn without rings.
    slack : bool
        Whether to show each violation: as a line to the row's own margin if the boundary is
        straight, and otherwise as a disc whose area grows with ε.
    legend : bool
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> solution = fm.mmc([[1, 1], [2, 0], [2, 3]], ["no", "no", "yes"]).solve()
    >>> [text.get_text() for text in boundary(solution).get_legend().get_texts()]
    ['no', 'yes', 'boundary', 'margin', 'support vector']
    """
    solutions = list(_solutions(model).values())
    if X is None and y is None and len(solutions) == 1 and final_step(model)[0] is model:
        X, y = _training_rows(solutions[0])
    plane, ax = Plane.read(X, y), style.axes(ax)
    classes = model.classes_ if hasattr(model, "classes_") else solutions[0].program.data.classes
    edge = _edge(solutions[0]) if len(classes) == 2 else None
    plane.frame(ax)
    entries = plane.scatter(ax, classes)
    if len(classes) == 2:
        entries += _level_lines(ax, plane, model, edge)
    else:
        plane.shade(ax, model, classes)
    if (support := _support(model, plane)) is not None:
        ring = {"s": RING * plane.marker_area, "linewidths": 0.8 * plane.scale}
        plane.dots(ax, support, facecolors="none", edgecolors=style.INK, **ring)
        key = style.key(marker="o", markersize=10, fillstyle="none", linestyle="")
        entries.append((key, "support vector"))
        if slack and edge and solutions[0].eps.any():
            entries.append(_slack(ax, plane, model, solutions[0]))
    if legend:
        style.add_legend(ax, entries, plane.target)
    return ax


def _solutions(model: Any) -> dict[Any, Any]:
    final = final_step(model)[0]
    if hasattr(final, "solutions_"):
        return final.solutions_
    if isinstance(final, fm.Solution):
        if not final.program.data.target.kind.endswith("classes"):
            raise fm.NotApplicable("Only a classifier has a boundary between classes to draw.")
        return {(): final}
    raise TypeError(
        f"Expected a Solution or a fitted margin classifier, but got a {type(final).__name__}. "
        "Call solve() or fit() first; for nearest neighbours, use plot.neighbours."
    )


def _edge(solution: Any) -> float | None:
    """The value of y·f at the margin, if there is one."""
    try:
        return solution.edge
    except fm.NotApplicable:
        return None


def _training_rows(solution: Any) -> tuple[Any, np.ndarray]:
    data = solution.program.data
    X = two_columns(data.X)
    labels = data.target.labels
    return X if data.columns is None else pd.DataFrame(X, columns=data.columns), labels


def _support(model: Any, plane: Plane) -> np.ndarray | None:
    """The positions of the support vectors, or None if the rows are not the training data."""
    final, prepare = final_step(model)
    solutions = list(_solutions(model).values())
    try:
        support = final.support if isinstance(final, fm.Solution) else final.support_
    except fm.NotApplicable:
        return None
    vectors = getattr(final, "support_vectors_", None)
    vectors = solutions[0].program.data.X[support] if vectors is None else vectors
    rows = solutions[0].program.data.n if len(solutions) == 1 else len(plane.X)
    if len(plane.X) != rows or support.max(initial=0) >= rows or not len(support):
        return None
    difference = np.asarray(prepare(plane.table(plane.X[support]))) - vectors
    return support if abs(difference).max() <= 1e-9 * abs(vectors).max() else None


def _level_lines(ax: Axes, plane: Plane, model: Any, edge: float | None) -> list[style.Entry]:
    grid = plane.evaluate(ax, model.decision_function)
    sides, far = [style.colour(0), style.colour(1)], np.abs(grid[2]).max() + 1
    ax.contourf(*grid, [-far, 0, far], colors=sides, alpha=REGION_OPACITY)
    ax.contour(*grid, [0], colors=style.INK, linewidths=1.5)
    entries: list[style.Entry] = [(style.key(linewidth=1.5), "boundary")]
    if edge:
        ax.contour(*grid, [-edge, edge], colors=style.INK, linewidths=1, linestyles=":")
        entries.append((style.key(linestyle=":"), "margin"))
    return entries


def _slack(ax: Axes, plane: Plane, model: Any, solution: Any) -> style.Entry:
    rows = np.flatnonzero(solution.eps)
    eps, starts = solution.eps[rows], plane.X[rows]
    if (gradient := _constant_gradient(ax, plane, model)) is None:
        areas = RING * plane.marker_area * (1 + 3 * eps)
        plane.dots(ax, rows, s=areas, color=SLACK_COLOUR, alpha=0.25, linewidths=0, zorder=2)
        disc = {"marker": "o", "markersize": 13, "markeredgewidth": 0, "alpha": 0.25}
        return style.key(color=SLACK_COLOUR, linestyle="", **disc), "slack"
    # The shortest way to the margin as the picture shows it, whatever the units of the axes.
    units = np.ones(2) if ax.get_aspect() == 1 else np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    direction = gradient * units**2
    ends = starts + np.outer(solution.program.y[rows] * eps, direction / (direction @ gradient))
    segments = list(np.stack([starts, ends], axis=1))
    ax.add_collection(
        LineCollection(segments, color=SLACK_COLOUR, linewidth=0.6 * plane.scale**2), False
    )
    return style.key(color=SLACK_COLOUR), "slack"


def _constant_gradient(ax: Axes, plane: Plane, model: Any) -> np.ndarray | None:
    """The gradient of f in the plotted columns, if f is affine in them and not flat."""
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    shares = np.vstack([[0, 0], np.eye(2), np.random.default_rng(0).random((20, 2))])
    f = model.decision_function(plane.table(low + shares * (high - low)))
    rises = f[1:3] - f[0]
    is_affine = np.abs(f[0] + shares @ rises - f).max() < 1e-6 * np.abs(rises).max()
    return rises / (high - low) if is_affine else None


def panel(solutions: Mapping[Any, Any], *, ax: Any = None) -> np.ndarray:
    """Draw several boundaries side by side, with one legend.

    Parameters
    ----------
    solutions : dict
        A `Solution` or a fitted two-class estimator for each title.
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
        style.write(boundary(solution, ax=cell).title, title)
        cell.title.set_fontsize("medium")
    # The fullest legend moves to the end of the first row, and serves for all.
    fullest = max((cell.get_legend() for cell in cells), key=lambda legend: len(legend.texts))
    entries = list(zip(fullest.legend_handles, (t.get_text() for t in fullest.texts), strict=True))
    for cell in cells:
        cell.get_legend().remove()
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


def margins(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of y f(x) on the training rows, for any number of columns.

    Rows below 1 violate the margin, and those below 0 are misclassified. With more than two
    classes, a row counts once for each program that it takes part in.

    Parameters
    ----------
    model : Solution, fitted margin classifier, or pipeline that ends in one
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> margins(fm.mmc([0, 1, 3, 4], [0, 0, 1, 1]).solve()).get_xlabel()
    'y f(x)'
    """
    parts, edges = [], set()
    for name, solution in _solutions(model).items():
        labels, signs = solution.program.data.target.labels.astype(object), solution.program.y
        if signs.ndim > 1:
            raise fm.NotApplicable("y·f is defined only for a program of two classes.")
        edges.add(_edge(solution))
        if not isinstance(name, tuple):  # One class against the rest: keep that class's rows.
            labels = np.where(signs > 0, name, None)
        parts.append(pd.Series(signs * solution.f, labels))
    by_class = dict(iter(pd.concat(parts).groupby(level=0)))
    style.require_few(len(by_class), "classes")
    ax, colours = style.axes(ax), [style.colour(k) for k in range(len(by_class))]
    ax.hist([part.round(9) for part in by_class.values()], BINS, stacked=True, color=colours)
    entries: list[style.Entry] = [
        (Patch(color=colour), label) for colour, label in zip(colours, by_class, strict=True)
    ]
    entries.append((ax.axvline(0, color=style.INK), "boundary"))
    if len(edges) == 1 and (edge := edges.pop()):
        entries.append((ax.axvline(edge, color=style.INK, linestyle=":"), "margin"))
    style.name_axes(ax, "y f(x)", "observations")
    style.add_legend(ax, entries)
    return ax

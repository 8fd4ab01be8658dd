"""Classifiers and detectors: the boundary, its margins, the support vectors and their slack."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch

import formulations as fm
from classicml.plot import fitted, style
from classicml.plot.plane import REGION_OPACITY, RING, Plane, two_columns

VERDICTS = np.array(["inlier", "outlier"])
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
    With more than two classes, or a joint program, it draws the predicted regions in place of the
    margins. A detector's rows are marked as the inliers and outliers that it takes them for.

    Parameters
    ----------
    model : Solution, fitted classifier or detector, or pipeline that ends in one
    X, y : table of two columns and its labels, optional
        The default is the training data, but a pipeline or a fit of several programs needs them.
        Other rows than the training data are drawn without rings. A detector takes no y.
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
    solution, kind = fitted.sole_solution(model), fitted.target_kind(model)
    if kind == "number":
        raise fm.NotApplicable("A regressor has no boundary to draw. Use plot.tube.")
    X, y = fitted.observations(model, X, y)
    if kind == "none":
        plane, classes = _verdicts(model, X, y), VERDICTS
    else:
        plane = Plane.read(X, y)
        classes = model.program.data.classes if isinstance(model, fm.Solution) else model.classes_
    ax, edge = style.axes(ax), None
    plane.frame(ax)
    entries = plane.scatter(ax, classes)
    if kind == "none":
        entries += _level_lines(ax, plane, lambda rows: -model.decision_function(rows), edge)
    elif solution is not None and kind == "two classes":
        edge = fitted.edge(solution)
        entries += _level_lines(ax, plane, model.decision_function, edge)
    else:
        plane.shade(ax, model, classes)
    if (support := fitted.support(model, plane.table(plane.X))) is not None:
        entries.append(plane.ring(ax, support))
        if slack and edge and solution is not None and solution.eps.any():
            entries.append(_slack(ax, plane, model, solution))
    if legend:
        style.add_legend(ax, entries, plane.target)
    return ax


def _verdicts(detector: Any, X: Any, y: Any) -> Plane:
    """The rows, each labelled with what the detector makes of it."""
    if y is not None:
        raise ValueError("A detector has no target y. Pass only X, the rows to judge.")
    plane = Plane.read(X, np.zeros(len(two_columns(X))))
    rows = plane.X[~np.isnan(plane.X).any(axis=1)]
    is_outlier = detector.predict(plane.table(rows)) < 0
    return replace(plane, X=rows, y=VERDICTS[is_outlier.astype(int)])


def _level_lines(
    ax: Axes, plane: Plane, f: Callable[[Any], np.ndarray], edge: float | None
) -> list[style.Entry]:
    """Tint the sides of f = 0, the negative one in the first colour, and draw it and f = ±edge."""
    grid = plane.evaluate(ax, f)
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
        plane.dots(ax, rows, s=areas, color=style.SLACK, alpha=0.25, linewidths=0, zorder=2)
        disc = {"marker": "o", "markersize": 13, "markeredgewidth": 0, "alpha": 0.25}
        return style.key(color=style.SLACK, linestyle="", **disc), "slack"
    # The shortest way to the margin as the picture shows it, whatever the units of the axes.
    units = np.ones(2) if ax.get_aspect() == 1 else np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    direction = gradient * units**2
    ends = starts + np.outer(solution.program.y[rows] * eps, direction / (direction @ gradient))
    segments = list(np.stack([starts, ends], axis=1))
    ax.add_collection(
        LineCollection(segments, color=style.SLACK, linewidth=0.6 * plane.scale**2), False
    )
    return style.key(color=style.SLACK), "slack"


def _constant_gradient(ax: Axes, plane: Plane, model: Any) -> np.ndarray | None:
    """The gradient of f in the plotted columns, if f is affine in them and not flat."""
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    shares = np.vstack([[0, 0], np.eye(2), np.random.default_rng(0).random((20, 2))])
    f = model.decision_function(plane.table(low + shares * (high - low)))
    rises = f[1:3] - f[0]
    is_affine = np.abs(f[0] + shares @ rises - f).max() < 1e-6 * np.abs(rises).max()
    return rises / (high - low) if is_affine else None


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
    parts, edges = zip(*fitted.signed_values(model), strict=True)
    by_class = dict(iter(pd.concat(parts).groupby(level=0)))
    style.require_few(len(by_class), "classes")
    ax, colours = style.axes(ax), [style.colour(k) for k in range(len(by_class))]
    ax.hist([part.round(9) for part in by_class.values()], BINS, stacked=True, color=colours)
    entries: list[style.Entry] = [
        (Patch(color=colour), label) for colour, label in zip(colours, by_class, strict=True)
    ]
    entries.append((ax.axvline(0, color=style.INK), "boundary"))
    if len(set(edges)) == 1 and (edge := edges[0]):
        entries.append((ax.axvline(edge, color=style.INK, linestyle=":"), "margin"))
    style.name_axes(ax, "y f(x)", "observations")
    style.add_legend(ax, entries)
    return ax

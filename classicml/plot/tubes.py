"""Regressors: the fitted function, its tube, the support vectors and their slack."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

import formulations as fm
from classicml.plot import fitted, style
from classicml.plot.plane import GRID, REGION_OPACITY, Plane, final_step, name_of, numbers, table_of

# A solver's error in f, as a share of the target's span.
NEAR = 1e-6
# The rounding in f, as a share of the target's size.
ROUNDING = 1e-12


def tube(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    slack: bool = True,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regressor's function f and the tube around it, and ring the support vectors.

    With one column, y is drawn against that column. With more, it is drawn against f(x), so the
    tube follows the diagonal. A program whose rows have no tube is drawn without one.

    Parameters
    ----------
    model : Solution, fitted regressor, or pipeline that ends in one
    X, y : table and its targets, optional
        The default is the training data, but a pipeline needs them. Other rows than the training
        data are drawn without rings.
    slack : bool
        Whether to join each row outside the tube to its edge.
    legend : bool
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> solution = fm.svr([0, 1, 2], [0, 2, 4], cost=10, tube=1).solve()
    >>> [text.get_text() for text in tube(solution).get_legend().get_texts()]
    ['observation', 'f(x)', 'tube', 'support vector']
    """
    solution = fitted.sole_solution(model)
    if solution is None or solution.program.data.target.kind != "number":
        raise fm.NotApplicable("Only a regressor has a tube to draw. Use plot.boundary.")
    if X is None and y is None and final_step(model)[0] is model:
        model = solution  # It reads the training rows as they are stored.
    X, y = fitted.observations(model, X, y)
    is_curve = table_of(X).shape[1] == 1
    plane, f = _against_column(model, X, y) if is_curve else _against_prediction(model, X, y)
    along = np.linspace(plane.X[:, 0].min(), plane.X[:, 0].max(), GRID)
    curve = model.predict(plane.table(along[:, None])) if is_curve else along

    ax, width, colour = style.axes(ax), _half_width(solution), style.colour(0)
    plane.dots(ax, slice(None), color=colour, linewidths=0)
    entries: list[style.Entry] = [
        (style.key(marker="o", color=colour, linestyle=""), "observation"),
        (ax.plot(along, curve, color=style.INK, linewidth=1.5)[0], "f(x)"),
    ]
    if width:
        edges = np.add.outer(curve, [-width, width])
        ax.fill_between(along, *edges.T, color=colour, alpha=REGION_OPACITY, linewidth=0)
        entries.append((ax.plot(along, edges, ":", color=style.INK, linewidth=1)[0], "tube"))
    if _is_training_data(solution, plane.y, f) and (support := _support(solution)).size:
        entries.append(plane.ring(ax, support))
    if slack and width is not None:
        entries += _slack(ax, plane, f, width)
    across = "X1" if plane.columns is None else plane.columns[0]
    style.name_axes(
        ax, across if is_curve else "f(x)", "y" if plane.target is None else plane.target
    )
    if legend:
        style.add_legend(ax, entries)
    return ax


def _against_column(model: Any, X: Any, y: Any) -> tuple[Plane, np.ndarray]:
    """The points (x, y) that miss no value, and f at each."""
    plane = _paired(numbers(X, "X").ravel(), y)
    plane = replace(plane, columns=table_of(X).names)
    return plane, model.predict(plane.table(plane.X[:, :1]))


def _against_prediction(model: Any, X: Any, y: Any) -> tuple[Plane, np.ndarray]:
    """The points (f, y) that miss no value, and f at each."""
    plane = _paired(model.predict(X), y)
    return plane, plane.X[:, 0]


def _paired(across: np.ndarray, y: Any) -> Plane:
    targets = numbers(y, "y").ravel()
    if len(targets) != len(across):
        raise ValueError(f"X has {len(across)} rows, but y has {len(targets)}.")
    pairs = np.column_stack([across, targets])
    if not len(pairs := pairs[~np.isnan(pairs).any(axis=1)]):
        raise ValueError("Every row misses a value, so there is nothing to draw.")
    return Plane(pairs, pairs[:, 1], None, name_of(y))


def _is_training_data(solution: fm.Solution, y: np.ndarray, f: np.ndarray) -> bool:
    return np.array_equal(y, solution.program.y) and np.abs(f - solution.f).max() <= _near(y)


def _near(y: np.ndarray) -> float:
    """The distance within which two values on the scale of y count as one."""
    return NEAR * np.ptp(y) + ROUNDING * np.abs(y).max()


def _support(solution: fm.Solution) -> np.ndarray:
    """The support vectors, or none if the loss singles out no row."""
    try:
        return solution.support
    except fm.NotApplicable:
        return np.zeros(0, int)


def _half_width(solution: fm.Solution) -> float | None:
    try:
        return solution.tube
    except fm.NotApplicable:
        return None


def _slack(ax: Axes, plane: Plane, f: np.ndarray, width: float) -> list[style.Entry]:
    """Join each row outside the tube to the nearer edge."""
    ends = np.column_stack([plane.X[:, 0], plane.y.clip(f - width, f + width)])
    outside = np.abs(ends[:, 1] - plane.y) > _near(plane.y)
    if not outside.any():
        return []
    segments = list(np.stack([plane.X, ends], axis=1)[outside])
    ax.add_collection(LineCollection(segments, color=style.SLACK, linewidth=0.8 * plane.scale**2))
    return [(style.key(color=style.SLACK), "slack")]

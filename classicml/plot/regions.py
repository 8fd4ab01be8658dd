"""Nearest neighbours: what is predicted where, and which rows vote on a query."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from classicml.plot import style
from classicml.plot.plane import Plane, final_step, paint, two_columns
from formulations.core.reader import InputTable, as_one_row

QUERY_COLOUR = "#B2182B"


def neighbours(
    model: Any, X: Any, y: Any, query: Any = None, *, legend: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw the predicted regions, and join a query to the rows that vote on it.

    Parameters
    ----------
    model : fitted KNNClassifier or KNNRegressor, or pipeline that ends in one
    X, y : table of two columns and its targets
        The rows that the model was fitted on.
    query : pair of numbers, dict or Series, optional
        Ties at the k-th distance can give it more than k voters.
    legend : bool
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from classicml import KNNClassifier
    >>> X, y = [[0, 0], [1, 0], [0, 1], [3, 3]], ["a", "a", "b", "b"]
    >>> ax = neighbours(KNNClassifier(k=3).fit(X, y), X, y, query=[0.2, 0.2])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['a', 'b', 'query', '3 neighbours']
    """
    plane = Plane.read(X, y)
    queries = [] if query is None else [_one_row(query, plane)]
    ax = style.axes(ax)
    plane.frame(ax, *queries)
    if hasattr(model, "classes_"):
        entries, title = plane.scatter(ax, model.classes_), plane.target
        plane.shade(ax, model, model.classes_)
    else:
        entries, title = [], None
        _surface(ax, plane, model)
    for row in queries:
        entries += _voters(ax, plane, model, row)
    if legend and entries:
        style.add_legend(ax, entries, title)
    return ax


def _one_row(query: Any, plane: Plane) -> np.ndarray:
    table = InputTable(as_one_row(query))
    if table.shape != (1, 2):
        raise ValueError(f"query must be one row of two numbers, but has shape {table.shape}.")
    is_named = table.names is not None and plane.columns is not None
    return two_columns(table.data[plane.columns] if is_named else table.data)


def _surface(ax: Axes, plane: Plane, model: Any) -> None:
    """Colour the background by the prediction, and each row by its target, on one scale."""
    scale = {"cmap": "cividis", "vmin": plane.y.min(), "vmax": plane.y.max()}
    image = paint(ax, plane.evaluate(ax, model.predict)[2], **scale)
    plane.dots(ax, slice(None), c=plane.y, edgecolors="white", linewidths=0.5, **scale)
    bar = ax.figure.colorbar(image, ax=ax, location="bottom", shrink=0.6)
    style.write(bar.ax.xaxis.label, "y" if plane.target is None else plane.target)


def _voters(ax: Axes, plane: Plane, model: Any, row: np.ndarray) -> list[style.Entry]:
    final, prepare = final_step(model)
    query = prepare(plane.table(row))
    voters = final.explain(query)
    rows = final.kneighbors(query, len(voters))[1][0]
    if rows.max() >= len(plane.y) or sorted(plane.y[rows]) != sorted(voters["label"]):
        raise ValueError("To show a query's neighbours, X and y must be the training data.")
    spokes = [np.vstack([row, end]) for end in plane.X[rows]]
    ax.add_collection(LineCollection(spokes, color=style.INK, linewidth=0.7), autolim=False)
    plane.dots(ax, rows, s=3 * plane.marker_area, facecolors="none", edgecolors=style.INK)
    ax.scatter(
        row[:, 0], row[:, 1], s=90, marker="X", color=QUERY_COLOUR, edgecolors="white", zorder=4
    )
    return [
        (style.key(marker="X", markersize=8, color=QUERY_COLOUR, linestyle=""), "query"),
        (
            style.key(marker="o", markersize=9, fillstyle="none"),
            f"{len(rows)} neighbour{'s' * (len(rows) > 1)}",
        ),
    ]

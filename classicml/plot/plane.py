"""Observations with two columns: their scatter, and a grid on which to evaluate a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from classicml.plot import style
from formulations.core.reader import InputTable, as_array, as_one_column

# Grid points along each axis, and the share of the data's span that is left free on each side.
GRID = 300
PADDING = 0.08
# Axes whose spans are within this ratio get equal units, so that distances look right.
ALIKE_SPANS = 2.5
# Beyond this many rows, markers shrink, and vector formats store them as a picture.
CROWD = 300
REGION_OPACITY = 0.14
# A ring's area, in markers.
RING = 4.0


@dataclass(frozen=True)
class Plane:
    """Rows of two numbers with their labels. ``columns`` is None if they came without names."""

    X: np.ndarray
    y: np.ndarray
    columns: pd.Index | None
    target: Any

    @classmethod
    def read(cls, X: Any, y: Any) -> "Plane":
        if X is None or y is None:
            raise ValueError("Pass both X and y, the observations to draw.")
        matrix, labels = two_columns(X), as_array(y).ravel()
        if len(labels) != len(matrix):
            raise ValueError(f"X has {len(matrix)} rows, but y has {len(labels)}.")
        if np.isnan(matrix).any(axis=1).all():
            raise ValueError("No row has a value in both columns, so there is nothing to draw.")
        return cls(matrix, labels, table_of(X).names, name_of(y))

    @property
    def scale(self) -> float:
        """The factor by which markers and lines shrink in a crowd."""
        return max(0.07, min(1.0, CROWD / len(self.X)) ** 0.5)

    @property
    def marker_area(self) -> float:
        return 28 * self.scale

    def table(self, rows: np.ndarray) -> Any:
        """The rows in the form that the model was fitted on."""
        return rows if self.columns is None else pd.DataFrame(rows, columns=self.columns)

    def frame(self, ax: Axes, *others: np.ndarray) -> None:
        """Name the axes, and fit them around the observations and any other rows."""
        rows = np.vstack([self.X, *others])
        low, high = np.nanmin(rows, axis=0), np.nanmax(rows, axis=0)
        span = np.where(high > low, high - low, (high - low).max() or 1.0)
        low, high = (low + high + side * span * (1 + 2 * PADDING) for side in (-1, 1))
        ax.set(xlim=(low[0] / 2, high[0] / 2), ylim=(low[1] / 2, high[1] / 2))
        if span.max() <= ALIKE_SPANS * span.min():
            ax.set_aspect("equal")
        style.name_axes(ax, *(("X1", "X2") if self.columns is None else self.columns))

    def evaluate(self, ax: Axes, function: Callable[[Any], Any]) -> list[np.ndarray]:
        """Give a grid over the axes and the function's values on it, as ``contour`` takes them."""
        mesh = np.meshgrid(np.linspace(*ax.get_xlim(), GRID), np.linspace(*ax.get_ylim(), GRID))
        values = function(self.table(np.column_stack([part.ravel() for part in mesh])))
        return [*mesh, np.reshape(values, (GRID, GRID))]

    def dots(self, ax: Axes, rows: Any, **look: Any) -> Any:
        """Mark the chosen rows."""
        look = {"s": self.marker_area, "zorder": 3, "rasterized": len(self.X) > 10 * CROWD, **look}
        return ax.scatter(*self.X[rows].T, **look)

    def ring(self, ax: Axes, support: np.ndarray) -> style.Entry:
        """Ring the support vectors, and give the entry for a legend."""
        size = {"s": RING * self.marker_area, "linewidths": 0.8 * self.scale}
        self.dots(ax, support, facecolors="none", edgecolors=style.INK, **size)
        key = style.key(marker="o", markersize=10, fillstyle="none", linestyle="")
        return key, "support vector"

    def scatter(self, ax: Axes, classes: np.ndarray) -> list[style.Entry]:
        """Draw each class in its own colour and marker, and give the entries for a legend."""
        style.require_few(len(classes), "classes")
        if unknown := set(self.y.tolist()) - set(classes.tolist()):
            raise ValueError(f"y holds {unknown.pop()!r}; the classes are {classes.tolist()}.")
        entries: list[style.Entry] = []
        for position, label in enumerate(classes.tolist()):
            look = {
                "color": style.colour(position),
                "marker": style.MARKERS[position % len(style.MARKERS)],
            }
            self.dots(ax, self.y == label, linewidths=0, **look)
            entries.append((style.key(linestyle="", **look), label))
        return entries

    def shade(self, ax: Axes, model: Any, classes: np.ndarray) -> None:
        """Tint each region in the colour of the class that the model predicts there."""
        codes = self.evaluate(ax, lambda rows: pd.Index(classes).get_indexer(model.predict(rows)))
        tints = to_rgba_array([style.colour(k) for k in range(len(classes))], REGION_OPACITY)
        paint(ax, tints[codes[2]])
        for position in np.unique(codes[2])[1:]:
            ax.contour(*codes[:2], codes[2] == position, [0.5], colors="grey", linewidths=0.6)


def paint(ax: Axes, image: np.ndarray, **look: Any) -> Any:
    """Lay values on the grid behind everything else."""
    extent = (*ax.get_xlim(), *ax.get_ylim())
    return ax.imshow(image, origin="lower", extent=extent, aspect=ax.get_aspect(), **look)


def table_of(X: Any) -> InputTable:
    """Any kind of table. A vector is one column."""
    return InputTable(as_one_column(X))


def name_of(y: Any) -> Any:
    """The name of a target, or None. In polars, a nameless one has an empty name."""
    name = getattr(y, "name", None)
    return None if name == "" else name


def two_columns(X: Any) -> np.ndarray:
    if (shape := table_of(X).shape)[1] != 2:
        raise ValueError(f"This plot needs a table of two columns, but its shape is {shape}.")
    return numbers(X, "both columns")


def numbers(X: Any, where: str) -> np.ndarray:
    """A table of floats, with NaN for a missing value."""
    table = table_of(X)
    try:
        return np.column_stack([table.numbers(j) for j in range(table.shape[1])])
    except (TypeError, ValueError) as error:
        raise ValueError(f"This plot needs numbers in {where}. {error}") from None


def final_step(model: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The estimator at the end of a pipeline, and the function that prepares rows for it."""
    model = getattr(model, "best_estimator_", model)
    if not hasattr(model, "steps"):
        return model, lambda rows: rows
    return model[-1], model[:-1].transform if len(model) > 1 else lambda rows: rows


def points(X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw labelled observations, in the colours that the other plots use.

    Parameters
    ----------
    X : array or DataFrame of shape (rows, 2)
    y : vector of labels
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> points([[0, 0], [1, 1]], ["no", "yes"]).get_xlabel()
    'X1'
    """
    plane, ax = Plane.read(X, y), style.axes(ax)
    plane.frame(ax)
    style.add_legend(ax, plane.scatter(ax, np.unique(plane.y)), plane.target)
    return ax

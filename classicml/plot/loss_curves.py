"""What a row pays, against y·f(x): the picture of ISL's figure 9.12."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from classicml.plot import style

Loss = Callable[[np.ndarray], Any]

USUAL: dict[str, Loss] = {
    "hinge": lambda z: np.maximum(0, 1 - z),
    "squared hinge": lambda z: np.maximum(0, 1 - z) ** 2,
    "logistic": lambda z: np.logaddexp(0, -z),
}
# The values of y·f, in steps that land on the usual kinks.
VALUES = np.linspace(-3, 3, 601)
# The top of the plot. Steeper losses leave it, so that the others stay apart near the margin.
HIGHEST = 4.5


def losses(functions: Mapping[Any, Loss] | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw losses against y f(x), beside the count of errors that they stand in for.

    Parameters
    ----------
    functions : dict, optional
        For each name, a function from an array of y·f to the loss of each entry. It may use NumPy
        or CVXPY's atoms, so the function in an edit serves here too. The default is the hinge, the
        squared hinge and the logistic loss.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import cvxpy as cp
    >>> ax = losses({"Huber": lambda z: cp.huber(cp.pos(1 - z))})
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['Huber', 'misclassified', 'margin']
    """
    functions = USUAL if functions is None else functions
    if not isinstance(functions, Mapping):
        raise TypeError("Pass a dict of names and functions, such as {'hinge': hinge}.")
    style.require_few(len(functions), "losses")
    curves = {name: _heights(name, loss) for name, loss in functions.items()}
    ax = style.axes(ax)
    entries: list[style.Entry] = []
    for k, (name, heights) in enumerate(curves.items()):
        dash = style.DASHES[k % len(style.DASHES)]
        (line,) = ax.plot(VALUES, heights, color=style.colour(k), linestyle=dash, linewidth=2)
        entries.append((line, name))
    step = [VALUES[0], 0, 0, VALUES[-1]], [1, 1, 0, 0]
    entries.append((ax.plot(*step, color=style.SLACK, linewidth=1, zorder=1)[0], "misclassified"))
    entries.append((ax.axvline(1, color=style.INK, linestyle=":", linewidth=1), "margin"))
    lowest = min([0, *map(np.nanmin, curves.values())])
    ax.set(xlim=(VALUES[0], VALUES[-1]), ylim=(lowest - 0.03 * HIGHEST, HIGHEST))
    style.name_axes(ax, "y f(x)", "loss")
    style.add_legend(ax, entries)
    return ax


def _heights(name: Any, loss: Loss) -> np.ndarray:
    given = loss(VALUES.copy())
    heights = np.asarray(getattr(given, "value", given), float)
    if heights.shape != VALUES.shape:
        raise ValueError(f"The loss {name!r} must give one number for each y·f, and not their sum.")
    return heights

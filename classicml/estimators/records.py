"""What is kept of a solved contest: a few plain arrays, which point into the shared table."""

from typing import TYPE_CHECKING, NamedTuple

from formulations.core.inputs import Array, Matrix
from formulations.kernels.decision import Hyperplane

if TYPE_CHECKING:
    from formulations.program import Program
    from formulations.solution import Solution


class Terms(NamedTuple):
    """f(x) = b + Σ coefficientsₖ K(x, zₖ), where z are the training rows at ``positions``.

    An edit such as `Require` brings ``further`` points, whose coefficients come last. A joint
    classifier has a column of coefficients and an entry of b for each class.
    """

    positions: Array
    coefficients: Array
    b: Array | float
    further: Matrix | None = None


class Figures(NamedTuple):
    """The optimal value, what found it, and the fields of its `Certificate`."""

    objective: float
    solver: str
    violation: float
    gap: float
    distance: float | None
    bound: float
    basis: str


class Record(NamedTuple):
    """One solved contest. A string in place of a quantity says why it has no meaning.

    Attributes
    ----------
    support : array or str
        The positions of the support vectors in the shared table, in any order.
    multipliers : array or str
        αy for each of them, or α where y is not ±1.
    resolution : float
        A detector's f is zero if it is smaller than this.
    text : str or None
        The printed program, if it was edited. Any other can be printed again from the recipe.
    solution : Solution or None
        Only the sole contest of a fit keeps it.
    """

    decision: Hyperplane | Terms
    support: Array | str
    multipliers: Array | str
    margin: float | str
    figures: Figures
    resolution: float = 0.0
    text: str | None = None
    solution: "Solution[Program] | None" = None

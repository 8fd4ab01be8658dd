"""What a method hands in, and the verdict on it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from formulations.core.inputs import Array
from formulations.kernels.spaces import Space

# No answer is returned with a larger relative violation or gap.
TOLERANCE = 1e-6
# Nor is one returned whose slope may be further than this from the optimum's, relative to its norm.
SLOPE_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Proposal:
    """Values and multipliers for a standard form. Nothing in a proposal is taken on trust.

    Each comes as the sum of a coarse part and a fine one where float64 would lose the fine part:
    if f hardly departs from a constant, or if huge multipliers balance each other.

    Attributes
    ----------
    x, origin : array
        The values are ``origin + x``. The origin has no slope.
    z, held : array
        The multipliers are ``held + z``.
    method : str
        What found the point.
    space, slope
        The slope and where it lives, if the form keeps the data out of its rows.
    fixed, bound
        For integer variables: the columns that were held at their values while the rest were
        solved for, and the search's own bound on every other choice.
    """

    x: Array
    z: Array
    method: str
    origin: Array | None = None
    held: Array | None = None
    space: Space | None = None
    slope: Array = field(default_factory=lambda: np.zeros((0, 1)))
    fixed: Array | None = None
    bound: float = np.inf

    @property
    def values(self) -> Array:
        return self.x if self.origin is None else self.origin + self.x

    @property
    def multipliers(self) -> Array:
        return self.z if self.held is None else self.held + self.z


@dataclass(frozen=True)
class Certificate:
    """Evidence that a point is optimal.

    Attributes
    ----------
    violation : float
        The worst violation of any row, relative to the size of that row's terms.
    gap : float
        The distance from the objective to ``bound``, relative to the objective's size.
    basis : str
        What the bound rests on.
    distance : float or None
        A bound on ‖w - w*‖ / ‖w‖, where w* is the optimum's. It is None if the objective holds no
        squares of w, as w* then need not be unique.
    bound : float
        No feasible point has a better objective.
    covers_norm : bool
        False if a kernel is so nearly constant on the rows that its rounding hides ‖w‖. The
        distance then bounds the relative error in f, and the solution has no M.
    """

    violation: float
    gap: float
    basis: str
    distance: float | None = None
    bound: float = np.nan
    covers_norm: bool = True

    @property
    def objective_error(self) -> float:
        """The worse of violation and gap."""
        return np.inf if np.isnan(self.violation + self.gap) else max(self.violation, self.gap)

    @property
    def error(self) -> float:
        """The worst of the three measures, on the scale at which the tolerance is 1e-6."""
        slope = TOLERANCE * min((self.distance or 0.0) / SLOPE_TOLERANCE, 1e100) ** 2
        return np.inf if np.isnan(slope) else max(self.objective_error, slope)

    @property
    def passed(self) -> bool:
        """Whether violation and gap are at most 1e-6, and the distance at most 1e-4."""
        return self.error <= TOLERANCE

    def __str__(self) -> str:
        return f"violation {self.violation:.1e}, gap {self.gap:.1e}"

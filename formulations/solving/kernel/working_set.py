"""Which coefficients the next solve may move."""

import numpy as np

from formulations.core.inputs import Array
from formulations.derive.box import BoxDual, Point

# The first working set has this many coefficients, and each later one as many to spare.
FIRST = 64
# A problem with up to this many support vectors has few.
FEW = 200
# Beside the violators, a set takes this share of the support vectors' number of the nearest others.
SPARE = 0.4


def choose(
    dual: BoxDual, at: Point, violations: Array, spare: float = 0, is_growing: bool = False
) -> tuple[Array, Array]:
    """Each problem's coefficients in order of need, and how many of them it takes.

    The free ones come first, and the others by their violations. While a set is growing, it takes
    no more violators than it has support vectors, since most will be content once those are added.
    """
    is_free = dual.is_free(at.a)
    free, violators = is_free.sum(axis=1), ((violations > 0) & ~is_free).sum(axis=1)
    support = free + np.minimum(np.count_nonzero(at.a, axis=1) - free, FEW)
    if is_growing:
        violators = np.minimum(violators, support)
    sizes = np.minimum(FIRST + free + violators + (SPARE + spare) * support, dual.size).astype(int)
    if sizes.min() == dual.size:
        return np.broadcast_to(np.arange(dual.size), at.a.shape), sizes
    order = np.where(is_free, -np.inf, -violations)
    if not at.a.any():
        order = _spread((dual.upper > 0) * 1 - (dual.lower < 0))
    chosen = np.argpartition(order, sizes.max() - 1, axis=1)[:, : sizes.max()]
    order = np.argsort(np.take_along_axis(order, chosen, axis=1), axis=1)
    return np.take_along_axis(chosen, order, axis=1), sizes


def _spread(signs: Array) -> Array:
    """An order whose first entries lie evenly over those of each sign, by the golden ratio."""
    order = np.arange(signs.shape[1]) * (np.sqrt(5) - 1) / 2
    counts = [np.count_nonzero(signs == sign, axis=1)[:, None] for sign in (1, -1)]
    return np.where(signs == 0, np.inf, (order - np.floor(order)) * np.where(signs > 0, *counts))

"""One intercept where many are optimal: the middle of their range, as libsvm has it."""

import numpy as np
import scipy.linalg

from formulations.core.inputs import Array
from formulations.derive.box import BALANCED, BoxDual, Point, weighted
from formulations.derive.standard import snapped


def with_middle_shared(dual: BoxDual, at: Point) -> Point:
    """The optimum with its shared variables in the middle of their optimal range.

    With several, the coefficients fall into kinds by how those push them, as the two classes of
    the ν classifier do, and each kind's threshold goes to its own middle. If one can widen the
    margin without end, as at the largest ν, all go to their inner ends.
    """
    count = dual.total.shape[1]
    if dual.curvature.any() or not count:
        return at
    moves = np.ones((1, 1))
    if count > 1:
        is_loss = np.isfinite(dual.upper - dual.lower)  # A bound on a variable is no kind.
        kinds = scipy.linalg.qr(dual.pushes[0] * is_loss, mode="r", pivoting=True)[1][:count]
        moves = np.linalg.pinv(dual.pushes[0][:, kinds])
    # The shared variables that have a cost set the level of the margin.
    changes = snapped(moves @ dual.total.T, BALANCED * np.abs(moves) @ np.abs(dual.total.T))
    turned = np.where(changes < 0, -1, 1)[..., None] * moves[:, None]  # All change it one way.
    is_endless = np.zeros((2, 1, len(dual)), bool)
    for move, change in zip(turned, changes, strict=True):
        if change.any():
            is_endless |= np.isinf(_ends(dual, at, move)[:, 1:]) & (change != 0)
    for move in turned:
        ends = _ends(dual, at, move)
        is_taken = ~is_endless & (np.isfinite(ends[:, 1:]) | is_endless).all(axis=0)
        parts = np.where(is_taken, ends, 0).sum(axis=0) / np.maximum(is_taken.sum(axis=0), 1)
        at = at._replace(shared=at.shared + parts.sum(axis=0)[:, None] * move)
    return at


def _ends(dual: BoxDual, at: Point, move: Array) -> Array:
    """The least and the largest optimal step along each problem's move, each in two parts."""
    rounding = BALANCED * np.abs(at.a).sum(axis=1, keepdims=True)
    can_rise, can_fall = at.a < dual.upper - rounding, at.a > dual.lower + rounding
    coarse = dual.target - dual.softness * at.a
    fine = -at.scores - weighted(at.shared, dual.pushes)
    rates = snapped(weighted(move, dual.pushes), np.sqrt(BALANCED))
    low, high = (
        _largest(coarse, fine, each * np.where(each > 0, can_rise, can_fall))
        for each in (rates, -rates)
    )
    return np.array([low, -high])


def _largest(coarse: Array, fine: Array, rates: Array) -> Array:
    """The largest (coarse + fine)/rate where the rate is not zero, as a coarse and a fine part.

    They stay apart because their sum would lose the digits of very small scores.
    """
    divisors = np.where(rates, rates, 1)
    coarse, fine = coarse / divisors, np.where(rates, fine / divisors, -np.inf)
    near = np.take_along_axis(coarse, (coarse + fine).argmax(axis=1, keepdims=True), axis=1)
    return np.array([near[:, 0], (coarse - near + fine).max(axis=1)])

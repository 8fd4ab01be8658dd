"""Two ways to improve a block of the dual: cheap pairwise steps, and exact Newton steps.

Both seek the step d that minimises ½dᵀKd - residual·d with lower ≤ d ≤ upper and Σd = 0.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve

from formulations.inputs import Array
from formulations.limits import Job
from formulations.numerics.line_search import best_step

# Systems up to this size are factorised, and larger ones solved by conjugate gradients.
LARGEST_FACTOR = 2500
MAX_NEWTON_STEPS, MAX_CG_STEPS = 200, 200
# Each run of conjugate gradients reduces its residual by this factor.
CG_REDUCTION = 1e-2
# The ridge falls by this factor, down to this many roundings of the trace, where it still factors.
RIDGE_FALL, LEAST_RIDGE = 30.0, 10.0


def pairwise(K: Array, residual: Array, lower: Array, upper: Array, tolerance: float) -> Array:
    """Repeatedly move weight between the worst row and the partner that gains most with it."""
    diagonal = K.diagonal()
    distances = np.maximum(diagonal[:, None] + diagonal - 2 * K, 1e-7 * diagonal.max() + 1e-30)
    merit = 1 / np.sqrt(distances)
    # The residual, and copies of it that hide the rows which cannot rise, or cannot fall.
    size, axpy = len(residual), blas.get_blas_funcs("axpy", [K])
    rising = np.where(upper > 0, residual, -np.inf).astype(K.dtype)
    falling = np.where(lower < 0, residual, np.inf).astype(K.dtype)
    step, floor, ceiling = [0.0] * size, lower.tolist(), upper.tolist()
    gains = np.empty_like(rising)
    for _ in range(size):
        i = int(rising.argmax())
        top = rising[i]
        np.subtract(top, falling, out=gains)
        gains *= merit[i]
        j = int(gains.argmax())
        bottom = falling[j]
        if not top - bottom > tolerance:
            break
        room_up, room_down = ceiling[i] - step[i], step[j] - floor[j]
        move = min(float((top - bottom) / distances[i, j]), room_up, room_down)
        falling[i], rising[j] = top, bottom
        step[i] += move
        step[j] -= move
        if move == room_up:
            step[i], rising[i] = ceiling[i], -np.inf
        if move == room_down:
            step[j], falling[j] = floor[j], np.inf
        np.subtract(K[j], K[i], out=gains)
        axpy(gains, rising, size, move)
        axpy(gains, falling, size, move)
    return np.array(step)


def newton(
    K: Any, residual: Array, lower: Array, upper: Array, tolerance: float, ridge: float, job: Job
) -> Array:
    """Proximal point iterations, each solved by semismooth Newton steps with a line search.

    Adding ½·ridge·‖d - centre‖² makes the problem strictly convex however singular K is, and its
    solution is d = clip(centre + (residual - Ku - b)/ridge) at u = d. A Newton step takes the
    clipped entries as fixed and solves for the others. Once they were the right ones, the centre
    moves to d. ``residual`` should be centred so that b is near zero.
    """
    least_ridge = (
        LEAST_RIDGE * np.finfo(K.dtype).eps * float(np.sqrt(len(residual)) * K.diagonal().max())
    )
    ridge = max(ridge, least_ridge)
    centre, u, Ku, b = *np.zeros((3, len(residual))), 0.0
    solver, solved, last_error = _Face(K), None, np.inf
    for count in range(MAX_NEWTON_STEPS):
        job.remaining()
        unclipped = centre + (residual - Ku - b) / ridge
        side = (unclipped >= upper).astype(int) - (unclipped <= lower)
        if solved is not None and (side == solved).all():
            error = ridge * np.abs(u - centre).max()
            centre, solved = np.clip(u, lower, upper), None
            if error <= tolerance or (error > last_error / 2 and ridge == least_ridge):
                break
            if error > last_error / 10 or len(u) <= 500:
                ridge = max(ridge / RIDGE_FALL, least_ridge)
            last_error = error
            continue
        free = np.flatnonzero(side == 0)
        target = np.where(side > 0, upper, np.where(side < 0, lower, u))
        K_target = Ku + _times(K, target - u)
        if free.size:
            wanted = (residual - K_target - b - ridge * (u - centre))[free]
            correction, db = solver.solve(free, ridge, wanted, -target.sum(), tolerance)
            change = np.zeros(len(u))
            change[free] = correction
            target += change
            K_target += _times(K, change)
        else:  # Only b can restore the balance: let the line search find how far it goes.
            imbalance = target.sum() * (abs(target.sum()) > 1e-14 * np.abs(target).sum())
            db = np.sign(imbalance) * (
                np.abs(residual - K_target - b).max()
                + ridge * np.abs(centre).max()
                + ridge * (upper - lower).max()
            )
        du, K_du = target - u, K_target - Ku
        rates = -K_du - db
        ramp = unclipped, rates / ridge, (lower, upper)
        after = unclipped + rates / ridge
        if ((after >= upper).astype(int) - (after <= lower) == side).all():
            step = 1.0
        else:
            step = best_step(u @ K_du, du @ K_du, rates, *ramp, tolerance=1e-6)
        u, Ku, b = target if step == 1 else u + step * du, Ku + step * K_du, b + step * db
        solved = side if step == 1 else None
    newton.stats = count, solver.factored, solver.products
    return centre


def _times(K: Any, vector: Array) -> Array:
    used = np.flatnonzero(vector)
    if isinstance(K, np.ndarray) and len(used) < len(vector) / 4:
        return vector[used].astype(K.dtype) @ K[used]
    return K @ vector.astype(K.dtype)


class _Face:
    """Solves (K + ridge·I)x + b = wanted, with Σx = total, on the free rows."""

    def __init__(self, K: Any) -> None:
        self.K, self.key = K, (b"", 0.0)
        self.factored = self.products = 0

    def solve(
        self, free: Array, ridge: float, wanted: Array, total: float, tolerance: float
    ) -> tuple[Array, float]:
        if len(free) > LARGEST_FACTOR or not isinstance(self.K, np.ndarray):
            padded = np.zeros(self.K.shape[0], self.K.dtype)

            def times(x: Array) -> Array:
                self.products += 1
                padded[free] = x
                return (self.K @ padded)[free] + ridge * x

            return _conjugate_gradients(times, wanted, total, tolerance)
        if self.key != (key := (free.tobytes(), ridge)):
            matrix = self.K.take(free, 0).take(free, 1).astype(np.float64, copy=False)
            matrix.flat[:: len(free) + 1] += ridge
            self.factored += 1
            self.key, self.factor = (
                key,
                cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False),
            )
        sides = np.column_stack([wanted, np.ones(len(free))])
        x, response = cho_solve(self.factor, sides, check_finite=False).T
        b = (x.sum() - total) / response.sum()
        return x - b * response, b


def _conjugate_gradients(
    times: Callable[[Array], Array], wanted: Array, total: float, tolerance: float
) -> tuple[Array, float]:
    """Conjugate gradients within the plane Σx = total."""
    x = np.full(len(wanted), total / len(wanted))
    left = wanted - times(x)
    direction = left - left.mean()
    square = direction @ direction
    goal = max(CG_REDUCTION**2 * square, (tolerance / 4) ** 2 * len(x))
    for _ in range(MAX_CG_STEPS):
        if square <= goal:
            break
        image = times(direction)
        step = square / (direction @ image)
        x += step * direction
        left -= step * image
        projected = left - left.mean()
        square, before = projected @ projected, square
        direction = projected + square / before * direction
    return x, float(left.mean())

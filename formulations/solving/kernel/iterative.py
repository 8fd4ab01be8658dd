"""Newton steps on many coefficients: conjugate gradients on the true kernel, in bounded memory."""

import numpy as np

from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.core.threads import thread_map
from formulations.kernels.products import strips
from formulations.solving.kernel.low_rank import LowRank
from formulations.solving.kernel.matrix import Matrices
from formulations.solving.kernel.systems import Operator, bordered, inverse_of

# A system of up to this many rows is always factorised.
FACTORISED = 400
# One of more than this many rows never is, as its matrix and factor would take over 0.6 GB.
LARGEST_FACTOR = 6000
# A factorisation takes as long as one step of conjugate gradients for every so many rows.
ROWS_PER_STEP = 25
# Each run of conjugate gradients reduces its largest residual by this factor.
REDUCTION = 0.03
# The float32 triangle holds at most this many rows, which take 0.8 GB.
MAX_HELD = 20_000
# It is cut into strips of this height.
STRIP = 256
# The relative error of a kernel entry in float32.
SINGLE_ROUNDING = 2e-7
# Woodbury's identity cancels too many digits if the diagonal part is a smaller share of K's.
LEAST_STIFFNESS = 1e-9


def single_error(diagonal: Array, a: Array) -> Array:
    """The error of a typical entry of Ka, if K is in float32."""
    return SINGLE_ROUNDING * np.sqrt(np.vecdot(diagonal, a**2) * diagonal.mean(axis=-1))


class Triangle:
    """The lower triangle of K on some points, in float32 strips that end at the diagonal."""

    def __init__(self, K: Matrices, points: Array) -> None:
        def strip_of(over: slice) -> Array:
            block = K.block(points[over.start :], points[over], np.float32)
            return block.astype(np.float32, copy=False)

        self.strips = [*map(strip_of, strips(0, len(points), STRIP))]

    def times(self, x: Array) -> Array:
        scale = np.abs(x).max() or 1.0  # Keeps small products clear of float32's underflow.
        scaled = (x / scale).astype(np.float32)

        def product(some: list[Array]) -> Array:
            out = np.zeros(len(x))
            for strip in some:
                first, width = len(x) - len(strip), strip.shape[1]
                out[first:] += np.dot(strip, scaled[first : first + width])
                out[first : first + width] += np.dot(scaled[first + width :], strip[width:])
            return out

        groups = 1 if len(x) < 6 * STRIP else 4
        parts = thread_map(product, [self.strips[i::groups] for i in range(groups)])
        return scale * np.sum(parts, axis=0)


class Iterative:
    """K on the points of one problem, computed only as accurately as the ``goal`` needs."""

    def __init__(self, K: Matrices, points: Array, model: LowRank, goal: float, job: Job) -> None:
        self.K, self.points, self.model, self.goal, self.job = K, points, model, goal, job
        self.diagonal, self.factorise_up_to = np.abs(model.diagonal), FACTORISED
        self.triangle = None if K.is_cheap or len(points) > MAX_HELD else Triangle(K, points)

    def times(self, change: Array) -> Array:
        x = change[0]
        return self._times(x, single_error(self.diagonal, x)[0] < REDUCTION * self.goal)[None]

    def _times(self, x: Array, in_single: bool) -> Array:
        if not (used := np.flatnonzero(x)).size:
            return x
        if self.model.is_exact:
            return self.model.times(x[None])[0]
        if in_single and self.triangle:
            return self.triangle.times(x)
        dtype = np.float32 if in_single else np.float64
        return self.K.product(self.points, self.points[used], x[used], dtype)

    def solve(
        self, free: Array, ridge: Array, wanted: Array, pushes: Array, give: Array, lack: Array
    ) -> tuple[Array, Array]:
        """By conjugate gradients, until they prove slower than a factorisation."""
        rows, x = np.flatnonzero(free), np.zeros(free.shape)
        ridge, wanted, pushes = ridge[0, rows], wanted[:, rows], pushes[..., rows]
        if len(rows) > self.factorise_up_to:
            x[:, rows], s, reached = self._iterate(rows, ridge, wanted, pushes, give, lack)
            if reached or len(rows) > LARGEST_FACTOR:
                return x, s
            self.factorise_up_to = min(len(rows) * 5 // 4, LARGEST_FACTOR)
        solved = np.r_[wanted, pushes[0]]
        if rows.size:
            solved = inverse_of(self._matrix(rows, ridge))(solved)
        x[:, rows], s = bordered(solved[None], pushes, give, lack)
        return x, s

    def _matrix(self, rows: Array, ridge: Array) -> Array:
        matrix = self.K.block(self.points[rows], self.points[rows])
        matrix.flat[:: len(rows) + 1] += ridge
        return matrix

    def _operator(self, rows: Array, ridge: Array, in_single: bool) -> Operator:
        """x ↦ (K + ridge)x on the free rows."""
        if not (in_single or self.K.is_cheap or len(rows) > LARGEST_FACTOR):
            return self._matrix(rows, ridge).dot
        padded = np.zeros(len(self.points))

        def times(x: Array) -> Array:
            padded[rows] = x
            return self._times(padded, in_single)[rows] + ridge * x

        return times

    def _iterate(
        self, rows: Array, ridge: Array, wanted: Array, pushes: Array, give: Array, lack: Array
    ) -> tuple[Array, Array, bool]:
        """Conjugate gradients among the steps that meet the totals: x, s, and their success."""
        diagonal = self.diagonal[0, rows]
        stiffness = np.maximum(ridge + self.model.rest[rows], LEAST_STIFFNESS * diagonal)
        # A nearly singular system magnifies errors, so it is solved in float64, and more closely.
        rounding = SINGLE_ROUNDING * np.sqrt(len(rows)) * np.median(diagonal)
        is_stiff = bool(np.median(stiffness) * REDUCTION > rounding)
        times, inverse = self._operator(rows, ridge, is_stiff), self.model.inverse(rows, stiffness)
        responses, E = inverse(pushes[0]).reshape(-1, len(rows)), pushes[0]

        def model(left: Array, lack: Array) -> tuple[Array, Array]:
            x, s = bordered(np.r_[inverse(left[None]), responses][None], pushes, give, lack)
            return x[0], s[0]

        x, s = model(0 * wanted[0], lack) if lack.any() else (0 * wanted[0], 0 * lack[0])
        left = wanted[0] - times(x) - s @ E
        direction, turn = model(left, 0 * lack)
        square = left @ direction
        goal = max(np.abs(left - turn @ E).max(), self.goal) * REDUCTION ** (1 if is_stiff else 3)
        for _ in range(1 + len(x) // ROWS_PER_STEP):
            self.job.remaining()
            image = times(direction) + turn @ E
            if (curvature := direction @ image) <= 0 or square <= 0:  # Rounding has taken over.
                break
            length = square / curvature
            x, s, left = x + length * direction, s + length * turn, left - length * image
            guess, shift = model(left, 0 * lack)
            if np.abs(left - shift @ E).max() <= goal:
                return x, (s + shift)[None], True
            square, before = left @ guess, square
            direction, turn = guess + square / before * direction, shift + square / before * turn
        return x, s[None], False

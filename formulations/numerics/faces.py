"""Linear systems in the true kernel matrix on the free rows, in bounded memory."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from formulations.inputs import Array
from formulations.limits import Job
from formulations.numerics.gram import KernelMatrix
from formulations.numerics.low_rank import LowRank, Solver, bordered, inverse_of
from formulations.threads import thread_map

# Systems up to the first size are always factorised, and those beyond the second never.
SMALL_FACE, LARGEST_FACTOR = 500, 7000
# A factorisation takes as long as one step of conjugate gradients for every so many rows.
ROWS_PER_STEP = 25
# Each run of conjugate gradients reduces its largest residual by at least this factor.
REDUCTION = 0.2
# The float32 triangle holds at most this many rows (0.8 GB), in strips of this height.
MAX_HELD, STRIP = 20_000, 128
# From this many rows on, a product is shared among threads, in this many groups of strips.
SHARED_FROM, GROUPS = 1500, 4
# The triangle is rebuilt once fewer than this share of its rows are free.
LEAST_USED = 0.9
# The relative error of a kernel entry computed in float32.
SINGLE_ROUNDING = 2e-7


class Triangle:
    """The lower triangle of K on a growing list of rows, in float32."""

    def __init__(self, K: KernelMatrix) -> None:
        self.K, self.rows = K, np.arange(0)
        self.strips: list[Array] = []

    def include(self, rows: Array) -> None:
        held = len(self.rows)
        self.rows = np.r_[self.rows, np.setdiff1d(rows, self.rows, assume_unique=True)]
        self.strips += self.K.lower_strips(self.rows, held, STRIP)

    def times(self, x: Array) -> Array:
        """K @ x on the rows held, and zero on the others. x must be zero on those too."""
        scale = np.abs(x).max() or 1.0  # Keeps small products clear of float32's underflow.
        held = (x[self.rows] / scale).astype(np.float32)

        def product(strips: list[Array]) -> Array:
            out = np.zeros(len(held))
            for strip in strips:
                end = strip.shape[1]
                first = end - len(strip)
                out[first:end] += np.dot(strip, held[:end])
                out[:first] += np.dot(held[first:end], strip)[:first]
            return out

        groups = GROUPS if len(held) > SHARED_FROM else 1
        out = np.zeros(len(x))
        out[self.rows] = sum(thread_map(product, [self.strips[i::groups] for i in range(groups)]))
        return scale * out


class Faces:
    """The true K as a `System`, computed only as accurately as is needed.

    Attributes
    ----------
    goal : float
        The residual that an iterative solve should reach.
    allowed : float
        A product is taken in float32 if its error would be below this.
    drift : float
        The error that such products have added up to.
    """

    def __init__(self, K: KernelMatrix, job: Job) -> None:
        self.K, self.job, self.triangle = K, job, Triangle(K)
        self.goal = self.allowed = self.drift = 0.0
        self.factorise_up_to = SMALL_FACE

    @cached_property
    def model(self) -> LowRank:
        return LowRank(self.K)

    def times(self, change: Array) -> Array:
        if not change.any():
            return change
        error = SINGLE_ROUNDING * self.K.size_of_terms(change)
        if error > self.allowed or self.K.is_cheap:
            return self.K.times(change)
        self.drift = float(np.hypot(self.drift, error))
        outside = np.ones(len(change), bool)
        outside[self.triangle.rows] = False
        if change[outside].any() or 4 * np.count_nonzero(change) < len(self.triangle.rows):
            return self.K.times(change, dtype=np.float32)
        out = self.triangle.times(change)
        out[outside] = self.K.times(change, np.flatnonzero(outside), np.float32)
        return out

    def solve(self, free: Array, ridge: Array, wanted: Array, total: float) -> tuple[Array, float]:
        """By conjugate gradients, until they prove slower than a factorisation."""
        if len(free) > self.factorise_up_to:
            floor = SINGLE_ROUNDING * self.K.diagonal[free]
            model = self.model.solver(free, ridge + self.model.rest[free] + floor)
            x, b, reached = self._iterate(self._operator(free, ridge), model, wanted, total)
            if reached or len(free) > LARGEST_FACTOR:
                return x, b
            self.factorise_up_to = min(len(free) * 5 // 4, LARGEST_FACTOR)
        matrix = self.K.block(free, free)
        matrix.flat[:: len(free) + 1] += ridge
        return bordered(inverse_of(matrix), len(free))(wanted, total)

    def _operator(self, free: Array, ridge: Array) -> Callable[[Array], Array]:
        """x ↦ (K + ridge)x on the free rows."""
        joined = len(np.union1d(free, self.triangle.rows))
        if len(free) < LEAST_USED * joined or joined > MAX_HELD:
            self.triangle = Triangle(self.K)
        if hold := len(free) <= MAX_HELD and not self.K.is_cheap:
            self.triangle.include(free)
        padded = np.zeros(len(self.K.diagonal))

        def times(x: Array) -> Array:
            self.job.remaining()
            padded[free] = x
            if hold:
                return self.triangle.times(padded)[free] + ridge * x
            return self.K.times(padded, free, np.float32) + ridge * x

        return times

    def _iterate(
        self, times: Callable[[Array], Array], model: Solver, wanted: Array, total: float
    ) -> tuple[Array, float, bool]:
        """Preconditioned conjugate gradients in the plane Σx = total: x, b, and their success."""
        x = model(np.zeros(len(wanted)), total)[0]
        left = wanted - times(x)
        direction, b = model(left, 0)
        left -= b
        square = left @ direction
        goal = min(REDUCTION * np.abs(left).max(), self.goal)
        for _ in range(1 + len(x) // ROWS_PER_STEP):
            if np.abs(left).max() <= goal:
                return x, b, True
            image = times(direction)
            if (curvature := direction @ image) <= 0 or square <= 0:  # Rounding has taken over.
                break
            x += square / curvature * direction
            left -= square / curvature * image
            guess, shift = model(left, 0)
            left, b = left - shift, b + shift
            square, before = left @ guess, square
            direction = guess + square / before * direction
        return x, b, False

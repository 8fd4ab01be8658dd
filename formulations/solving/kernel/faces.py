"""Linear systems in the true kernel matrix on the free rows, in bounded memory."""

from functools import cached_property

import numpy as np

from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.core.threads import thread_map
from formulations.kernels.products import KernelMatrix
from formulations.solving.kernel.low_rank import LowRank, Operator, Solver, bordered, inverse_of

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
# A system is solved in float32 if its diagonal part is this many times the rounding of its matrix.
# Otherwise it is nearly singular and magnifies errors, so it is solved more closely by this factor.
SINGLE_MARGIN, DELICATE = 100.0, 1e-3
# Woodbury's identity cancels too many digits if the diagonal part is a smaller share of K's.
LEAST_STIFFNESS = 1e-9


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
            diagonal = self.K.diagonal[free]
            stiffness = np.maximum(ridge + self.model.rest[free], LEAST_STIFFNESS * diagonal)
            rounding = SINGLE_ROUNDING * np.sqrt(len(free)) * np.median(diagonal)
            if np.median(stiffness) > SINGLE_MARGIN * rounding:
                times, share = self._single(free, ridge), 1.0
            else:
                times, share = self._double(free, ridge), DELICATE
            x, b, reached = self._iterate(
                times, self.model.solver(free, stiffness), wanted, total, share
            )
            if reached or len(free) > LARGEST_FACTOR:
                return x, b
            self.factorise_up_to = min(len(free) * 5 // 4, LARGEST_FACTOR)
        return bordered(inverse_of(self._matrix(free, ridge)), len(free))(wanted, total)

    def _matrix(self, free: Array, ridge: Array) -> Array:
        matrix = self.K.block(free, free)
        matrix.flat[:: len(free) + 1] += ridge
        return matrix

    def _double(self, free: Array, ridge: Array) -> Operator:
        """x ↦ (K + ridge)x on the free rows, in float64."""
        if len(free) <= LARGEST_FACTOR and not self.K.is_cheap:
            return self._matrix(free, ridge).dot
        return self._padded(lambda x: self.K.times(x, free), free, ridge)

    def _single(self, free: Array, ridge: Array) -> Operator:
        """The same in float32, from the triangle if there is room for it."""
        joined = len(np.union1d(free, self.triangle.rows))
        if len(free) < LEAST_USED * joined or joined > MAX_HELD:
            self.triangle = Triangle(self.K)
        if len(free) > MAX_HELD or self.K.is_cheap:
            return self._padded(lambda x: self.K.times(x, free, np.float32), free, ridge)
        self.triangle.include(free)
        return self._padded(lambda x: self.triangle.times(x)[free], free, ridge)

    def _padded(self, product: Operator, free: Array, ridge: Array) -> Operator:
        """Add the ridge to a product that wants an entry for every row."""
        padded = np.zeros(len(self.K.diagonal))

        def times(x: Array) -> Array:
            padded[free] = x
            return product(padded) + ridge * x

        return times

    def _iterate(
        self, times: Operator, model: Solver, wanted: Array, total: float, share: float
    ) -> tuple[Array, float, bool]:
        """Preconditioned conjugate gradients in the plane Σx = total: x, b, and their success."""
        x = model(np.zeros(len(wanted)), total)[0]
        left = wanted - times(x)
        direction, b = model(left, 0)
        left -= b
        square = left @ direction
        goal = share * min(REDUCTION * np.abs(left).max(), self.goal)
        for _ in range(1 + len(x) // ROWS_PER_STEP):
            if np.abs(left).max() <= goal:
                return x, b, True
            self.job.remaining()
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

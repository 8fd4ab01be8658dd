"""Newton steps on many coefficients: conjugate gradients on the true kernel, in bounded memory."""

import numpy as np

from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.core.threads import thread_map
from formulations.kernels.products import KernelMatrix, strips
from formulations.solving.kernel.low_rank import LowRank, is_sparse_and_wide
from formulations.solving.kernel.matrix import Matrices
from formulations.solving.kernel.systems import Operator, bordered, inverse_of

# A system of up to this many rows is always factorised.
FACTORISED = 400
# One of more than this many rows never is, as its matrix and factor would take over 0.4 GB.
LARGEST_FACTOR = 5000
# A factorisation takes as long as one step of conjugate gradients for every so many rows.
ROWS_PER_STEP = 25
# Each run of conjugate gradients reduces its largest residual by this factor.
REDUCTION = 0.03
# The float32 triangle holds at most this many rows, which take 0.6 GB.
MAX_HELD = 17_000
# It is cut into strips of this height.
STRIP = 128
# Its products are shared among threads from this many rows on.
SHARED_FROM = 1500
# It is built again once under this share of its rows are free.
LEAST_USED = 0.8
# The relative error of a kernel entry in float32.
SINGLE_ROUNDING = 2e-7
# Woodbury's identity cancels too many digits if the diagonal part is a smaller share of K's.
LEAST_STIFFNESS = 1e-9


def single_error(diagonal: Array, a: Array) -> Array:
    """The error of a typical entry of Ka, if K is in float32."""
    return SINGLE_ROUNDING * np.sqrt(np.vecdot(diagonal, a**2) * diagonal.mean(axis=-1))


class Triangle:
    """The lower triangle of K on a changing list of coefficients, in float32.

    It is held in strips that end at the diagonal, so that more rows can be added.
    """

    def __init__(self, K: Matrices, points: Array) -> None:
        self.K, self.points = K, points
        self.rows, self.place = np.arange(0), np.full(len(points), -1)
        self.strips: list[Array] = []

    def include(self, rows: Array) -> None:
        """Hold these coefficients too, and start afresh if too few of those held are among them."""
        new = rows[self.place[rows] < 0]
        if len(rows) < LEAST_USED * (total := len(self.rows) + len(new)) or total > MAX_HELD:
            self.place[self.rows], self.rows, self.strips, new = -1, self.rows[:0], [], rows
        first, self.rows = len(self.rows), np.r_[self.rows, new]
        self.place[new], points = np.arange(first, len(self.rows)), self.points[self.rows]

        def strip_of(down: slice) -> Array:
            block = self.K.block(points[down], points[: down.stop], np.float32)
            return block.astype(np.float32, copy=False)

        self.strips += self.K.map(strip_of, strips(first, len(self.rows), STRIP))

    def times(self, rows: Array, x: Array) -> Array:
        """K[held, rows] @ x, for some rows that are held."""
        scale = np.abs(x).max() or 1.0  # Keeps small products clear of float32's underflow.
        held = np.zeros(len(self.rows), np.float32)
        held[self.place[rows]] = x / scale

        def product(some: list[Array]) -> Array:
            out = np.zeros(len(held))
            for strip in some:
                first, end = strip.shape[1] - len(strip), strip.shape[1]
                out[first:end] += np.dot(strip, held[:end])
                out[:first] += np.dot(held[first:end], strip)[:first]
            return out

        groups = 4 if len(held) > SHARED_FROM else 1
        parts = thread_map(product, [self.strips[i::groups] for i in range(groups)])
        return scale * np.sum(parts, axis=0)


class Iterative:
    """K on the ``chosen`` coefficients of one problem, computed only as well as the goal needs."""

    def __init__(
        self,
        triangle: Triangle,
        model: LowRank,
        chosen: Array,
        violation: float,
        goal: float,
        job: Job,
    ) -> None:
        self.K, self.triangle, self.chosen, self.job = triangle.K, triangle, chosen, job
        self.points, self.model = triangle.points[chosen], model.among(chosen)
        self.diagonal, self.factorise_up_to = np.abs(self.model.diagonal), FACTORISED
        self.violation, self.goal, self.is_sparse = violation, goal, is_sparse_and_wide(self.K)

    def times(self, change: Array) -> Array:
        in_single = single_error(self.diagonal, change)[0] < REDUCTION * self.goal
        used = np.flatnonzero(change)
        return self._product(np.arange(len(self.points)), used, change[0, used], in_single)[None]

    def _product(self, rows: Array, columns: Array, x: Array, in_single: bool) -> Array:
        """K[rows, columns] @ x, with as much as it can from the triangle."""
        if self.model.is_exact:
            return self.model.times(np.bincount(columns, x, len(self.points))[None])[0, rows]
        triangle, out = self.triangle, np.empty(len(rows))
        places, is_held = triangle.place[self.chosen[rows]], np.zeros(len(rows), bool)
        is_many = in_single and 8 * len(columns) > len(triangle.rows)
        if is_many and triangle.place[self.chosen[columns]].min() >= 0:
            is_held = places >= 0
            out[is_held] = triangle.times(self.chosen[columns], x)[places[is_held]]
        if not is_held.all():
            some, dtype = self.points[rows[~is_held]], np.float32 if in_single else np.float64
            out[~is_held] = self.K.product(some, self.points[columns], x, dtype)
        return out

    def solve(
        self, free: Array, ridge: Array, wanted: Array, pushes: Array, give: Array, lack: Array
    ) -> tuple[Array, Array]:
        """By conjugate gradients, until they prove slower than a factorisation."""
        rows, x = np.flatnonzero(free), np.zeros(free.shape)
        ridge, wanted, pushes = ridge[0, rows], wanted[:, rows], pushes[..., rows]
        if len(rows) > self.factorise_up_to:
            x[:, rows], s, reached = self._iterate(rows, ridge, wanted, pushes, give, lack)
            # An exact model fails only by rounding, which a factorisation would not cure.
            if reached or len(rows) > LARGEST_FACTOR or self.model.is_exact:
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
        if isinstance(self.K, KernelMatrix) and self.is_sparse:
            table = self.K.A[self.points[rows]]
            turned = table.T
            return lambda x: table @ (turned @ x) + ridge * x
        if not (in_single or self.K.is_cheap or len(rows) > LARGEST_FACTOR):
            return self._matrix(rows, ridge).dot
        if in_single and len(rows) <= MAX_HELD and not self.K.is_cheap:
            self.triangle.include(self.chosen[rows])
        return lambda x: self._product(rows, rows, x, in_single) + ridge * x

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
        E = pushes[0]
        responses = inverse(E) if len(E) else E

        def model(left: Array, lack: Array) -> tuple[Array, Array]:
            x, s = bordered(np.r_[inverse(left[None]), responses][None], pushes, give, lack)
            return x[0], s[0]

        x, s = model(0 * wanted[0], lack) if lack.any() else (0 * wanted[0], 0 * lack[0])
        left = wanted[0] - times(x) - s @ E
        direction, turn = model(left, 0 * lack)
        square = left @ direction
        # A step that starts far off must still end well within the violation of the whole solve.
        size = np.clip(np.abs(left - turn @ E).max(), self.goal, 3 * self.violation)
        goal = size * REDUCTION ** (1 if is_stiff else 3)
        # A step on sparse rows costs so little that several times as many are worth taking.
        for _ in range(1 + len(x) // ROWS_PER_STEP * (1 + 5 * self.is_sparse)):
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

"""Box duals on one kernel matrix, and how closely float64 lets each of them be solved."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.derive.box import BoxDual, Point
from formulations.errors import NotCertified
from formulations.kernels.spaces import NOISE_MARGIN
from formulations.solving.kernel.iterative import REDUCTION, Triangle, single_error
from formulations.solving.kernel.low_rank import LowRank
from formulations.solving.kernel.matrix import Matrices, scores_of
from formulations.solving.kernel.newton import DAMPING, typical_size

EPSILON = np.finfo(float).eps
# The violation aimed for, as a share of the variation of f. It is below what counts as slack.
ACCURATE = 2e-10
# Where all of K is stored, the last digits cost little, and this is the aim.
EXACT = 1e-13
# With this much rounding error in the scores, no answer near the present one can be certified.
SWAMPED = 1e-5


class Batch:
    """Some problems, with the diagonal of each one's K and the ``typical`` entry of that."""

    def __init__(self, K: Matrices, dual: BoxDual, job: Job) -> None:
        self.K, self.dual, self.job = K, dual, job
        self.diagonal = np.abs(K.diagonal)[dual.point]
        self.typical = self.diagonal.mean(axis=1)
        self.typical[self.typical == 0] = 1

    def __len__(self) -> int:
        return len(self.dual)

    def taken(self, problems: Array | slice) -> Batch:
        return Batch(self.K, self.dual.taken(problems), self.job)

    @cached_property
    def model(self) -> LowRank:
        """The low-rank model of a single problem."""
        return LowRank.of(self.K, self.dual.point[0])

    @cached_property
    def triangle(self) -> Triangle:
        """The cache of kernel values of a single problem."""
        return Triangle(self.K, self.dual.point[0])

    def scores(self, a: Array, goal: Array) -> tuple[Array, Array]:
        """Ka in each problem, and its error: that of float32 where this is well below the goal."""
        error = single_error(self.diagonal, a) * (not self.K.is_cheap)
        in_single = error < REDUCTION * goal
        return scores_of(self.K, self.dual.point, a, in_single), error * in_single

    def noise(self, at: Point) -> Array:
        """The rounding error of a typical score. Each K(x, z) is at most ‖x‖·‖z‖."""
        terms = np.sqrt(np.vecdot(at.a**2, self.diagonal) * self.typical)
        return EPSILON * np.maximum(terms, np.abs(at.scores).mean(axis=1))

    def goal(self, at: Point) -> Array:
        """The violation to end at, which is not below the rounding of the scores.

        It is less if f hardly varies, or if the free coefficients are large beside ‖w‖², since the
        certificate covers w only if their violations add little to the gap.
        """
        dual, noise, unit = self.dual, self.noise(at), self.dual.units(at)
        if not (noise <= SWAMPED * unit).all():
            raise NotCertified("At so high a cost, rounding in the kernel swamps the margin.")
        free = np.vecdot(np.abs(at.a), dual.is_free(at.a) & (dual.softness == 0))
        covered = 10 * np.abs(np.vecdot(at.a, at.scores)) / np.where(free, free, np.nan)
        size = np.fmin(np.minimum(np.ptp(at.scores, axis=1), unit), covered)
        return np.maximum(
            size * (ACCURATE if self.K.whole is None else EXACT), NOISE_MARGIN * noise
        )

    def ridge(self, at: Point, violation: Array) -> Array:
        """A first ridge to suit this violation, and the size that coefficients have or may take."""
        size = typical_size(at.a)
        size *= size * self.typical > EPSILON * violation  # Smaller ones are rounding.
        if not size.all():
            widest = (self.dual.upper - self.dual.lower).max(axis=1)
            size = np.where(size, size, np.minimum(3 * violation / self.typical, widest))
        return DAMPING * violation / np.where(size, size, 1)

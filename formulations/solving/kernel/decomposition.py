"""The dual of the hinge loss, split into rows at their bounds and rows on the margin.

Only the second kind are unknowns of a linear system, so the n × n matrix is never needed.
"""

import numpy as np

from formulations.certificate.results import TOLERANCE
from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.errors import NotCertified
from formulations.kernels.products import KernelMatrix
from formulations.solving.kernel.examples import Examples
from formulations.solving.kernel.faces import Faces
from formulations.solving.kernel.low_rank import Operator
from formulations.solving.kernel.newton import MAX_STEPS, Newton, is_balanced

# The violation aimed for: below what counts as slack, and near rounding if products are cheap.
ACCURATE, EXACT = 5e-10, 1e-13
# The certificate covers w if the free rows add at most this share of ‖w‖² to the gap.
COVERED = 3e-9
# It is at least this many times the rounding error of a score.
NOISE_MARGIN = 3.0
# A violation that has stopped falling is left to the certificate once it is below this size, or
# within this factor of the aim: the estimate of rounding error can be that far off.
STALLED, STALLED_GOALS = 1e-8, 100
# With this much rounding error in the scores, no answer near the present one can be certified.
SWAMPED = 10 * TOLERANCE
# A *width* is ridge × the largest α: how much of the hinge is smoothed, in units of the margin.
# The model is solved down to this width, with the ridge falling by this factor a round.
MODEL_WIDTH, MODEL_FALL = 0.1, 4.0
# The first width spans the classes, 2, and the first ridge is at least this share of K's diagonal.
FIRST_RIDGE = 0.1
# A ridge below this share of the diagonal that the model leaves out changes little.
MINOR = 0.4
# On the true kernel the ridge falls by the first factor, or the second if no row changed side.
FALL, LEAP = 10.0, 300.0
# While rows change side, the width stays above this share of the violation.
WIDTH_PER_VIOLATION = 0.1
# The ridge is at least this share of K's diagonal, below which it is lost in rounding.
LEAST_RIDGE = 1e-14
# A round ends when this share of the free rows change side. The share shrinks each round.
UNSETTLED, TIGHTENING = 0.2, 0.6
# Products and linear solves may be wrong by these shares of the width.
PRODUCT_ERROR, SOLVE_ERROR = 0.01, 0.3
# Once the violation is within the first factor of float32's accumulated error, scores are computed
# afresh for the rows that are within the second factor of it from the margin.
DRIFT_MARGIN, DRIFT_REACH = 3.0, 300.0
# An earlier answer is a better start than the model's if the costs are within this factor.
NEAR = 3.0
# Its first width is this share of the logarithm of that factor.
WARM_WIDTH = 0.03
# Each round that fails takes the square root of the leap. Below this, the method gives up.
LEAST_LEAP = 1.5
# On a large problem, the digits beyond `STALLED` are worth this many Newton steps a round.
POLISHING_STEPS = 10
# Up to this many rows, K serves as its own model.
OWN_MODEL = 200
MAX_ROUNDS = 50


class Decomposition:
    """Maximises y·a - ½aᵀKa over a = αy, inside the box and with Σa = 0.

    With residual = y - Ka, a is optimal when no row that can rise has a larger residual than a row
    that can fall. The excess is the *violation*; it is in units of the margin.

    After `at_cost`, ``scores`` is Ka, computed afresh in float64 by ``fresh``.
    ``start`` is α at another cost.
    """

    def __init__(
        self, K: KernelMatrix, data: Examples, fresh: Operator, job: Job, start: Array | None = None
    ) -> None:
        self.fresh = fresh
        self.K, self.data, self.job, self.faces = K, data, job, Faces(K, job)
        # A constant changes nothing while Σa = 0, and this one keeps the digits of tiny scores.
        self.target = data.y - data.majority
        self.a = np.zeros(data.n) if start is None else start * data.y
        self.scores, self.violation = K.times(self.a), np.inf
        self._intercept: tuple[Array | None, float] = None, 0.0
        self._least_ridge = LEAST_RIDGE * np.maximum(K.diagonal, np.median(K.diagonal) or 1.0)
        self.cost = 0.0 if start is None else data.least_cost(start)

    @property
    def alpha(self) -> Array:
        return np.abs(self.a)

    @property
    def intercept(self) -> float:
        """The best b for the scores, less the sign of the larger class."""
        if self._intercept[0] is not self.scores:
            self._intercept = self.scores, self.data.best_intercept(self.scores, self.data.majority)
        return self._intercept[1]

    @property
    def decisions(self) -> Array:
        return self.scores + (self.data.majority + self.intercept)

    @property
    def capped(self) -> Array:
        """Which rows have the largest α that the cost allows. Only they can have slack."""
        return self.alpha >= self.cost * self.data.weights * (1 - EXACT)

    def at_cost(self, cost: float) -> None:
        """Solve at this cost, or raise `NotCertified`."""
        caps = cost * self.data.weights * self.data.y
        self.box = np.minimum(caps, 0), np.maximum(caps, 0)
        self.needed = np.inf
        near = self.cost / NEAR <= cost <= self.cost * NEAR
        try:
            self._converge(*(self._from_last(cost) if near else self._from_model(cost)))
        except np.linalg.LinAlgError as error:
            raise NotCertified(str(error)) from None
        self.cost = cost

    def _from_last(self, cost: float) -> tuple[Newton, float]:
        """A start with the last answer's sides, and a ridge to suit the change of cost."""
        ratio = cost / self.cost if self.capped.any() or cost < self.cost else 1.0
        a = np.where(self.capped, self.box[0] + self.box[1], ratio * self.a)
        newton = Newton(self.faces, self.box, a, self.target - ratio * self.scores, self.job)
        return newton, WARM_WIDTH * abs(np.log(ratio)) / self._size(a)

    def _from_model(self, cost: float) -> tuple[Newton, float]:
        """A start from the low-rank model, whose hinge is smoothed less and less."""
        zero = np.zeros(self.data.n)
        model = None if self.data.n <= OWN_MODEL else self.faces.model
        missed = zero if model is None else model.rest
        newton = Newton(model or self.faces, self.box, zero, self.target, self.job)
        newton.side = newton.pinned.astype(int)
        rest = float(np.median(missed))
        spanning = 2 / self._size(self.box[1] - self.box[0])
        ridge = max(spanning, FIRST_RIDGE * np.median(self.K.diagonal))
        for _ in range(MAX_ROUNDS):
            self.job.step("first guess")
            newton.run(zero, self._floored(ridge) + missed, UNSETTLED, 0.0)
            size = self._size(newton.a)
            if ridge * size < MODEL_WIDTH or ridge < MINOR * rest:
                break
            ridge /= MODEL_FALL
        newton.system, newton.a = self.faces, np.clip(newton.a, *self.box)
        self.faces.allowed = PRODUCT_ERROR * MODEL_WIDTH
        newton.residual = self.target - self.faces.times(newton.a)
        return newton, max(MODEL_WIDTH / size, MINOR * rest)

    def _converge(self, newton: Newton, ridge: float) -> None:
        """Proximal point rounds: each is centred on the last, so the ridge leaves no bias."""
        faces, centre, violation = self.faces, newton.a, 1.0
        last = checked = np.inf
        leap = LEAP
        for count in range(MAX_ROUNDS):
            self.job.step(f"violation {violation:.0e}")
            size, goal = self._size(centre), self._goal(centre, self.target - newton.residual)
            width = min(violation, ridge * size)
            faces.allowed = PRODUCT_ERROR * max(width, goal)
            faces.goal = SOLVE_ERROR * max(width, violation / LEAP, goal)
            share = UNSETTLED * TIGHTENING**count
            stalled = STALLED * min(np.ptp(self.target - newton.residual), 1)
            polishing = violation < stalled and not self.K.is_stored
            steps = POLISHING_STEPS if polishing else MAX_STEPS
            changes = newton.run(centre, self._floored(ridge), share, SOLVE_ERROR * goal, steps)
            if changes is None:
                if polishing or leap < LEAST_LEAP:
                    break
                ridge, leap = FALL * max(ridge, self._floored(0).min()), leap**0.5
                continue
            centre, violation = np.clip(newton.a, *self.box), self._violation(newton)
            if violation < DRIFT_MARGIN * faces.drift:
                violation = self._refresh_margin(newton)
            enough = max(stalled, STALLED_GOALS * goal)
            if violation <= goal or last / 2 < violation < enough:
                violation = self._refresh(newton, centre)
                is_done = violation <= goal or checked / 2 < violation < enough
                if is_done and is_balanced(self.a) and self._is_covered(newton):
                    return
                checked = violation
            last = violation
            if changes:
                ridge = max(ridge / FALL, min(ridge, WIDTH_PER_VIOLATION * violation / size))
            else:
                ridge /= leap
        if (violation := self._refresh(newton, centre)) > TOLERANCE:
            raise NotCertified(f"The decomposition stopped at a violation of {violation:.1e}.")

    def _refresh(self, newton: Newton, a: Array) -> float:
        """Adopt a, with scores that are free of accumulated error, and give its violation."""
        free = (self.box[0] < a) & (a < self.box[1])
        if is_balanced(a) and free.any():  # The certificate multiplies what is left of Σa by b.
            a = np.clip(a - free * (a.sum() / np.count_nonzero(free)), *self.box)
        self.a, self.scores, self.faces.drift = a, self.fresh(a), 0.0
        newton.a, newton.residual = a, self.target - self.scores
        self.violation = self._violation(newton)
        return self.violation

    def _refresh_margin(self, newton: Newton) -> float:
        """Remove the accumulated error from the rows near the margin, and give the violation."""
        near = np.abs(newton.residual - newton.b) < DRIFT_REACH * self.faces.drift
        rows, self.faces.drift = np.flatnonzero(near | (newton.side == 0)), 0.0
        newton.residual[rows] = self.target[rows] - self.K.times(newton.a, rows)
        return self._violation(newton)

    def _violation(self, newton: Newton) -> float:
        """The violation, or the most that a row's score owes to its being outside the box."""
        a, residual, (lower, upper) = newton.a, newton.residual, self.box
        overshoot = np.max(self.K.diagonal * np.abs(a - np.clip(a, lower, upper)))
        top = residual[a < upper].max(initial=-np.inf)
        return max(top - residual[a > lower].min(initial=np.inf), overshoot, 0.0)

    def _goal(self, a: Array, scores: Array) -> float:
        """The violation to aim for: less if all scores are small, but not below their rounding."""
        lengths = np.sqrt(np.abs(self.K.diagonal))  # Each K(x, z) is at most ‖x‖·‖z‖.
        worst = np.max(lengths / np.maximum(np.abs(scores), 1))
        noise = float(np.finfo(float).eps * worst * np.linalg.norm(a * lengths))
        if noise > SWAMPED:
            raise NotCertified("At so high a cost, rounding in the kernel swamps the margin.")
        terms = self.K.size_of_terms(a) + np.median(np.abs(scores))
        noise = max(noise, np.finfo(float).eps * terms)
        aim = EXACT if self.K.is_stored else ACCURATE
        return max(min(aim * min(np.ptp(scores), 1), self.needed), NOISE_MARGIN * noise)

    def _is_covered(self, newton: Newton) -> bool:
        """Whether Σα·|1 - y·f| over the free rows is small enough beside ‖w‖² to certify w.

        If it is not, the violation that would do becomes the aim.
        """
        free = (self.box[0] < self.a) & (self.a < self.box[1])
        if self.needed < np.inf or not free.any():
            return True
        gap = np.abs(self.a[free]) @ np.abs(newton.residual[free] - self.intercept)
        allowed = COVERED * abs(self.a @ self.scores)
        if gap > allowed:
            self.needed = self.violation * allowed / gap / 2
        return bool(gap <= allowed)

    def _size(self, a: Array) -> float:
        """The largest α, for a row of typical weight."""
        live = self.data.weights > 0
        inside = np.minimum(np.abs(a), self.box[1] - self.box[0])[live] / self.data.weights[live]
        return float(inside.max() * self.data.weights[live].mean()) or 1.0

    def _floored(self, ridge: float) -> Array:
        return np.maximum(ridge, self._least_ridge)

"""The dual of an unedited program, solved a block of rows at a time without the n x n matrix."""

from typing import Any

import numpy as np

from formulations.data import Data
from formulations.errors import NotCertified
from formulations.inputs import Array
from formulations.limits import Job
from formulations.numerics.blocks import newton, pairwise
from formulations.numerics.gram import KernelMatrix
from formulations.threads import single_threaded_blas

BLOCK = 256
ROUGH = 1e-2
LOG = False
MAX_FINISHES = 30
DOUBLE_ROWS, SINGLE_ROWS = 4000, 15000


class Decomposition:
    """Maximises y·a - ½aᵀKa over a = αy, inside the box and with Σa = 0.

    With residual = y - Ka, a is optimal when no row that can rise has a larger residual than a row
    that can fall. The excess is the *violation*; it is in units of the margin.
    """

    def __init__(self, K: KernelMatrix, data: Data, job: Job, alpha: Array | None = None) -> None:
        self.K, self.data, self.job = K, data, job
        # A constant changes nothing while Σa = 0, and this one keeps the digits of tiny scores.
        self.target = data.y - data.majority
        self.a = np.zeros(data.n) if alpha is None else alpha * data.y
        self.residual = self.target - K.times(self.a)
        self.cost = 0.0

    @property
    def alpha(self) -> Array:
        return np.abs(self.a)

    def extremes(self, rows: Any = slice(None)) -> tuple[Array, Array]:
        a, residual = self.a[rows], self.residual[rows]
        return np.where(a < self.upper[rows], residual, -np.inf), np.where(
            a > self.lower[rows], residual, np.inf
        )

    def at_cost(self, cost: float) -> None:
        caps = cost * self.data.weights * self.data.y
        self.lower, self.upper = np.minimum(caps, 0), np.maximum(caps, 0)
        live = caps != 0
        needed = np.max(self.a[live] / caps[live])  # Scale an earlier answer to the new box.
        if needed > 1 or (needed > 0 and np.isclose(needed * cost, self.cost)):
            self.a = np.clip(self.a / needed, self.lower, self.upper)
            self.residual = self.target - self.K.times(self.a)
        self.cost = cost
        import time

        t = time.time()
        with single_threaded_blas():
            self._descend()
        if LOG:
            print("descend", time.time() - t)
        self.residual = self.target - self.K.times(self.a)
        if LOG:
            print("exact", time.time() - t)
        for _ in range(MAX_FINISHES):
            if self._finish():
                return
            if LOG:
                print("finish", time.time() - t, newton.stats)
        raise NotCertified("The decomposition did not converge.")

    def _move(self, block: Array, step: Array, rows: Any, dtype: Any) -> None:
        a, lower, upper = self.a[block], self.lower[block], self.upper[block]
        self.a[block] = np.where(
            step <= lower - a, lower, np.where(step >= upper - a, upper, a + step)
        )
        change = np.zeros(self.data.n)
        change[block] = self.a[block] - a
        self.residual[rows] -= self.K.times(change, rows, dtype)

    def _descend(self) -> None:
        rows = np.arange(self.data.n)
        touched = 0
        for count in range(self.data.n // 50):
            rising, falling = self.extremes(rows)
            top, bottom = rising.max(), falling.min()
            violation = top - bottom
            self.job.step(f"violation {violation:.0e}")
            free = np.count_nonzero(rising == falling)
            if LOG > 1 and count % 10 == 0:
                print(count, len(rows), violation, free, np.count_nonzero(self.a))
            if violation <= ROUGH:
                break
            if count % 4 == 3:
                keep = (rising > bottom - 0.1 * violation) | (falling < top + 0.1 * violation)
                rows, rising, falling = rows[keep], rising[keep], falling[keep]
            block = rows
            if len(rows) > BLOCK:
                half = BLOCK // 2
                block = rows[
                    np.union1d(
                        np.argpartition(-rising, half)[:half], np.argpartition(falling, half)[:half]
                    )
                ]
            a = self.a[block]
            K = self.K.block(block, block, np.float32)
            step = pairwise(
                K,
                self.residual[block] - (top + bottom) / 2,
                self.lower[block] - a,
                self.upper[block] - a,
                0.1 * violation,
            )
            self._move(block, step, rows, np.float32)
        if LOG:
            print("blocks", count, "free", free, "sv", np.count_nonzero(self.a))

    def _finish(self) -> bool:
        rising, falling = self.extremes()
        top, bottom = rising.max(), falling.min()
        violation = top - bottom
        if violation <= 1e-9:
            return True
        free = rising == falling
        level = np.median(self.residual[free]) if free.any() else (top + bottom) / 2
        urgency = np.maximum(rising - level, level - falling)
        urgency[free] = np.inf
        size = min(np.count_nonzero(urgency > -3 * violation), int(1.3 * free.sum()) + 200)
        block = np.argpartition(-urgency, size - 1)[:size]
        K = self.K.block(block, block, np.float64 if size <= DOUBLE_ROWS else np.float32)
        a = self.a[block]
        if LOG:
            print(
                "  violation",
                violation,
                "free",
                free.sum(),
                "size",
                size,
                "violators",
                (urgency > 0).sum() - free.sum(),
            )
        tolerance = 1e-10 if size <= DOUBLE_ROWS else max(1e-10, violation * 1e-5)
        step = newton(
            K,
            self.residual[block] - level,
            self.lower[block] - a,
            self.upper[block] - a,
            tolerance,
            min(violation, 0.1) / self.cost * RIDGE,
            self.job,
        )
        self._move(block, step, slice(None), np.float64)
        return False


RIDGE = 0.1

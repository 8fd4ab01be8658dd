"""A low-rank model of a kernel matrix: the first guess at the dual, and the preconditioner."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from formulations.core.inputs import Array
from formulations.core.threads import thread_map
from formulations.kernels.products import KernelMatrix, strips

# The model spans K(·, z) for at most this many rows z, and holds at most this many entries.
RANK, MAX_ENTRIES = 320, 2**25
# Directions in which K is this much smaller than a typical diagonal entry are left out.
NEGLIGIBLE = 1e-8
# A model that misses this share of the diagonal is kept in float32, which is twice as quick.
# Every row is then taken to miss as much, so that rounding stays far below the ridge.
COARSE = 0.02
# Products with the factor are shared among threads in parts of this many rows.
PART = 512
# If rounding makes a matrix indefinite, its diagonal is raised by these shares in turn.
JITTERS = (0.0, 1e-12, 1e-9, 1e-6, 1e-3)

Operator = Callable[[Array], Array]
Solver = Callable[[Array, float], tuple[Array, float]]


def inverse_of(matrix: Array) -> Operator:
    """v ↦ matrix⁻¹v for a positive definite matrix, by Cholesky."""
    diagonal = matrix.diagonal().copy()
    for jitter in JITTERS:
        np.fill_diagonal(matrix, diagonal * (1 + jitter))
        factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False)
        if not failed:
            return lambda v: blas.dtrsv(factor, blas.dtrsv(factor, v, lower=1), lower=1, trans=1)
    raise np.linalg.LinAlgError("The kernel matrix is not positive semidefinite.")


def bordered(inverse: Operator, size: int) -> Solver:
    """(wanted, total) ↦ the x and b with Mx + b = wanted and Σx = total, given M's inverse."""
    response = inverse(np.ones(size))

    def solve(wanted: Array, total: float) -> tuple[Array, float]:
        x = inverse(wanted)
        b = (x.sum() - total) / response.sum()
        return x - b * response, b

    return solve


class LowRank:
    """K ≈ LLᵀ + diag(rest), by Nyström's method on a fixed sample of rows.

    As a `System` it is LLᵀ alone; callers add ``rest`` to their ridge.
    """

    def __init__(self, K: KernelMatrix) -> None:
        n = len(K.diagonal)
        sample = np.random.default_rng(0).permutation(n)[: min(RANK, 1 + MAX_ENTRIES // n)]
        least = NEGLIGIBLE * np.median(K.diagonal)
        packed, order, rank, _ = lapack.dpstrf(K.block(sample, sample), lower=True, tol=least)
        self.L = np.zeros((n, 1))
        if rank:
            whitening = lapack.dtrtri(np.tril(packed[:rank, :rank]), lower=True)[0].T
            self.L = K.block(np.arange(n), sample[order[:rank] - 1])
            parts = [self.L[part] for part in strips(0, n, PART)]
            thread_map(lambda part: np.copyto(part, part @ whitening), parts)
        self.rest = np.maximum(K.diagonal - np.einsum("ij,ij->i", self.L, self.L), 0)
        if np.median(self.rest) > COARSE * np.median(K.diagonal):
            self.L = self.L.astype(np.float32)
            self.rest = np.maximum(self.rest, COARSE * K.diagonal)

    def times(self, change: Array) -> Array:
        used, change = np.flatnonzero(change), change.astype(self.L.dtype)
        few = 4 * len(used) < len(change)
        return self.L @ (change[used] @ self.L[used] if few else change @ self.L)

    def solver(self, free: Array, ridge: Array) -> Solver:
        """Woodbury's identity: with S = L/√ridge, (I + SSᵀ)⁻¹ = I - S(I + SᵀS)⁻¹Sᵀ."""
        dtype, rank = self.L.dtype, self.L.shape[1]
        scale, S = ridge**-0.5, np.empty((len(free), rank), dtype)

        def square(part: slice) -> Array:
            np.multiply(self.L[free[part]], scale[part, None].astype(dtype), out=S[part])
            return S[part].T @ S[part]

        inner = inverse_of(sum(thread_map(square, strips(0, len(free), PART)), np.eye(rank)))

        def inverse(v: Array) -> Array:
            return scale * (scale * v - S @ inner((scale * v).astype(dtype) @ S).astype(dtype))

        return bordered(inverse, len(free))

    def solve(self, free: Array, ridge: Array, wanted: Array, total: float) -> tuple[Array, float]:
        return self.solver(free, ridge)(wanted, total)

"""A low-rank model of a kernel matrix: the first guess at the dual, and the preconditioner."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from formulations.core.inputs import Array, Matrix, dense
from formulations.core.threads import thread_map
from formulations.kernels.functions import Linear, squared_norms
from formulations.kernels.products import KernelMatrix, strips
from formulations.kernels.tiles import DENSE_SHARE
from formulations.solving.kernel.matrix import Matrices
from formulations.solving.kernel.systems import Operator, bordered, inverse_of

# The model spans K(·, z) for at most this many rows z.
RANK = 320
# On n rows, it takes no more than this many times √n.
RANK_PER_ROOT = 4
# Its factor has at most this many entries, which take 0.27 GB.
MAX_ENTRIES = 2**25
# Directions in which K is this much smaller than a typical diagonal entry are left out.
NEGLIGIBLE = 1e-11
# A model that misses this share of the diagonal is kept in float32, which is twice as quick.
# Every row is then taken to miss as much, so that rounding stays far below the ridge.
COARSE = 0.02
# So are the last ones, while they hold under this share of what the model misses.
TRIM = 0.02
# Products with the factor are shared among threads in parts of this many rows.
PART = 1024


def own_rank(K: Matrices) -> float:
    """The number of columns if the kernel is linear, for those are then an exact model."""
    return K.A.shape[1] if isinstance(K, KernelMatrix) and type(K.kernel) is Linear else np.inf


def is_sparse_and_wide(K: Matrices) -> bool:
    """Whether the kernel is linear on a table such as word counts, where products cost little."""
    if not (isinstance(K, KernelMatrix) and RANK < own_rank(K) < np.inf and sp.issparse(K.A)):
        return False
    return K.whole is None and K.A.size < DENSE_SHARE * K.A.shape[0] * K.A.shape[1]


@dataclass(frozen=True, eq=False)
class LowRank:
    """K ≈ LLᵀ + diag(rest), for one problem."""

    L: Matrix
    rest: Array
    diagonal: Array

    @classmethod
    def of(cls, K: Matrices, points: Array) -> LowRank:
        """The model of K on these points by Nyström's method, from a fixed sample of them."""
        n, diagonal = len(points), K.diagonal[points]
        if isinstance(K, KernelMatrix) and own_rank(K) <= RANK:
            return cls(K.A[points], np.zeros(n), diagonal[None])
        if isinstance(K, KernelMatrix) and is_sparse_and_wide(K):
            return HeaviestColumns.of_table(K.A[points], diagonal)
        typical = np.median(diagonal)
        count = min(RANK, int(RANK_PER_ROOT * n**0.5), 1 + MAX_ENTRIES // n)
        sample = points[np.random.default_rng(0).permutation(n)[:count]]
        corner = K.block(sample, sample)
        packed, order, rank, _ = lapack.dpstrf(corner, lower=True, tol=NEGLIGIBLE * typical)
        if not rank:
            return cls(np.zeros((n, 1)), diagonal, diagonal[None])
        whitening = lapack.dtrtri(np.tril(packed[:rank, :rank]), lower=True)[0].T
        basis = sample[order[:rank] - 1]
        probe = points[:: 1 + n // count]
        squares = (K.block(probe, basis) @ whitening) ** 2
        missed = K.diagonal[probe] - squares.sum(axis=1)
        # The last directions go if together they hold little beside what the model misses anyway.
        from_the_end = np.median(np.cumsum(squares[:, ::-1], axis=1), axis=0)
        rank = max(1, int(np.count_nonzero(from_the_end >= TRIM * np.median(missed))))
        basis, whitening = basis[:rank], whitening[:rank, :rank]
        is_coarse = np.median(missed) > COARSE * typical
        dtype = np.float32 if is_coarse else np.float64
        L = K.block(points, basis, dtype).astype(dtype, copy=False)
        whitening = whitening.astype(dtype)
        thread_map(lambda part: np.copyto(L[part], L[part] @ whitening), strips(0, n, PART))
        rest = diagonal - squared_norms(L)
        return cls(L, np.maximum(rest, COARSE * diagonal * is_coarse), diagonal[None])

    @cached_property
    def is_exact(self) -> bool:
        return not self.rest.any()

    def among(self, rows: Array) -> LowRank:
        return type(self)(self.L[rows], self.rest[rows], self.diagonal[:, rows])

    def times(self, change: Array) -> Array:
        used, x = np.flatnonzero(change), change[0].astype(self.L.dtype)
        few = 4 * len(used) < len(x)
        return self.L @ (x[used] @ self.L[used] if few else x @ self.L) + self.rest * change

    def inverse(self, rows: Array, ridge: Array) -> Operator:
        """(LLᵀ + ridge)⁻¹ on some rows, by Woodbury: (I + SSᵀ)⁻¹ = I - S(I + SᵀS)⁻¹Sᵀ."""
        dtype, rank = self.L.dtype, self.L.shape[1]
        scale, S = ridge**-0.5, np.empty((len(rows), rank), dtype)

        def square(part: slice) -> Array:
            np.multiply(dense(self.L[rows[part]]), scale[part, None].astype(dtype), out=S[part])
            return S[part].T @ S[part]

        inner = inverse_of(sum(thread_map(square, strips(0, len(rows), PART)), np.eye(rank)))

        def inverse(v: Array) -> Array:
            weights = inner(np.array([u @ S for u in (scale * v).astype(dtype)])).astype(dtype)
            return scale * (scale * v - [S @ u for u in weights])

        return inverse

    def solve(
        self, free: Array, ridge: Array, wanted: Array, pushes: Array, give: Array, lack: Array
    ) -> tuple[Array, Array]:
        rows, solved = np.flatnonzero(free), np.zeros((1, 1 + pushes.shape[1], free.shape[1]))
        inverse = self.inverse(rows, ridge[0, rows] + self.rest[rows])
        solved[0][:, rows] = inverse(np.r_[wanted[:, rows], pushes[0][:, rows]])
        return bordered(solved, pushes, give, lack)


class HeaviestColumns(LowRank):
    """The model of a sparse table, in which L is its largest columns and stays sparse.

    Two rows seldom share one of the other columns, so those add little but a diagonal.
    """

    @classmethod
    def of_table(cls, X: sp.csr_array, diagonal: Array) -> LowRank:
        sizes = np.bincount(X.indices, X.data**2, X.shape[1])
        L = X[:, np.argpartition(-sizes, RANK // 2)[: RANK // 2]]
        return cls(L, np.maximum(diagonal - squared_norms(L), COARSE * diagonal), diagonal[None])

    def inverse(self, rows: Array, ridge: Array) -> Operator:
        scale, S = ridge**-0.5, sp.csr_array(self.L[rows])
        S.data *= scale.repeat(np.diff(S.indptr))
        turned = S.T
        inner = inverse_of(dense(turned @ S) + np.eye(S.shape[1]))

        def inverse(v: Array) -> Array:
            weights = inner(np.array([turned @ u for u in scale * v]))
            return scale * (scale * v - [S @ u for u in weights])

        return inverse

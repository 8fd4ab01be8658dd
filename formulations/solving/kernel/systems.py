"""The linear algebra of a Newton step, and its plainest form: matrices that are stored whole."""

from collections.abc import Callable
from copy import copy
from itertools import compress
from typing import Protocol, Self

import numpy as np
from scipy.linalg import blas, lapack

from formulations.core.inputs import Array, dense
from formulations.derive.box import weighted
from formulations.kernels.products import KernelMatrix
from formulations.solving.kernel.matrix import Matrices

# Up to this size, a batch of matrices is gathered and solved in one call, free rows or not.
TINY = 32
# If rounding makes a matrix indefinite, its diagonal is raised by these shares in turn.
JITTERS = (1e-12, 1e-9, 1e-6, 1e-3, 0.0)

Operator = Callable[[Array], Array]


class System(Protocol):
    """The kernel matrices of a batch of problems, or models of them."""

    @property
    def diagonal(self) -> Array:
        """The diagonal of each matrix."""

    def times(self, change: Array) -> Array:
        """K @ change in each problem."""

    def solve(
        self, free: Array, ridge: Array, wanted: Array, pushes: Array, give: Array, lack: Array
    ) -> tuple[Array, Array]:
        """The x and s of a Newton step, where x is zero but on the rows marked ``free``.

        On those rows (K + ridge)x + Eᵀs = wanted, and Ex - give·s = lack.
        """


def bordered(solved: Array, pushes: Array, give: Array, lack: Array) -> tuple[Array, Array]:
    """A step's x and s, from (K + ridge)⁻¹ times ``wanted`` and then times each row of E."""
    products = pushes @ solved.swapaxes(1, 2)
    right, schur = products[..., 0] - lack, products[..., 1:]
    if give.shape[1] == 1:
        s = right / (schur[..., 0] + give)
    else:
        schur = schur + give[..., None] * np.eye(give.shape[1])
        s = np.linalg.solve(schur, right[..., None])[..., 0]
    return solved[:, 0] - weighted(s, solved[:, 1:]), s


def cholesky(matrix: Array) -> Array:
    """The lower factor of a positive definite matrix, with anything above its diagonal."""
    for jitter in JITTERS:
        factor, failed = lapack.dpotrf(matrix.T, 1, 0)
        if not failed:
            return factor
        np.fill_diagonal(matrix, matrix.diagonal() * (1 + jitter))
    raise np.linalg.LinAlgError("The kernel matrix is not positive semidefinite.")


def inverse_of(matrix: Array) -> Operator:
    """v ↦ matrix⁻¹v for a positive definite matrix. It acts on each row of v."""
    L = cholesky(matrix)
    return lambda v: np.array(
        [blas.dtrsv(L, blas.dtrsv(L, u, lower=1), lower=1, trans=1) for u in v]
    )


class Stored:
    """K on the first ``sizes`` points of each problem, whose other coefficients never move."""

    def __init__(self, K: Matrices, points: Array, sizes: Array) -> None:
        self.diagonal = np.abs(K.diagonal[points])
        self.matrices = [
            K.block(*[some[:size]] * 2) for some, size in zip(points, sizes, strict=True)
        ]

    def taken(self, problems: Array) -> Self:
        fewer = copy(self)
        fewer.diagonal = self.diagonal[problems]
        fewer.matrices = [*compress(self.matrices, problems)]
        return fewer

    def times(self, change: Array) -> Array:
        out = np.zeros(change.shape)
        for problem in np.flatnonzero(change.any(axis=1)):
            size = len(K := self.matrices[problem])
            np.dot(K, change[problem, :size], out[problem, :size])
        return out

    def solve(
        self, free: Array, ridge: Array, wanted: Array, pushes: Array, give: Array, lack: Array
    ) -> tuple[Array, Array]:
        # The free rows of all the problems are gathered at once, and each takes its own run.
        right = np.concatenate([wanted[:, None], pushes], axis=1).transpose(0, 2, 1)
        runs, ridges, rows = right[free], ridge[free], free.nonzero()[1]
        ends = np.cumsum(free.sum(axis=1)).tolist()
        for K, first, end in zip(self.matrices, [0, *ends], ends, strict=False):
            if first < end:
                matrix = K.take(rows[first:end], 0).take(rows[first:end], 1)
                matrix.ravel()[:: end - first + 1] += ridges[first:end]
                runs[first:end] = lapack.dpotrs(cholesky(matrix), runs[first:end], 1)[0]
        solved = np.zeros(right.shape)
        solved[free] = runs
        return bordered(solved.transpose(0, 2, 1), pushes, give, lack)


class Stacked:
    """K on a few points of each problem. All the problems are solved in one call."""

    def __init__(self, K: Matrices, points: Array) -> None:
        self.diagonal = np.abs(K.diagonal[points])
        if K.whole is None:
            self.matrices = np.stack([K.block(some, some) for some in points])
        else:
            self.matrices = K.whole.take(points[:, :, None] * len(K.whole) + points[:, None])

    def taken(self, problems: Array) -> Self:
        fewer = copy(self)
        fewer.matrices, fewer.diagonal = self.matrices[problems], self.diagonal[problems]
        return fewer

    def times(self, change: Array) -> Array:
        return (change[:, None] @ self.matrices)[:, 0]

    def solve(
        self, free: Array, ridge: Array, wanted: Array, pushes: Array, give: Array, lack: Array
    ) -> tuple[Array, Array]:
        # A row that is not free says only that its x is zero.
        matrices, diagonal = self.matrices * free[..., None], np.arange(free.shape[1])
        matrices[:, diagonal, diagonal] += np.where(free, ridge, 1)
        right = np.concatenate([wanted[:, None], pushes], axis=1) * free[:, None]
        solved = np.linalg.solve(matrices, right.swapaxes(1, 2)).swapaxes(1, 2) * free[:, None]
        return bordered(solved, pushes, give, lack)


class Narrow:
    """The linear kernel of a batch of problems with few columns, by Woodbury's identity."""

    def __init__(self, K: KernelMatrix, points: Array) -> None:
        self.diagonal = K.diagonal[points]
        self.tables = dense(K.A[points.ravel()]).reshape(*points.shape, -1)

    def taken(self, problems: Array) -> Self:
        fewer = copy(self)
        fewer.tables, fewer.diagonal = self.tables[problems], self.diagonal[problems]
        return fewer

    def times(self, change: Array) -> Array:
        return (self.tables @ (change[:, None] @ self.tables).mT)[..., 0]

    def solve(
        self, free: Array, ridge: Array, wanted: Array, pushes: Array, give: Array, lack: Array
    ) -> tuple[Array, Array]:
        X, weights = self.tables, (free / ridge)[:, None]
        right = np.concatenate([wanted[:, None], pushes], axis=1) * weights
        inner = np.eye(X.shape[2]) + (X * weights.mT).mT @ X
        solved = right - (X @ np.linalg.solve(inner, (right @ X).mT)).mT * weights
        return bordered(solved, pushes, give, lack)


def stored(K: Matrices, points: Array, sizes: Array) -> Stored | Stacked:
    """The quicker of the two ways to hold these matrices."""
    is_many_tiny = len(points) > points.shape[1] and points.shape[1] <= TINY
    return Stacked(K, points) if is_many_tiny else Stored(K, points, sizes)

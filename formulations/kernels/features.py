"""Coordinates φ in which a kernel is an inner product: K(x, x′) = φ(x)·φ(x′)."""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb, factorial, prod
from typing import TypeAlias

import numpy as np
import scipy.linalg

from formulations.core.inputs import LARGEST_VALUE, Array, Kernel, Matrix, dense
from formulations.core.limits import MAX_ENTRIES, require_room
from formulations.errors import NotConvex
from formulations.kernels.functions import Polynomial, is_mercer

# A Gram matrix computed in float32 is off by this share of its largest entry.
GRAM_ROUNDING = 1e-6
# A factor of K loses the small directions of badly scaled data, and monomials do not, so
# monomials serve up to this many even where the factor would be narrower.
MAX_MONOMIALS = 6000


def kernel_matrix(kernel: Kernel, A: Matrix, B: Matrix) -> Array:
    """``kernel(A, B)``, checked to be a finite matrix of the right shape."""
    with np.errstate(over="ignore"):
        K = np.asarray(dense(kernel(A, B)), dtype=np.float64)
    if K.shape != (expected := (A.shape[0], B.shape[0])):
        raise ValueError(
            f"The kernel must take two tables and return a matrix of shape {expected}, with one "
            f"entry for each pair of rows, but it returned shape {K.shape}."
        )
    if not np.isfinite(K).all():
        raise ValueError("The kernel gave NaN or infinity. Standardise X, or check the kernel.")
    return K


def gram(kernel: Kernel, X: Matrix) -> Array:
    """The whole matrix K of the rows of X, checked to be positive semidefinite."""
    require_room(X.shape[0] ** 2, f"The kernel matrix of {X.shape[0]:,} rows")
    K = kernel_matrix(kernel, X, X)
    if not is_mercer(kernel):
        _require_semidefinite(K)
    return (K + K.T) / 2


def _require_semidefinite(K: Array) -> None:
    rounding = GRAM_ROUNDING * (np.abs(K).max() or 1.0)
    if np.abs(K - K.T).max() > rounding:
        raise NotConvex("The kernel is not symmetric: K(x, x′) differs from K(x′, x).")
    try:
        np.linalg.cholesky(K + rounding * np.sqrt(len(K)) * np.eye(len(K)))
    except np.linalg.LinAlgError:
        raise NotConvex(
            "The kernel is not positive semidefinite on these rows: its matrix has the eigenvalue "
            f"{np.linalg.eigvalsh(K)[0]:.3g}, so it is no inner product and the dual is not "
            "concave. Use Linear, Polynomial with coef0 ≥ 0, Radial, or a sum or product of them."
        ) from None


def pivoted_cholesky(K: Array) -> tuple[Array, Array]:
    """L of the numerical rank of K with LLᵀ = K, and the pivots: L[pivots] is triangular."""
    packed, order, rank, _ = scipy.linalg.lapack.dpstrf(K, lower=True)
    L = np.empty((len(K), rank))
    L[order - 1] = np.tril(packed[:, :rank])
    return L, order[:rank] - 1


@dataclass(frozen=True, eq=False)
class Monomials:
    """The polynomial kernel's own coordinates, from the multinomial theorem."""

    kernel: Polynomial

    def __call__(self, X: Matrix) -> Array:
        base = np.sqrt(self.kernel.gamma) * dense(X).T
        if self.kernel.coef0:
            base = np.vstack([base, np.full(X.shape[0], np.sqrt(self.kernel.coef0))])
        degree = int(self.kernel.degree)
        terms = list(combinations_with_replacement(range(len(base)), degree))
        ways = [factorial(degree) / prod(map(factorial, Counter(term).values())) for term in terms]
        columns = np.sqrt(ways)[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            for factors in np.transpose(terms):
                columns = columns * base[factors]
        if not np.abs(columns).max() <= LARGEST_VALUE:
            raise ValueError("The polynomial kernel overflows on these values. Standardise X.")
        return np.ascontiguousarray(columns.T)


def monomial_count(kernel: Kernel | None, p: int) -> float:
    """How many coordinates `Monomials` has for p columns: infinity if it does not apply."""
    if type(kernel) is not Polynomial or not is_mercer(kernel):
        return np.inf
    return comb(p + bool(kernel.coef0) + int(kernel.degree) - 1, int(kernel.degree))


@dataclass(frozen=True, eq=False)
class Factor:
    """Orthonormal coordinates for the span of K(·, z) over some rows z, of which ``pivots`` suffice."""

    pivots: Array
    triangle: Array

    @classmethod
    def spanning(cls, kernel: Kernel, rows: Matrix) -> tuple["Factor", Array]:
        """The factor for these rows, and their coordinates."""
        L, pivots = pivoted_cholesky(gram(kernel, rows))
        return cls(pivots, L[pivots]), L

    def expand(self, w: Array) -> Array:
        """The coefficients a with φ(x)·w = Σ aₖ K(x, zₖ) over the pivots."""
        return scipy.linalg.solve_triangular(self.triangle, w, lower=True, trans="T")


FeatureMap: TypeAlias = Monomials | Factor


def few_monomials(kernel: Kernel, rows: Matrix) -> bool:
    """Whether the kernel's own coordinates serve better on these rows than a factor of K."""
    n, count = rows.shape[0], monomial_count(kernel, rows.shape[1])
    return count <= max(n, min(MAX_MONOMIALS, MAX_ENTRIES / n)) and count * n <= 4 * MAX_ENTRIES


def coordinates(kernel: Kernel, rows: Matrix) -> tuple[FeatureMap, Array]:
    """A map φ for a nonlinear kernel, and φ of these rows."""
    if isinstance(kernel, Polynomial) and few_monomials(kernel, rows):
        return Monomials(kernel), Monomials(kernel)(rows)
    return Factor.spanning(kernel, rows)

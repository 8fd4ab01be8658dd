"""Coordinates φ in which a kernel is an inner product: K(x, x′) = φ(x)·φ(x′)."""

from collections import Counter
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement
from math import comb, factorial, prod
from typing import TypeAlias

import numpy as np
import scipy.linalg
from numpy.polynomial.polynomial import polyadd, polymul, polypow

from formulations.core.inputs import (
    GRAM_ROUNDING,
    LARGEST_VALUE,
    Array,
    Kernel,
    Matrix,
    dense,
    require_symmetric,
)
from formulations.core.limits import MAX_ENTRIES, require_room
from formulations.errors import NotConvex
from formulations.kernels.functions import (
    Combination,
    Linear,
    Polynomial,
    Product,
    Sum,
    is_mercer,
    kernel_matrix,
)

# A factor of K loses the small directions of badly scaled data, and monomials do not, so
# monomials serve up to this many even where the factor would be narrower.
MAX_MONOMIALS = 6000


def gram(kernel: Kernel, X: Matrix) -> Array:
    """The whole matrix K of the rows of X, checked to be positive semidefinite."""
    require_room(X.shape[0] ** 2, f"The kernel matrix of {X.shape[0]:,} rows")
    K = kernel_matrix(kernel, X, X)
    if not is_mercer(kernel):
        require_symmetric(K)
        _require_semidefinite(K)
    return (K + K.T) / 2


def _require_semidefinite(K: Array) -> None:
    raised = K.copy()
    raised.flat[:: len(K) + 1] += GRAM_ROUNDING * (max(K.max(), -K.min()) or 1) * len(K) ** 0.5
    _, failed = scipy.linalg.lapack.dpotrf(raised.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise NotConvex(
            "The kernel is not positive semidefinite on these rows: its matrix has the eigenvalue "
            f"{np.linalg.eigvalsh(K)[0]:.3g}, so it is no inner product and the dual is not "
            "concave. Use Linear, Polynomial with coef0 ≥ 0, Radial, Laplacian, or a sum or "
            "product of them."
        )


def pivoted_cholesky(K: Array) -> tuple[Array, Array]:
    """L of the numerical rank of K with LLᵀ = K, and the pivots: L[pivots] is triangular."""
    packed, order, rank, _ = scipy.linalg.lapack.dpstrf(K, lower=True)
    L = np.empty((len(K), rank))
    L[order - 1] = np.tril(packed[:, :rank])
    # Entries below the rounding of their row are dropped, so that a narrow kernel is sparse.
    L[L**2 < np.finfo(float).eps ** 2 * K.diagonal()[:, None]] = 0
    return L, order[:rank] - 1


def power_series(kernel: Kernel | None) -> Array | None:
    """The cₖ ≥ 0 with K(x, x′) = Σ cₖ (x·x′)ᵏ, if the kernel is known to be such a finite sum.

    They are in extended precision, since a power of gamma can leave the range of float64.
    """
    if type(kernel) is Linear:
        return np.array([0, 1], np.longdouble)
    if type(kernel) is Polynomial and is_mercer(kernel):
        return polypow(np.array([kernel.coef0, kernel.gamma], np.longdouble), int(kernel.degree))
    if not isinstance(kernel, Combination):
        return None
    constant = np.array([kernel.constant], np.longdouble)
    if isinstance(kernel, Product) and not kernel.constant:
        return constant
    known = [series for series in map(power_series, kernel.parts) if series is not None]
    if len(known) < len(kernel.parts):
        return None
    return reduce(polyadd if isinstance(kernel, Sum) else polymul, known, constant)


def _degrees(series: Array) -> list[int]:
    return np.flatnonzero(series).tolist() or [0]


@dataclass(frozen=True, eq=False)
class Monomials:
    """The coordinates of a kernel with this `power_series`, from the multinomial theorem."""

    series: Array

    def __call__(self, X: Matrix) -> Array:
        base = dense(X).T
        columns = np.vstack([self._of_degree(base, degree) for degree in _degrees(self.series)])
        if not np.abs(columns).max() <= LARGEST_VALUE:
            raise ValueError("The polynomial kernel overflows on these values. Standardise X.")
        return np.ascontiguousarray(columns.T)

    def _of_degree(self, base: Array, degree: int) -> Array:
        terms = list(combinations_with_replacement(range(len(base)), degree))
        ways = [factorial(degree) / prod(map(factorial, Counter(term).values())) for term in terms]
        with np.errstate(over="ignore", invalid="ignore"):
            sizes = np.sqrt(self.series[degree] * np.array(ways)).astype(float)
            columns = np.outer(sizes, np.ones(base.shape[1]))
            for factors in np.transpose(terms):
                columns *= base[factors]
        return columns


def monomial_count(kernel: Kernel | None, p: int) -> float:
    """How many coordinates `Monomials` has for p columns: infinity if it does not apply."""
    if (series := power_series(kernel)) is None:
        return np.inf
    return sum(comb(p + degree - 1, degree) for degree in _degrees(series))


@dataclass(frozen=True, eq=False)
class Factor:
    """Orthonormal coordinates for the span of K(·, z) over rows z, of which ``pivots`` suffice."""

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
    if isinstance(rows, np.ndarray) and count <= rows.shape[1] + 1:  # No larger than the rows.
        return True
    return count <= max(n, min(MAX_MONOMIALS, MAX_ENTRIES / n)) and count * n <= 4 * MAX_ENTRIES


def coordinates(kernel: Kernel, rows: Matrix) -> tuple[FeatureMap, Array]:
    """A map φ for a nonlinear kernel, and φ of these rows."""
    if (series := power_series(kernel)) is not None and few_monomials(kernel, rows):
        return Monomials(series), Monomials(series)(rows)
    return Factor.spanning(kernel, rows)

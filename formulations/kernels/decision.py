"""Fitted decision functions. With several classes, each gives one column for each class."""

from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array, Kernel, Matrix, dense, read_only
from formulations.core.lookup import Lookup
from formulations.kernels.features import Monomials
from formulations.kernels.products import KernelMatrix

# New rows are taken this many cells at a time, so that their coordinates stay small.
QUERY_CELLS = 2**22


def shifted(X: Matrix, centre: Array) -> Matrix:
    """``X - centre``. A sparse X fills in only the columns whose centre is not zero."""
    if not centre.any():
        return X
    if sp.issparse(X):
        return X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(centre[None])
    return X - centre


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """f(x) = level + (φ(x) - centre)·w, where φ is the identity if there are no ``features``."""

    w: Array
    level: Array
    centre: Array
    features: Monomials | None = None

    @property
    def b(self) -> Array:
        return self.level - self.centre @ self.w

    def __call__(self, X: Matrix) -> Array:
        if self.features is None:
            return self.level + shifted(X, self.centre) @ self.w
        step = max(1, QUERY_CELLS // len(self.w))
        parts = (self.features(X[first : first + step]) for first in range(0, X.shape[0], step))
        return self.level + np.concatenate([(part - self.centre) @ self.w for part in parts])

    def moved(self, shift: float, factor: float) -> Self:
        """(f + shift) × factor."""
        return replace(self, w=read_only(self.w * factor), level=(self.level + shift) * factor)


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = b + Σ coefficientsₖ K(x, pointsₖ). A matrix of coefficients may be sparse.

    A solved program also gives the ``positions`` of the points among its observations, which are
    followed by any rows that were passed to ``at``.
    """

    kernel: Kernel
    points: Matrix
    coefficients: Matrix
    b: Array
    positions: Array | None = None

    def __call__(self, X: Matrix) -> Array:
        if isinstance(self.kernel, Lookup):  # The rows of X are values of K already.
            return self.b + dense(X[:, self.points[:, 0]] @ self.coefficients)
        return self.b + KernelMatrix(self.kernel, X, self.points).times(self.coefficients)

    def moved(self, shift: float, factor: float) -> Self:
        """(f + shift) × factor."""
        coefficients = read_only(self.coefficients * factor)
        return replace(self, coefficients=coefficients, b=(self.b + shift) * factor)


Decision: TypeAlias = Hyperplane | Expansion

"""The book's kernels. Each takes two tables and returns K between their rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from formulations.core.inputs import Array, Kernel, Matrix, dense, read_number


@dataclass(frozen=True)
class Linear:
    """K(x, x′) = Σⱼ xⱼ x′ⱼ.

    Examples
    --------
    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    def __call__(self, A: Any, B: Any) -> Array:
        return dense(_table(A) @ _table(B).T)


@dataclass(frozen=True)
class Polynomial:
    """K(x, x′) = (coef0 + gamma Σⱼ xⱼ x′ⱼ) ^ degree.

    Examples
    --------
    >>> Polynomial(2)([[1, 2]], [[3, 4]])
    array([[144.]])
    """

    degree: int
    gamma: float = 1
    coef0: float = 1

    def __post_init__(self) -> None:
        if read_number(self.degree, "degree") % 1:
            raise ValueError(f"degree must be a whole number, but is {self.degree!r}.")
        read_number(self.gamma, "gamma")
        read_number(abs(self.coef0), "The size of coef0", zero=True)

    def __call__(self, A: Any, B: Any) -> Array:
        return (self.coef0 + self.gamma * Linear()(A, B)) ** int(self.degree)


@dataclass(frozen=True)
class Radial:
    """K(x, x′) = exp(-gamma Σⱼ (xⱼ - x′ⱼ)²).

    Examples
    --------
    >>> Radial(np.log(2))([[0, 0]], [[1, 1]]).round(6)
    array([[0.25]])
    """

    gamma: float

    def __post_init__(self) -> None:
        read_number(self.gamma, "gamma")

    def __call__(self, A: Any, B: Any) -> Array:
        return np.exp(-self.gamma * _squared_distances(_table(A), _table(B)))


def check_kernel(kernel: Any) -> Kernel | None:
    """The user's kernel, or None for the linear one, whose coordinates are the columns."""
    if not callable(kernel) or isinstance(kernel, type):
        raise TypeError(
            "kernel must be Linear(), Polynomial(degree), Radial(gamma) or a function of two "
            f"tables, but is {kernel!r}."
        )
    return None if type(kernel) is Linear else kernel


def is_mercer(kernel: Kernel) -> bool:
    """Whether the kernel is known to be positive semidefinite on any data."""
    return type(kernel) in (Linear, Radial) or (type(kernel) is Polynomial and kernel.coef0 >= 0)


def squared_norms(X: Matrix) -> Array:
    return X.multiply(X).sum(axis=1) if sp.issparse(X) else np.einsum("ij,ij->i", X, X)


def _table(A: Any) -> Matrix:
    return sp.csr_array(A, dtype=float) if sp.issparse(A) else np.atleast_2d(np.asarray(A, float))


def _squared_distances(A: Matrix, B: Matrix) -> Array:
    if not (sp.issparse(A) or sp.issparse(B)):
        return cdist(A, B, "sqeuclidean")
    A, B = sp.csr_array(A), sp.csr_array(B)
    sizes = squared_norms(A)[:, None] + squared_norms(B)
    squares = sizes - 2 * Linear()(A, B)
    # Where the expansion has cancelled six digits, take the differences themselves.
    rows, columns = np.nonzero(squares < 1e-6 * sizes)
    squares[rows, columns] = squared_norms(A[rows] - B[columns])
    return squares

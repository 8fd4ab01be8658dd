"""Kernels, and their sums and products. Each takes two tables and returns K between their rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from numbers import Real
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from formulations.core.inputs import Array, Kernel, Matrix, TableLike, dense, read_number
from formulations.core.lookup import Lookup

# For distances in the 1-norm, sparse tables are made dense this many columns at a time.
DENSE_COLUMNS = 256


class Combinable:
    """A kernel that adds to and multiplies with kernels, functions and numbers of zero or more.

    Examples
    --------
    >>> kernel = Radial(1) + Linear() * 2
    >>> kernel
    Radial(gamma=1) + 2 * Linear()
    >>> kernel([[1, 2]], [[1, 2]])
    array([[11.]])
    """

    # NumPy's numbers then leave the operation to the kernel.
    __array_ufunc__ = None

    def __call__(self, A: TableLike, B: TableLike) -> Array:
        raise NotImplementedError

    def __add__(self, other: Kernel | float) -> "Combinable":
        return Sum.joining(self, other)

    def __radd__(self, other: Kernel | float) -> "Combinable":
        return Sum.joining(other, self)

    def __mul__(self, other: Kernel | float) -> "Combinable":
        return Product.joining(self, other)

    def __rmul__(self, other: Kernel | float) -> "Combinable":
        return Product.joining(other, self)

    def __truediv__(self, divisor: float) -> "Combinable":
        return self * (1 / read_number(divisor, "The divisor of a kernel"))


@dataclass(frozen=True)
class Linear(Combinable):
    """K(x, x′) = Σⱼ xⱼ x′ⱼ.

    Examples
    --------
    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    def __call__(self, A: TableLike, B: TableLike) -> Array:
        return dense(_table(A) @ _table(B).T)


@dataclass(frozen=True)
class Polynomial(Combinable):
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

    def __call__(self, A: TableLike, B: TableLike) -> Array:
        return (self.coef0 + self.gamma * Linear()(A, B)) ** int(self.degree)


@dataclass(frozen=True)
class Radial(Combinable):
    """K(x, x′) = exp(-gamma Σⱼ (xⱼ - x′ⱼ)²).

    Examples
    --------
    >>> Radial(np.log(2))([[0, 0]], [[1, 1]]).round(6)
    array([[0.25]])
    """

    gamma: float

    def __post_init__(self) -> None:
        read_number(self.gamma, "gamma")

    def __call__(self, A: TableLike, B: TableLike) -> Array:
        return np.exp(-self.gamma * _squared_distances(_table(A), _table(B)))


@dataclass(frozen=True)
class Laplacian(Combinable):
    """K(x, x′) = exp(-gamma Σⱼ |xⱼ - x′ⱼ|).

    Examples
    --------
    >>> Laplacian(np.log(2))([[0, 0]], [[1, -2]]).round(6)
    array([[0.125]])
    """

    gamma: float

    def __post_init__(self) -> None:
        read_number(self.gamma, "gamma")

    def __call__(self, A: TableLike, B: TableLike) -> Array:
        return np.exp(-self.gamma * _manhattan_distances(_table(A), _table(B)))


class Precomputed(Lookup, Combinable):
    """Says that X is the n × n kernel matrix. A new row holds K between it and those n rows.

    Examples
    --------
    >>> import formulations as fm
    >>> x, new, K = [[0], [1], [3], [4]], [[1.9], [2.1]], Radial(0.1)
    >>> program = fm.svm(K(x, x), ["a", "a", "b", "b"], kernel=Precomputed(), cost=1)
    >>> program.solve().predict(K(new, x)).tolist()
    ['a', 'b']
    """


@dataclass(frozen=True, repr=False)
class Combination(Combinable):
    """Some kernels and a constant, joined entry by entry by one ``operation``."""

    parts: tuple[Kernel, ...]
    constant: float

    operation: ClassVar[np.ufunc]
    constant_name: ClassVar[str]

    @classmethod
    def joining(cls, *operands: Kernel | float) -> Combinable:
        """The operands as one flat combination, or as the only kernel if they leave it as it is."""
        parts: list[Kernel] = []
        constant = float(cls.operation.identity)
        for operand in operands:
            if isinstance(operand, Lookup):
                raise TypeError(
                    "Precomputed() cannot be combined or scaled, as X is then the kernel matrix. "
                    "Combine the matrices themselves, and pass the result as X."
                )
            if isinstance(operand, cls):
                parts += operand.parts
                operand = operand.constant
            if callable(operand) and not isinstance(operand, type):
                parts.append(operand)
            elif isinstance(operand, Real):
                number = read_number(operand, cls.constant_name, zero=True)
                constant = float(cls.operation(constant, number))
            else:
                raise TypeError(
                    "A kernel combines with a kernel such as Linear(), a function of two tables "
                    f"or a number, but not with {operand!r}."
                )
        if len(parts) == 1 and constant == cls.operation.identity:
            assert isinstance(parts[0], Combinable)
            return parts[0]
        return cls(tuple(parts), read_number(constant, cls.constant_name, zero=True))

    @property
    def constants(self) -> list[float]:
        """The constant, unless it changes nothing."""
        return [] if self.constant == self.operation.identity else [self.constant]

    def join(self, values: Iterable[Array]) -> Array:
        """The values of the combination, from those of its parts."""
        return reduce(self.operation, self.constants, reduce(self.operation, values))

    def __call__(self, A: TableLike, B: TableLike) -> Array:
        tables = _table(A), _table(B)
        return self.join(kernel_matrix(part, *tables) for part in self.parts)


class Sum(Combination):
    """K = K₁ + K₂ + … + constant."""

    operation = np.add
    constant_name = "A constant added to a kernel"

    def __repr__(self) -> str:
        return " + ".join(map(_shown, [*self.parts, *self.constants]))


class Product(Combination):
    """K = constant × K₁ × K₂ × …"""

    operation = np.multiply
    constant_name = "The factor of a kernel"

    def __repr__(self) -> str:
        factors = [*self.constants, *self.parts]
        return " * ".join(f"({f})" if isinstance(f, Sum) else _shown(f) for f in factors)


def _shown(operand: object) -> str:
    return getattr(operand, "__name__", None) or repr(operand).removesuffix(".0")


def check_kernel(kernel: object) -> Kernel | None:
    """The user's kernel, or None for the linear one, whose coordinates are the columns."""
    if not callable(kernel) or isinstance(kernel, type):
        raise TypeError(
            "kernel must be Linear(), Polynomial(degree), Radial(gamma), Laplacian(gamma), "
            f"Precomputed() or a function of two tables, but is {kernel!r}."
        )
    return None if type(kernel) is Linear else kernel


def is_mercer(kernel: Kernel) -> bool:
    """Whether the kernel is known to be positive semidefinite on any data."""
    if isinstance(kernel, Combination):
        return all(map(is_mercer, kernel.parts))
    if type(kernel) is Polynomial:
        return kernel.coef0 >= 0
    return type(kernel) in (Linear, Radial, Laplacian)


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


def squared_norms(X: Matrix) -> Array:
    return np.einsum("ij,ij->i", X, X) if isinstance(X, np.ndarray) else X.multiply(X).sum(axis=1)


def _table(A: TableLike) -> Matrix:
    return sp.csr_array(A, dtype=float) if sp.issparse(A) else np.atleast_2d(np.asarray(A, float))


def _manhattan_distances(A: Matrix, B: Matrix) -> Array:
    if not (sp.issparse(A) or sp.issparse(B)):
        return cdist(A, B, "cityblock")
    left, right = sp.csc_array(A), sp.csc_array(B)
    # In a column that is empty in either table, the distance is the size of the other's entry.
    is_lone = (np.diff(left.indptr) == 0) | (np.diff(right.indptr) == 0)
    distances = (abs(left) @ is_lone)[:, None] + abs(right) @ is_lone
    shared = np.flatnonzero(~is_lone)
    for columns in np.array_split(shared, 1 + len(shared) // DENSE_COLUMNS):
        blocks = (table[:, columns].toarray(order="C") for table in (left, right))
        distances += cdist(*blocks, "cityblock")
    return distances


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

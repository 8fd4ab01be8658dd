"""Tiles of a kernel matrix, each by one matrix product where the kernel allows it."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array, Kernel, Matrix, dense
from formulations.kernels.functions import (
    Combination,
    Linear,
    Polynomial,
    Radial,
    kernel_matrix,
    squared_norms,
)

# Expanding ‖x - z‖² into products loses γ‖x‖² units of rounding in the exponent. Up to this size
# of γ‖x‖², that is harmless in float64.
DOUBLE_REACH = 1e5
# Up to this size of γ‖x‖², the loss is harmless in float32, which only proposes.
SINGLE_REACH = 1e3
# exp is slow where it underflows, as is arithmetic on the result, so exponents stop here.
LEAST_EXPONENT = {np.dtype(np.float32): -50.0, np.dtype(np.float64): -230.0}
# Powers and combinations are lifted only if they are within this many digits of 1.
DOUBLE_DIGITS = 150
# They are taken in float32 only within this many digits of 1.
SINGLE_DIGITS = 20
# Rows beyond reach go through the kernel's own formula; all rows do, if more than this share are.
MOST_FAR = 0.05
# The centre of the rows is the median of about this many.
CENTRE_SAMPLE = 64
# A sparse table with this share of its cells filled is quicker to multiply as a dense one.
DENSE_SHARE = 0.1

Operands = tuple[Matrix, Matrix]


class Tiles:
    """K between some rows of A and some rows of B, as ``tile(left[rows], right[columns])``.

    For the built-in kernels, left and right are *lifted* rows, and a tile is their product followed
    by exp or a power: -γ‖x - z‖² = (2γx, -γ‖x‖², 1)·(z, 1, -γ‖z‖²). The lifted rows of a sum or
    product of kernels are those of its parts, side by side. Any other kernel is simply called.

    Attributes
    ----------
    far : array
        The rows of A whose tiles are inaccurate, and must come from the kernel's own formula.
    """

    def __init__(self, kernel: Kernel, A: Matrix, B: Matrix) -> None:
        self.kernel, self.A, self.B = kernel, A, B
        self.lifted: Operands | None = None
        self.far, self.reach, self.digits, self.has_single = np.arange(0), 0.0, 0.0, False
        if not (A.shape[0] and B.shape[0]):
            return
        if type(kernel) is Linear:
            self.lifted = A, B
        elif type(kernel) is Radial:
            self._lift_radial(kernel.gamma, *_alike(A, B))
        elif type(kernel) is Polynomial:
            self._lift_polynomial(kernel, *_alike(A, B))
        elif isinstance(kernel, Combination) and not (sp.issparse(A) or sp.issparse(B)):
            self._lift_combination(kernel)

    def _lift_radial(self, gamma: float, A: Matrix, B: Matrix) -> None:
        if not sp.issparse(B):
            middle = np.median(B[:: 1 + len(B) // CENTRE_SAMPLE], axis=0)
            A, B = [A - middle] * 2 if A is B else (A - middle, B - middle)
        a, b = gamma * squared_norms(A), gamma * squared_norms(B)
        far = np.flatnonzero(a > DOUBLE_REACH)
        if len(far) <= MOST_FAR * len(a):
            self.far, self.reach = far, max(a.max(), b.max())
            self.lifted = _beside(A, 2 * gamma, -a, 1), _beside(B, 1, 1, -b)
            self.has_single = self.reach < SINGLE_REACH

    def _lift_polynomial(self, kernel: Polynomial, A: Matrix, B: Matrix) -> None:
        left, right = _beside(A, kernel.gamma, kernel.coef0), _beside(B, 1, 1)
        largest = np.sqrt(squared_norms(left).max()) * np.sqrt(squared_norms(right).max())
        digits = kernel.degree * np.log10(largest + np.finfo(float).tiny)
        self.digits = abs(digits)
        if digits <= DOUBLE_DIGITS:
            self.lifted, self.has_single = (left, right), self.digits < SINGLE_DIGITS

    def _lift_combination(self, kernel: Combination) -> None:
        kernels = (Polynomial(1, coef0=0) if type(k) is Linear else k for k in kernel.parts)
        self._parts = parts = [Tiles(part, self.A, self.B) for part in kernels]
        self.digits = abs(np.log10(kernel.constant or 1)) + sum(part.digits for part in parts)
        if self.digits <= DOUBLE_DIGITS and any(part.lifted for part in parts):
            self.far = np.unique(np.concatenate([part.far for part in parts]))
            lefts, rights = zip(*(part.operands() for part in parts), strict=True)
            self._ends = np.cumsum([left.shape[1] for left in lefts[:-1]], dtype=int)
            self.lifted = np.hstack(lefts), np.hstack(rights)
            self.has_single = self.digits < SINGLE_DIGITS and all(p.has_single for p in parts)

    @cached_property
    def _single(self) -> Operands:
        left, right = self.operands()
        return left.astype(np.float32), right.astype(np.float32)

    def operands(self, dtype: type = np.float64) -> Operands:
        """The left and the right table. They are in float32 if that is asked for and is safe."""
        if dtype is np.float32 and self.has_single:
            return self._single
        return self.lifted or (self.A, self.B)

    def tile(self, left: Matrix, right: Matrix) -> Array:
        kernel = self.kernel
        if self.lifted is None:
            return kernel_matrix(kernel, left, right)
        if isinstance(kernel, Combination):
            lefts, rights = np.hsplit(left, self._ends), np.hsplit(right, self._ends)
            return kernel.join(map(Tiles.tile, self._parts, lefts, rights))
        tile = _inner_products(left, right)
        if isinstance(kernel, Linear):
            return tile
        if isinstance(kernel, Polynomial):
            power = tile * tile if kernel.degree > 1 else tile
            for _ in range(int(kernel.degree) - 2):
                power *= tile
            return power
        if -4 * self.reach < (least := LEAST_EXPONENT[tile.dtype]) and tile.min(initial=0) < least:
            np.maximum(tile, least, out=tile)
        return np.exp(tile, out=tile)


def _alike(A: Matrix, B: Matrix) -> Operands:
    """Two tables, both dense or both sparse, whichever is quicker to multiply."""
    is_dense = all(table.size >= DENSE_SHARE * np.prod(table.shape) for table in (A, B))
    convert = dense if is_dense else sp.csr_array
    left = convert(A)
    return left, left if A is B else convert(B)


def _beside(X: Matrix, factor: float, *columns: Array | float) -> Matrix:
    """A multiple of a table, followed by more columns."""
    n, p = X.shape
    more = np.column_stack([np.broadcast_to(column, n) for column in columns])
    if sp.issparse(X):
        return sp.hstack([factor * X, sp.csr_array(more)], "csr")
    table = np.empty((n, p + len(columns)))
    np.multiply(X, factor, out=table[:, :p])
    table[:, p:] = more
    return table


def _inner_products(left: Matrix, right: Matrix) -> Array:
    """left·rightᵀ. Of two sparse tables, the shorter is made dense in the columns that it uses."""
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return left @ right.T
    if left.shape[0] < right.shape[0]:
        return _inner_products(right, left).T
    count, entries = right.shape[0], 1 + np.arange(right.nnz)
    place = np.zeros(left.shape[1], left.indices.dtype)  # Every other column meets a row of zeros.
    place[right.indices] = entries
    used = right.indices[place[right.indices] == entries]
    place[used] = entries[: len(used)]
    filled = np.zeros((1 + len(used), count), right.dtype)
    filled[place[right.indices], np.arange(count).repeat(np.diff(right.indptr))] = right.data
    moved = left.data, place[left.indices], left.indptr
    return sp.csr_array(moved, (left.shape[0], len(filled))) @ filled

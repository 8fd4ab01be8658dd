"""Products with a kernel matrix, computed in cache-sized tiles on all cores and seldom stored."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array, Kernel, Matrix, dense, read_only
from formulations.core.lookup import Lookup
from formulations.core.threads import thread_map
from formulations.kernels.functions import (
    Combination,
    Laplacian,
    Linear,
    Polynomial,
    Product,
    Radial,
    Sum,
    is_mercer,
    kernel_matrix,
    squared_norms,
)

# A tile has about this many entries, so that it stays in a core's cache.
TILE_ENTRIES = 2**17
# A tile has at most this many columns.
TILE_COLUMNS = 1024
# Expanding ‖x - z‖² into products loses γ‖x‖² units of rounding in the exponent. Up to this size
# of γ‖x‖², that is harmless in float64.
DOUBLE_REACH = 1e5
# Up to this size of γ‖x‖², the loss is harmless in float32, which only proposes.
SINGLE_REACH = 1e3
# exp is slow where it underflows, as is arithmetic on the result, so exponents stop here.
LEAST_EXPONENT = {np.dtype(np.float32): -50.0, np.dtype(np.float64): -230.0}
# Powers and combinations are taken by tiles only if they are within this many digits of 1.
DOUBLE_DIGITS = 150
# They are taken in float32 only within this many digits of 1.
SINGLE_DIGITS = 20
# Rows beyond reach go through the kernel's own formula; all rows do, if more than this share are.
MOST_FAR = 0.05
# The centre of the rows is the median of about this many.
CENTRE_SAMPLE = 256
# The strips of a product are shared among threads in this many groups.
GROUPS = 32
# So many products are kept for reuse.
REMEMBERED = 8

ALL = slice(None)
Part = TypeVar("Part")
Result = TypeVar("Result")


class KernelMatrix:
    """K between the rows of A and the rows of B.

    For the built-in kernels on dense data, a tile is one matrix product of *lifted* rows followed
    by exp or a power: -γ‖x - z‖² = (2γx, -γ‖x‖², 1)·(z, 1, -γ‖z‖²). The lifted rows of a
    sum or product of kernels are those of its parts, side by side.
    """

    def __init__(self, kernel: Kernel, A: Matrix, B: Matrix) -> None:
        self.kernel, self.A, self.B = kernel, A, B
        self.lifted: dict[type, tuple[Array, Array]] = {}
        self.whole: Array | None = None
        self._remembered: dict[bytes, Array] = {}
        self.far, self.reach = np.arange(0), 0.0
        self.digits = 0.0
        parts = kernel.parts if isinstance(kernel, Combination) else ()
        self.parts = [KernelMatrix(part, A, B) for part in parts]
        if sp.issparse(A) or sp.issparse(B) or not (len(A) and len(B)):
            return
        if type(kernel) is Radial:
            self._lift_radial(kernel.gamma)
        elif type(kernel) is Polynomial:
            self._lift_polynomial(kernel)
        elif isinstance(kernel, Combination):
            self._lift_combination(kernel)

    def _lift_radial(self, gamma: float) -> None:
        middle = np.median(self.B[:: 1 + len(self.B) // CENTRE_SAMPLE], axis=0)
        A, B = self.A - middle, self.B - middle
        a, b = gamma * squared_norms(A), gamma * squared_norms(B)
        far = np.flatnonzero(a > DOUBLE_REACH)
        if len(far) <= MOST_FAR * len(A):
            self.far, self.reach = far, max(a.max(), b.max())
            left = np.column_stack([2 * gamma * A, -a, np.ones(len(A))])
            self._keep(left, np.column_stack([B, np.ones(len(B)), -b]), self.reach < SINGLE_REACH)

    def _lift_polynomial(self, kernel: Polynomial) -> None:
        left = np.column_stack([kernel.gamma * self.A, np.full(len(self.A), kernel.coef0)])
        right = np.column_stack([self.B, np.ones(len(self.B))])
        largest = np.sqrt(squared_norms(left).max()) * np.sqrt(squared_norms(right).max())
        digits = kernel.degree * np.log10(largest + np.finfo(float).tiny)
        self.digits = abs(digits)
        if digits <= DOUBLE_DIGITS:
            self._keep(left, right, self.digits < SINGLE_DIGITS)

    def _lift_combination(self, kernel: Combination) -> None:
        for part in self.parts:
            if type(part.kernel) is Linear:
                part._lift_polynomial(Polynomial(1, coef0=0))
        self.digits = abs(np.log10(kernel.constant or 1)) + sum(p.digits for p in self.parts)
        if self.digits <= DOUBLE_DIGITS and any(part.lifted for part in self.parts):
            self.far = np.unique(np.concatenate([part.far for part in self.parts]))
            lefts, rights = zip(*(part._operands(np.float64) for part in self.parts), strict=True)
            self._ends = np.cumsum([left.shape[1] for left in lefts[:-1]], dtype=int)
            single = all(np.float32 in part.lifted for part in self.parts)
            self._keep(np.hstack(lefts), np.hstack(rights), single and self.digits < SINGLE_DIGITS)

    def _keep(self, left: Array, right: Array, single: bool) -> None:
        self.lifted[np.float64] = left, right
        if single:
            self.lifted[np.float32] = left.astype(np.float32), right.astype(np.float32)

    def store(self) -> None:
        """Compute the whole matrix once, and look entries up from now on."""
        if type(self.kernel) is Linear:  # One product, with no copy of a wide table.
            self.whole = kernel_matrix(self.kernel, self.A, self.B)
        else:
            self.whole = self.block(np.arange(self.A.shape[0]), np.arange(self.B.shape[0]))

    @property
    def is_stored(self) -> bool:
        return self.whole is not None

    @property
    def is_cheap(self) -> bool:
        """Whether a product with all of K is too quick to be worth any cache or float32."""
        return self.is_stored or (type(self.kernel) is Linear and sp.issparse(self.A))

    def _operands(self, dtype: type) -> tuple[Matrix, Matrix]:
        return self.lifted.get(dtype) or self.lifted.get(np.float64) or (self.A, self.B)

    def _tile(self, left: Matrix, right: Matrix) -> Array:
        if not self.lifted:
            return kernel_matrix(self.kernel, left, right)
        if isinstance(self.kernel, Combination):
            lefts, rights = np.hsplit(left, self._ends), np.hsplit(right, self._ends)
            return self.kernel.join(map(KernelMatrix._tile, self.parts, lefts, rights))
        tile = left @ right.T
        if isinstance(self.kernel, Linear):
            return tile
        if isinstance(self.kernel, Polynomial):
            power = tile * tile if self.kernel.degree > 1 else tile
            for _ in range(int(self.kernel.degree) - 2):
                power *= tile
            return power
        if -4 * self.reach < (least := LEAST_EXPONENT[tile.dtype]):
            np.maximum(tile, least, out=tile)
        return np.exp(tile, out=tile)

    def _map(self, function: Callable[[Part], Result], parts: list[Part]) -> list[Result]:
        """Apply ``function`` to strips of rows. A user's kernel is called from one thread."""
        with np.errstate(over="ignore", invalid="ignore"):  # In far rows, which are replaced.
            if is_mercer(self.kernel):
                return thread_map(function, parts)
            return [function(part) for part in parts]

    def _mended(self, tile: Array, rows: Array, columns: Array) -> Array:
        """The tile, with its far rows from the kernel's own formula."""
        if self.far.size and (far := np.flatnonzero(np.isin(rows, self.far))).size:
            tile[far] = self.kernel(self.A[rows[far]], self.B[columns])
        return tile

    def block(self, rows: Array, columns: Array) -> Array:
        """K[rows, columns]."""
        if self.whole is not None:
            return self.whole.take(rows, 0).take(columns, 1)
        left, right = self._operands(np.float64)
        left, right, out = left[rows], right[columns], np.empty((len(rows), len(columns)))

        def fill(strip: slice) -> None:
            out[strip] = self._tile(left[strip], right)

        self._map(fill, strips(0, len(rows), _height(len(columns))))
        return self._mended(out, rows, columns)

    def lower_strips(self, rows: Array, first: int, height: int) -> list[Array]:
        """K[rows, rows] from row ``first`` on, in float32 strips that end at the diagonal."""
        left, right = (operand[rows] for operand in self._operands(np.float32))

        def strip_of(strip: slice) -> Array:
            tile = self._tile(left[strip], right[: strip.stop])
            tile = self._mended(tile, rows[strip], rows[: strip.stop])
            return tile.astype(np.float32, copy=False)

        return self._map(strip_of, strips(first, len(rows), height))

    def times(self, a: Array, rows: Array | slice = ALL, dtype: type = np.float64) -> Array:
        """K[rows] @ a, touching only the columns where a is not zero."""
        if self.whole is not None:
            return (self.whole @ a)[rows]
        kernel = self.kernel
        if type(kernel) is Linear:
            return (self.A @ (a @ self.B))[rows]
        if isinstance(kernel, Lookup):  # By symmetry, whole rows of the matrix serve as columns.
            factors = sp.csr_array(kernel.by_column(self.B, a)[None])
            return dense(factors @ kernel.matrix)[0, self.A[rows, 0]]
        if isinstance(kernel, Sum):
            return sum((p.times(a, rows, dtype) for p in self.parts), kernel.constant * a.sum())
        if isinstance(kernel, Product) and len(self.parts) == 1:
            return kernel.constant * self.parts[0].times(a, rows, dtype)
        return self._tiled_times(a, rows, dtype)

    def _tiled_times(self, a: Array, wanted: Array | slice, dtype: type) -> Array:
        columns, (left, right) = np.flatnonzero(a), self._operands(dtype)
        right, factors = right[columns], a[columns].astype(left.dtype)
        parts = [(part, right[part]) for part in strips(0, len(columns), TILE_COLUMNS)]
        # Among the rows that are columns too, each tile below the diagonal serves for its mirror.
        is_symmetric = wanted is ALL and self.A is self.B and not self.far.size and len(parts) > 1
        mirrored = len(columns) if is_symmetric else 0
        rows = (
            np.r_[columns, np.flatnonzero(a == 0)] if mirrored else np.arange(left.shape[0])[wanted]
        )
        out, height = np.zeros(len(rows)), _height(len(columns))

        def fill(strip: slice) -> list[Array]:
            chosen, mirrors = left[rows[strip]], [np.zeros(0)]
            for part, points in parts:
                if strip.stop <= min(mirrored, part.start):
                    break
                tile = self._mended(self._tile(chosen, points), rows[strip], columns[part])
                out[strip] += np.dot(tile, factors[part])
                if part.stop <= strip.start < mirrored:
                    mirrors.append(np.dot(factors[strip], tile))
            return mirrors

        def fill_all(some: list[slice]) -> Array:
            total = np.zeros(mirrored)
            for strip in some:
                above = np.concatenate(fill(strip))
                total[: len(above)] += above
            return total

        every = strips(0, mirrored, height) + strips(mirrored, len(rows) if parts else 0, height)
        groups = [every[first::GROUPS] for first in range(min(GROUPS, len(every)))]
        above = sum(self._map(fill_all, groups))
        if not mirrored:
            return out
        out[:mirrored] += above
        return out[np.argsort(rows)]

    def remembered_times(self, a: Array) -> Array:
        """K @ a in float64. The last few are kept, as the certificate asks for a method's last."""
        key = a.tobytes()
        if key not in self._remembered:
            self._remembered = dict([*self._remembered.items()][1 - REMEMBERED :])
            self._remembered[key] = read_only(self.times(a))
        return self._remembered[key]

    def size_of_terms(self, a: Array) -> float:
        """The size that rounding errors in K @ a are relative to, in a typical row."""
        return float(np.sqrt(np.abs(self.diagonal) @ a**2 * np.abs(self.diagonal).mean()))

    @cached_property
    def diagonal(self) -> Array:
        """K(x, x) for each row of A."""
        kernel, A = self.kernel, self.A
        if isinstance(kernel, Combination):
            return kernel.join(part.diagonal for part in self.parts)
        if isinstance(kernel, Lookup):
            return kernel.matrix.diagonal()[A[:, 0]]
        if type(kernel) in (Radial, Laplacian):
            return np.ones(A.shape[0])
        if type(kernel) is Linear:
            return squared_norms(A)
        if type(kernel) is Polynomial:
            return (kernel.coef0 + kernel.gamma * squared_norms(A)) ** int(kernel.degree)
        parts = (A[strip] for strip in strips(0, A.shape[0], _height(TILE_COLUMNS)))
        return np.concatenate([kernel_matrix(kernel, part, part).diagonal() for part in parts])


def strips(first: int, end: int, height: int) -> list[slice]:
    """Consecutive slices that cover range(first, end)."""
    return [slice(top, min(top + height, end)) for top in range(first, end, height)]


def _height(width: int) -> int:
    return TILE_ENTRIES // max(1, min(width, TILE_COLUMNS))

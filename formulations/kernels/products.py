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
from formulations.kernels.tiles import Tiles

# A tile has at most this many columns.
TILE_COLUMNS = 256
# It has about this many entries, so that it stays in a core's cache.
TILE_ENTRIES = 2**17
# A tile of sparse rows takes longer to set up, so it is this many times higher.
SPARSE_TILES = 4
# Up to this many rows, K takes 8 MB at most and may be computed once.
STORED_ROWS = 1000
# Work whose parts each give a whole vector is shared among threads in this many groups.
GROUPS = 16
# So many products are kept for reuse.
REMEMBERED = 8

Part = TypeVar("Part")
Result = TypeVar("Result")


class KernelMatrix:
    """K between the rows of A and the rows of B. A product in float32 is good to six digits."""

    def __init__(self, kernel: Kernel, A: Matrix, B: Matrix) -> None:
        self.kernel, self.A, self.B = kernel, A, B
        self.whole: Array | None = None
        self._remembered: dict[bytes, Array] = {}
        parts = kernel.parts if isinstance(kernel, Combination) else ()
        self.parts = [KernelMatrix(part, A, B) for part in parts]

    @cached_property
    def tiles(self) -> Tiles:
        return Tiles(self.kernel, self.A, self.B)

    def store_if_small(self) -> None:
        """Compute a small matrix whole, and look entries up from now on."""
        if self.whole is not None or self.A.shape[0] > STORED_ROWS:
            return
        if type(self.kernel) is Linear and not sp.issparse(self.A):  # No copy of a wide table.
            self.whole = self.A @ self.B.T
        else:
            self.whole = self.block(np.arange(self.A.shape[0]), np.arange(self.B.shape[0]))

    @property
    def is_cheap(self) -> bool:
        """Whether a product with all of K is too quick to be worth any cache or float32."""
        return self.whole is not None or type(self.kernel) is Linear

    def map(self, function: Callable[[Part], Result], parts: list[Part]) -> list[Result]:
        """Apply ``function`` to each part. A user's kernel is called from one thread."""
        with np.errstate(over="ignore", invalid="ignore"):  # In far rows, which are replaced.
            if len(parts) > 1 and is_mercer(self.kernel):
                return thread_map(function, parts)
            return [function(part) for part in parts]

    def _tile(self, left: Matrix, right: Matrix, rows: Array, columns: Array) -> Array:
        """K[rows, columns], from the operands of those rows and columns."""
        tile, far = self.tiles.tile(left, right), self.tiles.far
        if far.size and (far := np.flatnonzero(np.isin(rows, far))).size:
            tile[far] = self.kernel(self.A[rows[far]], self.B[columns])
        return tile

    def _height(self, rows: int, columns: int) -> int:
        """The rows of a tile, so chosen that the tiles of a large product are even in number."""
        entries = TILE_ENTRIES * (SPARSE_TILES if sp.issparse(self.tiles.operands()[0]) else 1)
        count = -(-rows * min(columns, TILE_COLUMNS) // entries)
        return -(-rows // (count + count % 2 * (rows * columns > 2 * TILE_ENTRIES) or 1)) or 1

    def block(self, rows: Array, columns: Array, dtype: type = np.float64) -> Array:
        """K[rows, columns]."""
        if self.whole is not None:
            return self.whole.take(rows, 0).take(columns, 1)
        left, right = self.tiles.operands(dtype)
        left, right = _taken(left, rows), _taken(right, columns)
        if len(rows) * len(columns) <= 2 * TILE_ENTRIES:
            return self.map(lambda _: self._tile(left, right, rows, columns), [0])[0]
        downs = strips(0, len(rows), self._height(len(rows), len(columns)))
        pairs = [(down, over) for down in downs for over in strips(0, len(columns), TILE_COLUMNS)]
        out = np.empty((len(rows), len(columns)), left.dtype if self.tiles.lifted else float)

        def fill(pair: tuple[slice, slice]) -> None:
            down, over = pair
            out[pair] = self._tile(left[down], right[over], rows[down], columns[over])

        self.map(fill, pairs)
        return out

    def product(
        self, rows: Array, columns: Array, factors: Matrix, dtype: type = np.float64
    ) -> Array:
        """K[rows, columns] @ factors, where the factors are a vector or a matrix.

        A sparse matrix costs little if neighbouring rows of it use the same few columns.
        """
        kernel = self.kernel
        if self.is_cheap and factors.ndim == 1 and 4 * len(columns) > self.B.shape[0]:
            return self.times(np.bincount(columns, factors, self.B.shape[0]))[rows]
        if self.whole is not None:
            return (dense(factors).T @ self.whole[columns]).T[rows]
        if type(kernel) is Linear:
            slope, is_most = (
                dense(_taken(self.B, columns).T @ factors),
                2 * len(rows) > self.A.shape[0],
            )
            return (self.A @ slope)[rows] if is_most else _taken(self.A, rows) @ slope
        if isinstance(kernel, Lookup):  # By symmetry, whole rows of the matrix serve as columns.
            by_column = kernel.by_column(self.B[columns], dense(factors))
            lines = dense(sp.csr_array(np.atleast_2d(by_column.T)) @ kernel.matrix)
            return lines[:, self.A[rows, 0]].T.reshape(-1, *factors.shape[1:])
        if isinstance(kernel, Sum):
            each = (part.product(rows, columns, factors, dtype) for part in self.parts)
            return sum(each, kernel.constant * factors.sum(axis=0))
        if isinstance(kernel, Product) and len(self.parts) == 1:
            return kernel.constant * self.parts[0].product(rows, columns, factors, dtype)
        return self._tiled_product(rows, columns, factors, dtype)

    def _tiled_product(self, rows: Array, columns: Array, factors: Matrix, dtype: type) -> Array:
        left, right = self.tiles.operands(dtype)
        out, parts = np.zeros((len(rows), *factors.shape[1:])), []
        for part in strips(0, len(columns), TILE_COLUMNS):
            some = factors[part]
            outputs = (np.unique(some.indices),) if isinstance(some, sp.csr_array) else ()
            some = dense(some)[:, *outputs].astype(left.dtype if self.tiles.lifted else float)
            parts.append((columns[part], _taken(right, columns[part]), some, outputs))

        def fill(strip: slice) -> None:
            chosen = _taken(left, rows[strip])
            for which, points, some, outputs in parts:
                out[strip, *outputs] += np.dot(self._tile(chosen, points, rows[strip], which), some)

        self.map(fill, strips(0, len(rows), self._height(len(rows), len(columns))))
        return out

    def _symmetric_product(self, rows: Array, factors: Array, dtype: type) -> Array:
        """K[rows, rows] @ factors, where each tile below the diagonal serves for its mirror too."""
        left, right = (_taken(operand, rows) for operand in self.tiles.operands(dtype))
        factors, height = factors.astype(left.dtype), self._height(len(rows), len(rows))

        def of_columns(over: slice) -> Array:
            points, out = right[over], np.zeros(len(rows))
            for down in strips(over.start, len(rows), height):
                tile = self.tiles.tile(left[down], points)
                out[down] += np.dot(tile, factors[over])
                below = max(over.stop - down.start, 0)
                out[over] += np.dot(factors[down][below:], tile[below:])
            return out

        def of_group(group: list[slice]) -> Array:
            return sum(map(of_columns, group), np.zeros(len(rows)))

        every = strips(0, len(rows), TILE_COLUMNS)
        groups = [every[first::GROUPS] for first in range(min(GROUPS, len(every)))]
        return np.sum(self.map(of_group, groups), axis=0)

    def times(self, a: Matrix, dtype: type = np.float64) -> Array:
        """K @ a, for a vector or a matrix. Only the columns of K that a needs are computed."""
        rows = np.arange(self.A.shape[0])
        if a.ndim == 2:
            a = sp.csr_array(a) if sp.issparse(a) else a
            return self.product(rows, np.arange(self.B.shape[0]), a, dtype)
        if self.whole is not None:
            return self.whole @ a
        if type(self.kernel) is Linear:
            return self.A @ (a @ self.B)
        used = np.flatnonzero(a)
        if len(used) <= TILE_COLUMNS or not self._has_mirrors:
            return self.product(rows, used, a[used], dtype)
        out, others = np.empty(len(a)), np.flatnonzero(a == 0)
        out[used] = self._symmetric_product(used, a[used], dtype)
        out[others] = self.product(others, used, a[used], dtype)
        return out

    @property
    def _has_mirrors(self) -> bool:
        is_tiled = self.A is self.B and not isinstance(self.kernel, Lookup | Combination)
        return is_tiled and not self.tiles.far.size

    def remembered_times(self, a: Array) -> Array:
        """K @ a in float64. The last few are kept, as the certificate asks for a method's last."""
        key = a.tobytes()
        if key not in self._remembered:
            self._remembered = dict([*self._remembered.items()][1 - REMEMBERED :])
            self._remembered[key] = read_only(self.times(a))
        return self._remembered[key]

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
        parts = (A[strip] for strip in strips(0, A.shape[0], TILE_COLUMNS // 2))
        return np.concatenate([kernel_matrix(kernel, part, part).diagonal() for part in parts])


def strips(first: int, end: int, height: int) -> list[slice]:
    """Consecutive slices that cover range(first, end)."""
    return [slice(top, min(top + height, end)) for top in range(first, end, height)]


def _taken(table: Matrix, rows: Array) -> Matrix:
    return table.take(rows, 0) if isinstance(table, np.ndarray) else table[rows]

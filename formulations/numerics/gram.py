"""Products with a kernel matrix, computed in cache-sized tiles on all cores and never stored."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.features import kernel_matrix
from formulations.inputs import Array, Matrix
from formulations.kernels import Kernel, Linear, Polynomial, Radial, is_mercer, squared_norms
from formulations.threads import thread_map

# A tile has about this many entries, and at most this many columns; it stays in a core's cache.
TILE_ENTRIES, TILE_COLUMNS = 2**17, 1024
# Expanding ‖x - z‖² into products loses γ‖x‖² units of rounding in the exponent. Up to these
# sizes of γ‖x‖², that is harmless in float32 (which only proposes) and in float64.
SINGLE_REACH, DOUBLE_REACH = 1e3, 1e5

ALL = slice(None)


class KernelMatrix:
    """K between the rows of A and the rows of B.

    For the built-in kernels on dense data, a tile is one matrix product of *lifted* rows followed
    by exp or a power: -γ‖x - z‖² = (2γx, -γ‖x‖², 1)·(z, 1, -γ‖z‖²).
    """

    def __init__(self, kernel: Kernel, A: Matrix, B: Matrix) -> None:
        self.kernel, self.A, self.B = kernel, A, B
        self.lifted: dict[Any, tuple[Array, Array]] = {}
        if sp.issparse(A) or sp.issparse(B):
            return
        if type(kernel) is Radial:
            middle = np.median(B[:: 1 + len(B) // 256], axis=0) if len(B) else 0
            A, B = A - middle, B - middle
            a, b = -kernel.gamma * squared_norms(A), -kernel.gamma * squared_norms(B)
            left = np.column_stack([2 * kernel.gamma * A, a, np.ones(len(A))])
            right = np.column_stack([B, np.ones(len(B)), b])
            self.far = np.flatnonzero(-a > DOUBLE_REACH)
            if len(self.far) > len(A) / 20:
                return
            single = max(-a.min(), -b.min(initial=0)) < SINGLE_REACH
        elif type(kernel) is Polynomial:
            left = np.column_stack([kernel.gamma * A, np.full(len(A), kernel.coef0)])
            right = np.column_stack([B, np.ones(len(B))])
            largest = np.sqrt(squared_norms(left).max() * squared_norms(right).max(initial=1))
            if (digits := kernel.degree * np.log10(largest + 1e-300)) > 150:
                return
            single = abs(digits) < 20
        else:
            return
        self.lifted[np.float64] = left, right
        if single:
            self.lifted[np.float32] = left.astype(np.float32), right.astype(np.float32)

    far: Array = np.arange(0)

    def _operands(self, dtype: Any) -> tuple[Matrix, Matrix]:
        return self.lifted.get(dtype) or self.lifted.get(np.float64) or (self.A, self.B)

    def _tile(self, left: Matrix, right: Matrix) -> Array:
        if not self.lifted:
            return kernel_matrix(self.kernel, left, right)
        tile = left @ right.T
        if isinstance(self.kernel, Polynomial):
            power = tile
            for _ in range(int(self.kernel.degree) - 1):
                power = power * tile
            return power
        return np.exp(tile, out=tile)

    def _map(self, function: Any, height: int, width: int) -> list[Any]:
        """Apply ``function`` to strips of rows. A user's kernel is called from one thread."""
        step = max(16, TILE_ENTRIES // max(1, min(width, TILE_COLUMNS)))
        strips = [slice(first, first + step) for first in range(0, height, step)]
        return thread_map(function, strips) if is_mercer(self.kernel) else [*map(function, strips)]

    def block(self, rows: Array, columns: Array, dtype: Any = np.float64) -> Array:
        """K[rows, columns]."""
        left, right = self._operands(dtype)
        left, right, out = left[rows], right[columns], np.empty((len(rows), len(columns)), dtype)

        def fill(strip: slice) -> None:
            out[strip] = self._tile(left[strip], right)

        with np.errstate(over="ignore"):
            self._map(fill, *out.shape)
        if (far := np.flatnonzero(np.isin(rows, self.far))).size:
            out[far] = self.kernel(self.A[rows[far]], self.B[columns])
        return out

    def times(self, a: Array, rows: Any = ALL, dtype: Any = np.float64) -> Array:
        """K[rows] @ a, touching only the columns where a is not zero."""
        if type(self.kernel) is Linear:
            return (self.A @ (a @ self.B))[rows]
        columns = np.flatnonzero(a)
        left, right = self._operands(dtype)
        left, right, factors = left[rows], right[columns], a[columns].astype(left.dtype)
        out = np.zeros(left.shape[0])

        def fill(strip: slice) -> None:
            for first in range(0, len(columns), TILE_COLUMNS):
                part = slice(first, first + TILE_COLUMNS)
                out[strip] += self._tile(left[strip], right[part]) @ factors[part]

        with np.errstate(over="ignore", invalid="ignore"):
            self._map(fill, len(out), len(columns))
        if self.lifted and self.far.size and columns.size:
            chosen = np.arange(self.A.shape[0])[rows]
            far = np.flatnonzero(np.isin(chosen, self.far))
            for part in np.array_split(far, 1 + far.size * columns.size // TILE_ENTRIES):
                out[part] = self.kernel(self.A[chosen[part]], self.B[columns]) @ a[columns]
        return out

    @cached_property
    def diagonal(self) -> Array:
        """K(x, x) for each row of A."""
        kernel, A = self.kernel, self.A
        if type(kernel) is Radial:
            return np.ones(A.shape[0])
        if type(kernel) is Linear:
            return squared_norms(A)
        if type(kernel) is Polynomial:
            return (kernel.coef0 + kernel.gamma * squared_norms(A)) ** int(kernel.degree)
        parts = (A[first : first + 128] for first in range(0, A.shape[0], 128))
        return np.concatenate([kernel_matrix(kernel, part, part).diagonal() for part in parts])

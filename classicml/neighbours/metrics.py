"""The formula of each distance, for dense and for sparse rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from classicml.neighbours.rows import reduce_by_row, row_chunks, take, values_per_row
from formulations.core.inputs import Array, Matrix

EPSILON = float(np.finfo(np.float64).eps)
# Differences of values up to this size, summed over millions of columns, do not overflow.
LARGEST_VALUE = 1e300
# Between these lengths, no square that matters has underflowed and none has overflowed.
SAFE_LENGTHS = (1e-140, 1e150)
# Terms computed at a time. In float64 they fit a core's cache.
TERMS_AT_ONCE = 2**16
# einsum adds short rows faster than sum does, but cuts long ones where its buffer ends.
SHORT_ROW = 1024
ZERO = np.zeros(1)


@dataclass(frozen=True, eq=False)
class Metric:
    """A distance that adds up one term for each column.

    The last axis of ``a`` and ``b`` runs over the columns, and the other axes broadcast.
    """

    columns: int
    # The q for which the distance grows with the length ‖a − b‖_q, if there is one.
    norm: ClassVar[int | None] = None

    def terms(self, a: Array, b: Array) -> Array:
        raise NotImplementedError

    def __call__(self, a: Array, b: Array) -> Array:
        return _sum_over_columns(self.terms(a, b))

    def of_sparse_rows(self, A: csr_array, B: csr_array) -> Array:
        """Measure row i of A against row i of B. Columns in which they agree add nothing."""
        gaps = A - B
        return reduce_by_row(gaps, self.on_columns(gaps.indices).terms(gaps.data, ZERO))

    def on_columns(self, columns: Array) -> Self:
        """Give the metric for values whose last axis runs over these columns."""
        return self

    def length(self, distance: Array) -> Array:
        """Give the greatest ‖a − b‖, in the metric's norm, of rows within this distance."""
        return distance

    def tie_gap(self, distance: Array) -> Array:
        """Give the gap up to which another distance is tied with this one.

        A sum of p rounded terms is off by at most p·ε/2 of its value, in whatever order it is
        added. So two sums that are equal on paper come out within p·ε of each other.
        """
        return distance * (self.columns * EPSILON)

    def shares(self, a: Array, b: Array) -> Array:
        """Give each column's fraction of the sum: 0 if the rows are equal, NaN if skipped."""
        terms = self.terms(a, b)
        total = np.nansum(terms, axis=-1, keepdims=True)
        return terms / np.where(total > 0, total, 1)

    def paired(self, A: Matrix, i: Array, B: Matrix, j: Array) -> Array:
        """Measure the rows ``A[i]`` against the rows ``B[j]``, a few pairs at a time."""
        measure = self if isinstance(A, np.ndarray) else self.of_sparse_rows
        result = np.empty(len(i))
        for chunk in row_chunks((len(i), max(values_per_row(A), values_per_row(B))), TERMS_AT_ONCE):
            result[chunk] = measure(take(A, i[chunk]), take(B, j[chunk]))
        return result

    def pairwise(self, A: Matrix, B: Matrix) -> Array:
        """Measure every row of A against every row of B, a few rows at a time."""
        result = np.empty((A.shape[0], B.shape[0]))
        for chunk in row_chunks((len(result), B.shape[0] * values_per_row(B)), TERMS_AT_ONCE):
            if isinstance(A, np.ndarray):
                result[chunk] = self(A[chunk, np.newaxis], B)
            else:
                i, j = np.indices(result[chunk].shape).reshape(2, -1)
                result[chunk.start + i, j] = self.paired(A, chunk.start + i, B, j)
        return result


def _difference(a: Array, b: Array) -> Array:
    return np.subtract(a, b, dtype=np.float64)


def _sum_over_columns(terms: Array) -> Array:
    """Add in the same order whatever the memory layout, so that a pair has one distance."""
    terms = np.ascontiguousarray(terms, dtype=np.float64)
    return np.einsum("...j->...", terms) if terms.shape[-1] <= SHORT_ROW else terms.sum(axis=-1)


def _rescaled(vectors: Array) -> tuple[Array, Array]:
    """Divide each vector by its largest entry, so that it is safe to square."""
    unit = np.abs(vectors).max(axis=-1, initial=0)
    return vectors / np.where(unit > 0, unit, 1)[..., np.newaxis], unit


def _rescaled_sparse(vectors: csr_array) -> tuple[Array, Array]:
    """Give the stored values, each divided by the largest of its row, and those divisors."""
    unit = reduce_by_row(vectors, np.abs(vectors.data), np.maximum)
    return _divided_by_row(vectors, vectors.data, np.where(unit > 0, unit, 1)), unit


def _divided_by_row(matrix: csr_array, values: Array, divisors: Array) -> Array:
    return values / np.repeat(divisors, np.diff(matrix.indptr))


def _is_unsafe(lengths: Array) -> Array:
    return (lengths < SAFE_LENGTHS[0]) | (lengths > SAFE_LENGTHS[1])


class _SumOfSquares(Metric):
    """Σⱼ (aⱼ − bⱼ)², from which the Euclidean and the cosine distance follow."""

    norm = 2

    def terms(self, a: Array, b: Array) -> Array:
        difference = _difference(a, b)
        return np.square(difference, out=difference)


class Euclidean(_SumOfSquares):
    """√Σⱼ (aⱼ − bⱼ)²."""

    def __call__(self, a: Array, b: Array) -> Array:
        with np.errstate(over="ignore", under="ignore"):
            lengths = np.sqrt(super().__call__(a, b))
        if (unsafe := _is_unsafe(lengths)).any():
            a, b = np.broadcast_arrays(a, b)
            gaps = _difference(a[unsafe], b[unsafe])
            if gaps.any():  # Otherwise the rows are equal, which is the usual cause.
                scaled, unit = _rescaled(gaps)
                lengths[unsafe] = unit * np.sqrt(_sum_over_columns(scaled**2))
        return lengths

    def of_sparse_rows(self, A: csr_array, B: csr_array) -> Array:
        gaps = A - B
        with np.errstate(over="ignore", under="ignore"):
            lengths = np.sqrt(reduce_by_row(gaps, gaps.data**2))
        if (unsafe := _is_unsafe(lengths) & (np.diff(gaps.indptr) > 0)).any():
            scaled, unit = _rescaled_sparse(gaps)
            lengths[unsafe] = (unit * np.sqrt(reduce_by_row(gaps, scaled**2)))[unsafe]
        return lengths

    def shares(self, a: Array, b: Array) -> Array:
        return super().shares(_rescaled(_difference(a, b))[0], ZERO)


class Cosine(_SumOfSquares):
    """1 − a·b for rows of length 1, computed as ½ Σⱼ (aⱼ − bⱼ)², in which nothing cancels."""

    def __call__(self, a: Array, b: Array) -> Array:
        return self._from_squares(super().__call__(a, b))

    def of_sparse_rows(self, A: csr_array, B: csr_array) -> Array:
        return self._from_squares(super().of_sparse_rows(A, B))

    def _from_squares(self, squares: Array) -> Array:
        """Halve ‖a − b‖². Directions that only rounding tells apart are at distance 0."""
        return np.where(squares > self._rounding**2, np.minimum(squares / 2, 2), 0)

    @property
    def _rounding(self) -> float:
        """Bound the gap between two values of ‖a − b‖ ≤ 2 that are equal on paper.

        Scaling a row to length 1 rounds each entry, so this gap does not shrink with ‖a − b‖.
        """
        return 2 * (self.columns + 5) * EPSILON

    def length(self, distance: Array) -> Array:
        return np.maximum(np.sqrt(2 * distance), self._rounding)

    def tie_gap(self, distance: Array) -> Array:
        return self._rounding * np.sqrt(2 * distance)


def unit_rows(matrix: Matrix) -> tuple[Matrix, Array]:
    """Scale each row to length 1, and mark the rows of zeros, which stay as they are.

    A row is first divided by its largest entry, so exact multiples of it give the same result.
    """
    if isinstance(matrix, np.ndarray):
        result, largest = np.empty(matrix.shape), np.empty(len(matrix))
        for chunk in row_chunks(matrix.shape, TERMS_AT_ONCE):
            scaled, largest[chunk] = _rescaled(np.ascontiguousarray(matrix[chunk], np.float64))
            lengths = np.sqrt(np.maximum(_sum_over_columns(scaled**2), 1))
            np.divide(scaled, lengths[:, np.newaxis], out=result[chunk])
        return result, largest == 0
    scaled, largest = _rescaled_sparse(matrix)
    lengths = np.sqrt(np.maximum(reduce_by_row(matrix, scaled**2), 1))
    scaled = _divided_by_row(matrix, scaled, lengths)
    return csr_array((scaled, matrix.indices, matrix.indptr), matrix.shape), largest == 0


class Manhattan(Metric):
    """Σⱼ |aⱼ − bⱼ|."""

    norm = 1

    def terms(self, a: Array, b: Array) -> Array:
        difference = _difference(a, b)
        return np.abs(difference, out=difference)


class Hamming(Metric):
    """Σⱼ I(aⱼ ≠ bⱼ)."""

    def terms(self, a: Array, b: Array) -> Array:
        return a != b


@dataclass(frozen=True, eq=False)
class Gower(Metric):
    """The mean, over the columns observed in both rows, of |aⱼ − bⱼ| / Rⱼ or I(aⱼ ≠ bⱼ).

    The range Rⱼ is 0 for a categorical or constant column, and that selects I(aⱼ ≠ bⱼ). Rows
    with no observed column in common are infinitely far apart.
    """

    ranges: Array

    def terms(self, a: Array, b: Array) -> Array:
        gap = np.abs(_difference(a, b))
        with np.errstate(all="ignore"):
            terms = np.where(self.ranges > 0, gap / self.ranges, np.sign(gap))
        return np.minimum(terms, LARGEST_VALUE, out=terms)

    def __call__(self, a: Array, b: Array) -> Array:
        terms = self.terms(a, b)
        total, observed = _sum_over_columns(np.fmax(terms, 0)), _sum_over_columns(~np.isnan(terms))
        return np.divide(total, observed, out=np.full_like(total, np.inf), where=observed > 0)

    def of_sparse_rows(self, A: csr_array, B: csr_array) -> Array:
        return super().of_sparse_rows(A, B) / self.columns  # Sparse rows miss no value.

    def on_columns(self, columns: Array) -> Self:
        return replace(self, ranges=self.ranges[columns])


@dataclass(frozen=True, eq=False)
class Custom(Metric):
    """A user's function of two rows. Nothing is known of it, so it is called for every pair."""

    function: Callable[[Array, Array], float]

    def __call__(self, point: Array, query: Array) -> Array:
        return np.vectorize(self._checked, otypes=[float], signature="(p),(p)->()")(point, query)

    def of_sparse_rows(self, A: csr_array, B: csr_array) -> Array:
        chunks = row_chunks(A.shape, TERMS_AT_ONCE)
        return np.concatenate([self(A[chunk].toarray(), B[chunk].toarray()) for chunk in chunks])

    def _checked(self, point: Array, query: Array) -> float:
        distance = self.function(query.copy(), point.copy())
        if np.ndim(distance) or not 0 <= distance < np.inf:
            raise ValueError(
                f"The metric gave {distance} for the rows {query} and {point}. "
                f"A distance must be one finite number, 0 or more."
            )
        return distance

    def shares(self, a: Array, b: Array) -> Array:
        """Give NaN, since the function need not be a sum over columns."""
        return np.full(np.broadcast_shapes(a.shape, b.shape), np.nan)

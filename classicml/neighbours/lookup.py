"""The screen for distances that are sums over columns: Manhattan, Hamming and Gower."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from classicml.neighbours.metrics import TERMS_AT_ONCE, Gower, Hamming, Manhattan, Metric
from classicml.neighbours.rows import Rows, row_chunks, take
from classicml.neighbours.screens import Scorer, Screen, rounding_factor
from formulations.core.inputs import Array
from formulations.core.threads import thread_map

# More bins tighten the bound, and make a larger table for each query. Many points repay that.
POINTS_PER_BIN = 800
# The most bins that the number of points can ask for.
MOST_BINS = 128
# Each column loosens the bound, so a table gets at least this many bins for each of its columns.
BINS_PER_COLUMN = 0.75
# The fewest and the most bins that the number of columns can ask for.
BIN_LIMITS = (16, 48)
# Entries of the table for one block of queries: 8 MB.
TABLE_ENTRIES = 2**22
HIGHEST_SCORE = np.iinfo(np.uint16).max
HIGHEST_BYTE = np.iinfo(np.uint8).max
# Sums below this are not scaled up further, which keeps the scale finite.
SMALLEST_SUM = 1e-290


class LookupScreen(Screen):
    """Score a point by looking up, for each column, a lower bound on that column's term.

    Each column's values are sorted into bins. No value in a bin [low, high] is nearer to qⱼ than
    clip(qⱼ, low, high) is, so

        Σⱼ term(qⱼ, clip(qⱼ, lowⱼ, highⱼ)) ≤ Σⱼ term(qⱼ, xⱼ).

    The left-hand terms are tabulated for each bin and query, and scaled and rounded down to
    16-bit integers. A sparse matrix of ones, with a row for each point, then adds up each
    point's entries for all the queries at once.

    Real columns often hold one value most of the time. So every point starts from the sum for
    each column's fullest bin, and adds a difference only where it is in another. A negative
    difference wraps around in 16 bits, and the sum wraps back.
    """

    def __init__(self, points: Array, metric: Metric) -> None:
        super().__init__(points, metric)
        n, columns = points.shape
        if isinstance(metric, Manhattan):
            self.tolerable_waste = 0.1  # An exact distance costs up to ten times what SciPy's does.
        bins = int(np.clip(columns * BINS_PER_COLUMN, *BIN_LIMITS))
        bins = max(bins, min(n // POINTS_PER_BIN, MOST_BINS))
        binned = thread_map(lambda column: _bin(column, bins), points.T)
        counts = [len(column.lows) for column in binned]
        firsts = np.cumsum(counts) - counts
        # These run over the bins of all columns, end to end.
        self.column = np.repeat(np.arange(columns), counts)
        self.lows = np.concatenate([column.lows for column in binned], dtype=np.float64)
        self.highs = np.concatenate([column.highs for column in binned], dtype=np.float64)
        self.fullest = firsts + [column.fullest for column in binned]
        # Every term that is tabulated for a column is at most the term for one of these values.
        self.extremes = self.highs[firsts], np.fmax.reduceat(self.lows, firsts)

        # The selector has a column for each bin, and a last one for the sum that all start from.
        index_type = np.int32 if n * (columns + 1) < 2**31 else np.int64
        members = [*(column.members for column in binned), np.arange(n)]
        sizes = np.concatenate([[0], *(column.sizes for column in binned), [n]])
        rows, starts = np.concatenate(members, dtype=index_type), np.cumsum(sizes, dtype=index_type)
        ones = np.ones(len(rows), dtype=np.uint16)
        self.selector = csc_array((ones, rows, starts), (n, len(self.column) + 1)).tocsr()

    def has_room_for(self, queries: Array) -> bool:
        return len(self.column) * len(queries) <= TABLE_ENTRIES

    def scorer(self, queries: Array) -> Scorer:
        if isinstance(self.metric, Hamming) and self.metric.columns <= HIGHEST_BYTE:
            return self._byte_scorer(queries)
        largest = np.fmax(*(self.metric.terms(queries, values) for values in self.extremes))
        scale = HIGHEST_SCORE / np.maximum(np.nansum(largest, axis=1), SMALLEST_SUM)
        table = self._differences(self._tabulate(queries, scale, np.uint16))

        def scores(tile: Rows, who: Rows) -> Array:
            return take(self.selector, tile) @ (
                table[:, who] if isinstance(who, slice) else table.take(who, 1)
            )

        # Gower's distance is a mean, over at most the columns that the query has.
        summands = (~np.isnan(queries)).sum(axis=1) if isinstance(self.metric, Gower) else 1
        scale = scale * np.maximum(summands, 1) * rounding_factor(self.metric.columns)
        return Scorer(
            scores,
            lambda radius: np.minimum(np.ceil(radius * scale), HIGHEST_SCORE).astype(np.uint16),
        )

    def _byte_scorer(self, queries: Array) -> Scorer:
        """Count mismatches for two queries in each 16-bit sum. Each count fits its byte."""
        size = len(queries)
        mismatches = self._tabulate(queries, np.ones(size), np.uint8)
        table = self._differences(np.pad(mismatches, ((0, 0), (0, size % 2))).view(np.uint16))
        return Scorer(
            lambda tile, who: (take(self.selector, tile) @ table).view(np.uint8)[:, :size][:, who],
            lambda radius: np.minimum(radius, HIGHEST_BYTE).astype(np.uint8),
        )

    def _tabulate(self, queries: Array, scale: Array, dtype: type) -> Array:
        """Give the least term for each bin (down) and query (across), scaled and rounded down."""
        by_column = np.ascontiguousarray(queries.T, dtype=np.float64)
        table: Array = np.empty((len(self.column), len(queries)), dtype=dtype)
        for bins in row_chunks(table.shape, TERMS_AT_ONCE // 2):
            values = by_column.take(self.column[bins], axis=0)
            nearest = np.maximum(values, self.lows[bins, np.newaxis])
            np.minimum(nearest, self.highs[bins, np.newaxis], out=nearest)
            terms = self.metric.on_columns(self.column[bins]).terms(values.T, nearest.T).T
            if isinstance(self.metric, Gower):
                np.fmax(terms, 0, out=terms)  # A missing value adds nothing.
            table[bins] = np.multiply(terms, scale, out=nearest)
        return table

    def _differences(self, table: Array) -> Array:
        """Subtract each column's fullest bin, and append the sum of those bins."""
        usual = table[self.fullest]
        return np.vstack([table - usual[self.column], usual.sum(axis=0, dtype=np.uint16)])


class _Bins(NamedTuple):
    """The bins of one column. The fullest is listed as having no members."""

    lows: Array
    highs: Array
    fullest: int
    sizes: Array
    members: Array  # The points of each bin in turn.


def _bin(column: Array, bins: int) -> _Bins:
    """Sort a column's values into about this many bins.

    Bins hold fewer values toward the tails, where values lie far apart. A value that repeats
    across a cut gets a bin to itself, and so do the missing values.
    """
    column = np.ascontiguousarray(column)
    ordered = np.sort(column)
    quantiles = (1 - np.cos(np.pi * np.arange(bins) / bins)) / 2
    edges = np.append(ordered[(quantiles * len(column)).astype(np.intp)], np.float64("nan"))
    firsts, ends = np.searchsorted(ordered, edges), np.searchsorted(ordered, edges, side="right")
    cuts = np.unique(np.concatenate([firsts, ends[ends - firsts > 1], [len(column)]]))
    lows, highs, sizes = ordered[cuts[:-1]], ordered[cuts[1:] - 1], np.diff(cuts)
    fullest = int(sizes.argmax())
    sizes[fullest] = 0
    is_inside = (lows[fullest] <= column) & (column <= highs[fullest])
    others = np.flatnonzero(~(np.isnan(column) if np.isnan(lows[fullest]) else is_inside))
    return _Bins(lows, highs, fullest, sizes, others[np.argsort(column[others])].astype(np.int32))

"""The screen for distances that are sums over columns: Manhattan, Hamming and Gower."""

import numpy as np
from scipy.sparse import csr_array

from classicml.distances import Gower, Hamming, Manhattan, Metric
from classicml.neighbours.screens import Scorer, Screen, rounding_factor
from formulations.core.threads import thread_map

# More bins tighten the bound, which each column loosens, and make a larger table for each query.
POINTS_PER_BIN = 800
BINS_PER_COLUMN = 0.75
BIN_LIMITS = (16, 128)
# Table entries for one block of queries. They are built in float64, so this is 16 MB.
TABLE_ENTRIES = 2**21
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
    """

    def __init__(self, points: np.ndarray, metric: Metric) -> None:
        super().__init__(points, metric)
        n, columns = points.shape
        if isinstance(metric, Manhattan):
            self.tolerable_waste = 0.2  # An exact distance costs five times what SciPy's does.
        bins = int(np.clip(max(n / POINTS_PER_BIN, columns * BINS_PER_COLUMN), *BIN_LIMITS))
        codes, lows, highs = zip(*thread_map(lambda x: _bin(x, bins), points.T), strict=True)
        bins = max(map(len, lows))
        self.lows = np.array([np.resize(low, bins) for low in lows], dtype=np.float64)
        self.highs = np.array([np.resize(high, bins) for high in highs], dtype=np.float64)
        first_entries = bins * np.arange(columns, dtype=np.int32)
        self.entries = np.add(np.array(codes).T, first_entries, order="C")
        self.in_bytes = isinstance(metric, Hamming) and columns <= HIGHEST_BYTE
        self.block_size = int(np.clip(TABLE_ENTRIES // self.lows.size, 1, Screen.block_size))

    def _selector(self, tile: slice) -> csr_array:
        """Give the matrix of ones that picks the table entries of a tile's points."""
        entries = self.entries[tile]
        starts = np.arange(0, entries.size + 1, entries.shape[1], dtype=np.int32)
        ones = np.ones(entries.size, dtype=np.uint16)
        return csr_array((ones, entries.ravel(), starts), shape=(len(entries), self.lows.size))

    def scorer(self, queries: np.ndarray) -> Scorer:
        # The axes are column, bin, query. Transposed, they end in the column, as a metric needs.
        values = np.ascontiguousarray(queries.T, dtype=np.float64)[:, np.newaxis]
        nearest = np.maximum(values, self.lows[..., np.newaxis])
        np.minimum(nearest, self.highs[..., np.newaxis], out=nearest)
        terms = np.fmax(self.metric.terms(values.T, nearest.T).T, 0.0, out=nearest)
        if self.in_bytes:
            return self._byte_scorer(terms.reshape(-1, len(queries)))
        scale = HIGHEST_SCORE / np.maximum(terms.max(axis=1).sum(axis=0), SMALLEST_SUM)
        terms *= scale
        table = terms.astype(np.uint16).reshape(-1, len(queries))

        # Gower's distance is a mean, over at most the columns that the query has.
        summands = (~np.isnan(queries)).sum(axis=1) if isinstance(self.metric, Gower) else 1
        scale = scale * np.maximum(summands, 1) * rounding_factor(queries.shape[1])
        return Scorer(
            lambda tile: self._selector(tile) @ table,
            lambda radius: np.minimum(np.ceil(radius * scale), HIGHEST_SCORE).astype(np.uint16),
        )

    def _byte_scorer(self, mismatches: np.ndarray) -> Scorer:
        """Count for two queries in each 16-bit sum. A count fits its byte, so none carries."""
        queries = mismatches.shape[1]
        table = np.pad(mismatches.astype(np.uint8), ((0, 0), (0, queries % 2))).view(np.uint16)
        return Scorer(
            lambda tile: (self._selector(tile) @ table).view(np.uint8)[:, :queries],
            lambda radius: np.minimum(radius, HIGHEST_BYTE).astype(np.uint8),
        )


def _bin(column: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each value's bin, and the least and the greatest value in each bin.

    Bins hold fewer values toward the tails, where values lie far apart. A value that repeats
    across a cut gets a bin to itself, and so do the missing values.
    """
    column = np.ascontiguousarray(column)
    order = np.argsort(column)
    ordered = column[order]
    quantiles = (1 - np.cos(np.pi * np.arange(bins) / bins)) / 2
    edges = np.append(ordered[(quantiles * len(column)).astype(np.intp)], np.float64("nan"))
    firsts, ends = np.searchsorted(ordered, edges), np.searchsorted(ordered, edges, side="right")
    cuts = np.unique(np.concatenate([firsts, ends[ends - firsts > 1], [len(column)]]))
    codes = np.empty(len(column), dtype=np.uint16)
    codes[order] = np.repeat(np.arange(len(cuts) - 1, dtype=np.uint16), np.diff(cuts))
    return codes, ordered[cuts[:-1]], ordered[cuts[1:] - 1]

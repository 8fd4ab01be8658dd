"""The points near each query, and the rule for ties."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from classicml.neighbours.points import Points, ranks_in_runs

EPSILON = float(np.finfo(np.float64).eps)


def tie_tolerance(columns: int) -> float:
    """Give the relative gap up to which two distances are tied.

    A sum of p rounded terms is off by at most p·ε/2 of its value, in whatever order it is added.
    So two sums that are equal on paper come out within p·ε of each other.
    """
    return columns * EPSILON


def pad(values: np.ndarray, lengths: np.ndarray, filler: float) -> np.ndarray:
    """Lay consecutive runs of values out as the rows of a matrix.

    Examples
    --------
    >>> pad(np.array([7, 8, 9]), np.array([1, 2]), filler=0)
    array([[7, 0],
           [8, 9]])
    """
    matrix = np.full((len(lengths), lengths.max(initial=1)), filler, dtype=values.dtype)
    matrix[np.arange(matrix.shape[1]) < lengths[:, np.newaxis]] = values
    return matrix


@dataclass(frozen=True)
class Neighbourhood:
    """For each of a block of queries, at least the k nearest rows and all tied with the k-th.

    Each matrix has a row for each query, nearest point first. Padding has the count 0.
    """

    queries: np.ndarray  # Positions among all the queries.
    points: np.ndarray
    distances: np.ndarray
    counts: np.ndarray  # Training rows at each point.
    tolerance: float

    @cached_property
    def _rows_so_far(self) -> np.ndarray:
        return np.cumsum(self.counts, axis=1)

    def _nearer_and_within(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Mark the points clearly nearer than the k-th row, and those no farther than a tie.

        The masks end at the last column that any query needs.
        """
        place = np.argmax(self._rows_so_far[:, : k + 1] >= k, axis=1, keepdims=True)
        kth = np.take_along_axis(self.distances, place, axis=1)
        within = self.distances <= kth * (1 + self.tolerance)
        width = np.count_nonzero(within.any(axis=0))
        return self.distances[:, :width] < kth * (1 - self.tolerance), within[:, :width]

    def votes(self, k: int, by_distance: bool) -> np.ndarray:
        """Give the vote of each point, up to a factor for each query.

        Each of the N rows nearer than the k-th has one vote, and the T rows tied with the k-th
        share the other k − N. That is the average over all valid sets of k neighbours. Votes are
        multiplied by T, which makes them whole numbers, with sums that are exact in any order.

        ``by_distance`` divides each vote by its distance. Rows at distance 0 then take all.
        """
        nearer, within = self._nearer_and_within(k)
        counts = self.counts[:, : within.shape[1]] * within
        rows_nearer = np.einsum("ij,ij->i", counts, nearer)[:, np.newaxis]
        rows_tied = np.einsum("ij->i", counts)[:, np.newaxis] - rows_nearer
        votes = (counts * np.where(nearer, rows_tied, k - rows_nearer)).astype(np.float64)
        if by_distance:
            distances = np.where(votes > 0, self.distances[:, : votes.shape[1]], np.inf)
            least = distances.min(axis=1, keepdims=True)
            votes *= np.divide(least, distances, out=np.ones_like(votes), where=distances > least)
        return votes

    def nearest_rows(self, k: int, training: Points) -> tuple[np.ndarray, np.ndarray]:
        """Give the k least distances and their rows, the earlier row first among tied ones."""
        nearer, within = self._nearer_and_within(k)
        width = within.shape[1]
        distances = self.distances[:, :width]
        # A rank is shared by tied points.
        steps_up = distances[:, 1:] > distances[:, :-1] * (1 + self.tolerance)
        ranks = np.cumsum(np.pad(steps_up, ((0, 0), (1, 0))), axis=1)
        ranks[~nearer] = width

        taken = np.minimum(self.counts[:, :width], k) * within
        lengths, taken = taken.sum(axis=1), taken.ravel()
        rows = training.first_rows(self.points[:, :width].ravel(), taken)
        n = len(training.of_row)
        keys = np.repeat(ranks.ravel(), taken) * n + rows
        keys = np.sort(pad(keys, lengths, np.iinfo(keys.dtype).max), axis=1)
        least = np.repeat(distances.ravel(), taken)[ranks_in_runs(lengths) < k]
        return least.reshape(-1, k), keys[:, :k] % n

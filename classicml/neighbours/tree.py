"""Candidates from a k-d tree, in low dimensions."""

import numpy as np
from scipy.spatial import cKDTree

from classicml.neighbours.metrics import SAFE_LENGTHS, Euclidean, Manhattan, Metric
from classicml.neighbours.points import Points
from formulations.core.inputs import Array, Matrix, largest_magnitude

# A search of the tree takes as long as screening about BASE_COST · GROWTH^p points.
BASE_COST = 60
GROWTH = 2.4
MOST_COLUMNS = 12
LEAF_SIZE = 40
# The tree updates its bounds at each level, so they round more than one sum does: about ε for
# each level and column. This relative margin is far above that.
TREE_ROUNDING = 1e-10


class Tree:
    """SciPy's k-d tree, trusted only to name candidates."""

    def __init__(self, points: Points, metric: Metric) -> None:
        self.counts = points.counts
        self.power = metric.norm
        self.tree = cKDTree(points.values, LEAF_SIZE, balanced_tree=False, compact_nodes=False)

    @staticmethod
    def suits(points: Matrix, metric: Metric) -> bool:
        """Tell whether a tree is faster than a scan, and safe from overflow."""
        n, columns = points.shape
        return (
            isinstance(metric, Euclidean | Manhattan)
            and isinstance(points, np.ndarray)
            and columns <= MOST_COLUMNS
            and n >= BASE_COST * GROWTH**columns
            and largest_magnitude(points) <= SAFE_LENGTHS[1]
        )

    def candidates(self, queries: Array, k: int, width: int) -> tuple[Array, Array]:
        """Give ``width`` > k points for each query, and whether they surely hold its neighbours.

        They do if the last is clearly farther than the k-th row, since no other point is nearer
        than the last.
        """
        safe = np.abs(queries) @ np.ones(queries.shape[1]) <= SAFE_LENGTHS[1]
        queries = np.where(safe[:, np.newaxis], queries, 0)
        distances, points = self.tree.query(queries, width, p=self.power)
        clearly_nearer = distances * (1 + TREE_ROUNDING) + SAFE_LENGTHS[0] < distances[:, -1:]
        return points, safe & (np.einsum("ij,ij->i", self.counts[points], clearly_nearer) >= k)

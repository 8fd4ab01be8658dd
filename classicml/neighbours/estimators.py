"""The k-nearest-neighbour classifier and regressor."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from classicml.neighbours.base import KNN
from classicml.neighbours.metrics import EPSILON
from classicml.neighbours.neighbourhood import Neighbourhood
from classicml.neighbours.points import Points
from classicml.neighbours.targets import Targets, classes_and_codes, side_by_side
from classicml.scoring import ClassifierMixin, RegressorMixin
from formulations.core.inputs import Array, Matrix, read_weights
from formulations.core.reader import TableLike


def _tally(values: Array, labels: Array | int = 0, classes: int = 1) -> Array:
    """Sum each row's values by label. The sums run left to right, so padding cannot alter them."""
    rows = len(values)
    cells = np.broadcast_to(rows * labels + np.arange(rows)[:, np.newaxis], values.shape)
    return np.bincount(cells.ravel("F"), values.ravel("F"), classes * rows).reshape(-1, rows).T


class KNNClassifier(ClassifierMixin, KNN):
    """Classify by a vote of the k nearest training rows: p(y = c | x) = (1/k) Σₙ I(yₙ = c).

    Rows tied at the k-th distance share the remaining votes equally. A tied vote goes to the
    class whose voters are nearer on average, and only then to the first in ``classes_``.

    Parameters
    ----------
    k : int, default 5
        The number of neighbours, from 1 to the number of training rows.
    metric : str or callable, default "auto"
        "euclidean", "manhattan", "cosine", "hamming", "gower" or "precomputed". "auto" is
        Euclidean for numeric tables, Hamming for categorical ones and Gower for mixed ones. A
        callable takes a query and a training row, and gives their distance.
    weights : {"uniform", "distance"}, default "uniform"
        "distance" divides each vote by its distance. Exact matches then take all the votes.

    Attributes
    ----------
    classes_ : ndarray, or list of them
        The labels, sorted. Several targets have an array each, and are voted on separately.
    metric_ : str or callable
        The metric in use.

    Examples
    --------
    >>> model = KNNClassifier(k=3).fit([[0], [1], [2], [9]], ["a", "b", "b", "a"])
    >>> model.predict([[0.5]]).tolist()
    ['b']
    >>> model.predict_proba([[0.5]]).round(3)
    array([[0.333, 0.667]])
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _learn_targets(self, matrix: Matrix, targets: list[Array]) -> Points:
        classes, codes = zip(*map(classes_and_codes, targets), strict=True)
        self._classes = list(classes)
        self.classes_ = classes[0] if len(classes) == 1 else self._classes
        joint = codes[0]
        for labels, more in zip(classes[1:], codes[1:], strict=True):
            joint = np.unique(joint * len(labels) + more, return_inverse=True)[1]
        points = Points(matrix, joint)
        self._labels = [labels[points.example_row] for labels in codes]
        return points

    def _count(self, near: Neighbourhood, k: int) -> list[tuple[Array, Array]]:
        """For each target, give each class's votes, and mark the classes that lead."""
        votes = near.votes(k, self._by_distance())
        points, distances = (x[:, : votes.shape[1]] for x in (near.points, near.distances))
        # Sums of k terms are tied within this relative gap. Plain votes are whole numbers.
        rounding: Array | float = (k + 2) * EPSILON
        if self._by_distance():  # Each vote is then as uncertain as the least distance.
            least = np.where(votes > 0, distances, np.inf).min(axis=1, keepdims=True)
            rounding = rounding + near.metric.tie_gap(least) / np.where(least > 0, least, 1)

        def count(labels: Array, classes: int) -> tuple[Array, Array]:
            totals = _tally(votes, labels, classes)
            most = totals.max(axis=1, keepdims=True)
            leading = totals >= most * (1 - rounding)
            # Among classes with equal votes, keep those whose voters are nearest on average.
            if len(tied := np.flatnonzero(leading.sum(axis=1) > 1)):
                weighted = votes[tied] / most[tied] * np.where(votes[tied] > 0, distances[tied], 0)
                means = np.where(leading[tied], _tally(weighted, labels[tied], classes), np.inf)
                best = means.min(axis=1, keepdims=True)
                leading[tied] = means <= best * (1 + (k + 2) * EPSILON) + near.metric.tie_gap(best)
            return totals, leading

        targets = zip(self._labels, self._classes, strict=True)
        return [count(labels[points], len(classes)) for labels, classes in targets]

    def _probabilities(self, near: Neighbourhood) -> list[Array]:
        probabilities = []
        for totals, leading in self._count(near, self.k):
            shares = totals / _tally(totals)
            highest = shares.max(axis=1, keepdims=True)
            below = np.minimum(shares, np.nextafter(highest, 0))
            probabilities.append(np.where(leading, highest, below))
        return probabilities

    def _decide(self, near: Neighbourhood, k: int) -> list[Array]:
        counted = zip(self._classes, self._count(near, k), strict=True)
        return [classes[leading.argmax(axis=1)] for classes, (_, leading) in counted]

    def predict_proba(self, X: TableLike | None) -> Array | list[Array]:
        """Give each class's share of the votes.

        A class that loses a tied vote by distance gets the next float below the winner's share,
        so that the largest probability is always that of the predicted class.

        Parameters
        ----------
        X : table of shape (queries, columns), or None
            None stands for the training rows, each of which leaves itself out.

        Returns
        -------
        ndarray of shape (queries, classes), or a list of them for several targets
            In the order of ``classes_``.
        """
        check_is_fitted(self)
        layouts = [np.dtype((np.float64, classes.shape)) for classes in self._classes]
        probabilities = self._collect(X, self.k, self._probabilities, layouts)
        return probabilities[0] if len(probabilities) == 1 else probabilities

    def predict(self, X: TableLike | None) -> Array:
        """Give the class with the most votes.

        Parameters
        ----------
        X : table of shape (queries, columns), or None
            None stands for the training rows, each of which leaves itself out.

        Returns
        -------
        ndarray of shape (queries,) or (queries, targets)
        """
        return side_by_side(self._predict_each(X))

    def _predict_each(self, X: TableLike | None) -> list[Array]:
        check_is_fitted(self)
        layouts = [classes.dtype for classes in self._classes]
        return self._collect(X, self.k, lambda near: self._decide(near, self.k), layouts)

    def score(
        self, X: TableLike | None, y: TableLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Give the accuracy. With several targets, a row counts only if all of them are right."""
        check_is_fitted(self)
        if len(self._classes) == 1:
            return super().score(X, y, sample_weight)
        predicted = self._predict_each(X)
        rows = len(predicted[0])
        truth = Targets.read(y, rows).like(self._targets)
        is_right = np.all([a == b for a, b in zip(predicted, truth, strict=True)], axis=0)
        return float(np.average(is_right, weights=read_weights(sample_weight, rows)))


class KNNRegressor(RegressorMixin, KNN):
    """Predict the mean target of the k nearest training rows: f(x) = (1/k) Σₙ yₙ.

    Rows tied at the k-th distance share the remaining weight equally.

    Parameters
    ----------
    k, metric, weights
        As for :class:`KNNClassifier`.

    Attributes
    ----------
    metric_ : str or callable
        The metric in use.

    Examples
    --------
    >>> KNNRegressor(k=2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]])
    array([15.])
    """

    def _learn_targets(self, matrix: Matrix, targets: list[Array]) -> Points:
        if any(y.dtype.kind not in "biuf" for y in targets):
            raise ValueError("KNNRegressor needs numbers in y. For classes, use KNNClassifier.")
        points = Points(matrix, labels=np.zeros(matrix.shape[0], dtype=np.int8))
        amounts = [y.astype(np.float64) for y in targets]
        self._means = [np.bincount(points.of_row, y) / points.counts for y in amounts]
        self._means_of_copies = [points.mean_of_copies(y) for y in amounts]
        return points

    def _decide(self, near: Neighbourhood, k: int) -> list[Array]:
        votes = near.votes(k, self._by_distance())
        shares, points = votes / _tally(votes), near.points[:, : votes.shape[1]]
        predictions = []
        for means, of_copies in zip(self._means, self._means_of_copies, strict=True):
            amounts = means[points]
            if near.own is not None:  # At a query's own point, only its copies vote.
                own = near.own[:, : votes.shape[1]]
                amounts = np.where(own, of_copies[near.queries, np.newaxis], amounts)
            predictions.append(_tally(shares * amounts)[:, 0])
        return predictions

    def predict(self, X: TableLike | None) -> Array:
        """Give the mean target of the neighbours, weighted by their votes.

        Parameters
        ----------
        X : table of shape (queries, columns), or None
            None stands for the training rows, each of which leaves itself out.

        Returns
        -------
        ndarray of shape (queries,) or (queries, targets)
        """
        check_is_fitted(self)
        layouts = [np.dtype(np.float64)] * len(self._means)
        return side_by_side(
            self._collect(X, self.k, lambda near: self._decide(near, self.k), layouts)
        )

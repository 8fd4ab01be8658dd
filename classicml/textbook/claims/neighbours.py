"""What Noor's text says of nearest neighbours."""

from collections.abc import Iterator

import numpy as np

from classicml import distances
from classicml.neighbours.estimators import KNNClassifier
from classicml.textbook.findings import Finding, shown


def votes_of_the_neighbours() -> Iterator[Finding]:
    """The text's figures have no data, so this is a spiral whose classes, going outwards from the
    query, come in an order that fits the text's counts. Blue is 0, orange 1 and green 2."""
    labels = [1, 2, 1, 1, 1, 1, 2, 1, 1, 1, 2, 0, 0, 0]
    radii = np.arange(1.0, len(labels) + 1)
    X = radii[:, None] * np.column_stack([np.cos(2.4 * radii), np.sin(2.4 * radii)])
    for k, printed in ((3, [0, 0.667, 0.333]), (10, [0, 0.8, 0.2])):
        shares = KNNClassifier(k).fit(X, labels).predict_proba([[0, 0]])[0]
        agrees = shown(shares.round(3)) == shown(printed)
        yield Finding(f"shares at k = {k} (constructed data)", printed, shares, agrees)


def hamming_distance() -> Iterator[Finding]:
    count = distances.hamming(["Yes", "Pass", "High"], ["No", "Fail", "High"])
    yield Finding("differing answers", 2, count, count == 2)

"""Small seeded data, and scikit-learn's answers on it."""

import numpy as np
import pytest
from sklearn.svm import SVC

_rng = np.random.default_rng(0)
X, NEW = (_rng.normal(size=(n, 3)) * (_rng.random((n, 3)) < 0.8) for n in (60, 15))
Y = np.where(X[:, 0] + X[:, 1] ** 2 + _rng.normal(size=60) > 0.7, 1, -1)


def close(expected, tolerance=1e-4):
    return pytest.approx(expected, abs=tolerance)


def libsvm(formula, y=Y):
    """The decision values of the new rows, at a cost of 1."""
    model = SVC(kernel="precomputed", tol=1e-9).fit(formula(X, X), y)
    return model.decision_function(formula(NEW, X))

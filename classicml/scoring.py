"""scikit-learn's mixins, with a ``score`` that reads y and the weights as ``fit`` does."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import base

from formulations.core.inputs import Array, as_typed, read_weights
from formulations.core.reader import TableLike, as_array


class ClassifierMixin(base.ClassifierMixin):
    """A classifier, which is scored by its accuracy."""

    def score(
        self, X: TableLike | None, y: TableLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Give the share of the rows whose class is predicted rightly."""
        return super().score(X, *_read(y, sample_weight))


class RegressorMixin(base.RegressorMixin):
    """A regressor, which is scored by R²."""

    def score(
        self, X: TableLike | None, y: TableLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Give R², the share of the variance of y that the predictions explain."""
        return super().score(X, *_read(y, sample_weight))


def _read(y: TableLike, sample_weight: ArrayLike | None) -> tuple[Array, Array | None]:
    truth = np.atleast_1d(as_array(y))
    if (missing := pd.isna(truth)).any():
        raise ValueError(f"y is missing (NaN) in row {missing.nonzero()[0][0]}.")
    weights = None if sample_weight is None else read_weights(sample_weight, len(truth))
    return as_typed(truth), weights

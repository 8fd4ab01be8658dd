"""From scikit-learn's way of naming a kernel to a kernel of `formulations`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

import formulations as fm
from formulations.core.inputs import Array, Kernel, Matrix, dense
from formulations.kernels.functions import squared_norms


@dataclass(frozen=True, eq=False)
class Precomputed:
    """A kernel that is looked up. Its "rows" have one column, which holds a row number."""

    matrix: Matrix

    def __call__(self, A: Array, B: Array) -> Array:
        return dense(self.matrix[np.ix_(A[:, 0].astype(int), B[:, 0].astype(int))])

    def row_numbers(self) -> Array:
        return np.arange(float(self.matrix.shape[0]))[:, None]


def make_kernel(
    kernel: Any, gamma: Any, degree: int, coef0: float, X: Matrix, weights: Array
) -> Kernel:
    if callable(kernel):
        return kernel
    if kernel == "linear":
        return fm.Linear()
    if kernel in ("rbf", "radial"):
        return fm.Radial(_gamma("scale" if gamma is None else gamma, X, weights))
    if kernel in ("poly", "polynomial"):
        return fm.Polynomial(degree, _gamma(1 if gamma is None else gamma, X, weights), coef0)
    if kernel != "precomputed":
        raise ValueError(
            f"kernel must be 'linear', 'poly', 'rbf', 'precomputed' or a callable, not {kernel!r}."
        )
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix, but has shape {X.shape}.")
    return Precomputed(X)


def _gamma(gamma: Any, X: Matrix, weights: Array) -> float:
    """The number itself, 1/p for "auto", or 1/(p × the variance of all entries) for "scale"."""
    p = X.shape[1]
    if gamma == "auto":
        return 1 / p
    if gamma != "scale":
        return gamma
    shares = weights / weights.sum() / p
    mean = float(np.sum(shares @ X))
    if sp.issparse(X):
        variance = shares @ squared_norms(X) - mean**2
    else:
        variance = shares @ squared_norms(X - mean)
    return float(1 / (p * variance)) if variance > 0 else 1.0

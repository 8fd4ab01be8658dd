"""From scikit-learn's way of naming a kernel to a kernel of `formulations`."""

from typing import cast

import numpy as np
import scipy.sparse as sp

import formulations as fm
from formulations.core.inputs import Array, Kernel, Matrix
from formulations.kernels.functions import squared_norms


def make_kernel(
    kernel: Kernel | str,
    gamma: float | str | None,
    degree: int,
    coef0: float,
    X: Matrix,
    weights: Array,
) -> Kernel:
    if callable(kernel):
        return kernel
    if kernel == "linear":
        return fm.Linear()
    if kernel in ("rbf", "radial"):
        return fm.Radial(_gamma("scale" if gamma is None else gamma, X, weights))
    if kernel in ("poly", "polynomial"):
        return fm.Polynomial(degree, _gamma(1 if gamma is None else gamma, X, weights), coef0)
    if kernel == "laplacian":
        return fm.Laplacian(_gamma("auto" if gamma is None else gamma, X, weights))
    if kernel == "precomputed":
        return fm.Precomputed()
    raise ValueError(
        "kernel must be 'linear', 'poly', 'rbf', 'laplacian', 'precomputed' or a callable, "
        f"not {kernel!r}."
    )


def _gamma(gamma: float | str, X: Matrix, weights: Array) -> float:
    """The number itself, 1/p for "auto", or 1/(p × the variance of all entries) for "scale"."""
    p = X.shape[1]
    if gamma == "auto":
        return 1 / p
    if gamma != "scale":
        return cast(float, gamma)  # The kernel refuses anything else.
    shares = weights / weights.sum() / p
    mean = float(np.sum(shares @ X))
    if sp.issparse(X):
        variance = shares @ squared_norms(X) - mean**2
    else:
        variance = shares @ squared_norms(X - mean)
    return float(1 / (p * variance)) if variance > 0 else 1.0

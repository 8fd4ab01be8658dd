"""From scikit-learn's way of naming a kernel to a kernel of `formulations`."""

from typing import cast

import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array, Kernel, Matrix
from formulations.kernels.functions import (
    Laplacian,
    Linear,
    Polynomial,
    Precomputed,
    Radial,
    squared_norms,
)


class KernelParameters:
    """The four parameters by which an estimator chooses its kernel."""

    kernel: Kernel | str
    gamma: float | str | None
    degree: int
    coef0: float

    def _kernel(self, X: Matrix, weights: Array) -> Kernel:
        """The kernel for these rows and sample weights."""

        def gamma(default: float | str) -> float:
            return _gamma(default if self.gamma is None else self.gamma, X, weights)

        kernel = self.kernel
        if callable(kernel):
            return kernel
        if kernel == "linear":
            return Linear()
        if kernel in ("rbf", "radial"):
            return Radial(gamma("scale"))
        if kernel in ("poly", "polynomial"):
            return Polynomial(self.degree, gamma(1), self.coef0)
        if kernel == "laplacian":
            return Laplacian(gamma("auto"))
        if kernel == "precomputed":
            return Precomputed()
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

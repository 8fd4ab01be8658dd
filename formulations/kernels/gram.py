"""The kernel matrix as a constant in a program's rows."""

from collections.abc import Sequence

import numpy as np

from formulations.core.cvxpy_api import Unstored
from formulations.core.inputs import Array
from formulations.core.symbols import Points, Table, stacked
from formulations.kernels.features import gram
from formulations.kernels.functions import Linear
from formulations.kernels.products import KernelMatrix


class Gram(Unstored):
    """K between the rows of all the ``tables``, computed only if its value is asked for.

    With ``signs`` it is the matrix Q, whose entries are yᵢ yᵢ′ K(xᵢ, xᵢ′).
    """

    def __init__(self, tables: Sequence[Points], signs: Table | None = None) -> None:
        n = sum(table.shape[0] for table in tables)
        super().__init__("K" if signs is None else "Q", (n, n))
        self.tables, self.signs = tuple(tables), signs

    @property  # type: ignore[misc]
    def value(self) -> Array:
        K = gram(self.tables[0].kernel or Linear(), stacked(self.tables))
        return K if self.signs is None else np.outer(self.signs.value, self.signs.value) * K

    def form(self, v: Array) -> float:
        """vᵀKv or vᵀQv, without building the matrix."""
        a, rows = v if self.signs is None else v * self.signs.value, stacked(self.tables)
        if (kernel := self.tables[0].kernel) is None:
            return float(np.sum((a @ rows) ** 2))
        return max(float(a @ KernelMatrix(kernel, rows, rows).times(a)), 0.0)

    def _always(self) -> bool:
        return True

    def _never(self) -> bool:
        return False

    # `gram` refuses a kernel for which these do not hold.
    is_psd = is_symmetric = is_hermitian = _always
    is_nsd = is_nonneg = is_nonpos = _never

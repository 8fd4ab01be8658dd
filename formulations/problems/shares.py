"""The two constants of every ν program: the share ν, and the count n that it is a share of."""

import cvxpy as cp

from formulations.core.data import Data
from formulations.core.inputs import read_number


def read_nu(nu: object) -> cp.Constant:
    """The constant ``nu``, which must lie above 0 and be at most 1."""
    share = read_number(nu, "nu")
    if share > 1:
        raise ValueError(f"nu is a share of the observations, so at most 1, but is {nu!r}.")
    return cp.Constant(share, "nu")


def count_of(data: Data) -> cp.Expression:
    """The number of observations n, with each counted as often as its weight says."""
    return cp.sum(data.weight_symbol) if data.weighted else cp.Constant(data.n, "n")

"""Data and fixtures that the margin tests share."""

import dataclasses

import numpy as np
import pytest
from hypothesis import strategies as st

import formulations as fm

SIX_X, SIX_Y = np.arange(1.0, 7)[:, None], np.array([-1, -1, 1, -1, 1, 1])
SOLVERS = fm.installed_solvers()


def close(expected, tolerance=1e-6):
    return pytest.approx(expected, rel=tolerance, abs=1e-9)


def sample(seed=0, n=40, p=3, noise=0.7):
    """Two classes of equal size, which overlap unless the noise is zero."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    score = X @ np.resize([1.0, -0.7, 0.4], p) + noise * rng.standard_normal(n)
    return X, np.where(score > np.median(score), 1.0, -1.0)


@st.composite
def tables(draw, noise=0.7):
    """Classes of any balance; some tables lie on a grid, which brings ties and duplicates."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, p = draw(st.integers(8, 50)), draw(st.integers(1, 4))
    X = rng.standard_normal((n, p))
    score = X.sum(axis=1) + noise * rng.standard_normal(n)
    y = np.where(score > np.sort(score)[draw(st.integers(1, n - 3))], 1.0, -1.0)
    if draw(st.booleans()):
        X = np.round(2 * X) / 2
    X[:, 0] += y * (0.4 if noise else p)
    return X, y


@st.composite
def budgeted(draw):
    """A table and a budget in its usable range. If that is empty, the classes are moved apart."""
    X, y = draw(tables())
    least, most = fm.budget_range(X, y)
    if least > 0.999 * most:
        X = X + 3 * y[:, None]
        least, most = fm.budget_range(X, y)
    return X, y, least + draw(st.floats(0, 0.95)) * (most - least)


costs = st.floats(-2, 3).map(lambda exponent: 10**exponent)


def derived_back(program):
    """The primal that is derived from the dual's rows, as it is once the dual has been edited."""
    dual = program.dual()
    return dataclasses.replace(dual, model=dataclasses.replace(dual.model, items=())).primal()

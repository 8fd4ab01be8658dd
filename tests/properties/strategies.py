"""Tables drawn cell by cell on a grid. They shrink, and they are rich in ties and duplicates."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import formulations as fm
from tests.margins.support import SOLVERS

halves = st.integers(-6, 6).map(lambda steps: steps / 2)
costs = st.integers(-4, 6).map(lambda steps: 10 ** (steps / 2))
kernels = st.sampled_from([fm.Linear(), fm.Polynomial(2), fm.Polynomial(3, 0.5, 2), fm.Radial(0.7)])

# None is the default plan, with its built-in methods.
every_solver = pytest.mark.parametrize("solver", [None, *SOLVERS])
# For a test that runs once for each solver, or for each kind of program.
fewer_examples = settings(max_examples=settings().max_examples * 2 // 5)


def cells(shape, elements=halves):
    return arrays(float, shape, elements=elements, fill=st.nothing())


def counts(n, least=0):
    """Whole weights. The first two rows, which hold both labels, are never left out."""
    drawn = cells(n, st.integers(least, 3))
    return drawn.map(lambda weights: np.maximum(weights, np.arange(n) < 2).astype(int))


def new_rows(X):
    """Rows off the grid, inside and beyond the training data."""
    return 4 * np.sin(np.arange(1, 1 + 8 * X.shape[1]) ** 2).reshape(8, -1)


def apart(X, y, gap=0.5):
    """The table with its classes moved along the first column until this gap parts them."""
    overlap = X[y < 0, 0].max() - X[y > 0, 0].min()
    return X + np.outer(y > 0, np.eye(X.shape[1])[0]) * max(overlap + gap, 0)


@st.composite
def tables(draw):
    """Two classes of any balance, which may overlap or coincide."""
    n, p = draw(st.integers(4, 20)), draw(st.integers(1, 4))
    y = np.r_[-1.0, 1.0, draw(cells(n - 2, st.sampled_from([-1.0, 1.0])))]
    X = draw(cells((n, p)))
    X[:, 0] += y * draw(st.sampled_from([1, 0, 2]))
    return X, y


@st.composite
def separable(draw):
    X, y = draw(tables())
    return apart(X, y, 2.0 ** -draw(st.integers(0, 4))), y


@st.composite
def budgeted(draw, lowest=0):
    """A table and a budget, from ``lowest`` to 95 percent of the way along its usable range.

    If that range is empty, the classes are moved apart.
    """
    X, y = draw(tables())
    least, most = fm.budget_range(X, y)
    if least > 0.999 * most:
        X, least = apart(X, y), 0
    return X, y, least + draw(st.integers(lowest, 95)) / 100 * (most - least)

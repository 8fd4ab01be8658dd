"""The neighbours' distances are metrics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from classicml.distances import euclidean, gower, hamming, manhattan

# A difference below this is subnormal, and may vanish when it is divided or squared.
TINY = 1e-320

pytestmark = pytest.mark.parametrize("distance", [euclidean, manhattan, hamming, gower])
tables = arrays(float, st.tuples(st.integers(3, 6), st.integers(1, 5)), elements=st.floats(-9, 9))


@given(X=tables)
def test_distances_are_not_negative(distance, X):
    assert (distance(X, X) >= 0).all()


@given(X=tables)
def test_only_equal_rows_are_at_distance_zero(distance, X):
    D, largest = distance(X, X), np.abs(X[:, None] - X).max(axis=2)
    assert (D[largest == 0] == 0).all()
    assert (D[largest > TINY] > 0).all()


@given(X=tables)
def test_distances_are_symmetric(distance, X):
    D = distance(X, X)
    assert (D == D.T).all()


@given(X=tables)
def test_the_triangle_inequality(distance, X):
    D = distance(X, X)
    assert (D[:, None, :] <= (D[:, :, None] + D[None]) * (1 + 1e-14) + TINY).all()

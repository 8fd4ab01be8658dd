import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from classicml.distances import cosine, euclidean, gower, hamming, manhattan


def test_tables_agree_with_scipy():
    A, B = np.random.default_rng(0).integers(4, size=(2, 30, 7))
    np.testing.assert_allclose(euclidean(A, B), cdist(A, B))
    np.testing.assert_array_equal(manhattan(A, B), cdist(A, B, "cityblock"))
    np.testing.assert_allclose(hamming(A, B), 7 * cdist(A, B, "hamming"))
    np.testing.assert_allclose(cosine(A, B), cdist(A, B, "cosine"), atol=1e-15)


@pytest.mark.parametrize("distance", [euclidean, manhattan, cosine, hamming, gower])
def test_sparse_tables_agree_with_dense_ones(distance):
    A, B = np.random.default_rng(0).integers(-1, 3, size=(2, 30, 7))
    np.testing.assert_allclose(distance(sp.csr_array(A), sp.coo_matrix(B)), distance(A, B))
    np.testing.assert_allclose(distance(A[0], sp.csr_array(B)), distance(A[0], B))


def test_cosine_resolves_small_angles_and_is_no_metric():
    assert cosine([1, 0], [1, 1e-10]) == pytest.approx(1e-20 / 2, rel=1e-12, abs=0)
    assert cosine([1e-200, 3e-200], [0.1e200, 0.3e200]) == 0
    assert cosine([1, 0], [1, 1]) + cosine([1, 1], [0, 1]) < cosine([1, 0], [0, 1])


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_euclidean_neither_overflows_nor_underflows(unit):
    assert euclidean([0, 0], [3 * unit, 4 * unit]) == pytest.approx(5 * unit, rel=1e-15, abs=0)


@pytest.mark.parametrize("p", [3, 1000, 20_001])
def test_a_pair_has_one_distance_alone_and_in_a_table(p):
    X = np.random.default_rng(0).normal(size=(3, p))
    assert manhattan(X, X).tolist() == [[manhattan(a, b) for b in X] for a in X]


def test_unsigned_integers_do_not_wrap():
    assert manhattan(np.uint8([1]), np.uint8([255])) == 254


def test_hamming_keeps_distinct_values_distinct():
    assert hamming(["01", "a"], ["1", "a"]) == 1
    assert hamming(["1", "a"], [1, "a"]) == 1
    assert hamming([2**60], [2**60 + 1]) == 1
    assert hamming([1, 2], [1.0, 2.0]) == 0


def test_gower_on_a_mixed_table():
    people = pd.DataFrame({"age": [20, 30, 60], "job": ["x", "y", "x"]})
    assert gower(people, people)[0].tolist() == [0, 0.625, 0.5]
    coded = people.assign(job=pd.Categorical([1, 9, 5]))
    assert gower(coded.iloc[:1], coded).tolist() == [[0, 0.625, 1]]


@pytest.mark.parametrize(
    ("distance", "a", "b", "message"),
    [
        (euclidean, [1, 2], [1, 2, 3], "has 3 columns"),
        (euclidean, [1, "x"], [1, 2], "Column 1 holds 'x' in row 0"),
        (manhattan, [1, np.nan], [1, 2], "column 1: a missing value"),
        (hamming, ["a", None], ["a", "b"], "column 1: a missing value"),
        (cosine, [[1, 2], [0, 0]], [1, 2], "only zeros in row 1"),
        (gower, [1, np.nan], [np.nan, 2], "no observed column"),
    ],
)
def test_bad_input_is_named(distance, a, b, message):
    with pytest.raises(ValueError, match=message):
        distance(a, b)

"""The Laplacian kernel, and sums, products and multiples of kernels."""

import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics.pairwise import laplacian_kernel, linear_kernel, polynomial_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import SVC

import classicml as cm
import formulations as fm
from formulations.kernels.functions import is_mercer
from formulations.kernels.products import KernelMatrix
from tests.kernels.support import NEW, X, Y, close, libsvm

LINEAR, RADIAL, SQUARE = fm.Linear(), fm.Radial(0.5), fm.Polynomial(2)


def radial(A, B):
    return rbf_kernel(A, B, gamma=0.5)


def square(A, B):
    return polynomial_kernel(A, B, degree=2, gamma=1)


FORMULAS = {
    fm.Laplacian(0.3): lambda A, B: laplacian_kernel(A, B, gamma=0.3),
    RADIAL + 2 * LINEAR: lambda A, B: radial(A, B) + 2 * linear_kernel(A, B),
    RADIAL * SQUARE / 2: lambda A, B: radial(A, B) * square(A, B) / 2,
    sum([LINEAR, SQUARE, 3]): lambda A, B: linear_kernel(A, B) + square(A, B) + 3,
    (LINEAR + 1) * LINEAR: lambda A, B: (linear_kernel(A, B) + 1) * linear_kernel(A, B),
    radial * (LINEAR + 1): lambda A, B: radial(A, B) * (linear_kernel(A, B) + 1),
    fm.Laplacian(1) + square: lambda A, B: laplacian_kernel(A, B, gamma=1) + square(A, B),
}
each_kernel = pytest.mark.parametrize("kernel", FORMULAS, ids=repr)


@each_kernel
@pytest.mark.parametrize("table", [np.asarray, sp.csr_array])
def test_values_and_predictions_match_scikit_learn(kernel, table):
    assert kernel(NEW, table(X)) == close(FORMULAS[kernel](NEW, X), 1e-10)
    solution = fm.svm(table(X), Y, kernel=kernel, cost=1).solve()
    assert solution.decision_function(table(NEW)) == close(libsvm(FORMULAS[kernel]))


@each_kernel
def test_tiled_products_match_the_matrix(kernel):
    rng = np.random.default_rng(1)
    rows, a, some = rng.normal(size=(1100, 3)), rng.normal(size=1100), np.arange(0, 1100, 9)
    K, expected = KernelMatrix(kernel, rows, rows), FORMULAS[kernel](rows, rows)
    assert K.times(a) == close(expected @ a, 1e-8)
    assert K.product(some, np.arange(1100), a, np.float32) == close(expected[some] @ a, 1e-2)
    assert np.allclose(K.block(some, some), expected[np.ix_(some, some)])
    assert np.allclose(K.diagonal, expected.diagonal())


def test_a_far_row_is_exact_in_a_product():
    rows, kernel = np.vstack([X, [[1e7 + 0.1, 0, 0], [1e7, 0.3, 0]]]), RADIAL * (RADIAL + 1)
    product = KernelMatrix(kernel, rows, rows).times(np.ones(len(rows)))
    assert product == close(kernel(rows, rows).sum(axis=1), 1e-9)


def test_laplacian_on_wide_sparse_tables():
    A, B = (sp.random_array((n, 2000), density=0.05, random_state=n).toarray() for n in (20, 30))
    expected = laplacian_kernel(A, B, gamma=0.01)
    assert fm.Laplacian(0.01)(sp.csr_array(A), sp.csr_matrix(B)) == close(expected, 1e-12)
    assert fm.Laplacian(1)(sp.csr_array([[1, 0]]), [[0, -2]]) == close(np.exp([[-3]]), 1e-12)


def test_combinations_are_values():
    kernel = (RADIAL + 1) * np.float64(2) * SQUARE + radial
    assert len({kernel, pickle.loads(pickle.dumps(kernel))}) == 1
    assert 2 * RADIAL == RADIAL * 4 / 2 == np.int64(2) * RADIAL != RADIAL + 2
    assert sum([RADIAL]) == 1 * RADIAL == RADIAL
    assert repr(kernel) == f"2 * (Radial(gamma=0.5) + 1) * {SQUARE} + radial"
    with pytest.raises(FrozenInstanceError):
        kernel.constant = 3


@pytest.mark.parametrize("number", [-1, np.inf, np.nan])
def test_a_negative_or_endless_number_is_refused(number):
    with pytest.raises(ValueError, match="factor of a kernel"):
        number * RADIAL
    with pytest.raises(ValueError, match="added to a kernel"):
        RADIAL + 2 + number
    with pytest.raises(ValueError, match="divisor of a kernel"):
        RADIAL / number


def test_only_unknown_parts_are_checked_to_be_semidefinite():
    assert is_mercer(fm.Laplacian(1) * (SQUARE + 1))
    assert not is_mercer(RADIAL + fm.Polynomial(3, coef0=-1))
    with pytest.raises(fm.NotConvex, match="semidefinite"):
        fm.svm(X, Y, kernel=RADIAL + (lambda A, B: -A @ B.T), cost=1).solve()


@pytest.mark.parametrize(
    ("kernel", "columns"),
    [
        (2 * LINEAR, X),
        (0 * RADIAL + LINEAR + 1, X),
        (LINEAR + SQUARE, np.hstack([X, X**2, X * np.roll(X, 1, axis=1)])),
    ],
)
def test_a_kernel_of_finite_rank_separates_no_more_than_its_columns(kernel, columns):
    least, most = fm.budget_range(columns, Y)
    assert least > 1
    assert fm.budget_range(X, Y, kernel=kernel) == close((least, most))
    with pytest.raises(fm.NotSeparable):
        fm.svm(X, Y, kernel=kernel, budget=0).solve()


def test_the_formula_is_printed():
    program = fm.svm(X, Y, kernel=(fm.Laplacian(3) + 1) * radial + 2 * LINEAR, cost=1)
    formula = "(exp(-3 Σ_j |x_j - x′_j|) + 1) · radial(x, x′) + 2 · (Σ_j x_j x′_j)"
    assert formula in str(program)
    assert r"\left|x_{j} - x'_{j}\right|" in program.to_latex()


def test_the_estimator_names_the_laplacian_and_searches_over_kernels():
    model = cm.SupportVectorMachine("laplacian").fit(X, Y)
    assert model.decision_function(NEW) == close(libsvm(laplacian_kernel))
    kernels = list(FORMULAS)[:3]
    search = GridSearchCV(cm.SupportVectorMachine(kernels[1]), {"kernel": kernels}, cv=2).fit(X, Y)
    expected = [cross_val_score(SVC(kernel=FORMULAS[k]), X, Y, cv=2).mean() for k in kernels]
    assert search.cv_results_["mean_test_score"] == close(expected)

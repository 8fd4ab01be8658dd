"""Programs and estimators whose X is the kernel matrix."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC, OneClassSVM

import classicml as cm
import formulations as fm
from tests.kernels.support import NEW, X, Y, close, libsvm

GIVEN, RADIAL = fm.Precomputed(), fm.Radial(1 / 3)
K, K_NEW = rbf_kernel(X), rbf_kernel(NEW, X)
THREE_CLASSES = np.digitize(X[:, 0] + X[:, 2], [-0.5, 0.5])


@pytest.mark.parametrize("table", [np.asarray, sp.csr_array, pd.DataFrame])
def test_both_sides_predict_as_libsvm(table):
    program = fm.svm(table(K), Y, kernel=GIVEN, cost=1)
    assert program.kernel == GIVEN
    assert "precomputed matrix" in str(program)
    for side in (program, program.primal(), program.primal().dual()):
        solution = pickle.loads(pickle.dumps(side.solve()))
        assert solution.decision_function(table(K_NEW)) == close(libsvm(rbf_kernel))
        assert solution.check().passed


def test_a_large_matrix_with_repeated_rows_predicts_as_libsvm():
    rng = np.random.default_rng(2)
    rows = rng.normal(size=(900, 3))[rng.integers(900, size=1200)]
    matrix, new, y = rbf_kernel(rows), rbf_kernel(NEW, rows), rows[:, 0] > rng.normal(size=1200)
    expected = SVC(kernel="precomputed", tol=1e-8).fit(matrix, y).decision_function(new)
    solution = fm.svm(matrix, y, kernel=GIVEN, cost=1).solve()
    assert solution.decision_function(new) == close(expected)


def test_a_regressor_is_kernel_ridge():
    p = fm.regressor(K, X[:, 0], kernel=GIVEN)
    p = p.penalize("loss", cp.sum_squares(p.y - p.f) / 2).add("no intercept", p.b == 0)
    expected = KernelRidge(kernel="precomputed").fit(K, X[:, 0]).predict(K_NEW)
    assert p.solve().predict(K_NEW) == close(expected)


def test_a_detector_is_the_one_class_machine():
    p = fm.detector(K, kernel=GIVEN)
    p = p.penalize("loss", cp.sum(cp.pos(-p.f)) + 0.31 * len(K) * p.b)
    expected = OneClassSVM(kernel="precomputed", nu=0.31, tol=1e-9).fit(K).decision_function(K_NEW)
    assert p.solve().decision_function(K_NEW) == close(expected)


def joint(table, kernel):
    p = fm.classifier(table, THREE_CLASSES, kernel=kernel)
    return p.penalize("loss", cp.sum_squares(p.y - p.f))


def fair(table, kernel):
    program = fm.svm(table, Y, kernel=kernel, cost=1, side=pd.DataFrame({"group": X[:, 0] > 0}))
    return fm.edits.Fairness("group", 0.01)(program)


@pytest.mark.parametrize("build", [joint, fair])
def test_an_edited_program_predicts_as_with_the_formula(build):
    expected = build(X, RADIAL).solve().decision_function(NEW)
    for program in (build(K, GIVEN), build(K, GIVEN).dual()):
        assert program.solve().decision_function(K_NEW) == close(expected)


def test_a_matrix_of_low_rank_has_the_budgets_of_its_columns():
    assert fm.budget_range(X @ X.T, Y, kernel=GIVEN) == close(fm.budget_range(X, Y))
    with pytest.raises(fm.NotSeparable):
        fm.svm(X @ X.T, Y, kernel=GIVEN, budget=0).solve()


@pytest.mark.parametrize(
    ("matrix", "error", "cause"),
    [
        (K[:, 1:], ValueError, "square"),
        (K + np.eye(60, k=59), fm.NotConvex, "not symmetric"),
        (K - np.eye(60), fm.NotConvex, "not positive semidefinite"),
    ],
)
def test_a_matrix_that_is_no_kernel_is_refused(matrix, error, cause):
    with pytest.raises(error, match=cause):
        fm.svm(matrix, Y, kernel=GIVEN, cost=1).solve()
    with pytest.raises(error, match=cause):
        cm.SupportVectorMachine("precomputed").fit(matrix, Y)


def test_what_needs_a_formula_is_refused():
    with pytest.raises(fm.NotApplicable, match=r"at\(points\) and Require"):
        fm.edits.Require(K_NEW[:1], [1])(fm.svm(K, Y, kernel=GIVEN, cost=1))
    for combine in (lambda: GIVEN + RADIAL, lambda: RADIAL * GIVEN, lambda: 2 * GIVEN):
        with pytest.raises(TypeError, match="Precomputed"):
            combine()


@pytest.mark.parametrize("kernel", ["precomputed", GIVEN])
def test_the_estimator_cross_validates_with_several_classes(kernel):
    ours, theirs = cm.SupportVectorMachine(kernel), SVC(kernel="precomputed", tol=1e-9)
    found, expected = (cross_val_predict(m, K, THREE_CLASSES, cv=2) for m in (ours, theirs))
    assert found.tolist() == expected.tolist()
    assert ours.fit(K, Y).solution_.decision_function(K_NEW) == close(libsvm(rbf_kernel))
    assert ours.support_vectors_.ravel().tolist() == ours.support_.tolist()

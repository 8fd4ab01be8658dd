"""The ν, joint, regression, one-class and blank estimators, against scikit-learn's."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import check_estimator

import classicml as cm
import formulations as fm
from tests.estimators.support import Hinge, Squares, blobs, wave

X, y = blobs()
U, v = wave()
NEW = 2 * np.random.default_rng(1).standard_normal((30, 2))
WEIGHTS = np.random.default_rng(2).uniform(0.5, 2, 50)


def near(expected, tolerance=2e-5):
    """libsvm keeps its kernel in float32, which limits it to about five digits."""
    return pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    "model",
    [
        cm.SupportVectorRegressor(),
        cm.OneClassSVM(),
        cm.SupportVectorClassifier(multiclass="joint"),
        cm.ProgramClassifier({"loss": Hinge()}),
        cm.ProgramRegressor({"loss": Squares()}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learns_checks(model):
    assert len(check_estimator(model, on_skip=None)) > 45


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_nu_classifier(kernel):
    ours = cm.SupportVectorMachine(kernel, nu=0.45).fit(X, y)
    theirs = svm.NuSVC(kernel=kernel, nu=0.45, tol=1e-10, break_ties=True).fit(X, y)
    assert ours.intercept_ == near(-theirs.intercept_)
    assert ours.support_.tolist() == sorted(theirs.support_)
    assert (ours.predict(NEW) == theirs.predict(NEW)).all()
    ours, theirs = ours.fit(X, y == 0), theirs.fit(X, y == 0)
    assert ours.decision_function(NEW) == near(theirs.decision_function(NEW))
    assert ours.dual_coef_ == near(theirs.dual_coef_[:, np.argsort(theirs.support_)], 1e-3)


@pytest.mark.parametrize("labels", [y, y == 0], ids=["three", "two"])
def test_joint_without_intercepts_is_liblinears_crammer_singer(labels):
    edits = {"origin": lambda p: p.add("origin", p.b == 0)}
    ours = cm.SupportVectorClassifier(0.5, multiclass="joint", edits=edits).fit(X, labels)
    theirs = svm.LinearSVC(
        C=0.5, multi_class="crammer_singer", fit_intercept=False, tol=1e-10, random_state=0
    ).fit(X, labels)
    assert ours.coef_ == near(theirs.coef_)
    assert ours.decision_function(NEW) == near(theirs.decision_function(NEW))
    assert ours.dual_coef_ @ ours.support_vectors_ == near(theirs.coef_)
    assert not hasattr(ours, "margin_")


def test_joint_with_a_kernel_is_the_program_and_skips_a_class_of_no_weight():
    weights = np.r_[np.ones(len(y)), 0]
    model = cm.SupportVectorMachine(gamma=0.5, multiclass="joint")
    model.fit(np.r_[X, [[0, 0]]], np.r_[y, -5], weights)
    solution = fm.multiclass(X, y, cost=1, kernel=fm.Radial(0.5)).solve()
    assert model.decision_function(NEW) == near(solution.decision_function(NEW), 1e-7)
    assert list(model.solutions_) == [(0, 1, 2)]


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_regressor(kernel, weights):
    shared = {"kernel": kernel, "gamma": 0.4, "degree": 2, "coef0": 1}
    ours = cm.SupportVectorRegressor(cost=2, tube=0.2, **shared).fit(U, v, weights)
    theirs = svm.SVR(C=2, epsilon=0.2, tol=1e-10, **shared).fit(U, v, weights)
    assert ours.predict(NEW / 2) == near(theirs.predict(NEW / 2))
    assert ours.support_.tolist() == theirs.support_.tolist()
    assert ours.n_support_.tolist() == theirs.n_support_.tolist()
    assert ours.dual_coef_ == near(theirs.dual_coef_, 1e-3)
    assert hasattr(ours, "coef_") == (kernel == "linear")


def test_regressors_defaults_and_nu():
    for ours, theirs in [
        (cm.SupportVectorRegressor(), svm.SVR(tol=1e-10)),
        (cm.SupportVectorRegressor(nu=0.35, cost=3), svm.NuSVR(nu=0.35, C=3, tol=1e-10)),
    ]:
        assert ours.fit(U, v).predict(NEW) == near(theirs.fit(U, v).predict(NEW))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_detector_is_in_scikit_learns_scale(weights):
    ours = cm.OneClassSVM(nu=0.23, gamma=0.3).fit(U, sample_weight=weights)
    theirs = svm.OneClassSVM(nu=0.23, gamma=0.3, tol=1e-10).fit(U, sample_weight=weights)
    assert ours.decision_function(NEW) == near(theirs.decision_function(NEW))
    assert ours.score_samples(NEW) == near(theirs.score_samples(NEW))
    assert ours.offset_ == near(theirs.offset_)
    assert ours.support_.tolist() == theirs.support_.tolist()
    assert ours.dual_coef_ == near(theirs.dual_coef_, 1e-3)


def test_a_row_on_the_detectors_boundary_is_inside():
    model = cm.OneClassSVM(nu=0.23, gamma=2).fit(U)
    on_boundary = model.support_vectors_[model.dual_coef_[0] < 1 - 1e-6]
    assert len(on_boundary) > 10
    assert (model.decision_function(on_boundary) == 0).all()
    assert (model.predict(U) == model.solution_.predict(U)).all()


@pytest.mark.parametrize(
    ("kind", "method"),
    [(cm.SupportVectorRegressor, "predict"), (cm.OneClassSVM, "decision_function")],
)
def test_precomputed_and_sparse_input(kind, method):
    expected = getattr(kind(gamma=0.5).fit(U, v), method)(NEW)
    by_matrix = kind("precomputed").fit(rbf_kernel(U, gamma=0.5), v)
    assert getattr(by_matrix, method)(rbf_kernel(NEW, U, gamma=0.5)) == near(expected, 1e-7)
    sparse = kind(gamma=0.5).fit(sp.csr_array(U), v)
    assert getattr(sparse, method)(sp.csr_array(NEW)) == near(expected, 1e-7)


def test_blank_programs_with_a_loss_are_the_known_models():
    ours = cm.ProgramRegressor({"loss": Squares(4)}).fit(U, v, WEIGHTS)
    assert ours.predict(NEW) == near(Ridge(1 / 4).fit(U, v, WEIGHTS).predict(NEW), 1e-8)
    ours = cm.ProgramClassifier({"loss": Hinge(3)}, "rbf").fit(X, y)
    assert ours.intercept_ == near(-svm.SVC(C=3, tol=1e-10).fit(X, y).intercept_)

    def softmax(p):
        loss = cp.sum(cp.log_sum_exp(p.f, axis=1)) - cp.sum(cp.multiply(p.y, p.f))
        return p.penalize("loss", loss)

    ours = cm.ProgramClassifier({"loss": softmax}, multiclass="joint").fit(X, y)
    assert ours.coef_ == near(LogisticRegression(tol=1e-12).fit(X, y).coef_)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (cm.SupportVectorClassifier(2, nu=0.5), "cost or nu, not both"),
        (cm.SupportVectorMachine(budget=2, nu=0.5), "budget or nu, not both"),
        (cm.SupportVectorMachine(nu=0.5, multiclass="joint"), "takes a cost, and no nu"),
        (cm.MaximalMarginClassifier(multiclass="joint"), "needs a cost"),
        (cm.SupportVectorMachine(multiclass="all"), "'ovo', 'ovr' or 'joint'"),
        (cm.SupportVectorMachine(class_weight={1: 0}), "class_weight of 1"),
        (cm.SupportVectorRegressor(tube=0.1, nu=0.5), "tube or nu, not both"),
        (cm.OneClassSVM(nu=2), "at most 1"),
        (
            cm.SupportVectorRegressor(
                tube=0.3, edits={"e": lambda p: Squares()(p.drop("above").drop("below"))}
            ),
            "tube=0.3 would have no effect",
        ),
    ],
)
def test_settings_that_cannot_hold_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)

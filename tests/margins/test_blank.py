"""Models written from a blank program, against closed forms and scikit-learn."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC, SVR, NuSVC, OneClassSVM

import classicml as cm
import formulations as fm
from formulations import edits
from tests.margins.support import SOLVERS, close, sample

X, y = sample(n=60)
NEW = np.random.default_rng(1).normal(size=(20, 3))
TARGET = X @ [1, -2, 0.5] + np.sin(3 * X[:, 0])
KERNELS = {"linear": fm.Linear(), "rbf": fm.Radial(0.5)}


def hinge(p):
    return cp.pos(1 - cp.multiply(p.y, p.f))


@pytest.mark.parametrize("solver", [None, *SOLVERS])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_hinge_loss_is_libsvms_classifier(kernel, solver):
    weights = 1 + np.arange(60) % 3
    p = fm.classifier(X, y, kernel=KERNELS[kernel], sample_weight=weights)
    s = p.penalize("loss", 2 * p.weights @ hinge(p)).solve(solver)
    theirs = SVC(C=2, kernel=kernel, gamma=0.5, tol=1e-10).fit(X, y, weights)
    assert s.decision_function(NEW) == pytest.approx(theirs.decision_function(NEW), abs=1e-4)
    assert (s.cost, s.support.tolist()) == (close(2), sorted(theirs.support_))


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_variable_margin_is_libsvms_nu_classifier(kernel):
    p, rho = fm.classifier(X, y, kernel=KERNELS[kernel]), cp.Variable()
    s = p.penalize("loss", cp.mean(cp.pos(rho - cp.multiply(p.y, p.f))) - 0.55 * rho).solve()
    theirs = NuSVC(nu=0.55, kernel=kernel, gamma=0.5, tol=1e-10).fit(X, y)
    assert s.decision_function(NEW) == pytest.approx(theirs.decision_function(NEW), abs=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_tube_is_libsvms_regression(kernel, offset):
    p = fm.regressor(X, TARGET + offset, kernel=KERNELS[kernel])
    s = p.penalize("loss", 3 * cp.sum(cp.pos(cp.abs(p.y - p.f) - 0.2))).solve()
    theirs = SVR(C=3, epsilon=0.2, kernel=kernel, gamma=0.5, tol=1e-10).fit(X, TARGET)
    assert s.predict(NEW) - offset == pytest.approx(theirs.predict(NEW), abs=1e-4)
    assert s.support.tolist() == sorted(theirs.support_)
    assert list(s.observations) == ["target", "alpha"]


def test_squares_with_a_kernel_solve_a_linear_system():
    K, p = KERNELS["rbf"], fm.regressor(X, TARGET, kernel=KERNELS["rbf"])
    s = p.penalize("loss", 5 * cp.sum_squares(p.y - p.f)).solve()
    system = np.block([[K(X, X) + np.eye(60) / 10, np.ones((60, 1))], [np.ones(60), 0]])
    *a, b = np.linalg.solve(system, np.append(TARGET, 0))
    assert [*s.alpha, s.b] == close([*a, b])
    assert s.predict(NEW) == close(K(NEW, X) @ a + b)
    assert s[p.at(NEW)] == close(s.predict(NEW))


def test_a_detector_is_libsvms_one_class_machine():
    p = fm.detector(X, kernel=KERNELS["rbf"])
    s = p.penalize("loss", cp.sum(cp.neg(p.f)) + 0.21 * 60 * p.b).solve()
    theirs = OneClassSVM(nu=0.21, gamma=0.5, tol=1e-10).fit(X)
    assert s.decision_function(NEW) == pytest.approx(theirs.decision_function(NEW), abs=1e-5)
    assert (s.predict(NEW) == theirs.predict(NEW)).all()
    assert (s.predict(X) == np.where(theirs.decision_function(X) > -1e-5, 1, -1)).all()


def test_several_classes_share_one_program():
    labels = np.array(["a", "b", "c"])[np.digitize(TARGET, [-1, 1])]
    p = fm.classifier(X + 100, labels)
    loss = cp.sum(cp.log_sum_exp(p.f, axis=1)) - cp.sum(cp.multiply(p.y, p.f))
    s, theirs = p.penalize("loss", loss).solve(), LogisticRegression(tol=1e-12).fit(X, labels)
    assert s.w == pytest.approx(theirs.coef_.T, abs=1e-5)
    assert s.decision_function(NEW + 100) == pytest.approx(theirs.decision_function(NEW), abs=1e-5)
    assert (s.predict(NEW + 100) == theirs.predict(NEW)).all()
    assert s.figures()["w[2, b]"] == s.w[2, 1]
    squares = p.penalize("loss", cp.sum_squares(p.y - p.f) / 2).solve()
    assert squares.decision_function(NEW + 100) == close(Ridge().fit(X, p.y).predict(NEW))


def test_the_books_form_can_be_written_from_a_blank_program():
    p, width, xi = fm.classifier(X, y), cp.Variable(), cp.Variable(60, nonneg=True)
    p = p.replace("objective", cp.Maximize(width)).add("sphere", cp.norm(p.w) == 1)
    p = p.add("sides", cp.multiply(p.y, p.f) >= width * (1 - xi)).add("total", cp.sum(xi) <= 40)
    ours, stock = p.solve().figures(), fm.svc(X, y, budget=40).solve().figures()
    assert ours == close(stock)
    assert edits.Robust(0.1)(p).solve().M == close(
        edits.Robust(0.1)(fm.svc(X, y, budget=40)).solve().M
    )


@pytest.mark.parametrize(("kernel", "method"), [("linear", "SMOOTHING"), ("rbf", "DECOMPOSITION")])
def test_a_blank_program_takes_the_fast_methods(kernel, method):
    table, labels = sample(n=6000)
    p = fm.classifier(table, labels, kernel=KERNELS[kernel])
    s = p.penalize("loss", cp.sum(hinge(p))).add("idle", p.f <= 1000).solve()
    assert s.trace["method"][0] == method
    assert s.trace["observations"][1:].max(skipna=True) < 1000 or len(s.trace) == 1
    stock = fm.svm(table, labels, kernel=KERNELS[kernel], cost=1).solve()
    assert s.decision_function(NEW) == close(stock.decision_function(NEW))


def test_a_bound_on_the_norm_works_with_a_kernel():
    stock = fm.svm(X, y, kernel=KERNELS["rbf"], cost=1).solve()
    p = fm.classifier(X, y, kernel=KERNELS["rbf"])
    p = p.replace("objective", cp.Minimize(cp.sum(hinge(p)))).add(
        "ball", cp.norm(p.w) <= 1 / stock.M
    )
    s = pickle.loads(pickle.dumps(p)).solve()
    assert s.decision_function(NEW) == close(stock.decision_function(NEW))
    assert [*s.alpha, s.cost] == pytest.approx([*stock.alpha, 1], abs=1e-6)


def test_a_nearly_constant_kernel_gives_predictions_but_no_margin():
    """As γ falls, f tends to the label of the larger class, and ‖w‖ is lost beside rounding."""
    labels = np.where(np.linalg.norm(X, axis=1) < 0.9, 1, -1)
    s = fm.svm(X, labels, kernel=fm.Radial(1e-8), cost=1).solve()
    assert s.decision_function(NEW) == close(-np.ones(20))
    assert not s.certificate.covers_norm
    with pytest.raises(fm.NotApplicable, match="rounding hides"):
        _ = s.M


def test_an_estimators_attribute_without_meaning_is_absent():
    def logistic(p):
        loss = p.cost * cp.sum(cp.logistic(-cp.multiply(p.y, p.f)))
        return (
            p.drop("margin")
            .drop("slack")
            .replace("objective", cp.Minimize(cp.sum_squares(p.w) / 2 + loss))
        )

    model = cm.SupportVectorClassifier(cost=3, edits={"loss": logistic}).fit(X, y)
    assert model.coef_ == pytest.approx(
        LogisticRegression(C=3, tol=1e-12).fit(X, y).coef_, abs=1e-5
    )
    assert not any(hasattr(model, name) for name in ("margin_", "support_", "dual_coef_"))
    with pytest.raises(fm.NotApplicable, match="'objective'"):
        _ = model.margin_


def test_users_names_stay_text_in_a_solution():
    solution = fm.svc(pd.DataFrame(X, columns=["<b>", "\x1b[31m", "$x"]), y, cost=1).solve()
    assert "w[&lt;b&gt;]" in solution._repr_html_()
    assert "\x1b" not in repr(solution)

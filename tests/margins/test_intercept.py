"""The intercept is the same on both sides of the duality, or predicting is refused."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

import formulations as fm
from tests.margins.support import SOLVERS, derived_back, sample

X, y = sample(n=24)
NEW = np.random.default_rng(1).normal(size=(10, 3))
TARGET = 3 + X @ [1, -2, 0.5] + np.sin(3 * X[:, 0])
KERNELS = {"linear": fm.Linear(), "rbf": fm.Radial(0.5)}


def fitted(kind, kernel="linear"):
    """A program of each kind with a loss."""
    K = KERNELS[kernel]
    if kind == "detector":
        p = fm.detector(X + 2, kernel=K)
        return p.penalize("loss", cp.sum(cp.pos(1 - p.f)))
    if kind == "classifier":
        p = fm.classifier(X, y, kernel=K)
        return p.penalize("loss", cp.sum(cp.pos(1 - cp.multiply(p.y, p.f))))
    if kind == "several":
        p = fm.classifier(X, np.digitize(TARGET, [2, 4]), kernel=K)
    else:
        p = fm.regressor(X, TARGET, kernel=K)
    return p.penalize("loss", cp.sum_squares(p.y - p.f))


def agree(first, second):
    expected = first.solve().decision_function(NEW)
    assert second.solve().decision_function(NEW) == pytest.approx(expected, abs=1e-4)


def test_a_prior_on_the_intercept_solves_a_linear_system():
    p = fitted("regressor")
    p = p.penalize("prior", cp.square(p.b - 2))
    A = np.c_[X, np.ones(24)]
    theta = np.linalg.solve(A.T @ A + np.diag([0.5, 0.5, 0.5, 1]), A.T @ TARGET + [0, 0, 0, 2])
    assert p.dual().solve().predict(NEW) == pytest.approx(NEW @ theta[:3] + theta[3])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", ["regressor", "classifier", "detector", "several"])
@pytest.mark.parametrize("atom", [cp.square, cp.abs, cp.pos, cp.huber])
def test_a_shifted_intercept_crosses_to_the_dual_and_back(kind, kernel, atom):
    p = fitted(kind, kernel)
    centre = np.array([0.2, 0, -1]) if kind == "several" else -0.5
    p = p.penalize("prior", 2 * cp.sum(atom(p.b - centre)))
    agree(p, p.dual())
    agree(p, derived_back(p))


@pytest.mark.parametrize("atom", [cp.square, cp.abs])
@pytest.mark.parametrize("centre", [1, 3], ids=["binding", "idle"])
def test_a_range_for_the_intercept_crosses_to_the_dual(atom, centre):
    p = fitted("regressor")
    p = p.add("range", atom(p.b - centre) <= 0.5)
    agree(p, p.dual())


def test_a_swept_centre_moves_the_duals_intercept():
    p, centre = fitted("regressor"), cp.Parameter(name="centre", value=0)
    p = p.penalize("prior", cp.square(p.b - centre))
    primal, dual = (fm.path(side, over={"centre": [0, 5]}).b for side in (p, p.dual()))
    assert dual.tolist() == pytest.approx(primal.tolist())


@pytest.mark.parametrize("derived", [False, True])
def test_a_linear_term_along_y_is_in_the_primal_too(derived):
    d = fm.svc(X, y, cost=1).dual() if derived else fm.svm(X, y, cost=1)
    total = d.y @ d.alpha
    for edited in (
        d.penalize("tilt", 2 * total),
        d.drop("balance").penalize("tilt", cp.square(total) + 2 * total),
        d.drop("balance").replace("objective", cp.Maximize(d["objective"].expr - total / 4)),
    ):
        agree(edited, edited.primal())


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_dual_of_ridge_regression_without_an_intercept(kernel, solver):
    p = fm.regressor(X, TARGET, kernel=KERNELS[kernel])
    d = p.penalize("loss", cp.sum_squares(p.y - (p.f - p.b))).dual()
    theirs = KernelRidge(alpha=0.5, kernel=kernel, gamma=0.5).fit(X, TARGET)
    assert d.solve(solver).predict(NEW) == pytest.approx(theirs.predict(NEW), abs=1e-5)


def other_functions(p):
    own, slope = cp.Variable(), cp.Variable(3)
    return {
        "minus b": (p.X @ p.w - p.b, p),
        "twice b": (p.f + p.b, p),
        "a second intercept": (p.f + own, p),
        "b held at zero": (p.X @ p.w + own, p.add("zero", p.b == 0)),
        "a second slope": (p.f + p.X @ slope, p.penalize("sparse", cp.norm1(slope) / 100)),
        "one longer slope": (
            p.b + p.X @ (p.w + slope),
            p.penalize("sparse", cp.norm1(slope) / 100),
        ),
        "a prior inside f": (p.b + p.X @ (p.w + 1), p),
        "half the slope": (p.b + p.X @ p.w / 2, p),
        "side information": (p.f + np.sin(7 * X) @ slope, p),
        "an offset for each group": (p.f + np.eye(3)[np.arange(24) % 3] @ slope, p),
        "centred through f": (p.f - (X.mean(axis=0) + 1) @ p.w, p),
        "centred by hand": (p.b + (p.X - p.X.mean(axis=0)) @ p.w, p),
        "an idle w": (p.b + p.X @ slope, p.add("idle", p.f >= -100)),
    }


@pytest.mark.parametrize("name", other_functions(fm.classifier(X, y)))
@pytest.mark.parametrize("loss", [cp.square, cp.pos])
def test_a_loss_on_another_function_gives_no_predictions(name, loss):
    function, p = other_functions(fm.classifier(X, y))[name]
    solution = p.penalize("loss", cp.sum(loss(1 - cp.multiply(p.y, function)))).solve()
    with pytest.raises(fm.NotApplicable, match="'loss'"):
        solution.predict(NEW)


@pytest.mark.parametrize(
    "name", ["minus b", "half the slope", "one longer slope", "a prior inside f"]
)
def test_nor_does_its_dual(name):
    function, p = other_functions(fm.classifier(X, y))[name]
    dual = p.penalize("loss", cp.sum(cp.pos(1 - cp.multiply(p.y, function)))).dual()
    with pytest.raises(fm.NotApplicable, match="not the function that was fitted"):
        dual.solve().predict(NEW)


@pytest.mark.parametrize("loss", [lambda e: cp.maximum(0.33 * e, -0.67 * e), cp.square])
@pytest.mark.parametrize("reads", ["bags", "points"])
def test_a_loss_on_other_values_of_f_keeps_its_intercept_in_the_dual(reads, loss):
    mixing = np.kron(np.eye(8), np.ones(3) / 3)
    p, w, b = fm.regressor(X, TARGET), cp.Variable(3), cp.Variable()
    values = mixing @ p.f if reads == "bags" else p.at(mixing @ X)
    p = p.penalize("loss", cp.sum(loss(mixing @ TARGET - values)))
    by_hand = cp.sum_squares(w) / 2 + cp.sum(loss(mixing @ (TARGET - X @ w) - b))
    cp.Problem(cp.Minimize(by_hand)).solve("CLARABEL")
    for side in p, p.dual():
        assert side.solve().predict(NEW) == pytest.approx(NEW @ w.value + b.value, abs=1e-4)
    assert "0 · 0" not in str(p.dual())


def test_a_tube_whose_width_varies_is_no_part_of_f():
    def objective(f):
        width = X @ (v := cp.Variable(3)) + cp.Variable()
        slack = cp.sum(cp.pos(cp.abs(TARGET - f) - width))
        return cp.sum_squares(v) / 2 + 0.3 * cp.sum(width) + slack

    p, w, b = fm.regressor(X, TARGET), cp.Variable(3), cp.Variable()
    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + objective(X @ w + b))).solve("CLARABEL")
    found = p.penalize("loss", objective(p.f)).solve().predict(NEW)
    assert found == pytest.approx(NEW @ w.value + b.value, abs=1e-4)


def test_a_sphere_under_the_linear_kernel_is_no_half_space():
    d = fm.one_class(X + 3, nu=0.3).dual()
    solution = d.penalize("sphere", -3.6 * ((X + 3) ** 2).sum(axis=1) @ d.alpha).solve()
    with pytest.raises(fm.NotApplicable, match="another level at each observation"):
        solution.predict(NEW)


def test_a_detector_with_a_level_beside_its_intercept_is_unbounded():
    p, rho = fm.detector(X), cp.Variable(name="rho")
    with pytest.raises(fm.Unbounded, match="rho"):
        p.penalize("loss", cp.sum(cp.pos(rho - p.f)) / 8 - rho).solve()


def test_a_variable_beside_f_in_another_row_is_no_intercept():
    p, mean = fitted("regressor"), cp.Variable()
    spread = cp.sum_squares(p.f - cp.mean(p.f))
    agree(p.penalize("spread", spread), p.penalize("spread", cp.sum_squares(p.f - mean)))


def test_a_second_slope_that_ends_at_zero_leaves_f_as_it_was_fitted():
    p, slope = fm.classifier(X, y), cp.Variable(3)
    plain = p.penalize("loss", cp.sum_squares(p.y - p.f))
    agree(plain, p.penalize("loss", cp.sum_squares(p.y - p.f - p.X @ slope) + 50 * cp.norm1(slope)))


@pytest.mark.parametrize("through_slack", [False, True])
def test_privileged_information_models_the_slack_and_is_no_part_of_f(through_slack):
    Z = scale(np.c_[fm.svc(X, y, cost=1).solve().eps, np.sin(7 * X[:, 1:])])
    w, b, v, c = cp.Variable(3), cp.Variable(), cp.Variable(3), cp.Variable()
    slack, p = Z @ v + c, fm.classifier(X, y)
    loss = cp.sum_squares(v) + cp.sum(slack)
    rows = [cp.multiply(y, X @ w + b) >= 1 - slack, slack >= 0]
    p = p.penalize("loss", loss)
    if through_slack:
        p = p.add("model", (eps := cp.Variable(24)) == slack)
    used = eps if through_slack else slack
    p = p.add("margin", cp.multiply(y, p.f) >= 1 - used).add("slack", used >= 0)
    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), rows).solve("CLARABEL")
    assert np.linalg.norm(w.value) > 0.1
    assert p.solve().decision_function(NEW) == pytest.approx(NEW @ w.value + b.value, abs=1e-3)


def test_a_radius_for_each_row_is_a_margin():
    radii, p, w, b = np.abs(np.sin(X[:, 0])) / 3, fm.classifier(X, y), cp.Variable(3), cp.Variable()

    def loss(w, f):
        return cp.sum(cp.pos(1 - cp.multiply(y, f) + radii * cp.norm(w)))

    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss(w, X @ w + b))).solve("CLARABEL")
    found = p.penalize("loss", loss(p.w, p.f)).solve().decision_function(NEW)
    assert found == pytest.approx(NEW @ w.value + b.value, abs=1e-3)


def test_a_margin_for_each_class_leaves_the_intercept_open():
    p, levels = fm.svc(X, y, cost=1), cp.Variable(2)
    p = p.replace("margin", cp.multiply(y, p.f) >= levels[1 * (y > 0)] - p.eps)
    with pytest.raises(fm.NotApplicable, match="stand in for b"):
        p.penalize("reward", -4 * cp.sum(levels)).solve().predict(NEW)


def test_a_parameter_along_y_stays_one_in_the_primal():
    """The term t·Σαy + ½(Σαy)² is the prior ½(b - t)²."""
    d, t, p = fm.svm(X, y, cost=1), cp.Parameter(name="t", value=0.4), fm.svc(X, y, cost=1)
    total = y @ d.alpha
    derived = d.drop("balance").penalize("prior", t * total + cp.square(total) / 2).primal()
    t.value = 2
    agree(p.penalize("prior", cp.square(p.b - 2) / 2), derived)


def test_a_fixed_intercept_survives_two_crossings():
    d, p = fm.svm(X, y, cost=1), fm.svc(X, y, cost=1)
    derived = d.drop("balance").penalize("b", 0.4 * (y @ d.alpha)).primal()
    agree(p.add("b", p.b == 0.4), derived.dual())


def test_one_matrix_may_hold_both_the_balance_and_a_ridge():
    """That is the dual of the Lagrangian SVM, which is liblinear's squared hinge."""
    d = fm.svm(X, y, cost=1).drop("balance").drop("box")
    d = d.penalize("q", cp.quad_form(d.alpha, np.outer(y, y) + np.eye(24)) / 2)
    expected = LinearSVC(C=0.5, tol=1e-10).fit(X, y).decision_function(NEW)
    assert d.solve().decision_function(NEW) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(fm.NotApplicable, match="add to f"):
        d.primal().solve().predict(NEW)


@pytest.mark.parametrize("shape", [(), 24])
def test_a_free_allowance_lowers_the_margin(shape):
    p, allowance = fm.svc(X, y, cost=1), cp.Variable(shape)
    p = p.replace("margin", cp.multiply(y, p.f) >= 1 - allowance - p.eps)
    found = p.add("small", cp.abs(allowance) <= 0.3).solve()
    expected = fm.svc(X, y, cost=1 / 0.7).solve()
    assert (found.M, found.b, found.budget) == pytest.approx(
        (expected.M, expected.b, expected.budget)
    )
    assert found.support.tolist() == expected.support.tolist()


@pytest.mark.parametrize("factor", [6.15, 0.1])
def test_a_constant_diagonal_makes_the_sphere_the_one_class_machine(factor):
    d = fm.one_class(X, nu=0.3, kernel=KERNELS["rbf"]).dual()
    agree(d, d.penalize("sphere", -np.full(24, factor) @ d.alpha))


def test_a_rescaled_dual_has_a_primal_with_a_dual():
    d = fm.svm(X, y, cost=1, kernel=KERNELS["rbf"])
    agree(d, d.replace("objective", cp.Minimize(-3 * d["objective"].expr)).primal().dual())

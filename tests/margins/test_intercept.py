"""The intercept is the same on both sides of the duality, or predicting is refused."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

import formulations as fm
from tests.margins.support import SOLVERS, sample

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
    agree(p, p.dual().primal())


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
        "a second slope": (p.f + p.X @ slope, p.penalize("sparse", cp.norm1(slope))),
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


def test_a_variable_beside_f_in_another_row_is_no_intercept():
    p, mean = fitted("regressor"), cp.Variable()
    spread = cp.sum_squares(p.f - cp.mean(p.f))
    agree(p.penalize("spread", spread), p.penalize("spread", cp.sum_squares(p.f - mean)))

"""A row with a tiny or huge weight, or with a wild target, is solved like any other."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import Ridge
from sklearn.svm import SVC, SVR, LinearSVC, NuSVR

import classicml as cm
import formulations as fm
from tests.margins.support import SOLVERS

WAYS = [{}, {"presolve": False}, *({"solver": name} for name in SOLVERS)]
WEIGHTS = {
    "one tiny": lambda n: np.r_[1e-12, np.ones(n - 1)],
    "several negligible": lambda n: np.r_[np.full(9, 1e-40), np.ones(n - 9)],
    "decay": lambda n: np.exp(-np.arange(n) / 3),
}
MISSING = 999999999


def sample(n=100):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 2))
    t = X[:, 0] + 0.3 * random.normal(size=n)
    return X, t, (t > 0) * 1


def assert_line(solution, w, b):
    assert np.r_[solution.w, solution.b] == pytest.approx(np.r_[np.ravel(w), b], abs=2e-5)


def assert_like(solution, peer):
    assert_line(solution, peer.coef_, peer.intercept_)


def with_loss(X, t, loss, weights=None):
    p = fm.regressor(X, t, sample_weight=weights)
    return p.penalize(
        "loss", p.weights @ loss(p.y - p.f) if weights is not None else cp.sum(loss(p.y - p.f))
    )


def huber_line(X, t, weights):
    """The least ½‖w‖² + Σ weights·huber(t - f), by a quasi-Newton method."""
    design = np.c_[X, np.ones(len(t))]

    def objective(line):
        miss = t - design @ line
        pull, w = np.clip(miss, -1, 1), line * [1, 1, 0]
        return w @ w / 2 + weights @ (pull * (2 * miss - pull)), w - 2 * (weights * pull) @ design

    line = minimize(objective, np.zeros(3), jac=True, tol=1e-10).x
    return line[:2], line[2]


@pytest.mark.parametrize("way", WAYS, ids=str)
@pytest.mark.parametrize("name", WEIGHTS)
def test_tiny_weights_give_the_lines_of_libsvm(name, way):
    (X, t, y), weights = sample(), WEIGHTS[name](100)
    peer = SVC(kernel="linear", tol=1e-9).fit(X, y, weights)
    assert_like(fm.svc(X, y, cost=1, sample_weight=weights).solve(**way), peer)
    assert_like(fm.svm(X, y, cost=1, sample_weight=weights).solve(**way), peer)
    peer = SVR(kernel="linear", epsilon=0.2, tol=1e-9).fit(X, t, weights)
    assert_like(fm.svr(X, t, cost=1, tube=0.2, sample_weight=weights).solve(**way), peer)


@pytest.mark.parametrize("name", WEIGHTS)
def test_tiny_weights_under_other_losses(name):
    (X, t, y), weights = sample(), WEIGHTS[name](100)
    peer = SVC(kernel="linear", tol=1e-9).fit(X, y, weights)
    assert_like(fm.hinge(X, y, lam=0.5, sample_weight=weights).solve(), peer)
    assert_line(with_loss(X, t, cp.huber, weights).solve(), *huber_line(X, t, weights))
    classes = np.digitize(t, [-0.5, 0.5])
    joint = fm.multiclass(X, classes, cost=1, intercept=False, sample_weight=weights).solve()
    peer = LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=1e-9, random_state=0)
    assert joint.w.T == pytest.approx(peer.fit(X, classes, weights).coef_, abs=2e-5)


@pytest.mark.parametrize("way", WAYS[:3], ids=str)
def test_weights_that_decay_until_they_underflow(way):
    """The rows after the first 100 weigh less than 1e-14 together."""
    (X, t, y), weights = sample(2300), WEIGHTS["decay"](2300)
    peer = SVC(kernel="linear", tol=1e-9).fit(X[:100], y[:100], weights[:100])
    assert_like(fm.svc(X, y, cost=1, sample_weight=weights).solve(**way), peer)
    assert_line(with_loss(X, t, cp.huber, weights).solve(**way), *huber_line(X, t, weights))


@pytest.mark.parametrize("way", WAYS[:2], ids=str)
def test_decaying_weights_in_a_linear_program(way):
    (X, _, y), weights = sample(2000), WEIGHTS["decay"](2000)
    w, b = cp.Variable(2), cp.Variable()
    hinges = cp.pos(1 - cp.multiply(2 * y[:100] - 1, X[:100] @ w + b))
    cp.Problem(cp.Minimize(cp.norm1(w) + weights[:100] @ hinges)).solve("CLARABEL")
    p = fm.edits.L1()(fm.svc(X, y, cost=1, sample_weight=weights))
    assert_line(p.solve(**way), w.value, b.value)


@pytest.mark.parametrize("n", [100, 2000])
def test_a_huge_weight_makes_its_row_hard(n):
    """Its multiplier stays below 1e4, so any larger weight gives one answer."""
    X, t, _ = sample(n)
    t[0] += 1
    peer = SVR(kernel="linear", epsilon=0.2, tol=1e-9).fit(X, t, np.r_[1e4, np.ones(n - 1)])
    assert np.abs(peer.dual_coef_).max() < 1e4
    s = fm.svr(X, t, cost=1, tube=0.2, sample_weight=np.r_[1e10, np.ones(n - 1)]).solve()
    assert s.f == pytest.approx(peer.predict(X), abs=1e-3)


@pytest.mark.parametrize("way", WAYS, ids=str)
@pytest.mark.parametrize("wild", [[1e7], [MISSING, -1e15], [MISSING] * 20], ids=len)
def test_beyond_the_tube_it_does_not_matter_how_far_a_target_lies(wild, way):
    X, t, _ = sample()
    t[: len(wild)] = wild
    tame = np.clip(t, -100, 100)
    peer = SVR(kernel="linear", epsilon=0.2, tol=1e-9).fit(X, tame)
    s = fm.svr(X, t, cost=1, tube=0.2).solve(**way)
    assert_like(s, peer)
    assert (s.tube, s.support.tolist()) == (0.2, peer.support_.tolist())
    peer = NuSVR(kernel="linear", nu=0.605, tol=1e-9).fit(X, tame)
    assert_like(fm.svr(X, t, cost=1, nu=0.605).solve(**way), peer)
    assert_line(with_loss(X, t, cp.huber).solve(**way), *huber_line(X, tame, np.ones(100)))


@pytest.mark.parametrize("n", [100, 2000])
def test_a_wild_target_under_an_absolute_loss_or_without_weight(n):
    X, t, _ = sample(n)
    t[0], weights = MISSING, np.r_[0, np.ones(n - 1)]
    peer = SVR(kernel="linear", C=0.1, epsilon=0, tol=1e-9).fit(X, np.minimum(t, 100))
    assert with_loss(X, t, lambda e: cp.abs(e) / 10).solve().w == pytest.approx(
        peer.coef_[0], abs=2e-5
    )
    peer = SVR(kernel="linear", epsilon=0.2, tol=1e-9).fit(X[1:], t[1:])
    assert_like(fm.svr(X, t, cost=1, tube=0.2, sample_weight=weights).solve(), peer)


def test_least_squares_follows_a_wild_target():
    X, t, _ = sample()
    t[0] = 1e12
    assert with_loss(X, t, cp.square).solve().f == pytest.approx(Ridge(0.5).fit(X, t).predict(X))


def test_a_hard_tube_cannot_hold_a_wild_target():
    X, t, _ = sample()
    t[0] = MISSING
    p = fm.regressor(X, t)
    with pytest.raises(fm.Infeasible, match="band"):
        p.add("band", cp.abs(p.y - p.f) <= 2).solve()


def test_a_refusal_points_to_extreme_rows():
    X, t, _ = sample()
    t[7] = MISSING
    p = fm.svr(X, t, cost=1, tube=0.2, sample_weight=np.r_[1e12, np.ones(99)])
    with pytest.raises(fm.NotCertified, match=r"weights \(1 to 1e\+12\).*999999999 in position 7"):
        p.solve("CLARABEL", max_iter=1)


def test_a_row_of_weight_zero_is_a_support_vector_if_the_loss_counts_it():
    (X, t, y), weights = sample(), np.repeat([0.0, 1.0], [30, 70])
    for blank in (
        fm.regressor(X, t, sample_weight=weights),
        fm.classifier(X, y, sample_weight=weights),
    ):
        squares = cp.square(blank.y - blank.f)
        assert blank.penalize("loss", cp.sum(squares)).solve().support.tolist() == [*range(100)]
        assert blank.penalize("loss", blank.weights @ squares).solve().support.tolist() == [
            *range(30, 100)
        ]
    hinges = cp.sum(cp.pos(1 - cp.multiply(blank.y, blank.f)))
    peer = SVC(kernel="linear", tol=1e-9).fit(X, y)
    assert blank.penalize("loss", hinges).solve().support.tolist() == sorted(peer.support_)


def test_the_support_vectors_of_a_joint_program_add_up_to_its_slope():
    X, t, _ = sample()
    edits = {"loss": lambda p: p.penalize("loss", cp.sum_squares(p.y - p.f))}
    model = cm.ProgramClassifier(multiclass="joint", edits=edits)
    model.fit(X, np.digitize(t, [-0.5, 0.5]), sample_weight=np.repeat([0, 1], [30, 70]))
    assert model.dual_coef_ @ model.support_vectors_ == pytest.approx(model.coef_)

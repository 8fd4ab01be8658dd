"""The family against scikit-learn, published results and programs written by hand."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import load_iris

import formulations as fm
from tests.margins.support import SOLVERS
from tests.problems.support import (
    CLASSES,
    FAMILY,
    KERNELS,
    LABELS,
    NEW,
    NUMBERS,
    WEIGHTS,
    X,
    build,
    formulas,
    near,
)

PEERS = {
    "hinge": svm.SVC(C=2),
    "nu_svc": svm.NuSVC(nu=0.55),
    "svr": svm.SVR(C=2, epsilon=0.3),
    "nu_svr": svm.NuSVR(C=2, nu=0.45),
    "one_class": svm.OneClassSVM(nu=0.35),
}
# libsvm keeps its kernel in float32, which is all that parts its answers from the exact ones.
FLOAT32 = 2e-5


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", PEERS)
def test_it_agrees_with_libsvm(name, kernel):
    peer = PEERS[name].set_params(kernel=kernel, gamma=0.5, tol=1e-12).fit(X, FAMILY[name][1])
    expected = getattr(peer, "decision_function", peer.predict)(NEW)
    s = build(name, kernel).solve()
    assert s.decision_function(NEW) == near(expected, FLOAT32 * np.abs(expected).max())
    assert s.support.tolist() == sorted(peer.support_)
    signs = s.program.y if name in ("hinge", "nu_svc") else 1
    assert (s.alpha * signs)[peer.support_] == near(peer.dual_coef_[0], 1e-3)
    if "svr" not in name:
        assert s.predict(NEW).tolist() == peer.predict(NEW).tolist()


@pytest.mark.parametrize("labels", [CLASSES, LABELS], ids=["three", "two"])
def test_crammer_singer_agrees_with_liblinear(labels):
    peer = svm.LinearSVC(
        C=2, multi_class="crammer_singer", fit_intercept=False, tol=1e-10, random_state=0
    ).fit(X - 2, labels)
    s = fm.multiclass(X - 2, labels, cost=2, intercept=False).solve()
    f = s.decision_function(NEW - 2)
    assert (f if f.shape[1] > 2 else f @ [-1, 1]) == near(peer.decision_function(NEW - 2))
    assert s.predict(NEW - 2).tolist() == peer.predict(NEW - 2).tolist()


def test_weston_watkins_agrees_with_its_sum_of_hinges():
    w, b, own = cp.Variable((2, 3)), cp.Variable(3), np.unique(CLASSES, return_inverse=True)[1]
    f = [x @ w + b for x in X]
    loss = sum(cp.pos(1 - f[i][own[i]] + f[i][k]) for i, k in np.ndindex(30, 3) if k != own[i])
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 2 * loss), [cp.sum(b) == 0])
    problem.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    assert build("sum").solve().decision_function(NEW) == near(NEW @ w.value + b.value)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", FAMILY)
def test_both_sides_give_one_answer_on_each_solver(name, kernel, solver):
    p = build(name, kernel)
    first = p.solve()
    for s in p.solve(solver), p.dual().solve(solver):
        assert s.objective == pytest.approx(first.objective, rel=1e-6)
        assert s.decision_function(NEW) == near(first.decision_function(NEW))
        assert s.support.tolist() == first.support.tolist()


@pytest.mark.parametrize("name", FAMILY)
def test_a_weight_repeats_its_row(name):
    repeated = build(name, "rbf", np.arange(30).repeat(WEIGHTS)).solve()
    p = build(name, "rbf", sample_weight=WEIGHTS)
    for s in p.solve(), p.dual().solve():
        assert s.decision_function(NEW) == near(repeated.decision_function(NEW))
        assert WEIGHTS[s.support].all()


@pytest.mark.parametrize("name", FAMILY)
def test_alpha_is_the_kernel_expansion(name):
    s = build(name, "rbf").solve()
    coefficients = s.alpha * (s.program.y if name in ("hinge", "nu_svc") else 1)
    assert KERNELS["rbf"](NEW, X) @ coefficients + s.b == near(s.decision_function(NEW))
    assert (
        s.support.tolist() == np.flatnonzero(np.abs(s.alpha).reshape(30, -1).max(1) > 1e-9).tolist()
    )


@pytest.mark.parametrize("name", ["hinge", "nu_svc"])
def test_the_cost_gives_the_same_classifier(name):
    s = build(name).solve()
    same = fm.svc(X, LABELS, cost=s.cost).solve()
    assert [s.M, s.budget, s.b, *s.w] == near([same.M, same.budget, same.b, *same.w])


@pytest.mark.parametrize("name", ["svr", "nu_svr", "one_class", "max", "sum"])
def test_only_two_classes_have_a_margin(name):
    s = build(name).solve()
    for quantity in "M", "beta", "beta0", "eps", "edge", "budget", "cost":
        with pytest.raises(fm.NotApplicable, match="two classes"):
            getattr(s, quantity)
    assert {"support", "objective"} <= s.figures().keys()


def test_a_row_on_the_tube_is_a_support_vector_without_a_multiplier():
    """f = 1 + x is the flattest line within 1 of the ends, and the middle row touches its tube."""
    for side in fm.Program.primal, fm.Program.dual:
        s = side(fm.svr([0, 1, 1.5, 2], [0, 3, 2.5, 4], cost=10, tube=1)).solve()
        assert s.predict([0, 2]) == near([1, 3])
        assert s.support.tolist() == [0, 1, 3]


def test_the_detector_of_scikit_learns_reference():
    s = fm.one_class([0, 0.44, 0.45, 0.46, 1], nu=0.5, kernel=fm.Radial(1)).solve()
    assert s.f - s.b == near([1.779873, 2.054799, 2.055605, 2.056156, 1.733285])
    assert s.alpha == near([1, 0.5, 0, 0, 1])


@pytest.mark.parametrize("solver", [None, *SOLVERS])
def test_rows_on_a_detectors_boundary_are_inliers(solver):
    iris = load_iris().data
    iris = (iris - iris.mean(axis=0)) / iris.std(axis=0, ddof=1)
    s = fm.one_class(iris, nu=0.05, kernel=fm.Radial(0.05)).solve(solver)
    assert s.b == near(-3.639325)
    assert (1 + np.flatnonzero(s.predict(iris) < 0)).tolist() == [16, 42, 61, 118, 119]
    assert (1 + s.support).tolist() == [14, 16, 34, 42, 61, 118, 119, 123, 132]


def test_a_detector_whose_rows_are_all_on_its_boundary_accepts_them():
    angles = np.arange(12) * np.pi / 6
    ring = 1e3 + np.c_[np.cos(angles), np.sin(angles)]
    s = fm.one_class(ring, nu=0.3, kernel=fm.Radial(1)).solve()
    assert s.predict(ring).tolist() == [1] * 12
    assert s.predict(ring + 0.01 * (ring - 1e3)).tolist() == [-1] * 12


def test_the_joint_classifier_of_sharks_test():
    rows = [[-1, -1], [1, -1], [0, 1], [0, 2], [0, 99]]
    s = fm.multiclass(rows, [0, 1, 2, 2, 2], cost=0.125, intercept=False).solve()
    assert 2 * s.w.T == near(np.array([[-1 / 2, -1 / 3], [1 / 2, -1 / 3], [0, 2 / 3]]))
    assert s.objective == near(1 / 3)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", ["max", "sum"])
def test_tied_intercepts_are_in_the_middle(loss, solver):
    """With slack in every row, many b are optimal. Two classes are svc at twice the cost."""
    labels = np.arange(30) % 2
    f = fm.multiclass(X, labels, cost=0.01, loss=loss).solve(solver).decision_function(NEW)
    assert f @ [-1, 1] == near(fm.svc(X, labels, cost=0.02).solve().decision_function(NEW))
    for weights in None, WEIGHTS:
        three = fm.multiclass(X, np.arange(30) % 3, cost=0.01, loss=loss, sample_weight=weights)
        assert three.solve(solver).b == near(three.solve().b)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_detector_with_nu_1_passes_through_its_innermost_row(solver):
    s = build("one_class", "rbf", nu=1, sample_weight=WEIGHTS).solve(solver)
    assert s.f[WEIGHTS > 0].max() == near(0)


def test_a_kernel_that_is_nearly_the_identity_is_solved_quietly(capfd):
    p = fm.multiclass(10 * X, CLASSES, cost=1, kernel=fm.Radial(10))
    assert p.solve("SCS").errors == 0
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("tuning", ["tube", "nu"])
@pytest.mark.parametrize(("unit", "zero"), [(1e5, 5e5), (1, 1e9), (1e-8, 0)])
def test_the_target_may_have_any_unit_and_origin(unit, zero, tuning, kernel):
    def fitted(unit, zero):
        width = {tuning: 0.45 * (unit if tuning == "tube" else 1)}
        return fm.svr(X, zero + unit * NUMBERS, cost=2 * unit, kernel=KERNELS[kernel], **width)

    plain, moved = fitted(1, 0).solve(), fitted(unit, zero)
    for s in moved.solve(), moved.dual().solve():
        assert (s.predict(NEW) - zero) / unit == near(plain.predict(NEW), 1e-5)
        assert s.support.tolist() == plain.support.tolist()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("tuning", [{"tube": 0.1}, {"tube": 0}, {"nu": 0.4}], ids=str)
@pytest.mark.parametrize("value", [0, 1e6])
def test_a_constant_target_is_predicted(value, tuning, kernel):
    p = fm.svr(X, np.full(30, value), cost=1, kernel=KERNELS[kernel], **tuning)
    for s in p.solve(), p.dual().solve():
        assert s.predict(NEW) == near([value] * 8, 1e-8)
        assert len(s.support) == (0 if tuning.get("tube") else 30)


def test_the_duals_read_as_in_the_papers():
    assert formulas(build("nu_svc").dual()) == [
        "maximize -½ Σ_i Σ_i′ α_i α_i′ y_i y_i′ K(x_i, x_i′)",
        *("α_i ≥ 0", "α_i ≤ 1 / n", "Σ_i y_i α_i = 0", "Σ_i α_i ≥ ν"),
    ]
    assert formulas(build("svr").dual()) == [
        "maximize Σ_i y_i (α_i - α*_i) - tube Σ_i (α_i + α*_i) "
        "- ½ Σ_i Σ_i′ (α_i - α*_i) (α_i′ - α*_i′) K(x_i, x_i′)",
        *("α_i ≥ 0", "α*_i ≥ 0", "α_i ≤ cost", "α*_i ≤ cost", "Σ_i (α_i - α*_i) = 0"),
    ]
    assert formulas(build("one_class").dual())[-1] == "Σ_i α_i = ν n"
    objective, *_, total = formulas(build("max", "rbf").dual())
    assert (objective.count("K(x_i, x_i′)"), total) == (1, "Σ_k α_ik = cost")
    assert r"\text{optimal }\rho" in build("nu_svc").dual().to_latex()


@pytest.mark.parametrize("name", FAMILY)
def test_a_builder_shares_data_that_is_already_read(name):
    builder, _, tuning = FAMILY[name]
    p = build(name)
    assert builder(p.data, None, **tuning).X is p.X


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("hinge", {"lam": 0}, "lam must be"),
        ("nu_svc", {"nu": 1.5}, "at most 1"),
        ("one_class", {"nu": 0}, "nu must be"),
        ("svr", {"tube": -1}, "tube must be"),
        ("svr", {"nu": 0.5}, "exactly one of"),
        ("max", {"loss": "hinge"}, "loss must be"),
    ],
)
def test_a_bad_parameter_is_named(name, given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build(name, **given)

"""Duality on random combinations of atoms. CVXPY alone solves each side, unless a test says not."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import formulations as fm
from tests.margins.support import derived_back

N, P = 9, 3
# Clarabel's tolerance of 1e-8, with room for the exponential cone.
OPTIMUM = {"rel": 1e-5, "abs": 1e-5}
# A gap g moves the slope by about the root of g.
DECISION = {"abs": 5e-3}
POSITIVE_DEFINITE = np.array([[2.0, 1, 0], [1, 2, 1], [0, 1, 2]])

# Each takes the residuals and a positive weight for each observation.
LOSSES = {
    "hinge": lambda r, s: s @ cp.pos(r),
    "squared hinge": lambda r, s: cp.sum_squares(cp.pos(r)),
    "squares": lambda r, s: s @ cp.square(r),
    "absolute": lambda r, s: cp.norm1(cp.multiply(s, r)),
    "tube": lambda r, s: cp.sum(cp.pos(cp.abs(r) - 0.2)),
    "huber": lambda r, s: s @ cp.huber(r, 0.7),
    "huber hinge": lambda r, s: cp.sum(cp.huber(cp.neg(-r))),
    "logistic": lambda r, s: cp.sum(cp.logistic(r)),
    "quantile": lambda r, s: cp.mean(cp.maximum(0.3 * r, -0.7 * r, 0.1)),
    "worst": lambda r, s: cp.norm_inf(r) + cp.pos(cp.max(r[:4])),
    "length": lambda r, s: cp.norm(r),
    "squared total": lambda r, s: cp.square(cp.norm1(r)) / 9,
    "some rows": lambda r, s: (s * (np.arange(N) % 2)) @ cp.huber(r),
}
# Each is a penalty or a row that w = 0 and b = 0 satisfy.
ON_SCORES = {
    "fair": lambda p: cp.abs(np.linspace(-1, 2, N) @ p.f) <= 0.3,
    "mean": lambda p: cp.sum(p.f[::2]) == 0,
    "capped": lambda p: cp.square(p.f) <= 0.8,
    "points": lambda p: p.at(p.X[:2] + 1) >= -0.1,
    "stacked": lambda p: cp.norm(cp.hstack([p.f[:3], p.b, 0.1])) <= 1,
    "least": lambda p: cp.minimum(p.f, 0.5) >= -0.6,
    "small intercept": lambda p: cp.square(p.b),
    "signed intercept": lambda p: cp.NonNeg(p.b + 0.1),
    "ridge": lambda p: 0.3 * cp.norm(p.w) ** 2,
    "huber row": lambda p: cp.sum(cp.huber(p.f, 0.5)) <= 2,
    "logistic row": lambda p: cp.logistic(p.f[0]) <= 0.9,
    "bounded": lambda p: cp.sum_squares(p.f - cp.Variable(N, bounds=[-0.2, 0.3])),
}
ON_SLOPE = {
    "signs": lambda p: p.w >= 0,
    "order": lambda p: cp.diff(p.w) <= 0,
    "lasso": lambda p: 0.4 * cp.norm1(p.w),
    "largest": lambda p: cp.norm_inf(p.w) <= 0.3,
    "ball": lambda p: cp.sum_squares(p.w) <= 0.2,
    "length": lambda p: cp.norm(p.w),
    "form": lambda p: cp.quad_form(p.w - 1, POSITIVE_DEFINITE),
    "ellipse": lambda p: cp.quad_form(p.w, -POSITIVE_DEFINITE) >= -0.3,
    "robust": lambda p: p.f + 0.2 * cp.norm1(p.w) <= 1,
    "tied": lambda p: cp.abs(p.b - p.w[0]),
}
MULTICLASS = {
    "max": lambda p: cp.sum(cp.max(p.f + 1 - p.y, axis=1) - cp.sum(cp.multiply(p.y, p.f), axis=1)),
    "sum": lambda p: cp.sum(cp.pos(p.f + 1 - cp.sum(cp.multiply(p.y, p.f), 1, keepdims=True))),
    "squares": lambda p: cp.sum_squares((p.f - p.y).T),
    "lengths": lambda p: cp.sum(cp.norm(p.f - p.y, 2, axis=1)),
    "mixed": lambda p: cp.norm(p.f @ POSITIVE_DEFINITE - p.y, "fro") + cp.abs(cp.sum(p.f @ p.X[0])),
}


@st.composite
def programs(draw, always=(), never=()):
    random = np.random.default_rng(draw(st.integers(0, 99)))
    X, linear = random.normal(size=(N, P)), draw(st.booleans())
    kernel = fm.Linear() if linear else fm.Radial(0.5)
    if draw(st.booleans()):
        p = fm.classifier(X, np.arange(N) % 2, kernel=kernel)
        residuals = 1 - cp.multiply(p.y, p.f)
    else:
        p = fm.regressor(X, random.normal(size=N), kernel=kernel)
        residuals = p.y - p.f
    cost = cp.Constant(draw(st.sampled_from([0.3, 1.0, 4.0])), "cost")
    losses = st.sampled_from([name for name in LOSSES if name not in never])
    for name in draw(st.lists(losses, min_size=1, max_size=2, unique=True)):
        p = p.penalize(f"{name} loss", cost * LOSSES[name](residuals, random.uniform(0.5, 2, N)))
    extras = ON_SCORES | (ON_SLOPE if linear else {})
    drawn = draw(
        st.lists(st.sampled_from([name for name in extras if name not in never]), max_size=3)
    )
    for name in dict.fromkeys([*drawn, *always]):
        item = extras[name](p)
        p = p.add(name, item) if isinstance(item, cp.Constraint) else p.penalize(name, item)
    # The logistic loss of a regressor's residuals falls for ever as b grows.
    return p.penalize("anchor", cp.abs(p.b)) if "logistic loss" in p else p


def solved(program):
    problem = program.to_cvxpy()
    problem.solve("CLARABEL")
    return problem


def decision_values(primal):
    """f at the observations, read from one more variable in the exported problem."""
    scores = cp.Variable(primal.f.shape, "scores")
    return solved(primal.add("scores", scores == primal.f)).var_dict["scores"].value


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@settings(max_examples=80)
@given(programs())
def test_both_sides_and_the_dual_of_the_dual_have_one_optimum(p):
    expected = pytest.approx(solved(p).value, **OPTIMUM)
    assert solved(p.dual()).value == expected
    assert solved(derived_back(p)).value == expected


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@given(programs(always=["small intercept"]))
def test_the_dual_of_the_dual_has_the_same_decision_function(p):
    assert decision_values(derived_back(p)) == pytest.approx(decision_values(p), **DECISION)


def assert_both_sides_predict_alike(p):
    new = np.random.default_rng(0).normal(size=(6, P))
    expected = pytest.approx(p.solve().decision_function(new), **DECISION)
    assert p.dual().solve().decision_function(new) == expected


@given(programs(always=["small intercept"]))
def test_both_sides_predict_alike_when_the_library_solves_them(p):
    assert_both_sides_predict_alike(p)


HARD_TO_READ = {
    "worst": lambda p, r: p.penalize("loss", LOSSES["worst"](r, 1)),
    "some rows": lambda p, r: p.penalize("loss", LOSSES["some rows"](r, 1)),
    "huber row": lambda p, r: p.penalize("loss", cp.sum(cp.pos(r))).add(
        "idle", cp.sum(cp.huber(p.f, 0.5)) <= 20
    ),
}


@pytest.mark.parametrize("edit", HARD_TO_READ.values(), ids=HARD_TO_READ)
def test_both_sides_predict_alike_for_the_atoms_left_out_above(edit):
    X = np.random.default_rng(0).normal(size=(N, P))
    p = fm.classifier(X, np.arange(N) % 2, kernel=fm.Radial(0.5))
    p = p.penalize("small intercept", cp.square(p.b))
    assert_both_sides_predict_alike(edit(p, 1 - cp.multiply(p.y, p.f)))


@pytest.mark.parametrize("kernel", [fm.Linear(), fm.Radial(0.5)], ids=["linear", "radial"])
@pytest.mark.parametrize("loss", MULTICLASS.values(), ids=MULTICLASS)
def test_several_classes(loss, kernel):
    X = np.random.default_rng(0).normal(size=(N, P))
    p = fm.classifier(X, np.arange(N) % 3, kernel=kernel)
    p = p.penalize("loss", loss(p)).penalize("small intercept", cp.sum_squares(p.b))
    p = p.add("points", p.at(X[:2] + 1) <= 0.2)
    assert solved(p.dual()).value == pytest.approx(solved(p).value, **OPTIMUM)
    assert decision_values(derived_back(p)) == pytest.approx(decision_values(p), **DECISION)


@pytest.mark.parametrize("cost", [0.3, 1, 4])
def test_the_dual_of_an_idle_logistic_row_is_certified(cost):
    """Its multipliers are zero but for rounding, which is the edge of the entropy's domain."""
    random = np.random.default_rng(0)
    p = fm.regressor(random.normal(size=(N, P)), random.normal(size=N), kernel=fm.Radial(0.5))
    for name in "tube", "squared hinge":
        p = p.penalize(name, cost * LOSSES[name](p.y - p.f, None))
    assert_both_sides_predict_alike(p.add("idle", ON_SCORES["logistic row"](p)))

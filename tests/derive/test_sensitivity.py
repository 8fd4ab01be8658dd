"""Sensitivities against finite differences by CVXPY alone, and the residuals of the conditions."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import assume, given, reject, settings
from hypothesis import strategies as st

import formulations as fm
from tests.derive.test_dual_properties import (
    LOSSES,
    MULTICLASS,
    ON_SCORES,
    ON_SLOPE,
    N,
    P,
    programs,
)
from tests.margins.support import SIX_X, SIX_Y

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

# Small beside the distance between kinks, and large beside the error of each solve.
STEP = 1e-4
# Clarabel's settings for the solves that are subtracted.
TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
# The differences are good to about this, and so are multipliers in a curved cone.
SLOPE = {"rel": 1e-3, "abs": 1e-3}
X = np.random.default_rng(0).normal(size=(N, P))
Y = np.where(X[:, 0] + X[:, 1] / 2 > 0, 1, -1)


def optimum(program):
    problem = program.to_cvxpy()
    return problem.solve("CLARABEL", ignore_dpp=True, **TIGHT)


def differences(value, parameter, direction=1.0):
    """The slopes of ``value()`` to the left and to the right of the parameter's value."""
    start, values = parameter.value, []
    for step in (-STEP, STEP, 0):
        parameter.value = start + step * direction
        values.append(value())
    return (values[2] - values[0]) / STEP, (values[1] - values[2]) / STEP


@st.composite
def programs_with_a_parameter(draw):
    random = np.random.default_rng(draw(st.integers(0, 99)))
    linear = draw(st.booleans())
    kernel = fm.Linear() if linear else fm.Radial(0.5)
    p = fm.regressor(random.normal(size=(N, P)), random.normal(size=N), kernel=kernel)
    place = draw(st.sampled_from(["shift", "scale", "weight"]))
    shape = () if place == "weight" else draw(st.sampled_from([(), (N,)]))
    start = draw(st.sampled_from([0.0, 0.4])) if place == "shift" else 0.8
    theta = cp.Parameter(shape, "theta", value=np.full(shape, start), nonneg=place == "weight")
    residuals = p.y - (cp.multiply(theta, p.f) if place == "scale" else p.f)
    residuals = residuals - theta if place == "shift" else residuals
    loss = LOSSES[draw(st.sampled_from([*LOSSES]))](residuals, random.uniform(0.5, 2, N))
    p = p.penalize("loss", theta * loss if place == "weight" else loss)
    p = p.penalize("anchor", cp.square(p.b))
    extras = ON_SCORES | (ON_SLOPE if linear else {})
    for name in draw(st.lists(st.sampled_from([*extras]), max_size=2, unique=True)):
        item = extras[name](p)
        p = p.add(name, item) if isinstance(item, cp.Constraint) else p.penalize(name, item)
    return p, theta, random.uniform(-1, 1, shape)


@settings(max_examples=40)
@given(programs_with_a_parameter())
def test_both_sides_match_central_differences(case):
    p, theta, direction = case
    try:
        left, right = differences(lambda: optimum(p), theta, direction)
    except cp.SolverError:  # Clarabel cannot always reach the tight tolerances.
        reject()
    assume(abs(left - right) < 50 * STEP)
    for side in (p, p.dual()):
        slope = np.sum(side.solve().sensitivity(theta) * direction)
        assert slope == pytest.approx((left + right) / 2, **SLOPE)


def test_the_six_points_in_every_form():
    p = fm.svc(SIX_X, SIX_Y, budget=3)
    assert p.solve().sensitivity("C") == pytest.approx(2, abs=1e-7)
    assert pickle.loads(pickle.dumps(p.solve())).sensitivity("C") == pytest.approx(2, abs=1e-7)
    for form in (p.convex(), p.dual(), fm.svm(SIX_X, SIX_Y, budget=3)):
        assert form.solve().sensitivity("C") == pytest.approx(-2 / 2**3, abs=1e-7)


PRINTED = {
    "floor at zero": (0.0, lambda p, t: p.add("floor", p.beta[1] <= t)),
    "floor": (0.1, lambda p, t: p.add("floor", p.beta[1] <= t)),
    "inside abs": (0.0, lambda p, t: p.add("near", cp.abs(p.beta[1] - t) <= 0.1 * p.M)),
    "level": (2.0, lambda p, t: p.replace("norm", cp.sum_squares(p.beta) == t)),
    "factor": (2.0, lambda p, t: p.replace("norm", t * cp.norm1(p.beta) == 1)),
    "inside the norm": (2.0, lambda p, t: p.replace("norm", cp.norm_inf(t * p.beta) == 1)),
    "ball": (0.0, lambda p, t: p.replace("norm", cp.norm(p.beta) <= 1).add("f", p.beta[1] <= t)),
    "both": (2.0, lambda p, t: p.replace("norm", cp.norm(p.beta) == t).add("f", p.beta[1] <= 0.1)),
    "root": (0.01, lambda p, t: p.add("small", cp.sum_squares(p.beta[1:]) <= t)),
    "objective": (2.0, lambda p, t: p.replace("objective", cp.Maximize(t * p.M + t))),
}


@pytest.mark.parametrize(("start", "edit"), PRINTED.values(), ids=PRINTED)
def test_a_printed_program_is_differentiated_in_its_own_units(start, edit):
    theta = cp.Parameter(name="theta", value=start, nonneg=start > 0)
    p = edit(fm.svc(X, Y, budget=1), theta)
    expected = np.mean(differences(lambda: p.solve().objective, theta))
    assert abs(expected) > 0.01
    assert p.solve().sensitivity("theta") == pytest.approx(expected, **SLOPE)


PLACES = {
    "threshold": (0.3, lambda p, t: cp.sum(cp.huber(p.y - p.f, t))),
    "divisor": (0.3, lambda p, t: cp.sum_squares(p.y - p.f) / (2 * t)),
    "branch": (0.3, lambda p, t: cp.sum(cp.maximum(cp.abs(p.y - p.f), t))),
    "centre": (np.zeros(P), lambda p, t: cp.norm(p.w - t) ** 2 + cp.norm1(p.y - p.f)),
    "matrix": (X[:2], lambda p, t: cp.norm1(t @ p.w - 1) + cp.sum_squares(p.y - p.f)),
    "root": (2.0, lambda p, t: cp.sqrt(t) * cp.norm1(p.y - p.f)),
}


@pytest.mark.parametrize(("start", "loss"), PLACES.values(), ids=PLACES)
def test_a_constant_may_stand_anywhere(start, loss):
    theta = cp.Parameter(np.shape(start), value=start, nonneg=np.ndim(start) == 0)
    p = fm.regressor(X, Y)
    p = p.penalize("loss", loss(p, theta))
    direction = np.random.default_rng(0).uniform(0.5, 1, theta.shape)
    expected = np.mean(differences(lambda: optimum(p), theta, direction))
    solution = p.solve()
    theta.value = theta.value + 1
    assert np.sum(solution.sensitivity(theta) * direction) == pytest.approx(expected, abs=1e-5)


def test_a_penalty_with_no_weight_has_its_own_value_as_the_slope():
    p = fm.svc(X, Y, cost=1)
    solution = p.penalize("lasso", cp.Constant(0.0, "weight of w") * cp.norm1(p.w)).solve()
    assert solution.sensitivity("weight of w") == pytest.approx(np.abs(solution.w).sum())


def test_refusals():
    p = fm.svc(X, Y, cost=1)
    for key, cause in [("price", "'cost'"), ("X", "data"), ("y", "data"), ("w", "No row")]:
        with pytest.raises(fm.NotApplicable, match=cause):
            p.solve().sensitivity(key)
    with pytest.raises(fm.NotApplicable, match="replaced every row"):
        p.replace("objective", cp.Minimize(cp.sum(p.eps))).solve().sensitivity("cost")
    whole = p.add("whole", p.b == cp.Variable(integer=True)).solve()
    for question in (lambda: whole.sensitivity("cost"), lambda: whole.kkt):
        with pytest.raises(fm.NotApplicable, match="integer"):
            question()


def printed_lines(program):
    sections = program.kkt().sections
    return list(dict.fromkeys((h, row.name) for h, rows in sections.items() for row in rows))


STOCK = {
    "mmc": lambda: fm.mmc(X, Y),
    "budget": lambda: fm.svc(X, Y, budget=1),
    "cost": lambda: fm.svc(X + 100, Y, cost=1),
    "derived": lambda: fm.svc(X + 100, Y, budget=1).dual(),
    "radial": lambda: fm.svm(X, Y, kernel=fm.Radial(0.5), cost=1),
    "radial primal": lambda: fm.svm(X, Y, kernel=fm.Radial(0.5), cost=1).primal(),
    "polynomial": lambda: fm.svm(X, Y, kernel=fm.Polynomial(2), budget=1),
}


@pytest.mark.parametrize("build", STOCK.values(), ids=STOCK)
def test_the_table_has_the_printed_conditions_and_they_hold(build):
    p = build()
    table = p.solve().kkt
    assert table.index.tolist() == printed_lines(p)
    assert table.residual.max() < 1e-6


@given(programs())
def test_the_conditions_hold_for_any_atoms(p):
    for side in (p, p.dual()):
        assert side.solve().kkt.residual.max() < 1e-4


@pytest.mark.parametrize("kernel", [fm.Linear(), fm.Radial(0.5)], ids=["linear", "radial"])
def test_several_classes(kernel):
    p = fm.classifier(X, np.arange(N) % 3, kernel=kernel)
    p = p.penalize("loss", cp.Constant(2.0, "cost") * MULTICLASS["sum"](p))
    solutions = p.solve(), p.dual().solve()
    for solution in solutions:
        assert solution.kkt.residual.max() < 1e-6
        assert solution.sensitivity("cost") == pytest.approx(solutions[0][p["loss"]] / 2)


def test_a_wrong_point_shows_in_the_conditions_that_it_breaks():
    solution = fm.svc(SIX_X, SIX_Y, cost=1).solve()
    wrong = solution.kkt_at(w=solution.w + 1, eps=-0.5).residual
    assert wrong["stationarity", "in w"] == pytest.approx(1)
    assert wrong["primal feasibility", "slack"] == pytest.approx(0.5)
    assert wrong["complementary slackness", "margin"] > 1
    assert wrong["stationarity", "in b"] < 1e-7
    dual = fm.svm(SIX_X, SIX_Y, kernel=fm.Radial(1), cost=1).solve()
    assert dual.kkt_at(alpha=dual.alpha / 2).residual["stationarity", "slope of objective"] > 0.1
    printed = fm.svc(SIX_X, SIX_Y, budget=3).solve()
    assert printed.kkt_at(M=4).residual["stationarity", "in w"] == pytest.approx(0.25)
    with pytest.raises(KeyError, match="convex"):
        printed.kkt_at(w=1)

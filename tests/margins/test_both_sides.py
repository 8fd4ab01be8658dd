"""A derived dual reports what its primal does, also where its rows look like the stock ones."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_iris

import formulations as fm
from formulations import edits
from formulations.derive.forms import Crossing
from tests.margins.support import derived_back

# The first two columns lie over 8 spreads from zero, so they are centred on the way.
X, SPECIES = (part[50:] for part in load_iris(return_X_y=True))
Y, GROUP = np.where(SPECIES == 2, 1, -1), 1.0 * (X[:, 1] > np.median(X[:, 1]))
ON_THE_INTERCEPT = {
    "a square": lambda b: (cp.square(b) / 2, []),
    "a square about 1": lambda b: (cp.square(b - 1), []),
    "an idle cap": lambda b: (0, [cp.abs(b) <= 50]),
    "a tight cap": lambda b: (0, [cp.abs(b) <= 0.05]),
}


def fair():
    return edits.Fairness("group", 0.05)(fm.svc(X, Y, cost=1, side={"group": GROUP}))


@pytest.mark.parametrize("edit", ON_THE_INTERCEPT.values(), ids=ON_THE_INTERCEPT)
def test_a_centred_row_beside_an_edit_of_the_intercept(edit):
    w, b = cp.Variable(4), cp.Variable()
    f, (penalty, rows) = X @ w + b, edit(b)
    loss = cp.sum_squares(w) / 2 + cp.sum(cp.pos(1 - cp.multiply(Y, f))) + penalty
    covariance = (GROUP - GROUP.mean()) @ f / len(Y)
    best = cp.Problem(cp.Minimize(loss), [cp.abs(covariance) <= 0.05, *rows]).solve("CLARABEL")

    penalty, rows = edit((p := fair()).b)
    p = p.add("b", rows[0]) if rows else p.penalize("b", penalty)
    solution = p.dual().solve()
    assert solution.objective == pytest.approx(best, rel=1e-6)
    assert solution.decision_function(X + 0.1) == pytest.approx(
        (X + 0.1) @ w.value + b.value, abs=1e-4
    )
    assert solution.kkt.residual.max() < 1e-8


def test_the_certificate_of_a_dual_does_not_trust_the_centring(monkeypatch):
    """A row that is mistaken for the balance lets the columns be centred, which changes b."""
    p = fm.svc(X, Y, cost=1)
    dual = p.penalize("b", cp.square(p.b) / 2).dual()
    cross = Crossing.__init__

    def with_false_balance(crossing, *given):
        cross(crossing, *given)
        crossing.problem = replace(crossing.problem, intercept=crossing.problem.slope[-1:] + 1)

    monkeypatch.setattr(Crossing, "__init__", with_false_balance)
    with pytest.raises(fm.NotCertified):
        dual.solve()


def test_a_lasso_penalty_sets_no_scale_on_either_side():
    p = fm.svc(X, Y, cost=2)
    p = p.penalize("lasso", 3 * cp.norm1(p.w))
    for side in p, p.dual(), derived_back(p):
        solution = side.solve()
        assert solution.cost == pytest.approx(2) and solution.alpha.max() == pytest.approx(2)


def test_the_pinball_loss_has_no_margin_on_either_side():
    p = fm.classifier(X, Y, kernel=fm.Radial(0.3))
    shortfall = 1 - cp.multiply(p.y, p.f)
    p = p.penalize("loss", cp.sum(cp.maximum(shortfall, -0.3 * shortfall)))
    for solution in p.solve(), p.dual().solve():
        assert (solution.alpha < 0).any()
        assert set(np.flatnonzero(np.abs(solution.alpha) > 1e-6)) <= set(solution.support)
        with pytest.raises(fm.NotApplicable, match="no margin"):
            _ = solution.M


@pytest.mark.parametrize("seed", [3, 11])
def test_a_level_that_is_zero_but_for_rounding_is_no_margin(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(80, 2))
    p = fm.nu_svc(X, X[:, 0] + random.normal(size=80) > 0, nu=0.3, kernel=fm.Radial(0.3))
    p = p.add("point", p.at([[0.0, 0.0]]) >= 1)
    for solution in p.solve(), p.dual().solve():
        assert solution.decision_function([[0.0, 0.0]]) == pytest.approx([1])
        with pytest.raises(fm.NotApplicable, match="no margin"):
            _ = solution.M


SIX_X, SIX_Y = np.arange(11.0, 17), np.array([-1, -1, 1, -1, 1, 1])
SIX_DUALS = {
    "literal": lambda: fm.svm(SIX_X, SIX_Y, cost=1),
    "derived": lambda: fm.hinge(SIX_X, SIX_Y, lam=0.5).dual(),
}


def intercept_or_none(program):
    try:
        return program.solve().b
    except fm.NotApplicable as refusal:
        assert "stand in for b" in str(refusal)
        return None


@pytest.mark.parametrize("build", SIX_DUALS.values(), ids=SIX_DUALS)
def test_a_maximum_on_the_balance_keeps_the_intercept(build):
    """20·|Σαy| allows any |b| ≤ 20. The six points have their margins at 12 and 15."""
    dual = build().drop("balance")
    total = SIX_Y @ dual.alpha
    dual = dual.penalize("size", 20 * cp.maximum(total, -total))
    assert [dual.solve().b, dual.primal().solve().b] == pytest.approx([-9, -9])


@pytest.mark.parametrize("build", SIX_DUALS.values(), ids=SIX_DUALS)
def test_a_balance_through_other_variables_gives_the_intercept_or_a_refusal(build):
    dual, u = build().drop("balance"), cp.Variable(6)
    alpha = dual.alpha
    through = dual.add("u", u == cp.multiply(SIX_Y, alpha)).add("sum", cp.sum(u) == 0)
    leaning = dual.add("ratio", cp.sum(alpha[SIX_Y > 0]) == 1.001 * cp.sum(alpha[SIX_Y < 0]))
    for program in through, through.primal(), leaning, leaning.primal():
        assert intercept_or_none(program) in (None, pytest.approx(-9, abs=0.01))


def joint_dual_and_balance():
    X, y = (part[::3] for part in load_iris(return_X_y=True))
    dual = fm.multiclass(X, y, cost=1).dual()
    return dual, np.eye(3)[y].T @ cp.sum(dual.alpha, axis=1) - cp.sum(dual.alpha, axis=0)


def test_part_of_a_joint_balance_gives_no_intercept_of_zero():
    dual, balance = joint_dual_and_balance()
    restated = dual.replace("balance", balance[:2] == 0)  # The entries always add up to zero.
    assert restated.solve().objective == pytest.approx(dual.solve().objective)
    for program in restated, restated.primal():
        found = intercept_or_none(program)
        assert found is None or found == pytest.approx(dual.solve().b)


def test_a_price_on_a_joint_balance_fixes_the_intercepts():
    dual, balance = joint_dual_and_balance()
    priced = dual.drop("balance").penalize("price", np.array([1, -2, 1]) @ balance)
    for program in priced, priced.primal():
        assert program.solve().b == pytest.approx([1, -2, 1])


def test_a_tube_that_is_pulled_on_one_side_is_no_intercept():
    p = fm.svr(X[:, 1:], X[:, 0], cost=1, nu=0.4)
    solution = p.add("low", cp.mean(p.f) <= 0).solve()
    assert solution.tube > 1 and solution.predict(X[:, 1:]).mean() == pytest.approx(0, abs=1e-9)


def test_a_cap_on_one_class_leaves_the_intercept_to_the_primal():
    """With the balance it says what a cap on all of α does, but its primal has another boundary."""
    dual = SIX_DUALS["literal"]()
    whole = dual.add("cap", cp.sum(dual.alpha) <= 2.9).solve()
    capped = dual.add("cap", cp.sum(dual.alpha[SIX_Y > 0]) <= 1.45)
    assert whole.b == pytest.approx(-9)
    assert capped.solve().objective == pytest.approx(whole.objective)
    with pytest.raises(fm.NotApplicable, match=r"'cap' binds.*ambiguous"):
        _ = capped.solve().b
    assert capped.primal().solve().decision_function([12]) == pytest.approx([-1])


def test_a_total_for_each_class_puts_the_boundary_midway():
    """That is libsvm's statement of the ν classifier, which has no row for the balance."""
    dual = SIX_DUALS["literal"]().drop("balance")
    for sign in -1, 1:
        dual = dual.add(f"class {sign}", cp.sum(dual.alpha[sign == SIX_Y]) == 1.45)
    assert dual.solve().decision_function([12, 13.5, 15]) == pytest.approx([-1, 0, 1], abs=1e-6)


def test_an_idle_quadratic_row_has_a_dual_in_which_zero_divides_zero():
    random = np.random.default_rng(0)
    X = (random.normal(size=(25, 3)) + 10) / 100
    p = fm.svc(X, random.normal(size=25) > 0.5, cost=1)
    edited = p.add("idle", cp.quad_form(cp.hstack([p.w, p.b]), np.eye(4) + 0.5) <= 20)
    assert edited.dual().solve().f == pytest.approx(p.solve().f, abs=1e-6)


WEIGHTS = np.resize([0.0, 1, 2], len(Y))


@pytest.mark.parametrize("loss", [cp.huber, lambda e: cp.maximum(0.2 * e, -0.8 * e)])
def test_a_row_on_all_of_f_makes_no_support_vector_of_weight_zero(loss):
    p = fm.regressor(X[:, 1:], X[:, 0], sample_weight=WEIGHTS)
    p = p.penalize("loss", p.weights @ loss(p.y - p.f)).add("low", cp.mean(p.f) <= 6)
    for side in p, p.dual():
        assert side.solve().support.tolist() == np.flatnonzero(WEIGHTS).tolist()


def test_a_hard_row_on_an_observation_of_weight_zero_is_not_its_margin():
    p = fm.classifier(X, Y, sample_weight=WEIGHTS)
    p = p.penalize("loss", p.weights @ cp.huber(cp.pos(1 - cp.multiply(p.y, p.f))))
    edited = p.add("idle", p.f[0] <= 50)
    assert [edited.solve().M, edited.dual().solve().M] == pytest.approx([p.solve().M] * 2)


def test_a_square_of_sizes_is_written_without_bars():
    p = fm.regressor(X[:, 1:], X[:, 0])
    dual = p.penalize("loss", cp.sum_squares(cp.pos(cp.abs(p.y - p.f) - 0.3))).dual()
    assert "(Σ_i α_i²) / 4" in str(dual) and "0.3 Σ_i |α_i|" in str(dual)


def test_an_unedited_dual_goes_back_to_the_program_that_it_came_from():
    p, t = fm.svc(X, Y, cost=1), cp.Parameter(name="t", value=1)
    p = p.penalize("prior", cp.square(p.b - t))
    assert p.dual().primal() is p
    sides = (fm.path(side, over={"t": [-3, 5]}).b for side in (p, p.dual()))
    assert next(sides).tolist() == pytest.approx(next(sides).tolist())


def test_two_squares_of_scalars_are_told_apart():
    """(4 - b)² + b² is least at b = 2, and the dual's objective holds both squares alike."""
    x = np.arange(-3.0, 4)
    p = fm.regressor(x, x + 4)
    p = p.penalize("loss", cp.square(cp.mean(p.y - p.f)) + cp.square(p.b))
    assert p.dual().solve().b == pytest.approx(2)


SCALED = {
    "svr": lambda: fm.svr(X[:, 1:], X[:, 0], cost=1, tube=0.3).dual(),
    "svr with signs": lambda: edits.Sign({1: -1})(
        fm.svr(X[:, 1:], X[:, 0], cost=1, tube=0.3)
    ).dual(),
    "joint": lambda: joint_dual_and_balance()[0],
    "least squares": lambda: (d := fm.svm(X, Y, cost=1).drop("box").drop("nonnegative")).replace(
        "objective", cp.Maximize(d["objective"].expr - cp.sum_squares(d.alpha) / 4)
    ),
}


@pytest.mark.parametrize("build", SCALED.values(), ids=SCALED)
def test_scaling_a_duals_objective_leaves_its_predictions(build):
    dual = build()
    new, scaled = (
        dual.X[:9] + 0.1,
        dual.replace("objective", cp.Minimize(-3 * dual["objective"].expr)),
    )
    expected = dual.solve().decision_function(new)
    for side in scaled, scaled.primal():
        assert side.solve().decision_function(new) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("build", SIX_DUALS.values(), ids=SIX_DUALS)
def test_a_price_on_the_classes_totals_fixes_the_intercept(build):
    dual = build().drop("balance")
    total = cp.sum(dual.alpha[SIX_Y > 0]) - cp.sum(dual.alpha[SIX_Y < 0])
    priced = dual.penalize("price", 0.3 * total)
    assert [priced.solve().b, priced.primal().solve().b] == pytest.approx([0.3, 0.3])


def test_the_one_norm_of_alpha_is_its_sum():
    dual = fm.svm(X, Y, cost=1)
    found = dual.penalize("lasso", 0.3 * cp.norm1(dual.alpha)).solve()
    assert found.w == pytest.approx(fm.svc(X, Y, cost=1 / 0.7).solve().w)


def test_the_dual_of_a_relaxation_that_is_not_tight_is_refused():
    p = fm.svc(SIX_X - 10, SIX_Y, budget=3)
    with pytest.raises(fm.NotConvex, match="truly non-convex"):
        p.add("narrow", p.M <= 1).dual().solve()

"""The duals of the usual formulations, as they should read, and the way back from each."""

import pickle
import re
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest

import formulations as fm
from formulations import edits
from formulations.core.trees import walk
from formulations.kernels.gram import Gram

RANDOM = np.random.default_rng(0)
N = 14
X = RANDOM.normal(size=(N, 3))
Y = np.sign(X[:, 0] + RANDOM.normal(size=N))
WEIGHTS = np.arange(N) % 3
RADIAL = fm.Radial(0.5)

QUADRATIC = "½ Σ_i Σ_i′ α_i α_i′ y_i y_i′ K(x_i, x_i′)"
SIGN, BOX, BALANCE = "α_i ≥ 0", "α_i ≤ cost", "Σ_i y_i α_i = 0"


def formulas(program):
    return [re.sub(r"\s+∀.*", "", formula) for formula in program.table()["formula"]]


def optimum(program):
    return program.to_cvxpy().solve("CLARABEL")


def plane(primal):
    """w and b of a linear primal, as CVXPY alone finds them."""
    problem = primal.to_cvxpy()
    problem.solve("CLARABEL")
    return np.r_[problem.var_dict["w"].value, problem.var_dict["b"].value]


def svc():
    return fm.svc(X, Y, cost=2)


def minimising(program, objective):
    return program.replace("objective", cp.Minimize(objective))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("tuning", [{"cost": 2}, {"budget": 9}, {"budget": 0}])
def test_the_derived_sides_are_the_literal_ones(tuning, weights):
    primal = fm.svc(X, Y, sample_weight=weights, **tuning).convex()
    dual = fm.svm(X, Y, sample_weight=weights, **tuning)
    for derived, literal in ((primal.dual(), dual), (dual.primal(), primal)):
        assert list(derived) == list(literal)
        assert formulas(derived) == formulas(literal)
        assert [str(row.item) for row in derived.rows] == [str(row.item) for row in literal.rows]
        assert derived.symbols.keys() == literal.symbols.keys()
    assert (str(primal.dual()), primal.dual().to_latex()) == (str(dual), dual.to_latex())
    assert dual.primal().model.X is dual.model.X


def test_squared_slack():
    p = svc()
    dual = minimising(p, cp.sum_squares(p.w) / 2 + p.cost * cp.sum_squares(p.eps)).dual()
    objective = f"maximize Σ_i α_i - {QUADRATIC} - (Σ_i α_i²) / (4 cost)"
    assert formulas(dual) == [objective, SIGN, BALANCE]
    assert dual.cost is p.cost


def test_signs():
    p = svc()
    dual = p.add("signs", p.w >= 0).dual()
    objective = "maximize Σ_i α_i - ½ Σ_j (Σ_i α_i y_i x_ij + μ_j)²"
    assert formulas(dual) == [objective, SIGN, BOX, BALANCE, "μ_j ≥ 0"]
    assert dual.multiplier("signs") is dual.mu
    assert dual.multiplier("margin") is dual.alpha
    assert list(dual.primal()) == ["objective", "margin", "slack", "signs"]
    with pytest.raises(KeyError, match="eliminated"):
        dual.multiplier("slack")
    assert pickle.loads(pickle.dumps(dual)).multiplier("signs").name() == "mu"


def test_l1():
    p = svc()
    dual = minimising(p, cp.norm1(p.w) + p.cost * cp.sum(p.eps)).dual()
    assert formulas(dual) == ["maximize Σ_i α_i", SIGN, BOX, BALANCE, "|Σ_i α_i y_i x_ij| ≤ 1"]


@pytest.mark.parametrize("n", [10, N])
def test_nu(n):
    p = fm.classifier(X[:n], Y[:n], kernel=RADIAL)
    eps, rho = cp.Variable(n, "eps", nonneg=True), cp.Variable((), "rho", nonneg=True)
    p = p.penalize("loss", cp.sum(eps) / n - cp.Constant(0.5, "nu") * rho)
    dual = p.add("margin", cp.multiply(p.y, p.f) >= rho - eps).dual()
    rows = [SIGN, "α_i ≤ 1 / n", BALANCE, "Σ_i α_i ≥ ν"]
    assert formulas(dual) == [f"maximize -{QUADRATIC}", *rows]


def test_a_number_that_is_one_over_n_by_chance_stays_a_number():
    p = fm.classifier(X[:10], Y[:10])
    p = p.penalize("loss", 0.1 * cp.sum(cp.pos(1 - cp.multiply(p.y, p.f))))
    assert "α_i ≤ 0.1" in formulas(p.dual())


def test_an_edit_brings_the_rows_of_all_multipliers_into_the_legend():
    p = svc()
    dual = p.add("signs", p.w >= 0).penalize("lasso", cp.norm1(p.w)).dual()
    for line in ("α = multiplier of “margin”", "μ = multiplier of “signs”"):
        assert line in str(dual)
    assert r"\mu = \text{multiplier of “signs”}" in dual.to_latex()
    assert "u = multiplier of a term in “lasso”" in str(dual)


def test_the_budget_keeps_its_letter_beside_other_scalars():
    p = fm.svc(X, Y, budget=9)
    dual = p.add("cap", p.beta[0] <= 0.8).dual()
    assert dual.multiplier("budget").name() == "lam"
    assert "I(j = 1)" in str(dual)


def test_a_class_is_shown_by_its_indicator():
    p = edits.ClassBudgets({1: 3})(fm.svc(X, Y, cost=2, sample_weight=WEIGHTS))
    assert "α_i ≤ cost weight_i + λ weight_i I(i ∈ S)" in formulas(p.dual())
    assert optimum(p.dual()) == pytest.approx(optimum(p), rel=1e-6)


def test_a_centred_row_leaves_the_balance_as_it_was():
    assert BALANCE in formulas(edits.Fairness(1, 0.01)(svc()).dual())


def test_a_long_objective_is_broken_between_its_terms():
    lines = str(edits.Require(X[:2] + 1, [1, -1])(svc()).dual()).split("\n")
    assert lines[1].strip().startswith("- Σ_i Σ_(k ≤ 2) α_i μ_k y_i label_k K(x_i, z_k) - ½")


def test_a_multiplier_with_a_sign_needs_no_absolute_value():
    p = fm.classifier(X, Y)
    p = p.penalize("loss", cp.sum(cp.huber(cp.pos(1 - cp.multiply(p.y, p.f)))))
    assert formulas(p.dual())[1:] == [SIGN, "α_i ≤ 2", BALANCE]


def test_regression():
    p = fm.regressor(X, X.sum(axis=1), kernel=RADIAL)
    over, under = cp.Variable(N, nonneg=True), cp.Variable(N, nonneg=True)
    tube = cp.Constant(0.1, "tube")
    p = p.penalize("loss", cp.Constant(2, "cost") * cp.sum(over + under))
    dual = p.add("above", p.y - p.f <= tube + over).add("below", p.f - p.y <= tube + under).dual()
    objective = (
        "maximize Σ_i y_i (α_i - α*_i) - tube Σ_i (α_i + α*_i) "
        "- ½ Σ_i Σ_i′ (α_i - α*_i) (α_i′ - α*_i′) K(x_i, x_i′)"
    )
    rows = [SIGN, "α*_i ≥ 0", BOX, "α*_i ≤ cost", "Σ_i (α_i - α*_i) = 0"]
    assert formulas(dual) == [objective, *rows]


def test_the_coefficients_are_the_weights_of_the_expansion():
    p = fm.classifier(X, Y)
    p = minimising(p, cp.sum(cp.pos(1 - cp.multiply(p.y, p.f))) + 3 * cp.sum_squares(p.w))
    dual = p.dual()
    problem = dual.to_cvxpy()
    problem.solve("CLARABEL")
    dual.alpha.value = problem.var_dict["alpha"].value
    assert X.T @ dual.model.coefficients.value == pytest.approx(plane(p)[:-1], abs=1e-5)


def test_points_join_the_kernel_matrix():
    p = fm.svm(X, Y, kernel=RADIAL, cost=2).primal()
    p = p.add("required", p.at(X[:2] + 1) >= 1)
    (gram,) = (node for node in walk([p.dual().goal]) if isinstance(node, Gram))
    assert gram.tables[0] is p.model.X and gram.shape == (N + 2, N + 2)
    assert optimum(p.dual()) == pytest.approx(optimum(p), rel=1e-6)


def test_parameters_stay_symbols():
    price, ridge = cp.Parameter(nonneg=True, name="price"), cp.Parameter(nonneg=True, name="ridge")
    p = svc()
    p = minimising(p, ridge * cp.sum_squares(p.w) + price * cp.sum(p.eps))
    dual = p.dual()
    back = dual.primal()
    assert back.price is dual.price is price
    for price.value, ridge.value in ((1, 2), (3, 0.25)):
        with pytest.warns(UserWarning, match="DPP"):
            assert optimum(dual) == pytest.approx(optimum(p), rel=1e-6)
        assert plane(back) == pytest.approx(plane(p), abs=1e-5)


RESTATED = {
    "scaled balance": lambda d: d.replace("balance", (-3 * d.y) @ d.alpha == 0),
    "balance by class": lambda d: d.replace(
        "balance", cp.sum(d.alpha[d.y > 0]) == cp.sum(d.alpha[d.y < 0])
    ),
    "two inequalities": lambda d: d.replace("balance", d.y @ d.alpha <= 0).add(
        "other half", d.y @ d.alpha >= 0
    ),
    "scaled objective": lambda d: d.replace("objective", cp.Minimize(-5 * d["objective"].expr)),
}


@pytest.mark.parametrize("edit", RESTATED.values(), ids=RESTATED)
def test_a_restated_dual_has_the_same_primal_classifier(edit):
    assert plane(edit(fm.svm(X, Y, cost=2)).primal()) == pytest.approx(plane(svc()), abs=1e-5)


def test_the_intercept_follows_the_rows_along_the_coefficients():
    d, p = fm.svm(X, Y, cost=2).drop("balance"), svc()
    assert not d.primal().uses(d.primal().b)
    penalised = d.penalize("soft balance", cp.square(d.y @ d.alpha) / 4).primal()
    assert plane(penalised) == pytest.approx(plane(p.penalize("b", cp.square(p.b))), abs=1e-5)


@pytest.mark.parametrize(
    "loss",
    [lambda p: cp.max(p.y - p.f), lambda p: cp.norm(cp.hstack([p.y - p.f, 2 * p.b]))],
    ids=["another row along the sum", "b beside f in one atom"],
)
def test_a_derived_dual_remembers_which_terms_are_the_intercepts(loss):
    p = fm.regressor(X, X.sum(axis=1) + 3)
    p = p.penalize("loss", loss(p)).penalize("b", cp.square(p.b))
    back = pickle.loads(pickle.dumps(p.dual())).primal()
    assert plane(back) == pytest.approx(plane(p), abs=1e-3)


@pytest.mark.parametrize(
    ("item", "atom"),
    [
        (lambda p: cp.sum(cp.exp(p.w)) <= 9, "exp"),
        (lambda p: cp.norm(p.w, 3) <= 9, "pnorm with p = 3"),
        (lambda p: cp.power(p.b, 4) <= 9, "power with p = 4"),
        (lambda p: fm.nonzeros(p.w) <= 1, "nonzeros"),
        (lambda p: p.b == cp.Variable(integer=True, name="k"), "integer variable 'k'"),
        (lambda p: cp.SOC(p.b, p.w), "SOC"),
    ],
)
def test_other_atoms_are_refused_by_name(item, atom):
    p = svc()
    with pytest.raises(fm.NotApplicable, match=f"'extra' holds (the )?{atom}"):
        p.add("extra", item(p)).dual()


def test_a_kernel_that_cannot_be_kept_is_refused_by_row():
    p = fm.svm(X, Y, kernel=RADIAL, cost=2).primal()
    for item in (cp.norm(p.w) <= 1, cp.sum_squares(p.w) <= 1):
        with pytest.raises(fm.NotApplicable, match=r"'ball'.*square root of K"):
            p.add("ball", item).dual()


def test_a_dual_without_its_quadratic_form_has_no_primal():
    d = fm.svm(X, Y, cost=2)
    for form in (cp.sum_squares(d.alpha), cp.quad_form(d.alpha + 1, d.Q)):
        with pytest.raises(fm.NotApplicable, match="own quadratic form"):
            d.replace("objective", cp.Maximize(cp.sum(d.alpha) - form)).primal()


def test_crossing_takes_memory_for_a_few_vectors_only():
    n = 100_000
    rows = np.random.default_rng(1).normal(size=(n, 20))
    dual = fm.svm(rows, rows[:, 0] > 0, kernel=RADIAL, budget=5, sample_weight=rows[:, 1] ** 2)
    tracemalloc.start()
    dual.primal().dual()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 4

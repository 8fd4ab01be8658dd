import re
from unittest import mock

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import formulations as fm
from formulations.core.symbols import Points
from formulations.kernels.gram import Gram

X, y = np.random.default_rng(0).normal(size=(12, 3)), np.array([-1.0, 1.0] * 6)
NAMES = ["a_b", "50%", "$x", "<b>", "[red]", "=1+1", "\\end{x}", "\x1b[31m"]


def test_the_unedited_program_reads_like_the_book():
    assert fm.svc(X, y, budget=20).table()["formula"].tolist() == [
        "maximize M",
        "Σ_j β_j² = 1",
        "y_i (β_0 + Σ_j β_j x_ij) ≥ M (1 - ε_i)   ∀ i = 1, …, n",
        "ε_i ≥ 0   ∀ i = 1, …, n",
        "Σ_i ε_i ≤ C",
    ]
    latex = fm.mmc(X, y).to_latex()
    assert r"\sum_{j=1}^{p} \beta_{j}^2 = 1 && (\mathrm{9.10})" in latex
    assert r"\ge M \quad \forall\, i = 1, \ldots, n" in latex


def test_the_convex_form_never_says_beta():
    text = str(fm.svc(X, y, budget=20).convex())
    assert "y_i (b + Σ_j w_j x_ij) ≥ 1 - ε_i" in text
    assert "β" not in text


def test_indices_follow_the_symbols_when_n_equals_p():
    square = fm.svc(np.eye(4), [0, 0, 1, 1], budget=1)
    assert "y_i (β_0 + Σ_j β_j x_ij)" in str(square)


@pytest.mark.parametrize(
    ("row", "text"),
    [
        (lambda p: p.beta >= 0, "β_j ≥ 0   ∀ j = 1, …, p"),
        (lambda p: p.beta[0] <= 0.8, "β_1 ≤ 0.8"),
        (lambda p: p.beta[[0, 2]] >= 0, "β_j ≥ 0   ∀ j ∈ {1, 3}"),
        (lambda p: p.beta[:2] <= p.beta[1:], "β_k ≤ β_(k+1)   ∀ k = 1, 2"),
        (lambda p: cp.sum(p.eps[y > 0]) <= 5, "Σ_(i ∈ S) ε_i ≤ 5"),
        (lambda p: p.f[3] >= p.M, "β_0 + Σ_j β_j x_4,j ≥ M"),
        (lambda p: X[:, 0] @ p.eps <= 1, "Σ_i a_i ε_i ≤ 1"),
        (lambda p: cp.sum(X @ p.beta) == 0, "Σ_i Σ_j β_j x_ij = 0"),
        (lambda p: p.M - (p.beta0 - 1) >= 0, "M - (β_0 - 1) ≥ 0"),
        (lambda p: cp.sum(p.eps + 1) <= 50, "Σ_i (ε_i + 1) ≤ 50"),
        (lambda p: cp.sum_largest(p.eps, 3) <= 4, "top(ε, 3) ≤ 4"),
        (lambda p: p.beta[1:] <= np.array([-1.5, 9]), "β_(k+1) ≤ a_k   ∀ k = 1, 2"),
        (lambda p: p.beta[[2, 0, 1]] <= np.arange(3), "β_s(k) ≤ a_k   ∀ k = 1, …, 3"),
        (lambda p: X[:, 1:] @ p.beta[1:] + p.eps >= 0, "Σ_(k ≤ 2) a_ik β_(k+1) + ε_i ≥ 0"),
        (lambda p: 3 * (p.beta[0] / 2) <= 2 * (3 * p.M), "3 · ½ β_1 ≤ 2 · 3 M"),
        (lambda p: cp.hstack([p.beta, p.M]) >= 0, "β_j ≥ 0   ∀ j = 1, …, p;   M ≥ 0"),
        (lambda p: cp.geo_mean(p.beta) >= 1, "(Π_j β_j)^(1 / 3) ≥ 1"),
        (lambda p: cp.SOC(p.M, p.beta), "√(Σ_j β_j²) ≤ M"),
        (lambda p: cp.ExpCone(p.beta0, p.M, p.beta[0]), "M exp(β_0 / M) ≤ β_1"),
        (lambda p: cp.FiniteSet(p.beta, [-1, 1]), "β_j ∈ {-1, 1}   ∀ j = 1, …, p"),
        (lambda p: fm.nonzeros(p.beta) <= 2, "‖β‖_0 ≤ 2"),
        (lambda p: cp.norm(p.beta, "inf") <= 0.9, "‖β‖_∞ ≤ 0.9"),
    ],
)
def test_edits_are_shown_from_their_trees(row, text):
    p = fm.svc(X, y, budget=20)
    edited = p.add("edit", row(p))
    assert edited.table().loc["edit", "formula"].startswith(text)
    assert f"{X[0, 0]:.4f}" not in str(edited) + edited.to_latex()


def test_the_dual_has_no_equation_numbers_and_defines_its_kernel():
    dual = fm.svm(X, y, kernel=fm.Radial(0.5), budget=5)
    assert "Σ_i α_i - ½ Σ_i Σ_i′ α_i α_i′ y_i y_i′ K(x_i, x_i′) - C λ" in str(dual)
    assert "exp(-0.5 Σ_j (x_j - x′_j)²)" in str(dual)
    assert not any(dual.table()["equation"])


def test_users_names_stay_text():
    frame = pd.DataFrame(np.eye(len(NAMES)), columns=NAMES)
    p = fm.svc(frame, ["%", "\x1b"] * 4, cost=1)
    for name in NAMES:
        p = p.add(name, p.coef(name) >= cp.Variable(name=name))
    latex = p.to_latex()
    for escaped in (r"\text{a}\_\text{b}", r"\text{50}\%", r"\$\text{x}", r"{<}\text{b}{>}"):
        assert escaped in latex
    assert latex.count("\\end{") == 1
    assert "\x1b" not in str(p) + latex


def shown(program, item):
    edit = program.add if isinstance(item, cp.Constraint) else program.penalize
    return edit("edit", item).table().loc["edit", "formula"]


def test_a_column_name_is_not_mistaken_for_an_index():
    p = fm.svc(pd.DataFrame(X, columns=["age", "j", "1"]), y, cost=1)
    assert shown(p, p.w[0] + p.w[1] <= p.w[2]) == "w_age + w_“j” ≤ w_“1”"


def test_an_index_follows_the_structure_and_not_the_name():
    p = fm.classifier(np.eye(4), [0, 0, 1, 1])
    xi, eps = cp.Variable(4, "xi"), cp.Variable(4, "eps")
    p = p.penalize("sizes", cp.sum(xi) + cp.sum(eps)).add("cap", cp.abs(p.w) <= eps)
    p = p.add("margin", cp.multiply(p.y, p.f) >= 1 - xi)
    assert "+ Σ_i ξ_i + Σ_j ε_j" in str(p)


def test_several_classes_give_matrices_two_indices():
    p = fm.classifier(X, np.arange(12) % 3)
    assert "½ Σ_j Σ_k w_jk²" in str(p)
    assert str(p).endswith("n = 12, p = 3, K = 3")
    assert shown(p, cp.multiply(p.y, p.f) >= 0) == (
        "y_ik (b_k + Σ_j w_jk x_ij) ≥ 0   ∀ i = 1, …, n, k = 1, …, K"
    )


def test_a_regressor_has_no_classes():
    p = fm.regressor(X, y)
    text = str(p.penalize("loss", cp.sum(cp.huber(p.y - p.f)[y > 0])))
    assert "S = {2, 4, 6, 8, …, 12}" in text
    assert "huber(u, c) = u² if |u| ≤ c, else 2 c |u| - c²" in text


def test_each_table_of_points_has_its_own_letter():
    p = fm.svc(X[:, 0], y, cost=1)
    text = str(p.add("rise", p.at([[1]]) <= p.at([[2]])).add("floor", p.at([[1]]) >= 0))
    assert "b + Σ_j w_j z_j ≤ b + Σ_j w_j q_j" in text
    assert "b + Σ_j w_j z_j ≥ 0" in text
    assert "z = a given point, q = a given point" in text


@pytest.mark.parametrize(
    ("attributes", "text"),
    [
        ({"boolean": True}, "u_j ∈ {0, 1}   ∀ j = 1, …, p"),
        ({"integer": [(0,)]}, "u_1 ∈ ℤ"),
        ({"nonneg": True}, "u_j ≥ 0   ∀ j = 1, …, p"),
        ({"bounds": [-1, 2]}, "u_j ≤ 2   ∀ j = 1, …, p"),
        ({"sparsity": ([0],)}, "u_j = 0   ∀ j ∈ {2, 3}"),
        ({"complex": True}, "u_j ∈ ℂ   ∀ j = 1, …, p"),
    ],
)
def test_attributes_are_shown(attributes, text):
    p = fm.svc(X, y, cost=1)
    assert text in str(p.add("tie", p.w == cp.Variable(3, **attributes)))


def test_a_domain_that_the_formula_hides_is_shown():
    p = fm.classifier(X, y)
    assert "with        b ≥ 0" in str(p.penalize("cube", p.b**3))
    assert "with" not in str(p.penalize("even", p.b**4))


@pytest.mark.parametrize(
    ("name", "text", "latex"),
    [
        ("rho", "ρ", r"\rho"),
        ("lambda", "λ", r"\lambda"),
        ("mu2", "μ_2", r"\mu_2"),
        ("alpha_star", "α*", r"\alpha^*"),
        ("epsilon", "ε′", r"\epsilon'"),
        ("n", "n′", "n'"),
        ("beta1", "beta1", r"\text{beta1}"),
    ],
)
def test_names_become_letters_that_nothing_else_has(name, text, latex):
    p = fm.svc(X, y, budget=1)
    p = p.add("edit", cp.Variable(name=name) <= 7)
    assert f" {text} ≤ 7" in str(p)
    assert rf"& {latex} \le 7" in p.to_latex()


def test_a_kernel_is_printed_without_being_computed():
    p = fm.classifier(X, y, kernel=fm.Radial(0.5))
    p = p.add("margin", cp.multiply(p.y, p.f) >= 1)
    with (
        mock.patch.object(Points, "value", property(pytest.fail)),
        mock.patch.object(Gram, "value", property(pytest.fail)),
    ):
        text = str(p) + str(fm.svm(X, y, cost=1))
    assert "minimize    ½ ‖w‖²" in text
    assert "y_i (b + w · h(x_i)) ≥ 1   ∀ i = 1, …, n" in text
    assert "h(x) · h(x′) = K(x, x′) = exp(-0.5 Σ_j (x_j - x′_j)²)" in text


def test_the_shapes_of_derived_duals_read_as_in_a_lecture():
    d = fm.svm(X, y, cost=1)
    slope = d.model.X.T @ d.model.coefficients
    difference = d.alpha - cp.Variable(12, "alpha_star")
    assert shown(d, cp.abs(slope) <= 1) == "|Σ_i α_i y_i x_ij| ≤ 1   ∀ j = 1, …, p"
    assert shown(d, cp.sum_squares(slope + cp.Variable(3, "mu")) / 2) == (
        "- ½ Σ_j (Σ_i α_i y_i x_ij + μ_j)²"
    )
    assert shown(d, cp.quad_form(difference, Gram([d.model.X]))) == (
        "- Σ_i Σ_i′ (α_i - α*_i) (α_i′ - α*_i′) K(x_i, x_i′)"
    )
    assert shown(d, -cp.sum(cp.entr(d.alpha))) == "- Σ_i α_i log(α_i)"


@pytest.mark.parametrize(
    "row",
    [
        lambda w, A: cp.perspective(cp.sum_squares(w), cp.Variable(nonneg=True)) <= 1,
        lambda w, A: cp.transforms.indicator([w >= 0, A >> 0]) <= 1,
        lambda w, A: cp.sum_squares(cp.Variable(3, complex=True) + 1j * w) <= cp.Parameter(),
        lambda w, A: cp.norm(A, "nuc") + cp.norm(A, 2) + cp.lambda_max(A) <= cp.log_det(A),
        lambda w, A: cp.diag(w) + A >> 0,
        lambda w, A: cp.PowCone3D(w[0], w[1], w[2], 0.3),
        lambda w, A: cp.PowConeND(w, A[0, 0], np.ones(3) / 3),
        lambda w, A: cp.geo_mean(w, [1, 0, 2]) >= cp.matrix_frac(w, A),
        lambda w, A: cp.cumsum(w) <= cp.upper_tri(A)[:, 0],
        lambda w, A: w[np.zeros(3, bool)] >= 0,
    ],
)
def test_a_rare_row_prints_without_the_names_of_classes(row):
    p = fm.classifier(X, y)
    p = p.add("rare", row(p.w, cp.Variable((3, 3), "A")))
    text = str(p) + p.to_latex()
    assert not {type(node).__name__ for node in p.nodes} & set(re.findall(r"\w+", text))

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import formulations as fm
from formulations import edits
from tests.margins.support import sample

X, y = sample()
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
        (lambda p: p.beta[:2] <= p.beta[1:], "β_{1, 2}(k) ≤ β_{2, 3}(k)   ∀ k = 1, …, 2"),
        (lambda p: cp.sum(p.eps[y > 0]) <= 5, "Σ_(i ∈ S) ε_i ≤ 5"),
        (lambda p: p.f[3] >= p.M, "β_0 + Σ_j β_j x_4,j ≥ M"),
        (lambda p: X[:, 0] @ p.eps <= 1, "Σ_i a_i ε_i ≤ 1"),
        (lambda p: cp.sum(X @ p.beta) == 0, "Σ_i Σ_j β_j x_ij = 0"),
        (lambda p: p.M - (p.beta0 - 1) >= 0, "M - (β_0 - 1) ≥ 0"),
        (lambda p: cp.sum(p.eps + 1) <= 50, "Σ_i (ε_i + 1) ≤ 50"),
        (lambda p: cp.sum_largest(p.eps, 3) <= 4, "sum_largest(ε, 3) ≤ 4"),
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
    table, labels = sample(p=len(NAMES))
    p = fm.svc(pd.DataFrame(table, columns=NAMES), labels, cost=1)
    p = edits.Sign(dict.fromkeys(NAMES, 1))(p)
    latex, solution = p.to_latex(), p.solve()
    for escaped in (r"\text{a}\_\text{b}", r"\text{50}\%", r"\$\text{x}", r"{<}\text{b}{>}"):
        assert escaped in latex
    assert latex.count("\\end{") == 1
    assert "w[&lt;b&gt;]" in solution._repr_html_()
    assert "\x1b" not in str(p) + latex + repr(solution)

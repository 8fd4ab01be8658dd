"""The Lagrangian and the optimality conditions: how they read, and that an optimum meets them."""

import re

import cvxpy as cp
import numpy as np
import pytest

import formulations as fm
from formulations.core.trees import variables
from formulations.printing.conditions import kkt, lagrangian

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(12, 2))
Y = np.sign(X[:, 0] + RANDOM.normal(size=12))
# An interior-point solution meets complementary slackness to about the root of its gap.
RESIDUAL = 1e-3
MARGIN = "α_i (y_i (b + Σ_j w_j x_ij) - (1 - ε_i))"


def squeezed(display):
    return [
        " ".join(re.sub(r"∀ . = 1, …, .", "", line).split()) for line in repr(display).split("\n")
    ]


def test_the_lagrangian_of_the_printed_program_is_that_of_its_convex_form():
    assert squeezed(lagrangian(fm.svc(X, Y, budget=9))) == [
        "L = ½ Σ_j w_j² objective",
        f"- Σ_i {MARGIN} margin",
        "- Σ_i μ_i ε_i slack",
        "+ λ (Σ_i ε_i - C) budget",
        "with α_i ≥ 0 margin",
        "μ_i ≥ 0 slack",
        "λ ≥ 0 budget",
        "where C = 9",
    ]


def test_the_conditions_of_the_support_vector_classifier():
    assert squeezed(kkt(fm.svc(X, Y, cost=2))) == [
        "stationarity w_j = Σ_i α_i y_i x_ij in w",
        "Σ_i y_i α_i = 0 in b",
        "α_i + μ_i = cost in eps",
        "primal feasibility y_i (b + Σ_j w_j x_ij) ≥ 1 - ε_i margin",
        "ε_i ≥ 0 slack",
        "dual feasibility α_i ≥ 0 margin",
        "μ_i ≥ 0 slack",
        f"complementary slackness {MARGIN} = 0 margin",
        "μ_i ε_i = 0 slack",
        "where cost = 2",
    ]


def test_latex():
    display = kkt(fm.svc(X, Y, cost=2))
    assert r"\alpha_{i} + \mu_{i} = \text{cost}" in display.to_latex()
    assert display._repr_latex_() == f"$$\n{display.to_latex()}\n$$"


def test_a_kernel_program_has_conditions_even_where_its_dual_cannot_keep_the_kernel():
    p = fm.svm(X, Y, kernel=fm.Radial(1), cost=2).primal()
    assert "Σ_i α_i y_i h(x_i)" in repr(kkt(p.add("ball", cp.sum_squares(p.w) <= 1)))


def test_the_conditions_of_a_dual_hold_the_classifier():
    lines = squeezed(kkt(fm.svm(X, Y, cost=2)))
    assert lines[0] == "stationarity y_i (b + Σ_j w_j x_ij) = 1 + ξ_i - ε_i in alpha"


EDITS = {
    "none": lambda p: p,
    "maximum": lambda p: p.replace("objective", cp.Maximize(-p["objective"].expr)),
    "squared slack": lambda p: p.penalize("squares", cp.sum_squares(p.eps)),
    "signs": lambda p: p.add("signs", p.w <= 0.1),
    "equation": lambda p: p.add("tie", p.w[0] == 2 * p.b),
    "elastic net": lambda p: p.penalize("lasso", cp.norm1(p.w)),
    "ball": lambda p: p.add("ball", cp.sum_squares(p.w) <= 0.1),
    "fair": lambda p: p.add("fair", cp.abs(X[:, 0] @ p.f) <= 0.1),
    "hinge": lambda p: p.penalize("hinge", cp.sum(cp.pos(p.f - 0.2))),
    "huber": lambda p: p.penalize("huber", 3 * cp.sum(cp.huber(p.f - p.y, 0.5))),
    "logistic": lambda p: p.penalize("logistic", cp.sum(cp.logistic(-p.f))),
    "form": lambda p: p.penalize("form", cp.quad_form(p.w, np.array([[2.0, 1], [1, 2]]))),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_the_optima_of_both_sides_meet_every_condition(edit):
    p = edit(fm.svc(X, Y, cost=2))
    primal, dual = p.to_cvxpy(), p.dual().to_cvxpy()
    primal.solve("CLARABEL"), dual.solve("CLARABEL")
    values = {name: v.value for name, v in (primal.var_dict | dual.var_dict).items()}
    of_rows = {row.label: row.dual_value for row in primal.constraints}
    conditions = [row.item for rows in kkt(p).sections.values() for row in rows]
    terms = [row.item for row in lagrangian(p).sections["L ="]]
    for variable in variables([*conditions, *terms]):
        name = variable.name()
        variable.value = np.reshape(
            values.get(name, of_rows.get(getattr(variable, "row", 0))), variable.shape
        )
    assert max(np.max(condition.violation()) for condition in conditions) < RESIDUAL
    assert sum(term.value for term in terms) == pytest.approx(primal.value, rel=1e-6)

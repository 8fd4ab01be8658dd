"""The support, α, cost and margin keep their documented meanings under edits."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.svm import SVC

import formulations as fm
from formulations import edits
from tests.margins.support import sample

X, y = sample(n=60)
KERNELS = {"linear": fm.Linear(), "rbf": fm.Radial(0.5)}


def margins(p):
    return cp.multiply(p.y, p.f)


def test_a_row_on_all_of_f_adds_no_support_vectors():
    p = edits.Fairness(0, 0.01)(fm.svc(X, y, cost=1))
    s = p.solve()
    assert s.support.tolist() == np.flatnonzero(p.y * s.f < 1 + 1e-6).tolist()
    assert len(s.support) < np.count_nonzero(s.alpha)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("verb", ["add", "penalize"])
def test_a_norm_beside_the_square_gives_libsvms_alpha_and_cost(kernel, verb):
    p = fm.classifier(X, y, kernel=KERNELS[kernel])
    p = p.penalize("loss", cp.sum(cp.pos(1 - margins(p))))
    s = (p.add("n", cp.norm(p.w) <= 1) if verb == "add" else p.penalize("n", cp.norm(p.w))).solve()
    assert KERNELS[kernel](X, X) @ (s.alpha * p.y) + s.b == pytest.approx(s.f, abs=1e-6)
    theirs = SVC(C=s.cost, kernel=kernel, gamma=0.5, tol=1e-10).fit(X, y)
    assert theirs.decision_function(X) == pytest.approx(s.f, abs=1e-4)


def test_a_loss_with_two_slopes_has_no_cost():
    p = fm.classifier(X, y)
    s = p.penalize("loss", cp.sum(cp.maximum(0, 1 - margins(p), 1 - 3 * margins(p)))).solve()
    with pytest.raises(fm.NotApplicable, match="no single price"):
        _ = s.cost


@pytest.mark.parametrize("size", [cp.norm1, cp.norm, lambda e: cp.sum(cp.huber(e))])
def test_slack_that_is_priced_by_its_size_makes_a_margin(size):
    p, e = fm.classifier(X, y), cp.Variable(60)
    free = p.add("margin", margins(p) >= 1 - e).penalize("loss", size(e)).solve()
    hinge = p.penalize("loss", size(cp.pos(1 - margins(p)))).solve()
    assert free.M == pytest.approx(1 / np.linalg.norm(free.w))
    assert hinge.figures() == pytest.approx(free.figures(), abs=1e-5)


def test_the_dual_of_the_logistic_loss_has_no_support_either():
    p = fm.classifier(X, y)
    s = p.penalize("loss", cp.sum(cp.logistic(-margins(p)))).dual().solve()
    with pytest.raises(fm.NotApplicable, match="every observation"):
        _ = s.support


def test_a_row_over_no_observations_changes_nothing():
    p = fm.svc(X, y, cost=1)
    edited = p.add("none", p.f[X[:, 0] > 100] >= 0)
    for side in edited, edited.dual():
        assert side.solve().figures()["b"] == pytest.approx(p.solve().b)
    assert edited.solve().constraints.loc["none", "size"] == 0


def test_a_conflict_names_a_penalty_whose_domain_is_in_it():
    p = fm.svc(X, y, cost=1)
    with pytest.raises(fm.Infeasible) as caught:
        p.penalize("barrier", -cp.sum(cp.log(p.w))).add("low", p.w <= -1).solve()
    assert sorted(caught.value.rows) == ["barrier", "low"]


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS", "ECOS"])
def test_an_unknown_setting_is_named_with_its_solver(solver):
    with pytest.raises(TypeError, match=f"{solver} does not take .*most_steps"):
        fm.svc(X, y, cost=1).solve(solver, most_steps=5)


def test_a_row_on_entries_of_a_kernels_w_is_refused_by_name():
    p = fm.classifier(X, y, kernel=KERNELS["rbf"])
    with pytest.raises(fm.NotApplicable, match="'signs' reads single entries"):
        p.add("signs", p.w >= 0)


def test_a_robust_margin_written_in_two_rows_has_the_same_units():
    p = fm.classifier(X, y)

    def loss(rows):
        return cp.sum(cp.pos(1 + 0.1 * cp.norm(p.w) - margins(p)[rows]))

    whole = p.penalize("loss", loss(slice(None))).solve()
    halves = p.penalize("first", loss(slice(30))).penalize("rest", loss(slice(30, 60))).solve()
    assert halves.edge == pytest.approx(1 + 0.1 * np.linalg.norm(halves.w))
    assert halves.figures() == pytest.approx(whole.figures(), abs=1e-4)


def test_fairness_to_groups_with_the_same_mean_changes_nothing():
    x = [1, -1, -1, 5, 1, 0.5, -5, 0, -5, -4, 3.5, -5, 5, 4]
    labels = [0, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 0, 1, 1]
    p = fm.svc(x, labels, cost=1, side={"group": np.arange(14) % 2})
    assert edits.Fairness("group", 0.05)(p).solve().f == pytest.approx(p.solve().f)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_variable_margin_that_a_row_with_both_labels_closes_is_refused(kernel):
    p, rho = fm.classifier(np.r_[X[:1], X], np.r_[-y[0], y], kernel=KERNELS[kernel]), cp.Variable()
    with pytest.raises(fm.BudgetTooSmall, match=r"ν = 0\.02 is too small"):
        p.penalize("loss", cp.mean(cp.pos(rho - margins(p))) - 0.02 * rho).solve()

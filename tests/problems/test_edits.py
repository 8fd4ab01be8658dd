"""Each stock edit does to the family what it says, or says why it has no meaning."""

import numpy as np
import pytest

import formulations as fm
from formulations import edits
from tests.problems.support import CLASSES, FAMILY, LABELS, NEW, NUMBERS, X, build, formulas, near

CLASSIFIERS, REGRESSORS, JOINT = ["hinge", "nu_svc"], ["svr", "nu_svr"], ["max", "sum"]
ONE_FUNCTION = [*CLASSIFIERS, *REGRESSORS, "one_class"]
POINT = [[1.9, 0.5]]


def label_of(name):
    return "b" if name in JOINT else 1 if name == "one_class" else "no"


def mean_slack(s, name):
    """The mean slack, in margins, of the class that the edits below protect."""
    if name in CLASSIFIERS:
        return s.eps[LABELS == "no"].mean()
    f = s.f[CLASSES == "b"]
    each = np.maximum(1 + f[:, [0, 2]] - f[:, [1]], 0)
    return (each.max(axis=1) if name == "max" else each.sum(axis=1)).mean()


def lead(s, name):
    """By how many margins the point gets its label."""
    (f,) = s.decision_function(POINT)
    return f[1] - max(f[0], f[2]) if name in JOINT else f if name == "one_class" else -f


def covariance(s):
    return np.abs((X[:, 0] - X[:, 0].mean()) @ s.f / 30).max()


def solved(edit, name):
    """The edited program's solution, which its derived dual must share."""
    p = edit(build(name))
    s = p.solve()
    assert p.dual().solve().decision_function(NEW) == near(s.decision_function(NEW), 1e-4)
    return s


@pytest.mark.parametrize("name", [*CLASSIFIERS, *JOINT])
def test_a_cap_on_a_classs_slack_is_in_margins(name):
    rate = 0.8 * mean_slack(build(name).solve(), name)
    size = np.isin([LABELS, CLASSES], label_of(name)).sum()
    for edit in (
        edits.NeymanPearson(label_of(name), rate),
        edits.ClassBudgets({label_of(name): rate * size}),
    ):
        assert mean_slack(solved(edit, name), name) == near(rate)


@pytest.mark.parametrize("name", FAMILY)
def test_fairness_is_in_the_units_of_the_reported_f(name):
    bound = 0.8 * covariance(build(name).solve())
    assert covariance(solved(edits.Fairness(0, bound), name)) == near(bound)


@pytest.mark.parametrize("name", [*CLASSIFIERS, *JOINT, "one_class"])
def test_a_required_point_clears_its_margin(name):
    margin = max(lead(build(name).solve(), name), 0) + 0.2
    assert lead(solved(edits.Require(POINT, [label_of(name)], margin), name), name) == near(margin)


@pytest.mark.parametrize("name", ONE_FUNCTION)
def test_an_order_on_the_coefficients_binds(name):
    w = solved(edits.Ordered(np.argsort(-build(name).solve().w).tolist()), name).w
    assert w[0] == near(w[1])


@pytest.mark.parametrize("name", FAMILY)
def test_the_best_column_is_that_of_the_best_fit_to_one(name):
    builder, y, tuning = FAMILY[name]
    objectives = [0.0] if name == "nu_svc" else []  # Its second column leaves no margin.
    objectives += [builder(x, y, **tuning).solve().objective for x in X.T[: 2 - len(objectives)]]
    assert edits.MaxFeatures(1)(build(name)).solve().objective == near(min(objectives))


@pytest.mark.parametrize("edit", [edits.Robust(0.05), edits.L1(), edits.ElasticNet(0.3)], ids=str)
def test_an_edit_of_9_25_is_that_of_the_support_vector_classifier(edit):
    s, same = solved(edit, "hinge"), edit(fm.svc(X, LABELS, cost=2)).solve()
    assert [s.cost, s.budget, s.b, *s.w] == near([2, same.budget, same.b, *same.w], 1e-4)


def test_lambda_stays_a_symbol_under_another_penalty():
    assert formulas(edits.L1()(build("hinge")))[0].endswith("2 λ ‖w‖_1")


def test_a_robust_nu_classifier_has_its_margin_at_rho():
    s = solved(edits.Robust(0.05), "nu_svc")
    assert s.edge == near(1 + 0.05 * np.linalg.norm(s.w), 1e-5)


def test_a_robust_tube_holds_the_worst_move_of_each_row():
    s = solved(edits.Robust(0.05), "svr")
    loss = np.maximum(np.abs(NUMBERS - s.f) + 0.05 * np.linalg.norm(s.w) - 0.3, 0).sum()
    assert s.objective == pytest.approx(s.w @ s.w / 2 + 2 * loss)


def test_a_regressors_total_slack_counts_both_sides():
    p = build("svr")
    s = p.solve()
    assert s[p.total_slack()] == near(np.maximum(np.abs(NUMBERS - s.f) - 0.3, 0).sum())


@pytest.mark.parametrize(
    ("edit", "names", "reason"),
    [
        (edits.Sign({0: 1}), JOINT, "only differences"),
        (edits.Ordered([0, 1]), JOINT, "only differences"),
        (edits.Robust(0.1), [*JOINT, "one_class"], "Robust has no meaning"),
        (edits.L1(), ["nu_svc", "one_class"], "zero or has no end"),
        (edits.ClassBudgets({1: 1}), [*REGRESSORS, "one_class"], "no classes"),
        (edits.NeymanPearson(1, 0.1), [*REGRESSORS, "one_class"], "no classes"),
        (edits.Require(POINT, [1]), REGRESSORS, "no classes"),
    ],
)
def test_an_edit_without_a_meaning_says_why(edit, names, reason):
    for name in names:
        with pytest.raises(fm.NotApplicable, match=reason):
            edit(build(name))

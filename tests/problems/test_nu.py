"""A ν outside its usable range is refused with that range, however the rows are written."""

import re

import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import NuSVC

import formulations as fm
from formulations import edits
from formulations.margins import causes
from tests.margins.support import SOLVERS

# The least total slack of these rows is 8/3, and the smaller class has 3 of the 8.
X, Y = np.arange(1.0, 9), [-1, -1, 1, -1, 1, 1, 1, 1]
LEAST, MOST = 1 / 3, 3 / 4


def by_hand(nu):
    p, r = fm.classifier(X, Y), cp.Variable()
    return p.penalize("loss", cp.sum(cp.pos(3 * r - cp.multiply(p.y, p.f))) - 24 * nu * r)


STATEMENTS = {
    "stock": lambda nu: fm.nu_svc(X, Y, nu=nu),
    "dual": lambda nu: fm.nu_svc(X, Y, nu=nu).dual(),
    "by hand": by_hand,
    "edited": lambda nu: edits.Sign({0: +1})(fm.nu_svc(X, Y, nu=nu)),
    "edited dual": lambda nu: edits.Sign({0: +1})(fm.nu_svc(X, Y, nu=nu)).dual(),
}


def range_in(refusal):
    return [
        *map(float, re.search(r"above (\S+) and at most (\S+)\.$", str(refusal.value)).groups())
    ]


@pytest.mark.parametrize("statement", STATEMENTS)
@pytest.mark.parametrize(("nu", "error"), [(0.3, fm.BudgetTooSmall), (0.8, fm.UnboundedMargin)])
def test_the_refusal_gives_the_range(statement, nu, error):
    with pytest.raises(error, match=f"ν = {nu} is too") as refusal:
        STATEMENTS[statement](nu).solve()
    assert range_in(refusal) == pytest.approx([LEAST, MOST])


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_range_holds_its_upper_end_and_not_its_lower(solver):
    for nu in LEAST + 1e-3, MOST:
        assert fm.nu_svc(X, Y, nu=nu).solve(solver).M > 0
    with pytest.raises(fm.BudgetTooSmall):
        fm.nu_svc(X, Y, nu=LEAST).solve(solver)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("weights", [None, [1, 1, 1, 1, 0]])
def test_the_largest_nu_takes_the_narrowest_margin_that_holds_every_row(weights, solver):
    """With ν = 1 any wider margin is optimal too. The narrowest passes through 0 and 5."""
    rows = slice(5 if weights else 4)
    p = fm.nu_svc([0, 1, 3, 5, 9][rows], [-1, -1, 1, 1, 1][rows], nu=1, sample_weight=weights)
    assert p.solve(solver).decision_function([0, 5]) == pytest.approx([-1, 1])


@pytest.mark.parametrize("solver", [None, *SOLVERS])
@pytest.mark.parametrize("side", [fm.Program.primal, fm.Program.dual])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_larger_class_has_its_edge_at_the_inner_end_too(sign, side, solver):
    """Rows 3, 4, 5 and 7 have α at its cap. The edges may lie in [2, 3] and from 7 on."""
    p = fm.nu_svc([0, 1, 2, 3, 4, 5, 7], sign * np.repeat([-1, 1], [5, 2]), nu=4 / 7)
    assert side(p).solve(solver).decision_function([3, 7]) == pytest.approx([-sign, sign])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n", [40, 600])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_nu_is_the_limit_of_libsvm_from_below(sign, n, kernel):
    rows = np.random.default_rng(1).normal(size=(n, 2))
    labels = sign * np.where(rows[:, 0] + np.sin(9 * rows[:, 1]) > 0.5, 1, -1)
    most = 2 * np.mean(labels == sign)
    peer = NuSVC(nu=most - 1e-8, kernel=kernel, gamma=0.5, tol=1e-10).fit(rows, labels)
    s = fm.nu_svc(
        rows, labels, nu=most, kernel=fm.Radial(0.5) if kernel == "rbf" else fm.Linear()
    ).solve()
    assert s.f == pytest.approx(peer.decision_function(rows), abs=1e-4)


@pytest.mark.parametrize("n", [40, 60])
def test_a_detector_with_the_largest_nu_has_its_boundary_at_the_highest_score(n):
    rows = np.random.default_rng(1).normal(size=(n, 2))
    scores = rbf_kernel(rows, gamma=0.5).sum(axis=1)
    f = fm.one_class(rows, nu=1, kernel=fm.Radial(0.5)).solve().f
    assert f == pytest.approx(scores - scores.max(), abs=1e-6)


def test_weights_count_in_the_range():
    with pytest.raises(fm.UnboundedMargin) as refusal:
        fm.nu_svc(X, Y, nu=0.9, sample_weight=[1] * 7 + [5]).solve()
    assert range_in(refusal) == pytest.approx([8 / 3 / 12, 6 / 12])


def test_a_radial_kernel_needs_slack_only_for_a_row_with_both_labels():
    with pytest.raises(fm.BudgetTooSmall) as refusal:
        fm.nu_svc([0, 0, 1, 2], [-1, 1, -1, 1], nu=0.4, kernel=fm.Radial(1)).solve()
    assert range_in(refusal) == pytest.approx([0.5, 1])


def test_no_nu_separates_xor():
    with pytest.raises(fm.BudgetTooSmall, match="No ν works"):
        fm.nu_svc([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1], nu=0.9).solve()


@pytest.mark.parametrize("side", [fm.Program.primal, fm.Program.dual])
def test_a_detector_that_would_accept_everything_is_refused(side):
    """With α ≤ 1 and Σαx = 0, the rows -1 and 1 can hold 2 of the 4 units, and no more."""
    with pytest.raises(fm.BudgetTooSmall, match="surround the origin") as refusal:
        side(fm.one_class([-1, 1, 5, 6], nu=0.4)).solve()
    assert range_in(refusal) == pytest.approx([0.5, 1])


def test_a_path_over_nu_marks_the_refused_steps():
    table = fm.path(fm.nu_svc(X, Y, nu=0.5), over={"nu": [0.2, 0.5, 0.9]})
    assert table.M.isna().tolist() == [True, False, True]


@pytest.mark.parametrize("solver", ["OSQP", "SCS"])
@pytest.mark.parametrize("gamma", [0.01, 0.1])
def test_a_narrow_margin_takes_a_first_order_solver_one_run(solver, gamma):
    random = np.random.default_rng(0)
    rows, new = random.normal(size=(80, 5)), random.normal(size=(9, 5))
    labels = np.sign(rows[:, 0] + random.normal(size=80))
    solution = fm.nu_svc(rows, labels, nu=0.6, kernel=fm.Radial(gamma)).solve(solver)
    assert solution.trace["method"].tolist() == [solver, "POLISH"]
    expected = NuSVC(nu=0.6, gamma=gamma, tol=1e-10).fit(rows, labels).decision_function(new)
    assert solution.decision_function(new) == pytest.approx(expected, abs=1e-3)


def test_a_refusal_does_not_wait_long_for_the_lower_end(monkeypatch):
    monkeypatch.setattr(causes, "ADVICE_SECONDS", 0.0)
    with pytest.raises(fm.UnboundedMargin, match=r"ν can be at most 0\.75"):
        fm.nu_svc(np.arange(8), [-1, -1, 1, -1, 1, 1, 1, 1], nu=0.9).solve()

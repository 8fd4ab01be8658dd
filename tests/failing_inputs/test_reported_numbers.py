"""Each reported number has its documented meaning for the edited program, or is refused."""

from contextlib import suppress
from unittest import mock

import clarabel
import cvxpy as cp
import numpy as np
import osqp
import pandas as pd
import pytest
from matplotlib.collections import LineCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from scipy.optimize import brentq
from scipy.special import expit

import classicml as cm
import formulations as fm
from formulations import edits
from tests.failing_inputs.cases import (
    assert_line,
    assert_refused,
    assert_six,
    margins,
    six,
    six_printed,
)
from tests.margins.support import SIX_X, SIX_Y, SOLVERS, close, sample

XOR = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1.0]]), [-1, 1, 1, -1]


def priced_at_ten(p):
    return p.replace("objective", cp.Minimize(cp.sum_squares(p.w) / 2 + 10 * cp.sum(p.eps)))


def with_loss(loss):
    """The six points with a loss of yf in place of the slack."""
    p = six().drop("margin").drop("slack")
    return p.replace("objective", cp.Minimize(cp.sum_squares(p.w) / 2 + cp.sum(loss(margins(p)))))


def test_the_cost_is_the_price_in_the_objective():
    assert_six(priced_at_ten(six()).solve(), cost=10)


def test_the_cost_is_the_cap_in_the_box():
    d = six().dual()
    solution = d.replace("box", d.alpha <= 0.01).solve()
    assert [solution.cost, *solution.alpha] == close([0.01] * 7)
    assert_line(solution, 0.07, -0.245)


def test_a_hinge_has_slack():
    assert_six(with_loss(lambda yf: cp.pos(1 - yf)).solve())


def test_a_variable_level_scales_the_margin():
    p, rho = six(), cp.Variable((), "rho")
    goal = cp.Minimize(cp.sum_squares(p.w) / 2 - 0.6 * rho + cp.sum(p.eps) / 6)
    solution = p.replace("margin", margins(p) >= rho - p.eps).replace("objective", goal).solve()
    assert [solution[rho], *solution[p.w]] == close([0.35, 0.35 * 2 / 3])
    assert_six(solution, cost=1 / 6 / 0.35)


def test_least_squares_has_multipliers_and_no_margin():
    p = six().drop("slack")
    p = p.replace("objective", cp.Minimize(cp.sum_squares(p.w) / 2 + cp.sum_squares(p.eps)))
    solution = p.replace("margin", margins(p) == 1 - p.eps).solve()
    assert solution.alpha == close(np.array([1, 15, 43, 43, 15, 1]) / 18)
    assert_line(solution, 7 / 18, -49 / 36)
    assert_refused(solution, "M", "eps", "budget", "cost")
    assert "slack" not in solution.observations


def test_the_squared_hinge_has_a_margin_and_no_cost():
    solution = with_loss(lambda yf: cp.square(cp.pos(1 - yf))).solve()
    assert_line(solution, 7 / 18, -49 / 36)
    assert solution.eps == close(np.array([1, 15, 43, 43, 15, 1]) / 36)
    assert [solution.M, solution.budget] == close([18 / 7, 59 / 18])
    assert_refused(solution, "cost")


def test_the_logistic_loss_has_no_budget_and_no_support():
    solution = with_loss(lambda yf: cp.logistic(-yf)).solve()
    distances = SIX_Y * (SIX_X[:, 0] - 3.5)  # By symmetry, the boundary lies at 3.5.
    w = brentq(lambda w: w - distances @ expit(-w * distances), 0, 5)
    assert [*solution.w, solution.b] == close([w, -3.5 * w], 1e-4)
    assert solution.alpha == close(expit(-w * distances), 1e-3)
    assert_refused(solution, "M", "eps", "budget", "cost", "support")
    table = fm.compare(hinge=six().solve(), logistic=solution)
    assert table.loc[["budget", "cost", "M", "support"], "logistic"].isna().all()
    assert table.loc[["budget", "support", "errors"], "hinge"].tolist() == close([8 / 3, 4, 2])
    assert table.loc["errors", "logistic"] == 2
    assert not {"budget", "support"} & set(fm.compare(logistic=solution).index)


def test_a_path_over_a_symbol_that_no_row_holds_is_refused():
    q, d = six_printed(), six().dual()
    with pytest.raises(fm.NotApplicable, match="cost"):
        fm.path(priced_at_ten(six()), costs=[0.1, 1])
    with pytest.raises(fm.NotApplicable, match="cost"):
        fm.path(d.replace("box", d.alpha <= 0.01), costs=[0.1, 1])
    with pytest.raises(fm.NotApplicable, match="budget"):
        fm.path(q.replace("budget", cp.sum(q.eps) <= 4), budgets=[3, 5])


def test_an_estimator_refuses_a_cost_that_its_edits_leave_unused():
    model = cm.SupportVectorClassifier(edits={"ten": priced_at_ten})
    assert_six(model.fit(SIX_X, SIX_Y).solution_, cost=10)
    with pytest.raises(fm.NotApplicable, match="cost"):
        model.set_params(cost=5).fit(SIX_X, SIX_Y)


@pytest.mark.parametrize("read_first", [True, False])
def test_a_solution_stays_as_solved_when_a_parameter_changes(read_first):
    def solved():
        p, cap = six(), cp.Parameter(name="cap", value=0.5)
        return p.add("capped", p.w <= cap).penalize("fee", cap * p.w[0] / 10).solve(), cap

    def reading(solution, cap):
        tables = [solution.summary(), solution.constraints, solution.observations]
        values = [solution[cap], solution[solution.program["fee"]], solution.check().passed]
        return [*(pd.DataFrame(table).to_string() for table in tables), repr(solution), *values]

    solution, cap = solved()
    before = reading(solution, cap) if read_first else reading(*solved())
    cap.value = 0.25
    assert reading(solution, cap) == before
    assert [solution[cap], *solution.w] == close([0.5, 0.5])


@pytest.mark.parametrize("tuning", [{"cost": 1}, {"budget": 28}])
def test_a_robust_margin_is_drawn_and_named_where_its_row_puts_it(tuning):
    X, y = sample(p=2, noise=0.4)
    solution = edits.Robust(0.2)(fm.svc(X, y, **tuning)).solve()
    level = 1 + 0.2 * np.linalg.norm(solution.w)
    shortfall = level - y * solution.decision_function(X)
    assert solution.eps == pytest.approx(np.maximum(shortfall, 0), abs=1e-6)
    named = np.select(
        [shortfall > level, shortfall > 1e-5, shortfall > -1e-5],
        ["misclassified", "inside margin", "on margin"],
        "outside margin",
    )
    assert solution.observations["position"].tolist() == named.tolist()

    drawn = cm.plot.boundary(solution, ax=Figure().add_subplot()).collections
    contours = [lines for lines in drawn if isinstance(lines, ContourSet) and not lines.filled]
    paths = [path.vertices for lines in contours for path in lines.get_paths()]
    heights = sorted(solution.decision_function(path).mean() for path in paths)
    assert heights == pytest.approx([-level, 0, level], abs=1e-3)
    (slack,) = (lines for lines in drawn if isinstance(lines, LineCollection))
    ends = np.array(slack.get_segments())[:, 1]
    assert np.abs(solution.decision_function(ends)) == close(level)


def assert_credited_to_the_polish(**options):
    with suppress(fm.NotCertified):
        solution = fm.svm(*XOR, kernel=fm.Polynomial(2), budget=0).solve("OSQP", **options)
        assert solution.alpha == close([1 / 8] * 4)
        assert solution.solver == "POLISH"
        trace = solution.trace
        assert trace["error"][trace["method"] == "OSQP"].min() > 1e-6
        assert "POLISH" in trace["method"].tolist()


def test_a_solver_stopped_at_once_is_not_credited():
    assert_credited_to_the_polish(max_iter=1)


def test_a_solver_that_returns_zeros_is_not_credited():
    solve = osqp.OSQP.solve

    def zeros(*arguments, **keywords):
        result = solve(*arguments, **keywords)
        result.x, result.y = np.zeros_like(result.x), np.zeros_like(result.y)
        return result

    with mock.patch.object(osqp.OSQP, "solve", zeros):
        assert_credited_to_the_polish()


@pytest.mark.parametrize("solver", SOLVERS)
def test_without_presolve_a_dual_goes_whole_to_the_solver(solver):
    solution = fm.svm(*sample(n=450), cost=1).solve(solver, presolve=False)
    trace = solution.trace
    columns = ["method", "observations", "variables", "constraints", "status", "error", "seconds"]
    assert list(trace) == columns
    assert set(trace["method"]) - {"POLISH"} == {solver}
    assert set(trace["observations"][trace["method"] == solver]) == {450}
    assert set(solution.duals) == {"nonnegative", "box", "balance"}


def test_every_solver_that_ran_is_in_the_trace():
    program = edits.Sign({1: +1})(fm.svc(*sample(n=1000), cost=1))
    with mock.patch.object(clarabel, "DefaultSolver", wraps=clarabel.DefaultSolver) as spy:
        solution = program.solve("OSQP")
    methods = set(solution.trace["method"])
    assert {"SMOOTHING", "OSQP"} <= methods
    assert ("CLARABEL" in methods) == spy.called
    assert solution.solver in ("OSQP", "POLISH")

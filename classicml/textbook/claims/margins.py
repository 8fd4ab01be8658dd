"""What sections 9.1 to 9.3 of ISL say of margins, budgets and kernels."""

from collections.abc import Iterator

import numpy as np

import formulations as fm
from classicml.textbook.findings import Finding, rising, same_function
from classicml.textbook.samples import lab


def no_margin_without_separation(solver: str) -> Iterator[Finding]:
    try:
        outcome = f"M = {fm.mmc(*lab('islr_linear')).solve(solver).M}"
    except fm.NotSeparable:
        outcome = "no solution"
    yield Finding("overlapping classes", "no solution", outcome, outcome == "no solution")


def budget_zero_is_the_hard_margin(solver: str) -> Iterator[Finding]:
    X, y = lab("islp_separable")
    yield same_function(
        "budget 0 for mmc", fm.svc(X, y, budget=0).solve(solver), fm.mmc(X, y).solve(solver)
    )


def a_larger_budget(solver: str) -> Iterator[Finding]:
    X, y = lab("islr_linear")
    budgets = [5, 6, 9, 12]
    fits = [fm.svc(X, y, budget=budget).solve(solver) for budget in budgets]
    yield rising(f"M at budgets {budgets}", [round(fit.M, 3) for fit in fits])
    yield rising("support vectors", [len(fit.support) for fit in fits])
    errors = [fit.errors for fit in fits]
    yield Finding(
        "errors", f"at most {budgets}", errors, bool(np.less_equal(errors, budgets).all())
    )
    wrong, above_one = np.sum(fits[0].predict(X) != y), np.sum(fits[0].eps > 1)
    same_rows = np.array_equal(fits[0].predict(X) != y, fits[0].eps > 1)
    yield Finding("rows with slack above 1", f"the {wrong} misclassified", above_one, same_rows)


def a_budget_for_each_cost(solver: str) -> Iterator[Finding]:
    X, y = lab("islr_linear")
    priced = fm.svc(X, y, cost=10).solve(solver)
    least = fm.svc(X, y, budget=fm.budget_range(X, y)[0]).solve(solver)
    yield same_function("least budget for cost 10", least, priced)


def one_point_swings_the_hard_margin(solver: str) -> Iterator[Finding]:
    X, y = lab("islp_separable")
    before = fm.mmc(X, y).solve(solver)
    # A positive point, a tenth of a margin from a negative support vector towards the boundary.
    nearest = next(row for row in before.support if y[row] < 0)
    added = X[nearest] + 0.1 * before.M * before.beta  # type: ignore[operator]
    after = fm.mmc(np.vstack([X, added]), np.append(y, 1)).solve(solver)
    margins = [round(before.M, 3), round(after.M, 3)]
    yield Finding("M before and after", "collapses", margins, after.M < before.M / 10)


def only_support_vectors_matter(solver: str) -> Iterator[Finding]:
    X, y = lab("islp_linear")
    fit = fm.svc(X, y, budget=30).solve(solver)
    kept = fm.svc(X[fit.support], y[fit.support], budget=30).solve(solver)
    yield same_function("other rows removed", fit, kept)
    outside = ~np.isin(np.arange(len(y)), fit.support)
    moved = X + np.outer(outside * y, fit.beta)  # type: ignore[arg-type]
    yield same_function("other rows moved", fit, fm.svc(moved, y, budget=30).solve(solver))


def the_linear_kernel(solver: str) -> Iterator[Finding]:
    X, y = lab("islp_linear")
    dual = fm.svm(X, y, kernel=fm.Linear(), budget=30).solve(solver)
    yield same_function("svm for svc", dual, fm.svc(X, y, budget=30).solve(solver))


def kernels_separate_more(solver: str) -> Iterator[Finding]:
    X, y = lab("xor")
    least = fm.budget_range(X, y)[0]
    yield Finding("least slack of a line on XOR", "above 0", least, least > 0)
    for name, kernel in (("polynomial", fm.Polynomial(2)), ("radial", fm.Radial(1))):
        errors = fm.svm(X, y, kernel=kernel, budget=0).solve(solver).errors
        yield Finding(f"errors, {name} kernel", 0, errors, errors == 0)

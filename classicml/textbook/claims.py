"""What the two texts state in words, each shown by a computation."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

import formulations as fm
from classicml import distances
from classicml.neighbours.estimators import KNNClassifier
from classicml.textbook.findings import AGREEMENT, Finding, shown
from classicml.textbook.published import SHIPPED

Claim = Callable[[Any], Iterator[Finding]]


def _lab(name: str) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(SHIPPED / f"{name}.csv")
    table = table[table["split"] == "train"] if "split" in table else table
    return table[["x1", "x2"]].to_numpy(), table["y"].to_numpy()


def _same(quantity: str, first: fm.Solution, second: fm.Solution) -> Finding:
    X = first.program.X
    difference = np.abs(first.decision_function(X) - second.decision_function(X)).max()
    return Finding(f"{quantity}: largest change in f", 0, difference, difference <= AGREEMENT)


def _rising(quantity: str, values: list[Any]) -> Finding:
    return Finding(quantity, "rises", values, all(a < b for a, b in pairwise(values)))


def no_margin_without_separation(solver: str) -> Iterator[Finding]:
    try:
        outcome = f"M = {fm.mmc(*_lab('islr_linear')).solve(solver).M}"
    except fm.NotSeparable:
        outcome = "no solution"
    yield Finding("overlapping classes", "no solution", outcome, outcome == "no solution")


def budget_zero_is_the_hard_margin(solver: str) -> Iterator[Finding]:
    X, y = _lab("islp_separable")
    yield _same(
        "budget 0 for mmc", fm.svc(X, y, budget=0).solve(solver), fm.mmc(X, y).solve(solver)
    )


def a_larger_budget(solver: str) -> Iterator[Finding]:
    X, y = _lab("islr_linear")
    budgets = [5, 6, 9, 12]
    fits = [fm.svc(X, y, budget=budget).solve(solver) for budget in budgets]
    yield _rising(f"M at budgets {budgets}", [round(fit.M, 3) for fit in fits])
    yield _rising("support vectors", [len(fit.support) for fit in fits])
    errors = [fit.errors for fit in fits]
    yield Finding(
        "errors", f"at most {budgets}", errors, bool(np.less_equal(errors, budgets).all())
    )
    wrong, above_one = np.sum(fits[0].predict(X) != y), np.sum(fits[0].eps > 1)
    same_rows = np.array_equal(fits[0].predict(X) != y, fits[0].eps > 1)
    yield Finding("rows with slack above 1", f"the {wrong} misclassified", above_one, same_rows)


def a_budget_for_each_cost(solver: str) -> Iterator[Finding]:
    X, y = _lab("islr_linear")
    priced = fm.svc(X, y, cost=10).solve(solver)
    least = fm.svc(X, y, budget=fm.budget_range(X, y)[0]).solve(solver)
    yield _same("least budget for cost 10", least, priced)


def one_point_swings_the_hard_margin(solver: str) -> Iterator[Finding]:
    X, y = _lab("islp_separable")
    before = fm.mmc(X, y).solve(solver)
    # A positive point, a tenth of a margin from a negative support vector towards the boundary.
    nearest = next(row for row in before.support if y[row] < 0)
    added = X[nearest] + 0.1 * before.M * before.beta  # type: ignore[operator]
    after = fm.mmc(np.vstack([X, added]), np.append(y, 1)).solve(solver)
    margins = [round(before.M, 3), round(after.M, 3)]
    yield Finding("M before and after", "collapses", margins, after.M < before.M / 10)


def only_support_vectors_matter(solver: str) -> Iterator[Finding]:
    X, y = _lab("islp_linear")
    fit = fm.svc(X, y, budget=30).solve(solver)
    kept = fm.svc(X[fit.support], y[fit.support], budget=30).solve(solver)
    yield _same("other rows removed", fit, kept)
    outside = ~np.isin(np.arange(len(y)), fit.support)
    moved = X + np.outer(outside * y, fit.beta)  # type: ignore[arg-type]
    yield _same("other rows moved", fit, fm.svc(moved, y, budget=30).solve(solver))


def the_linear_kernel(solver: str) -> Iterator[Finding]:
    X, y = _lab("islp_linear")
    dual = fm.svm(X, y, kernel=fm.Linear(), budget=30).solve(solver)
    yield _same("svm for svc", dual, fm.svc(X, y, budget=30).solve(solver))


def kernels_separate_more(solver: str) -> Iterator[Finding]:
    X, y = _lab("xor")
    least = fm.budget_range(X, y)[0]
    yield Finding("least slack of a line on XOR", "above 0", least, least > 0)
    for name, kernel in (("polynomial", fm.Polynomial(2)), ("radial", fm.Radial(1))):
        errors = fm.svm(X, y, kernel=kernel, budget=0).solve(solver).errors
        yield Finding(f"errors, {name} kernel", 0, errors, errors == 0)


def votes_of_the_neighbours(solver: None) -> Iterator[Finding]:
    """The text's figures have no data, so this is a spiral whose classes, going outwards from the
    query, come in an order that fits the text's counts. Blue is 0, orange 1 and green 2."""
    labels = [1, 2, 1, 1, 1, 1, 2, 1, 1, 1, 2, 0, 0, 0]
    radii = np.arange(1.0, len(labels) + 1)
    X = radii[:, None] * np.column_stack([np.cos(2.4 * radii), np.sin(2.4 * radii)])
    for k, printed in ((3, [0, 0.667, 0.333]), (10, [0, 0.8, 0.2])):
        shares = KNNClassifier(k).fit(X, labels).predict_proba([[0, 0]])[0]
        agrees = shown(shares.round(3)) == shown(printed)
        yield Finding(f"shares at k = {k} (constructed data)", printed, shares, agrees)


def hamming_distance(solver: None) -> Iterator[Finding]:
    count = distances.hamming(["Yes", "Pass", "High"], ["No", "Fail", "High"])
    yield Finding("differing answers", 2, count, count == 2)


MARGIN_CLAIMS: list[tuple[Claim, str]] = [
    (no_margin_without_separation, "ISL, §9.1.5"),
    (one_point_swings_the_hard_margin, "ISL, §9.2"),
    (budget_zero_is_the_hard_margin, "ISL, §9.2.2"),
    (a_larger_budget, "ISL, §9.2.2"),
    (only_support_vectors_matter, "ISL, §9.2.2"),
    (a_budget_for_each_cost, "ISL, §9.2.2 and §9.6.1"),
    (the_linear_kernel, "ISL, §9.3"),
    (kernels_separate_more, "ISL, §9.3"),
]
NEIGHBOUR_CLAIMS: list[tuple[Claim, str]] = [
    (votes_of_the_neighbours, "Noor, k-Nearest Neighbors"),
    (hamming_distance, "Noor, k-Nearest Neighbors"),
]

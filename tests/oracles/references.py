"""Answers that owe nothing to `formulations`: programs written by hand, and duality in decimals."""

from contextlib import suppress
from decimal import Decimal, localcontext
from itertools import combinations
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog

TIGHT = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}


def least_slack(X: np.ndarray, y: np.ndarray) -> float:
    """The least total slack of any hyperplane, as a linear program on HiGHS."""
    n, p = X.shape
    A = np.hstack([-y[:, None] * X, -y[:, None], -np.eye(n)])
    bounds = [(None, None)] * (p + 1) + [(0, None)] * n
    return linprog(np.r_[np.zeros(p + 1), np.ones(n)], A, -np.ones(n), bounds=bounds).fun


def by_hand(
    X: np.ndarray, y: np.ndarray, cost: float | None = None, budget: float = 0, **edit: Any
) -> float:
    """The optimal value of the convex program with at most one stock edit, or infinity."""
    return line_by_hand(X, y, cost, budget, **edit)[0]


def line_by_hand(
    X: np.ndarray, y: np.ndarray, cost: float | None = None, budget: float = 0, **edit: Any
) -> tuple[float, np.ndarray, float]:
    """The value, w and b of `by_hand`'s program. If it is infeasible, w and b are zero."""
    n, p = X.shape
    if "columns" in edit:
        picks = (np.eye(p)[:, subset] for subset in combinations(range(p), edit["columns"]))
        lines = [(*line_by_hand(X @ pick, y, cost, budget), pick) for pick in picks]
        value, w, b, pick = min(lines, key=lambda line: line[0])
        return value, pick @ w, b
    w, b = cp.Variable(p), cp.Variable()
    problem = _program(X, y, w, b, cp.Variable(n, nonneg=True), cost, budget, edit)
    value = None
    with suppress(cp.SolverError):  # Clarabel can also say "optimal" of a point that breaks a row.
        value = problem.solve("CLARABEL", **TIGHT)
    if value is None or (np.isfinite(value) and _violation(problem) >= 1e-8):
        value = problem.solve("SCS", eps=1e-10)
    return (value, np.zeros(p), 0.0) if np.isinf(value) else (value, w.value, float(b.value))


def attained(
    X: np.ndarray,
    y: np.ndarray,
    w: np.ndarray,
    b: float,
    cost: float | None = None,
    budget: float = 0,
    **edit: Any,
) -> tuple[float, float]:
    """The objective and the worst violation of `by_hand`'s program, at a line's least slack."""
    xi = np.maximum(1 + edit.get("radius", 0) * np.linalg.norm(w) - y * (X @ w + b), 0)
    problem = _program(X, y, *map(cp.Constant, (w, b, xi)), cost, budget, edit)
    too_many = np.count_nonzero(w) - edit.get("columns", len(w))
    return float(problem.objective.value), max(_violation(problem), too_many)


def _violation(problem: cp.Problem) -> float:
    return max(np.max(row.violation()) for row in problem.constraints)


def _program(X, y, w, b, xi, cost: float | None, budget: float, edit: dict) -> cp.Problem:
    loss = edit["radius"] * cp.norm(w, edit.get("dual_norm", 2)) if "radius" in edit else 0
    rows = [(y[:, None] * X) @ w + y * b - loss >= 1 - xi]
    ratio = edit.get("l1_ratio", 0)
    objective = ratio * cp.norm1(w) + (1 - ratio) * cp.sum_squares(w / edit.get("units", 1)) / 2
    if cost is None:
        rows.append(cp.sum(xi) <= budget)
    else:
        objective += cost * cp.sum(xi)
    if "signs" in edit:
        rows.append(cp.multiply(edit["signs"], w) >= 0)
    if "ordered" in edit:
        rows.append(cp.diff(w) >= 0)
    if "positive_slack" in edit:
        rows.append((y > 0) @ xi <= edit["positive_slack"])
    if "z" in edit:
        covariance = (edit["z"] - edit["z"].mean()) @ (X @ w + b) / len(y)
        rows += [covariance <= edit["bound"], covariance >= -edit["bound"]]
    if "point" in edit:
        rows.append(edit["point"] @ w + b >= 1)
    return cp.Problem(cp.Minimize(objective), rows)


def in_units(
    base: np.ndarray, y: np.ndarray, units: np.ndarray, size: float, **tuning: float
) -> float:
    """The optimal value on ``base * units``, found on ``base`` by a change of variables.

    ``size`` is a guess at the value, which only sets the scale.
    """
    reach = units * np.sqrt(size)
    shrink = np.minimum(reach, 1)
    cost = tuning["cost"] / size if "cost" in tuning else None
    return size * by_hand(base * shrink, y, cost, tuning.get("budget", 0), units=reach / shrink)


def lower_bound(
    X: np.ndarray, y: np.ndarray, hint: Any, kernel: str, gamma: float, **tuning: float
) -> float:
    """The dual objective at a feasible α, in 80 digits (extended precision if radial).

    Any feasible α gives a bound, so the solution is only a ``hint`` about which to take.
    """
    rows, cost = np.flatnonzero(hint.alpha), tuning.get("cost", hint.alpha.max())
    exact = np.vectorize(Decimal, otypes=[object]) if kernel != "radial" else np.longdouble

    def dual_objective(a: np.ndarray) -> float:
        alpha = np.clip(a * signs, 0, exact(cost)[()] if "cost" in tuning else None)
        totals = {sign: alpha[y == sign].sum() for sign in (-1, 1)}
        if not min(totals.values()):
            return 0.0
        heavier = max(totals, key=totals.__getitem__)
        alpha[y == heavier] *= totals[-heavier] / totals[heavier]  # So that Σαy = 0.
        a = alpha * signs
        if kernel == "linear":
            curvature = (a @ X) @ (a @ X)
        elif kernel == "polynomial":
            curvature = a @ (1 + Decimal(gamma) * (X @ X.T)) ** 3 @ a
        else:
            curvature = a @ np.exp(-gamma * ((X[:, None] - X) ** 2).sum(axis=2)) @ a
        spent = exact(tuning.get("budget", 0.0))[()] * alpha.max()
        return float(alpha.sum() - curvature / 2 - spent)

    with localcontext(prec=80):
        X, y = exact(X[rows] - (X[0] if kernel == "linear" else 0)), y[rows]
        signs = exact(y)
        candidates = [exact(hint.alpha[rows]) * signs]
        if kernel == "linear":
            free = hint.alpha[rows] < cost * (1 - 1e-9)
            moves = np.eye(len(rows))[free | (tuning.get("budget") == 0)]
            if tuning.get("budget"):  # The cap is a variable too.
                moves = np.vstack([moves, y * ~free])
            candidates.append(_giving(exact(hint.w), candidates[0], X, moves))
        return max(map(dual_objective, candidates))


def _giving(w: np.ndarray, a: np.ndarray, X: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """a refined along ``moves`` towards Σaᵢxᵢ = w and Σa = 0, beyond float64's digits."""
    table = np.column_stack([X, np.full(len(X), Decimal(1))])
    sizes = np.abs(table.astype(float)).max(axis=0) + 1e-300
    for _ in range(3 if len(moves) else 0):
        missing = (np.append(w, Decimal(0)) - a @ table).astype(float)
        step = np.linalg.lstsq((moves @ table.astype(float) / sizes).T, missing / sizes)[0]
        a = a + [Decimal(value) for value in step @ moves]
    return a

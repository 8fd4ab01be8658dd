"""Verdicts on the objective, β, b and the predictions, by references outside the library.

A dual, or an unedited program, is solved again in high precision. A stock edit is judged by a
hand-written program on the well-scaled data. A difference that the reference's own error could
explain is "not judged". Each judge returns an outcome and its reason.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

import formulations as fm
from benchmarks.campaign_cases import Case
from tests.oracles.exact import Dual, Optimum, optimum
from tests.oracles.references import attained, in_units, line_by_hand, lower_bound

# The certificate's 1e-6 is on M, which is 2e-6 on ½‖w‖².
AGREEMENT = 2e-6
# What the certificate promises of ‖w - w*‖/‖w‖.
DISTANCE = 1e-4
# The error allowed in f, as a share of the margin or of the largest |f|. Rows lie some margins
# from their centre, and each multiplies the error in w.
DECISIONS = 1e-3
# A classifier is flat if f varies by less than this. It then has no β.
FLAT = 1e-9
# The hand-written programs are solved to a tenth of this relative gap.
HAND_GAP = 1e-9
# A least budget that was rounded down is infeasible in exact arithmetic, and needs this more.
NUDGE = 1e-12
ROUNDING = np.finfo(float).eps

Verdict = tuple[str, str]
RIGHT = "right", ""


def judge(case: Case, solution: fm.Solution) -> Verdict:
    if case.refusal:
        return "wrong", f"solved, and not {case.refusal}"
    return (_by_hand if case.family == "stock edit" else _exactly)(case, solution)


def judge_refusal(case: Case, error: fm.FormulationError) -> Verdict:
    expected = case.refusal
    if case.family == "stock edit" and np.isinf(_hand_line(case)[0]):
        expected = "Infeasible"
    if expected and isinstance(error, getattr(fm, expected)):
        return "rightly refused", ""
    return "wrong", f"{type(error).__name__}: {error}"


def _predictions(case: Case, solution: fm.Solution, expected: np.ndarray) -> Verdict:
    allowed = DECISIONS * max(1, np.abs(expected).max())
    if (error := np.abs(solution.decision_function(case.queries) - expected).max()) > allowed:
        return "wrong", f"f is off by {error:.1e}"
    is_clear = np.abs(expected) > allowed
    if (solution.predict(case.queries) != np.sign(expected))[is_clear].any():
        return "wrong", "predictions"
    return RIGHT


def _intercept(case: Case, solution: fm.Solution) -> Verdict:
    """b must be the intercept of the decision function, which is judged near the data."""
    terms = case.queries * solution.w
    f = solution.decision_function(case.queries)
    allowed = 1e-9 * max(1, np.abs(f).max()) + 64 * ROUNDING * np.abs(terms).sum(axis=1).max()
    return RIGHT if np.abs(solution.b + terms.sum(axis=1) - f).max() <= allowed else ("wrong", "b")


def _worst(*verdicts: Verdict) -> Verdict:
    return min(verdicts, key=lambda verdict: ["wrong", "not judged", "right"].index(verdict[0]))


def _within(name: str, error: float, allowed: float, doubt: float) -> Verdict:
    if error <= allowed:
        return RIGHT
    outcome = "not judged" if error <= allowed + doubt else "wrong"
    return outcome, f"{name} is off by {error:.1e}, where {allowed:.1e} is allowed"


# Duals and unedited programs


def _dual(case: Case) -> Dual:
    dual = Dual(case.X, case.y, case.kernel, case.gamma, **case.tuning)
    if case.edit == "class costs":
        return replace(dual, weights=np.where(case.y > 0, case.settings["factor"], 1))
    if case.edit == "squared hinge":
        return replace(dual, cost=None, diagonal=1 / (2 * case.tuning["cost"]))
    return replace(dual, penalised_intercept=case.edit == "penalised intercept")


def _exactly(case: Case, solution: fm.Solution) -> Verdict:
    dual = _dual(case)
    exact = optimum(dual, case.queries, solution.alpha)
    if exact is None and dual.budget:
        nudged = replace(dual, budget=dual.budget * (1 + NUDGE))
        exact = optimum(nudged, case.queries, solution.alpha)
    if exact is None:
        has_margin = solution.certificate.covers_norm and not case.edit
        is_refuted = has_margin and not _has_the_least_objective(case, solution)
        return ("wrong", "objective") if is_refuted else ("not judged", "no exact optimum")
    objective = solution.objective
    if case.edit == "objective scaled":
        objective /= case.settings["factor"]
    if case.form != "svm" and "budget" in case.tuning:
        objective = objective**-2 / 2
    return _worst(
        _within("the objective", abs(objective / exact.objective - 1), AGREEMENT, 0),
        _direction(case, solution, exact),
        _predictions(case, solution, exact.f),
        _intercept(case, solution) if exact.w is not None else RIGHT,
    )


def _direction(case: Case, solution: fm.Solution, exact: Optimum) -> Verdict:
    """w, M and β. Under a kernel, w is known only through α, and so to α's rounding."""
    if not exact.norm:
        return _within("a flat f", np.ptp(solution.decision_function(case.X)), FLAT, 0)
    size = RIGHT  # A solution whose certificate does not cover ‖w‖ reports no M.
    if solution.certificate.covers_norm:
        size = _within("M", abs(solution.M * exact.norm - 1), DISTANCE, exact.doubt)
    if exact.w is not None:
        errors = solution.w - exact.w, solution.beta * exact.norm - exact.w
        error = np.linalg.norm(errors, axis=1).max() / exact.norm
        return _worst(size, _within("β", error, DISTANCE, exact.doubt))
    largest = 1 if case.kernel == "radial" else (1 + case.gamma * (case.X**2).sum(1).max()) ** 1.5
    doubt = exact.doubt + 16 * ROUNDING * largest * solution.alpha.sum() / exact.norm
    allowed = DECISIONS * max(1, abs(exact.b)) + DISTANCE * exact.norm * largest
    return _worst(
        size,
        _within("w", exact.from_start / exact.norm, DISTANCE, doubt),
        _within("b", abs(solution.b - exact.b), allowed, 0),
    )


def _has_the_least_objective(case: Case, solution: fm.Solution) -> bool:
    """By weak duality in high precision, or else by a hand-written linear program."""
    X, y, tuning = case.X, case.y, case.tuning
    shortfall = 1 - y * solution.decision_function(X)
    slack, budget = shortfall[shortfall > AGREEMENT / 2].sum(), tuning.get("budget", np.inf)
    primal = solution.M**-2 / 2 + tuning.get("cost", 0) * slack
    lower = lower_bound(X, y, solution, case.kernel, case.gamma, **tuning)
    if primal > lower * (1 + AGREEMENT) and case.kernel == "linear":
        lower = in_units(case.base, y, case.scale, primal, **tuning)
    return slack <= budget + AGREEMENT * max(1, budget) and primal <= lower * (1 + AGREEMENT)


# Stock edits


def _degree(case: Case) -> int:
    """The power of w in the objective."""
    return 1 if case.edit == "l1" else 2


def _hand_settings(case: Case) -> dict[str, Any]:
    if "cost" in case.tuning:
        return case.settings | {"cost": case.tuning["cost"] * case.scale[0] ** _degree(case)}
    return case.settings | case.tuning


def _hand_line(case: Case) -> tuple[float, np.ndarray, float]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        return line_by_hand(case.base, case.y, **_hand_settings(case))


def _by_hand(case: Case, solution: fm.Solution) -> Verdict:
    """Everything here is in the units of ``case.base``."""
    (value, w, b), base, y, degree = _hand_line(case), case.base, case.y, _degree(case)
    stated = solution.objective if "cost" in case.tuning else solution.objective**-degree / degree
    stated *= case.scale[0] ** degree
    found_w = solution.w * case.scale
    found_b = solution.decision_function([case.offset * case.scale])[0]
    reached, violation = attained(base, y, found_w, found_b, **_hand_settings(case))
    if not np.isclose(stated, value, rtol=AGREEMENT, atol=1e-9):
        is_attained = violation <= 1e-9 and np.isclose(reached, stated, rtol=AGREEMENT, atol=0)
        if is_attained and stated < value:  # A feasible point beats the reference, which is wrong.
            return "not judged", "the hand-written program missed this point"
        if is_attained and attained(base, y, w, b, **_hand_settings(case))[1] > AGREEMENT * len(y):
            return "not judged", "the hand-written program's point breaks its own rows"
        return "wrong", "objective"
    if reached > value * (1 + 5 * AGREEMENT) + 1e-9 or violation > AGREEMENT * len(y):
        return "wrong", "the classifier does not attain the objective"

    norm, error = np.linalg.norm(w), np.linalg.norm(found_w - w)
    doubt = np.sqrt(2 * HAND_GAP * max(value, 1))  # ½‖w - w*‖² is at most the gap.
    is_flat = np.abs(found_w).max() <= FLAT
    direction = _within("β", error, min(doubt, DISTANCE) if is_flat else DISTANCE * norm, doubt)
    if direction != RIGHT and case.edit in ("l1", "few"):
        w, b, direction = found_w, found_b, RIGHT  # Another optimum, as it attains the value.
    if direction != RIGHT:
        return direction

    # Between these two kinks of the hinges, each intercept leaves the same slack.
    kinks = np.sort(y * (1 + case.settings.get("radius", 0) * np.linalg.norm(w)) - base @ w)
    low, high = kinks[np.sum(y > 0) - 1 :][:2]
    if case.edit not in ("class", "require"):
        b = (low + high) / 2
    elif low - DECISIONS <= b <= high + DECISIONS:
        b = np.clip(found_b, low, high)  # The edit cuts the interval, and found_b obeys it.
    expected = (case.queries / case.scale - case.offset) @ w + b
    return _worst(_predictions(case, solution, expected), _intercept(case, solution))

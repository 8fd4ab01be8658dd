"""What section 9.5 of ISL says of the hinge loss and of logistic regression."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

import formulations as fm
from classicml.textbook.findings import AGREEMENT, Finding, rising, same_function
from classicml.textbook.samples import lab

# The book gives no figure for "very similar". Here it is this share of predictions alike.
SHARE_ALIKE = 0.95
# The boundaries should also differ by less than chance does, which this many resamples measure.
RESAMPLES = 20


def loss_plus_penalty_is_the_classifier(solver: str) -> Iterator[Finding]:
    X, y = lab("islp_linear")
    lams = [0.5, 5, 20]
    fits = [fm.hinge(X, y, lam=lam).solve(solver) for lam in lams]
    for lam, fit in zip(lams, fits, strict=True):
        printed = fm.svc(X, y, budget=fit.budget).solve(solver)
        yield same_function(f"9.25 at λ = {lam} for 9.12-9.15", fit, printed)
    yield rising(f"budget C at λ = {lams}", [round(fit.budget, 3) for fit in fits])


def logistic_regression_is_similar() -> Iterator[Finding]:
    """Both losses get the penalty ½‖w‖², and are compared on all 70 rows of the lab."""
    X, y = lab("islp_linear")
    blank = fm.classifier(X, y)
    hinge = fm.hinge(X, y, lam=0.5).solve()
    logistic = blank.penalize("loss", cp.sum(cp.logistic(-cp.multiply(blank.y, blank.f)))).solve()

    rows = np.vstack([X, lab("islp_linear", "test")[0]])
    alike = np.mean(hinge.predict(rows) == logistic.predict(rows))
    yield Finding("share of predictions alike", "very similar", alike, alike >= SHARE_ALIKE)
    draws = np.random.default_rng(0).integers(len(y), size=(RESAMPLES, len(y)))
    refits = [fm.hinge(X[draw], y[draw], lam=0.5).solve() for draw in draws]
    angle, chance = _degrees(hinge, logistic), np.mean([_degrees(hinge, fit) for fit in refits])
    quantity = "degrees to the logistic boundary, and to a resample's on average"
    yield Finding(quantity, "very similar", np.round([angle, chance], 1), bool(angle < chance))

    # A row's multiplier is the slope of its loss, so it vanishes only where the loss is flat.
    beyond = y * hinge.f > 1 + AGREEMENT
    quantity = f"of {beyond.sum()} rows beyond the margin, those that count"
    counted = [np.sum(fit.alpha[beyond] > AGREEMENT) for fit in (hinge, logistic)]
    yield Finding(f"{quantity}: hinge", 0, counted[0], counted[0] == 0)
    yield Finding(f"{quantity}: logistic", "all", counted[1], counted[1] == beyond.sum())


def _degrees(first: fm.Solution, second: fm.Solution) -> float:
    """The angle between two straight boundaries."""
    cosine = np.dot(np.asarray(first.beta), np.asarray(second.beta))
    return np.degrees(np.arccos(np.clip(cosine, -1, 1)))

"""That ν is at least the share of errors, and at most the share of support vectors."""

from collections.abc import Callable, Iterator

import numpy as np

import formulations as fm
from classicml.textbook.findings import AGREEMENT, Finding
from classicml.textbook.samples import lab

NUS = [0.45, 0.75]
KERNEL = fm.Radial(1)


def nu_bounds_a_classifier(solver: str) -> Iterator[Finding]:
    X, y = lab("islp_linear")
    fits = [fm.nu_svc(X, y, nu=nu, kernel=KERNEL).solve(solver) for nu in NUS]
    return _bounds(fits, "margin errors", lambda fit: 1 - y * fit.f)


def nu_bounds_a_regressor(solver: str) -> Iterator[Finding]:
    X, y = lab("wave")
    fits = [fm.svr(X, y, cost=1, nu=nu, kernel=KERNEL).solve(solver) for nu in NUS]
    return _bounds(fits, "rows outside the tube", lambda fit: abs(y - fit.f) - fit["tube"])


def nu_bounds_a_detector(solver: str) -> Iterator[Finding]:
    X, _ = lab("islp_linear")
    fits = [fm.one_class(X, nu=nu, kernel=KERNEL).solve(solver) for nu in NUS]
    return _bounds(fits, "outliers", lambda fit: -fit.f)


def _bounds(
    fits: list[fm.Solution], errors: str, excess: Callable[[fm.Solution], np.ndarray]
) -> Iterator[Finding]:
    """Both bounds, for a fit at each of `NUS`. A row is an error if its ``excess`` is positive."""
    wrong = np.array([np.mean(excess(fit) > AGREEMENT) for fit in fits])
    yield Finding(f"share of {errors}", f"at most {NUS}", wrong, bool(np.all(wrong <= NUS)))
    support = np.array([np.mean(abs(fit.alpha) > AGREEMENT) for fit in fits])
    enough = bool(np.all(support >= NUS))
    yield Finding("share of support vectors", f"at least {NUS}", support, enough)

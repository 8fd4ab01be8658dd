"""Ridge regression on very large columns, against its normal equations in exact fractions."""

from dataclasses import replace
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest

import formulations as fm
from formulations.certificate.bound import with_scores
from formulations.certificate.judge import certify
from formulations.core.limits import Job
from formulations.derive.forms import Forms
from formulations.solving.plan import Plan

COST = 10_000


def table():
    random = np.random.default_rng(0)
    Z = random.normal(size=(800, 3))
    X = np.round(Z * [3, 400, 500_000]).astype(int)
    return X, np.round(10 * (Z.sum(axis=1) + random.normal(size=800))).astype(int)


def ridge(X, y):
    p = fm.regressor(X, y)
    return p.penalize("loss", COST * cp.sum_squares(p.y - p.f))


def exact(X, y):
    """w and b, by Gauss-Jordan elimination."""
    A = np.c_[X, np.ones(len(y), int), y].astype(object)
    system = 2 * COST * A[:, :-1].T @ A * Fraction(1)
    system[range(3), range(3)] += 1
    for k in range(4):
        pivot = system[k] / system[k, k]
        system -= np.outer(system[:, k], pivot)
        system[k] = pivot
    return system[:3, -1].astype(float), float(system[3, -1])


def test_the_distance_is_certified_and_holds():
    (w, b), solution = exact(*table()), ridge(*table()).solve()
    assert solution.w == pytest.approx(w, rel=1e-9) and solution.b == pytest.approx(b, rel=1e-9)
    assert np.linalg.norm(solution.w - w) / np.linalg.norm(w) <= solution.certificate.distance


@pytest.mark.parametrize("column", range(3))
def test_a_wrong_coefficient_is_still_refused(column):
    forms = Forms(ridge(*table()))
    right = Plan(forms, Job()).certified()[0]
    slope = right.slope.copy()
    slope[column] *= 1.001
    assert not certify(forms, with_scores(forms.problem, replace(right, slope=slope)))[0].passed


def test_steps_that_rounding_makes_diverge_come_to_an_end():
    """The dual of these rows is far too ill-conditioned, so that method must give way."""
    with pytest.raises(fm.NotCertified, match="rounding"):
        Plan(Forms(ridge(*table())), Job(time_limit=60))._decomposed()


def test_a_short_table_is_certified_too():
    X, y = (part[:100] for part in table())
    assert ridge(X, y).solve().w == pytest.approx(exact(X, y)[0], rel=1e-9)

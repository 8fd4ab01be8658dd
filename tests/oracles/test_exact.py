"""The high-precision oracle against answers worked by hand, and against libsvm."""

import numpy as np
import pytest
from sklearn.svm import SVC

from tests.oracles.exact import Dual, optimum

X, Y = np.arange(1.0, 7)[:, None], np.array([-1, -1, 1, -1, 1, 1.0])


@pytest.mark.parametrize("start", [None, np.ones(6), np.arange(6) / 5])
@pytest.mark.parametrize(
    ("settings", "w", "b", "objective"),
    [
        ({"cost": 1}, 2 / 3, -7 / 3, 26 / 9),
        ({"cost": 1e15}, 2 / 3, -7 / 3, 8e15 / 3),
        ({"budget": 3}, 1 / 2, -7 / 4, 1 / 8),
        ({"cost": 1, "penalised_intercept": True}, 11 / 26, -29 / 26, 217 / 52),
        ({"diagonal": 1 / 2}, 7 / 18, -49 / 36, 59 / 18),
    ],
)
def test_six_points_from_any_start(settings, w, b, objective, start):
    found = optimum(Dual(X, Y, **settings), X, start)
    assert [*found.w, found.b, found.objective] == pytest.approx([w, b, objective], rel=1e-14)


def test_an_interval_of_intercepts_gives_its_midpoint():
    x = np.array([[0], [1], [3], [10.0]])
    assert optimum(Dual(x, np.array([-1, -1, 1, 1.0]), cost=0.01), x).b == pytest.approx(-0.6)


def test_a_flat_classifier_is_told_from_a_nearly_flat_one():
    x, y = np.array([[0], [1], [2.0]]), np.array([-1, 1, -1.0])
    assert optimum(Dual(x, y, cost=1), x).norm == 0
    assert optimum(Dual(x * 1e-8, np.sort(y), cost=1), x).norm == pytest.approx(1e-8, abs=0)


def test_an_infeasible_program_has_no_optimum():
    assert optimum(Dual(X, Y), X) is None


@pytest.mark.parametrize(("kernel", "name"), [("radial", "rbf"), ("polynomial", "poly")])
def test_kernels_agree_with_libsvm(kernel, name):
    expected = SVC(C=2, kernel=name, gamma=0.1, coef0=1, tol=1e-10).fit(X, Y).decision_function(X)
    assert optimum(Dual(X, Y, kernel, 0.1, cost=2), X).f == pytest.approx(expected, abs=1e-4)

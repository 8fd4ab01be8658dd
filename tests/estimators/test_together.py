"""Contests that are solved as one batch give what each gives as a program of its own."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import classicml as cm
import formulations as fm
from formulations.certificate.boxes import BASIS, certify_boxes
from formulations.derive.box import BoxDual, Point


def classes(count, n, p=3):
    random = np.random.default_rng(count)
    y = np.minimum(np.arange(n) % (count + 2), count - 1)  # The last class is the largest.
    X = random.standard_normal((count, p))[y] * 1.5 + random.standard_normal((n, p))
    X[-8:] = X[:8]  # Some copies are in other classes.
    return X, y, random.integers(0, 3, n) + (np.arange(n) < count + 2)


def assert_as_alone(model, X):
    for place, (name, solution) in enumerate(model.solutions_.items()):
        record = model._fit.records[place]
        rows = model._fit.training.rows_of(model._fit.contests[place])
        assert model.intercept_[place] == pytest.approx(solution.b, abs=1e-6), name
        assert model.margin_[place] == pytest.approx(solution.M, rel=1e-7)
        assert model.certificates_.objective.iloc[place] == pytest.approx(solution.objective)
        assert sorted(record.support) == rows[solution.support].tolist()
        # Copies of a row may share their multiplier in any way, so their sum is compared.
        kinds = np.unique(X, axis=0, return_inverse=True)[1]
        expected = np.bincount(kinds[rows], solution.alpha * solution.program.y, len(X))
        found = np.bincount(kinds[record.support], record.multipliers, len(X))
        assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian"])
@pytest.mark.parametrize(("count", "n", "cost"), [(3, 700, 1), (4, 60, 0.01), (4, 150, 30)])
def test_each_contest_is_that_of_its_own_program(scheme, kernel, count, n, cost):
    X, y, weights = classes(count, n)
    model = cm.SupportVectorMachine(kernel, cost=cost, degree=2, multiclass=scheme)
    model.fit(X, y, sample_weight=weights)
    assert (model.certificates_.basis == BASIS).any()
    assert_as_alone(model, X)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("convert", [sp.csr_array, lambda X: X + 1e6], ids=["sparse", "far"])
def test_new_rows_get_the_predictions_of_single_programs(kernel, convert):
    X, y, _ = classes(12, 140, 30)
    X, new = np.split(X * (np.abs(X) > 2.9), [112])
    model = cm.SupportVectorMachine(kernel, gamma=0.02).fit(convert(X), y[:112])
    alone = cm.SupportVectorMachine(kernel, gamma=0.02, edits={"none": lambda p: p})
    expected = alone.fit(convert(X), y[:112]).decision_function(convert(new))
    assert (model.certificates_.basis == BASIS).all()
    assert model.decision_function(convert(new)) == pytest.approx(expected, abs=1e-6)


def test_a_contest_that_the_batch_cannot_certify_is_solved_by_itself():
    X, y, _ = classes(3, 60)
    model = cm.SupportVectorClassifier(cost=1).fit(X * [1e6, 1, 1], y)
    assert not (model.certificates_.basis == BASIS).all()
    assert_as_alone(model, X)


def test_the_batch_certificate_refuses_a_wrong_point():
    # x = ±1 with the linear kernel: α = ½ each, w = 1, and the objective is ½.
    y, K = np.array([[-1.0, 1.0]]), np.array([[1.0, -1.0], [-1.0, 1.0]])
    zero, box = np.zeros((1, 1)), (np.minimum(10 * y, 0), np.maximum(10 * y, 0))
    dual = BoxDual(np.array([[0, 1]]), y, *box, 0 * y, np.ones((1, 1, 2)), zero, zero, np.ones(1))

    def certificate(a, b=0.0, dual=dual):
        return certify_boxes(dual, Point(a, zero + b, a @ K), np.ones((1, 2)))[0]

    assert certificate(y / 2).bound == 0.5
    assert certificate(y / 2 * 1.0001) is None
    assert certificate(y / 2, b=1e-4) is None
    assert certificate(y / 2 + 0.1) is None  # The same w, but Σa is not zero.
    assert certificate(y / 2, dual=replace(dual, upper=dual.upper / 100)) is None


def test_the_time_limit_stops_a_batch():
    with pytest.raises(fm.NotCertified, match="covers the whole fit"):
        cm.SupportVectorMachine(time_limit=1e-9).fit(*classes(3, 60)[:2])

"""A regressor's tube is read from its rows, however they are written."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.svm import NuSVR

import formulations as fm
from tests.margins.support import derived_back
from tests.problems.support import KERNELS, LABELS, NUMBERS, WEIGHTS, X, build, near

BLANK, STOCK = fm.regressor(X, NUMBERS), build("svr")
MISS, SLACK, T = BLANK.y - BLANK.f, cp.Variable(30), cp.Variable()
BEYOND = cp.pos(cp.abs(MISS) - 0.3)
WILD = np.r_[1e15, NUMBERS[1:]]
WILD_BLANK = fm.regressor(X, WILD)


def with_loss(loss):
    return BLANK.penalize("loss", loss)


WITH_A_TUBE = {
    "stock": STOCK,
    "dual": STOCK.dual(),
    "kernel dual": build("svr", "rbf").dual(),
    "weights": build("svr", sample_weight=WEIGHTS),
    "far from zero": fm.svr(X + 1e6, NUMBERS + 1e9, cost=2, tube=0.3),
    "constant": fm.svr(X, np.zeros(30), cost=2, tube=0.3),
    "L1": fm.edits.L1()(STOCK),
    "a floor under f": STOCK.add("floor", STOCK.f >= 4),
    "own": with_loss(cp.sum(BEYOND)),
    "rescaled": with_loss(cp.sum(cp.pos(5 * MISS - 1.5) + cp.pos(-MISS - 0.3))),
    "squared": with_loss(cp.sum_squares(BEYOND)),
    "Huber": with_loss(cp.sum(cp.huber(BEYOND))),
    "a wild target": fm.svr(X, WILD, cost=2, tube=0.3),
    "through a variable": with_loss(cp.sum(cp.pos(SLACK - 0.3))).add("size", cp.abs(MISS) <= SLACK),
    "nested": with_loss(cp.sum(cp.pos(2 * cp.pos(5 * cp.abs(MISS) - 1) - 1))),
    "norm": with_loss(cp.norm(BEYOND)),
    "budget": BLANK.add("budget", cp.sum(BEYOND) <= 30),
    "free slack": with_loss(cp.sum_squares(SLACK)).add("band", cp.abs(MISS) <= 0.3 + SLACK),
}
WITHOUT = {
    "classifier": fm.svc(X, LABELS, cost=1),
    "blank": BLANK,
    "least squares": with_loss(cp.sum_squares(MISS)),
    "dual of least squares": with_loss(cp.sum_squares(MISS)).dual(),
    "squares beside it": with_loss(cp.sum(BEYOND) + cp.sum_squares(MISS)),
    "Huber": with_loss(cp.sum(cp.huber(MISS))),
    "Huber, there and back": derived_back(with_loss(cp.sum(cp.huber(MISS)))),
    "a square of sizes": with_loss(cp.sum_squares(cp.abs(MISS))),
    "a kink beside y": with_loss(cp.sum(cp.abs(MISS - 0.3))),
    "a band beside a wild y": WILD_BLANK.penalize(
        "loss", cp.sum(cp.pos(cp.abs(WILD_BLANK.y - WILD_BLANK.f - 0.1) - 0.3))
    ),
    "one side": with_loss(cp.sum(cp.pos(MISS - 0.3))),
    "wider above": STOCK.replace("above", STOCK.y - STOCK.f <= 3 * STOCK.tube + STOCK.eps),
    "a width for each row": with_loss(cp.sum(cp.pos(cp.abs(MISS) - NUMBERS / 20))),
    "slack that costs nothing": BLANK.add("size", cp.abs(MISS) <= SLACK),
}


@pytest.mark.parametrize("name", WITH_A_TUBE)
def test_a_fixed_tube_is_the_number_that_was_written(name):
    solution = WITH_A_TUBE[name].solve()
    assert solution.tube == solution.summary()["tube"] == 0.3


@pytest.mark.parametrize("name", WITHOUT)
def test_other_rows_have_none(name):
    solution = WITHOUT[name].solve()
    with pytest.raises(fm.NotApplicable, match="tube"):
        _ = solution.tube
    assert "tube" not in solution.summary()


@pytest.mark.parametrize("side", [fm.Program.primal, fm.Program.dual])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_tube_that_nu_chooses_passes_through_libsvm_s_nearest_support_vector(kernel, side):
    peer = NuSVR(nu=0.45, C=2, kernel=kernel, gamma=0.5, tol=1e-10).fit(X, NUMBERS)
    width = np.abs(NUMBERS - peer.predict(X))[peer.support_].min()
    assert side(build("nu_svr", kernel)).solve().tube == near(width, 1e-4)


def test_a_tube_without_slack_is_the_largest_miss():
    solution = with_loss(100 * T).add("band", cp.abs(MISS) <= T).solve()
    assert solution.tube == near(np.abs(NUMBERS - solution.f).max())


def test_a_tube_may_have_no_width():
    assert build("svr", tube=0).solve().tube == build("nu_svr", nu=1).solve().tube == 0


@pytest.mark.parametrize(
    "loss",
    [cp.abs(MISS), cp.abs(MISS) - cp.Constant(0.3, "tube"), cp.maximum(0.2 * MISS, -0.8 * MISS)],
)
def test_a_loss_with_its_kink_at_y_has_a_tube_of_no_width(loss):
    assert with_loss(cp.sum(loss)).solve().tube == 0

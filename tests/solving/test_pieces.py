"""Every loss that is made of pieces, and rows on the whole, on the fast path through the dual."""

import cvxpy as cp
import numpy as np
import pytest

import formulations as fm
from formulations import edits
from tests.solving.test_kernel_path import THRESHOLDS, decomposed, lower

N = 60
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((N, 3))
X[-5:] = X[:5]
NUMBERS = X[:, 0] * X[:, 1] + X[:, 2] + 0.4 * RANDOM.standard_normal(N)
LABELS = np.sign(NUMBERS)
WEIGHTS = RANDOM.integers(1, 4, N).astype(float)
NEW = RANDOM.standard_normal((20, 3))


def stock(kernel, **tuning):
    side = {"group": X[:, 2] > 0}
    program = fm.svm(X, LABELS, kernel=kernel, side=side, sample_weight=WEIGHTS, **tuning)
    return program.primal()


def of_margins(loss):
    def build(kernel):
        p = fm.classifier(X, LABELS, kernel=kernel)
        return p.penalize("loss", WEIGHTS @ loss(1 - cp.multiply(p.y, p.f)))

    return build


def of_errors(loss):
    def build(kernel):
        p = fm.regressor(X, 1e3 + NUMBERS, kernel=kernel)
        return p.penalize("loss", WEIGHTS @ loss(p.y - p.f))

    return build


def edited(edit, **tuning):
    return lambda kernel: edit(stock(kernel, **(tuning or {"cost": 1})))


LOSSES = {
    "squared hinge": of_margins(lambda u: cp.square(cp.pos(u))),
    "least squares": of_margins(cp.square),
    "Huber hinge": of_margins(lambda u: cp.huber(cp.pos(u), 0.5)),
    "pinball": of_margins(lambda u: cp.maximum(u, -0.3 * u)),
    "hinge and square": edited(lambda p: p.penalize("square", cp.sum_squares(p.eps))),
    "9.25": lambda kernel: fm.hinge(X, LABELS, lam=0.2, kernel=kernel),
    "nu": lambda kernel: fm.nu_svc(X, LABELS, nu=0.7, kernel=kernel, sample_weight=WEIGHTS),
    "tube": lambda kernel: fm.svr(X, NUMBERS, cost=2, tube=0.2, kernel=kernel),
    "nu tube": lambda kernel: fm.svr(X, NUMBERS, cost=2, nu=0.41, kernel=kernel),
    "one class": lambda kernel: fm.one_class(X + 3, nu=0.21, kernel=kernel),
    "tube as a loss": of_errors(lambda u: cp.pos(cp.abs(u) - 0.2)),
    "squared tube": of_errors(lambda u: cp.square(cp.pos(cp.abs(u) - 0.2))),
    "absolute": of_errors(cp.abs),
    "quantile": of_errors(lambda u: cp.maximum(0.8 * u, -0.2 * u)),
    "Huber": of_errors(lambda u: cp.huber(u, 0.3)),
    "ridge": of_errors(cp.square),
}
ROWS = {
    "fairness": edited(edits.Fairness("group", 0.01)),
    "fairness and a budget": edited(edits.Fairness("group", 0.2), budget=85),
    "Neyman-Pearson": edited(edits.NeymanPearson(1.0, 0.1)),
    "required": edited(edits.Require([[0, 0, 1], [0, 0, -2]], [-1, 1])),
    "no intercept": edited(lambda p: p.add("through zero", p.b == 0)),
    "small intercept": edited(lambda p: p.penalize("small", cp.square(p.b - 1))),
    "mean margin": edited(lambda p: p.penalize("mean", -(p.y @ p.f) / 20)),
    "idle caps": edited(lambda p: p.add("caps", p.eps <= 50).add("far", p.f <= 50)),
    "no balance": lambda kernel: fm.svm(X, LABELS, kernel=kernel, cost=1).drop("balance"),
}
KERNELS = {"radial": fm.Radial(0.5), "linear": fm.Linear()}


def assert_same_as_whole(program, fast):
    whole = program.solve(presolve=False)
    assert fast.objective == pytest.approx(whole.objective, rel=1e-7)
    assert fast.decision_function(NEW) == pytest.approx(whole.decision_function(NEW), abs=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", LOSSES | ROWS)
def test_the_fast_path_alone_equals_the_whole_program(name, kernel):
    program = (LOSSES | ROWS)[name](KERNELS[kernel])
    assert_same_as_whole(program, decomposed(program))


@pytest.mark.parametrize("thresholds", ["growing", "triangle"])
@pytest.mark.parametrize("name", LOSSES | ROWS)
def test_so_do_the_methods_for_many_rows(monkeypatch, name, thresholds):
    lower(monkeypatch, THRESHOLDS[thresholds])
    program = (LOSSES | ROWS)[name](KERNELS["radial"])
    assert_same_as_whole(program, decomposed(program))


@pytest.mark.parametrize("name", ["squared hinge", "pinball", "nu", "nu tube", "Huber"])
def test_a_derived_dual_takes_the_fast_path_too(name):
    program = LOSSES[name](KERNELS["radial"]).dual()
    assert_same_as_whole(program, decomposed(program))


@pytest.mark.parametrize("width", [{"nu": 0.4}, {"tube": 0}])
@pytest.mark.parametrize("level", [0, 5, 1e6])
def test_a_constant_target_gives_a_constant(width, level):
    rows = np.random.default_rng(0).standard_normal((600, 3))
    program = fm.svr(rows, np.full(600, level), cost=1, kernel=fm.Radial(0.5), **width)
    assert decomposed(program).predict(NEW).tolist() == [level] * len(NEW)


def test_signs_on_a_squared_loss():
    program = edits.Sign({0: +1, 2: -1})(LOSSES["squared hinge"](fm.Linear()))
    assert_same_as_whole(program, fast := decomposed(program))
    assert fast.w[2] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("name", ["squared hinge", "nu tube", "fairness"])
def test_a_named_solver_finishes_any_of_them(name):
    program = (LOSSES | ROWS)[name](KERNELS["radial"])
    assert_same_as_whole(program, fast := decomposed(program, solver="OSQP"))
    assert fast.solver == "OSQP"


@pytest.mark.parametrize("thresholds", ["stored", "triangle"])
def test_two_budgets_that_both_bind(monkeypatch, thresholds):
    lower(monkeypatch, THRESHOLDS[thresholds])
    program = edited(edits.ClassBudgets({1.0: 6, -1.0: 19}), cost=0.2)(KERNELS["radial"])
    assert_same_as_whole(program, fast := decomposed(program))
    assert fast.budget == pytest.approx(25)


@pytest.mark.parametrize("shares", [(0.7, 1.5), (0.9, 0.9), (0.9, 1.3), (1.2, 1.2)])
def test_a_budget_beside_caps_that_add_up_to_it(shares):
    """The three totals are dependent, so at most two of them have a price."""
    plain = stock(KERNELS["radial"], cost=1).solve()
    used = {sign: (WEIGHTS * plain.eps)[sign == LABELS].sum() for sign in (1.0, -1.0)}
    caps = {sign: share * used[sign] for sign, share in zip(used, shares, strict=True)}
    program = edited(edits.ClassBudgets(caps), budget=plain.budget)(KERNELS["radial"])
    assert_same_as_whole(program, decomposed(program))


def test_budgets_that_are_met_inside_an_interval_of_intercepts_fall_back():
    program = edited(edits.ClassBudgets({1.0: 25, -1.0: 60}), cost=0.01)(KERNELS["radial"])
    assert_same_as_whole(program, program.solve())


def test_a_row_that_was_left_out_and_binds_falls_back():
    program = edited(lambda p: p.add("caps", p.eps <= 1.05), cost=0.1)(KERNELS["radial"])
    solution = program.solve()
    assert solution.trace.status[0].endswith("not certified")
    assert solution.eps.max() == pytest.approx(1.05)
    assert_same_as_whole(program, solution)

"""The compiler and the conic dual, against CVXPY's own values and solves."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import formulations as fm
from formulations.core.limits import Job
from formulations.derive.conic_dual import ConicDual
from formulations.derive.forms import Forms
from formulations.derive.lowering import Lowering
from formulations.solving.conic.explicit import Explicit
from formulations.solving.conic.solvers import run_solver
from formulations.solving.plan import Plan
from tests.margins.support import close, sample


def numbers(*shape):
    return np.cos(1 + np.arange(np.prod(shape, dtype=int))).reshape(shape)


# Each takes a matrix and gives a matrix.
OPERATIONS = {
    "negate": lambda E: -E + 1,
    "transpose": lambda E: E.T,
    "slice": lambda E: E[::-1, :2],
    "pick": lambda E: E[[0, 0, -1]],
    "reshape C": lambda E: cp.reshape(E, E.shape[::-1], order="C"),
    "reshape F": lambda E: cp.reshape(E, (E.size, 1), order="F"),
    "left": lambda E: numbers(2, E.shape[0]) @ E,
    "right": lambda E: E @ sp.csr_array(numbers(E.shape[1], 3)),
    "row vector": lambda E: E + numbers(E.shape[0]) @ E,
    "column vector": lambda E: cp.vstack([E @ numbers(E.shape[1])] * 2),
    "scale": lambda E: cp.multiply(numbers(E.shape[1]), E) / (2 + numbers(*E.shape)),
    "total": lambda E: E - cp.sum(E) / 2,
    "axis": lambda E: cp.sum(E, axis=1, keepdims=True),
    "mean": lambda E: E - cp.mean(E, axis=0),
    "stack": lambda E: cp.hstack([E, numbers(E.shape[0], 1), 2 * E]),
    "cumsum": lambda E: cp.cumsum(E, axis=0),
    "kron": lambda E: cp.kron(numbers(1, 2), E),
    "diagonal": lambda E: cp.diag(E[:, 0]),
    "trace": lambda E: E + cp.trace(E @ numbers(*E.shape[::-1])),
}


@given(st.lists(st.sampled_from(sorted(OPERATIONS)), min_size=1, max_size=4))
@pytest.mark.parametrize("first", OPERATIONS)
def test_an_affine_expression_has_cvxpys_value(first, names):
    V, s = cp.Variable((3, 2), value=numbers(3, 2) ** 3), cp.Variable(value=0.7)
    expression = V + s
    for name in [first, *names[:3]]:
        expression = OPERATIONS[name](expression)
    lowering = Lowering()
    value = lowering.value(expression, in_objective=True)
    x = np.zeros(lowering.width)
    for variable, columns in lowering.columns.items():
        x[columns] = np.ravel(variable.value, "F")
    found = value.matrix(len(x)) @ x + value.constant
    assert found == pytest.approx(np.ravel(expression.value, "F"), abs=1e-12)


X, y = sample(n=20)
EDITS = {
    "linear": lambda p: p.add("e", p.w[0] + p.b <= 0.2),
    "quadratic form": lambda p: p.penalize("e", cp.quad_form(p.w - 1, np.eye(3) + 0.3)),
    "huber": lambda p: p.penalize("e", cp.sum(cp.huber(p.f - p.y, 0.3))),
    "second order": lambda p: p.add("e", cp.norm(p.w - 0.1) <= 0.5),
    "norms by row": lambda p: p.penalize(
        "e", cp.sum(cp.norm(cp.vstack([p.w, p.w[::-1] - 1]), axis=1))
    ),
    "norms by column": lambda p: p.penalize(
        "e", cp.sum(cp.norm(cp.vstack([p.w, p.w - 1]), axis=0))
    ),
    "exponential": lambda p: p.penalize("e", cp.sum(cp.logistic(3 * p.w))),
    "entropy": lambda p: p.penalize("e", -cp.sum(cp.entr(p.w + 1.5))),
    "power": lambda p: p.penalize("e", cp.sum(cp.power(p.w + 2, 2.5, approx=False))),
    "semidefinite": lambda p: p.add("e", cp.lambda_max(cp.diag(p.w) + 0.1) <= 0.6),
    "largest": lambda p: p.add("e", cp.sum_largest(p.eps, 3) <= 3.2),
    "another name": lambda p: p.add("e", 2 * p.w == cp.Variable(3, bounds=[-0.5, 1])),
}


@pytest.mark.parametrize("name", EDITS)
def test_the_solution_and_its_multipliers_are_cvxpys(name):
    program = EDITS[name](fm.svc(X, y, cost=1))
    problem, solution = program.to_cvxpy(), program.solve()
    problem.solve("SCS", eps=1e-10)
    assert solution.objective == close(problem.value)
    assert solution.w == pytest.approx(problem.var_dict["w"].value, abs=1e-6)
    for row in problem.constraints:
        assert solution.duals[row.label] == pytest.approx(row.dual_value, abs=1e-5)


@pytest.mark.parametrize("substitute_up_to", [0, 1, np.inf])
@pytest.mark.parametrize("name", EDITS)
def test_the_conic_dual_leads_back_to_the_same_optimum(name, substitute_up_to):
    program = EDITS[name](fm.svc(X, y, cost=1))
    forms, expected = Forms(program), program.to_cvxpy().solve("CLARABEL")
    primal = Explicit(forms.problem, Plan(forms, Job()).columns).problem
    dual = ConicDual(primal, substitute_up_to)
    point = run_solver(dual.problem, Job())
    x, z = dual.restore(point.x, point.z)
    assert [primal.objective(x), -dual.problem.objective(point.x)] == close([expected] * 2)
    assert primal.P @ x + primal.c + primal.adjoint(z) == pytest.approx(0 * x, abs=1e-4)


def hinges_of(program):
    hinges = Forms(program).hinges
    return [list(getattr(hinges, name)) for name in ("observation", "sign", "level", "price")]


@pytest.mark.parametrize(
    "loss",
    [
        lambda p: cp.sum(cp.pos(1 - cp.multiply(p.y, p.f))),
        lambda p: cp.sum(cp.maximum(0, 3 - 3 * cp.multiply(p.f, p.y))) / 3,
        lambda p: cp.norm1(cp.neg(cp.multiply(y, X @ p.w + p.b) - 1)),
        lambda p: cp.sum(cp.pos(1 - (y[:, None] * X) @ p.w - y * p.b)),
        lambda p: sum(cp.sum(cp.pos(1 - s * (X[y == s] @ p.w + p.b))) for s in (1, -1)),
        lambda p: len(y) - cp.sum(cp.minimum(cp.multiply(p.y, p.f), 1)),
    ],
)
def test_every_spelling_of_the_hinge_loss_is_the_same_hinges(loss):
    blank, stock = fm.classifier(X, y), fm.svc(X, y, cost=2)
    found = sorted(zip(*hinges_of(blank.penalize("loss", 2 * loss(blank))), strict=True))
    assert np.array(found) == close(np.transpose(hinges_of(stock)))
    assert hinges_of(stock.dual()) == hinges_of(stock)

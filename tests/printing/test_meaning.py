"""What is printed is what is solved: the text, read back, has the value of CVXPY's tree."""

from unittest import mock

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import formulations as fm
from formulations.core.cvxpy_api import Unstored, given_name
from formulations.core.symbols import Points
from formulations.core.trees import walk
from formulations.kernels.gram import Gram
from formulations.printing import names
from formulations.printing.notation import LATEX, TEXT
from formulations.printing.typeset import Typesetter
from tests.printing.reader import Reader

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_reads_back(program, expression, rng, **known):
    """Each entry is held against a number of its own, so a wrong pairing changes the excesses."""
    bound = cp.Constant(rng.normal(size=expression.shape), "bound")
    row = expression <= bound
    for variable in row.variables():
        variable.value = rng.normal(size=variable.shape)
    data, setter = program.data, Typesetter(program, TEXT)
    with mock.patch.object(names, "LISTED", 10**4):
        text = setter.item(row)
    leaves = [node for node in walk([row]) if given_name(node) and not isinstance(node, Unstored)]
    values = {setter.symbol(leaf): leaf.value for leaf in leaves}
    values |= {"x": data.X, "y": data.y, "n": data.n, "p": data.p} | known
    if data.y.ndim == 2:
        values |= {"K": data.y.shape[1], "the class of each row": data.y.argmax(axis=1) + 1}
    for label in data.classes:
        values[f"the rows of class {label}"] = np.flatnonzero(data.target.labels == label) + 1
    read = Reader(text, values, setter.legend).excesses()
    assert sorted(read) == pytest.approx(np.sort(row.expr.value, axis=None), 1e-6, 1e-6), text
    latex = Typesetter(program, LATEX).item(row)
    assert latex.count("{") == latex.count("}")


def table(rng, *shape):
    return cp.Constant(rng.normal(size=shape), "table")


def positive(e):
    return cp.abs(e) + 1


def axis(e, rng):
    return {"axis": int(rng.integers(e.ndim)), "keepdims": bool(rng.integers(2))} if e.ndim else {}


def matrix(e):
    return e if e.ndim == 2 else cp.reshape(e, (e.size, 1), "F")


def vector(e):
    return e if e.ndim == 1 else cp.vec(e, "F")


def cut(size, rng):
    start = int(rng.integers(size))
    return slice(start, None, int(rng.choice([1, 1, 2, -1])))


def beside(e, other):
    """The other expression in a shape that broadcasts against the first."""
    return other if other.shape in (e.shape, e.shape[1:]) else cp.sum(other)


# Each step builds on an expression e, with another expression o and a random generator r.
STEPS = {
    "add": lambda e, o, r: e + beside(e, o),
    "subtract": lambda e, o, r: beside(e, o) - e,
    "multiply": lambda e, o, r: cp.multiply(e, beside(e, o)),
    "divide": lambda e, o, r: e / positive(beside(e, o)),
    "negate": lambda e, o, r: -e,
    "scale": lambda e, o, r: float(r.choice([3, -2, 0.5, 1 / 3, 1e-7, 1])) * e,
    "shrink": lambda e, o, r: e / float(r.choice([2, -2, 7])),
    "weigh": lambda e, o, r: cp.multiply(table(r, *e.shape), e),
    "literal": lambda e, o, r: vector(e) + r.integers(3, size=e.size),
    "left product": lambda e, o, r: table(r, 2, matrix(e).shape[0]) @ (e if e.ndim else matrix(e)),
    "right product": lambda e, o, r: matrix(e) @ table(r, matrix(e).shape[1]),
    "inner product": lambda e, o, r: table(r, e.size) @ vector(e),
    "slice": lambda e, o, r: e[tuple(cut(size, r) for size in e.shape)] if e.ndim else e,
    "row": lambda e, o, r: e[int(r.integers(e.shape[0]))] if e.ndim else e,
    "pick": lambda e, o, r: e[r.integers(e.shape[0], size=3)] if e.ndim else e,
    "permute": lambda e, o, r: e[r.permutation(e.shape[0])] if e.ndim else e,
    "mask": lambda e, o, r: e[np.arange(e.size).reshape(e.shape) % 3 != 1] if e.ndim else e,
    "transpose": lambda e, o, r: e.T,
    "flatten": lambda e, o, r: cp.vec(e, r.choice(["C", "F"])),
    "reshape": lambda e, o, r: cp.reshape(e, (2 - e.size % 2, -1), r.choice(["C", "F"])),
    "hstack": lambda e, o, r: cp.hstack([vector(e), vector(o)]),
    "widen": lambda e, o, r: cp.hstack([matrix(e), 2 * matrix(e)]),
    "vstack": lambda e, o, r: cp.vstack([e, e - beside(e, o)]),
    "diff": lambda e, o, r: cp.diff(vector(e)) if e.size > 1 else e,
    "trace": lambda e, o, r: cp.trace(matrix(e) @ matrix(e).T + 1),
    "diagonal": lambda e, o, r: cp.diag(e[:2, :2]) if min(matrix(e).shape) > 1 else e,
    "sum": lambda e, o, r: cp.sum(e),
    "sum along": lambda e, o, r: cp.sum(e, **axis(e, r)),
    "max along": lambda e, o, r: cp.max(e, **axis(e, r)),
    "min": lambda e, o, r: cp.min(e),
    "pos": lambda e, o, r: cp.pos(e),
    "minimum": lambda e, o, r: cp.minimum(e, beside(e, o)),
    "square": lambda e, o, r: cp.square(e),
    "power": lambda e, o, r: cp.power(positive(e), float(r.choice([0.5, -1, 1.5, -2]))),
    "huber": lambda e, o, r: cp.huber(e, 0.7),
    "logistic": lambda e, o, r: cp.logistic(cp.minimum(e, 9)),
    "entr": lambda e, o, r: cp.entr(positive(e)),
    "kl_div": lambda e, o, r: cp.kl_div(positive(e), 2),
    "log_sum_exp": lambda e, o, r: cp.log_sum_exp(cp.log(positive(e)), **axis(e, r)),
    "sum_squares": lambda e, o, r: cp.sum_squares(e),
    "quad_over_lin": lambda e, o, r: cp.quad_over_lin(e, positive(cp.sum(o))),
    "quad_form": lambda e, o, r: cp.quad_form(vector(e), cp.Constant(np.eye(e.size) + 1, "P")),
    "norm": lambda e, o, r: cp.norm(vector(e), [1, 2, 3, "inf"][r.integers(4)]),
    "norm along": lambda e, o, r: cp.norm(matrix(e), int(r.integers(1, 3)), int(r.integers(2))),
    "matrix norm": lambda e, o, r: cp.norm(matrix(e), [1, "fro", "inf"][r.integers(3)]),
    "geo_mean": lambda e, o, r: cp.geo_mean(positive(vector(e)[:3])),
    "sum_largest": lambda e, o, r: cp.sum_largest(vector(e), min(e.size, 2)),
}


@settings(max_examples=1000, deadline=None, derandomize=True, database=None)
@given(
    steps=st.lists(st.sampled_from(list(STEPS)), min_size=1, max_size=4),
    columns=st.sampled_from([1, 3, 4]),
    classes=st.integers(2, 3),
    seed=st.integers(0, 10**6),
)
@example(steps=["row", "widen", "sum_largest"], columns=1, classes=3, seed=0)
def test_a_generated_row_reads_back_as_its_value(steps, columns, classes, seed):
    rng = np.random.default_rng(seed)
    p = fm.classifier(rng.normal(size=(4, columns)), np.arange(4) % classes)
    xi = cp.Variable(p.f.shape, "xi")
    starts = [p.w, p.b, p.f, xi, cp.multiply(p.data.y_symbol, p.f) + xi]
    expression = starts[rng.integers(len(starts))]
    for step in steps:
        expression = STEPS[step](expression, starts[rng.integers(len(starts))], rng)
    assert_reads_back(p, expression, rng)


@pytest.mark.parametrize("kernel", [fm.Linear(), fm.Radial(0.5)])
def test_the_shapes_of_derived_duals_read_back(kernel):
    rng = np.random.default_rng(0)
    d = fm.svm(rng.normal(size=(5, 3)), [0, 1, 1, 0, 1], kernel=kernel, cost=1)
    X, signed, star = d.model.X, d.model.coefficients, cp.Variable(5, "alpha_star")
    points, mu = Points("points", rng.normal(size=(2, 3)), X.kernel), cp.Variable(2, "mu")
    shapes = [
        d["objective"].expr,
        cp.quad_form(d.alpha - star, Gram([X])),
        cp.quad_form(cp.hstack([signed, -mu]), Gram([X, points])) / 2,
        Gram([X, points]) @ cp.hstack([signed, mu]),
    ]
    for shape in shapes:
        assert_reads_back(d, shape, rng, z=points.array, K=lambda a, b: kernel(a, b).item())

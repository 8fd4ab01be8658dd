"""What the package assumes of CVXPY beyond its documented names. An upgrade must pass these."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

from formulations.core import cvxpy_api as api
from formulations.core.symbols import Table

x, A = cp.Variable(3), cp.Variable((3, 3))


@pytest.mark.parametrize(
    ("node", "kind"),
    [
        (x + 1, api.AddExpression),
        (-x, api.NegExpression),
        (2 * x, api.multiply),
        (x / 2, api.DivExpression),
        (np.eye(3) @ x, api.MulExpression),
        ((x + cp.Variable()).args[1], api.Promote),
        ((A + x).args[1], api.broadcast_to),
        (x[1:], api.index),
        (x[[2, 0]], api.special_index),
        (cp.vec(A, order="F"), api.reshape),
        (A.T, api.transpose),
        (cp.hstack([x, x]), api.Hstack),
        (cp.vstack([x, x]), api.Vstack),
        (cp.concatenate([x, x]), api.Concatenate),
        (cp.sum(x), api.Sum),
        (cp.psd_wrap(A), api.Wrap),
        (cp.square(x), api.Power),
        (cp.huber(x), api.HuberAtom),
        (cp.norm(x), api.Pnorm),
        (cp.norm(x[:1]), cp.norm1),
        (cp.pos(x), cp.maximum),
        (cp.sum_squares(x), cp.quad_over_lin),
        (cp.quad_form(x, np.eye(3)), api.QuadForm),
        (cp.exp(x), api.Elementwise),
        (cp.max(A, axis=0), api.AxisAtom),
        (cp.diag(x), api.diag_vec),
        (cp.diag(A), api.diag_mat),
        (cp.perspective(cp.sum_squares(x), cp.Variable(nonneg=True)), api.PerspectiveAtom),
        (cp.transforms.indicator([x >= 0]), api.indicator),
        (x <= 1, api.Inequality),
        (x == 1, api.Equality),
        (cp.Minimize(0), api.Objective),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_each_spelling_gives_the_node_that_is_expected(node, kind):
    assert isinstance(node, kind)


def test_an_inequality_keeps_its_smaller_side_first():
    assert (x >= 1).args[1] is x


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_table_shares_its_array_and_solves_as_a_constant_does(form):
    array = form(np.array([[2.0, 0, 0], [0, 1, 0], [1, 0, 4]]))
    table, v = Table("T", array), cp.Variable(3)
    assert table.value is array
    assert vars(cp.Constant(array)).keys() <= vars(table).keys()
    cp.Problem(cp.Minimize(0), [pickle.loads(pickle.dumps(table)) @ v == [2, 3, 9]]).solve()
    assert v.value == pytest.approx([1, 3, 2])


def test_only_names_that_were_given_count():
    leaves = [cp.Variable(name="u"), cp.Constant(1, "c"), cp.Parameter(name="t")]
    assert [api.given_name(leaf) for leaf in leaves] == ["u", "c", "t"]
    assert not any(map(api.given_name, [cp.Variable(), cp.Constant(1), cp.Parameter(), x + 1]))


def test_a_renumbered_variable_is_another_variable_to_cvxpy():
    first = cp.Variable()
    second = pickle.loads(pickle.dumps(first))
    api.renumber(second)
    assert cp.Problem(
        cp.Minimize(first - second), [first >= 2, second <= 1]
    ).solve() == pytest.approx(1)


@pytest.mark.parametrize(
    ("attribute", "value", "marked"),
    [
        ("integer", True, [[1, 1], [1, 1]]),
        ("integer", [(0, 1)], [[0, 1], [0, 0]]),
        ("boolean", ([0, 1], [0, 0]), [[1, 0], [1, 0]]),
        ("sparsity", ([1], [0]), [[0, 0], [1, 0]]),
        ("boolean", False, [[0, 0], [0, 0]]),
    ],
)
def test_the_entries_that_an_attribute_lists(attribute, value, marked):
    variable = cp.Variable((2, 2), **{attribute: value})
    assert api.entries_marked(variable, attribute).tolist() == marked


def test_an_epigraph_has_the_atom_as_its_least_value():
    height, rows = api.epigraph(cp.log_sum_exp(x))
    least = cp.Problem(cp.Minimize(height), [*rows, x == [0, 1, 2]]).solve("CLARABEL")
    assert least == pytest.approx(np.log(1 + np.e + np.e**2))
    assert api.epigraph(cp.sum(x)) is None


def test_a_general_power_cone_becomes_cones_of_three():
    v, z = cp.Variable(3), cp.Variable()
    rows = api.simpler_cones(cp.PowConeND(v, z, np.array([0.5, 0.25, 0.25])))
    assert all(type(row) is cp.PowCone3D for row in rows)
    most = cp.Problem(cp.Maximize(z), [*rows, v == [4, 16, 81]]).solve("CLARABEL")
    assert most == pytest.approx(2 * 2 * 3)


def test_jacobians_are_in_fortran_order():
    atom, values = cp.kron(np.array([[1.0, 2]]), A), np.arange(9.0).reshape(3, 3)
    constant, matrix = api.jacobians(atom)
    assert constant is None
    expected = api.computed(atom, [np.array([[1.0, 2]]), values])
    assert (expected == np.hstack([values, 2 * values])).all()
    assert matrix @ values.ravel("F") == pytest.approx(expected.ravel("F"))

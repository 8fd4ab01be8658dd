"""Two statements of one problem give the same predictions, quantities and methods."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from tests.margins.support import SOLVERS, sample
from tests.properties import restatements
from tests.properties.programs import KINDS, build, examples
from tests.properties.readings import assert_same_outcome
from tests.properties.restatements import FACTORS, OF_ROWS, OF_VARIABLES, restate
from tests.properties.strategies import fewer_examples, new_rows

WITH_HINGE = [kind for kind in KINDS if kind not in ("mmc", "printed") and "dual" not in kind]

factors = st.sampled_from([*FACTORS, -1, -3])
several_ways = st.builds(
    list.__add__,
    st.lists(st.sampled_from(OF_VARIABLES), max_size=1),
    st.lists(st.sampled_from(OF_ROWS), min_size=1, max_size=3),
)


def check(example, ways, data, factor=1, solver=None):
    def pick(options):
        return options[data.draw(st.integers(0, len(options) - 1))]

    restated = restate(example.program, ways, pick, factor)
    note(f"Restated:\n{restated.program}")
    assert_same_outcome(example, restated, solver)


@pytest.mark.parametrize("way", [*OF_ROWS, restatements.bound_as_attribute])
@given(examples(), st.data())
def test_a_restated_row_changes_nothing(way, example, data):
    check(example, [way], data)


@given(examples(WITH_HINGE), st.data())
def test_slack_written_as_a_hinge_changes_nothing(example, data):
    check(example, [restatements.slack_as_hinge], data)


@given(examples(), factors, st.data())
def test_a_scaled_objective_changes_only_its_value(example, factor, data):
    check(example, [], data, factor)


@pytest.mark.parametrize("kind", KINDS)
@fewer_examples
@given(several_ways, st.just(1) | factors, st.data())
def test_restatements_compose(kind, ways, factor, data):
    check(data.draw(examples([kind])), ways, data, factor)


@pytest.mark.parametrize("solver", SOLVERS)
@fewer_examples
@given(examples(cones=False), several_ways, st.data())
def test_each_solver_reads_a_restated_quadratic_program_alike(solver, example, ways, data):
    check(example, ways, data, solver=solver)


@cache
def many_rows(kind):
    X, y = sample(n=600)
    program = build(kind, X, y)
    return program, program.solve()


def methods(solution):
    """The polish is left out, since rounding decides whether it is needed."""
    return set(solution.trace["method"]) - {"POLISH"}


@pytest.mark.parametrize("way", [*OF_VARIABLES, *OF_ROWS, None])
@pytest.mark.parametrize(
    ("kind", "fast"),
    [
        ("printed", "SMOOTHING"),
        ("cost", "SMOOTHING"),
        ("radial dual", "DECOMPOSITION"),
        ("radial hinge", "DECOMPOSITION"),
    ],
)
def test_a_restated_program_runs_the_same_methods(kind, fast, way):
    """Each way acts on the row with the most to lose: the margin, or the dual's box."""

    def pick(options):
        named = [name for name in options if isinstance(name, str) and name in ("margin", "box")]
        return (named or options)[0]

    program, first = many_rows(kind)
    second = restate(program, [way] if way else [], pick, 1 if way else 3).program.solve()
    assert fast in methods(first)
    assert methods(second) == methods(first)
    new = new_rows(program.X)
    np.testing.assert_allclose(
        second.decision_function(new), first.decision_function(new), atol=1e-5
    )

"""Everything that a solution reports, in a form that two solutions can be compared by."""

import numpy as np
import pytest

import formulations as fm
from tests.properties.strategies import new_rows

QUANTITIES = ("w", "b", "beta", "beta0", "M", "eps", "support", "errors", "budget", "cost", "alpha")
REFUSED = "not applicable"
# A row with |f| below this lies on the boundary, where rounding picks its label.
TIE = 1e-5


def assert_same_classifier(first, second, X, move=lambda rows: rows):
    rows = np.vstack([X, new_rows(X)])
    expected = first.decision_function(rows)
    assert second.decision_function(move(rows)) == pytest.approx(expected, abs=1e-6)


def outcome(program, solver=None):
    """The solution, or the type of a refusal that is a fact about the problem."""
    try:
        return program.solve(solver)
    except (fm.Infeasible, fm.Unbounded) as refusal:
        return type(refusal)


def _or_refused(read, *arguments):
    try:
        return read(*arguments)
    except fm.NotApplicable:
        return REFUSED


def reading(solution, example):
    """Each quantity that the problem determines, or `REFUSED`."""
    X, new = example.program.X, new_rows(example.program.X)
    read = {name: _or_refused(getattr, solution, name) for name in QUANTITIES}
    read["figures"] = " ".join(solution.figures())
    read["columns"] = " ".join(solution.observations)
    read["f"] = _or_refused(solution.decision_function, np.vstack([X, new]))
    if read["f"] is REFUSED:
        return read
    f, new_f = np.split(read["f"], [len(X)])
    read["predictions"] = solution.predict(new)[np.abs(new_f) > TIE]
    if "position" in solution.observations:
        read["positions"] = " / ".join(solution.observations["position"][np.abs(f) > TIE])
    if np.abs(f).min() <= TIE and read["errors"] is not REFUSED:
        del read["errors"]
    if read["alpha"] is not REFUSED and not example.has_one_alpha(f):
        alpha = read.pop("alpha")
        if read["M"] is REFUSED and read["support"] is not REFUSED:
            del read["support"]  # Without a margin, it is where α is not zero.
        if not example.edit:
            read["expansion"] = example.program.kernel(X, X) @ (alpha * example.signs)
        if not example.has_price and read["cost"] is not REFUSED:
            del read["cost"]  # It is then a multiplier too.
    return read


def _refused(read):
    return [name for name, value in read.items() if value is REFUSED]


def assert_same_outcome(example, restated, solver=None):
    """A restated program gives each quantity of the example's own, or the same refusal."""
    first, second = outcome(example.program), outcome(restated.program, solver)
    if isinstance(first, type) or isinstance(second, type):
        assert second is first
        return
    assert second.objective / restated.factor == pytest.approx(first.objective, rel=2e-6, abs=1e-9)
    expected, found = reading(first, example), reading(second, example)
    assert _refused(found) == _refused(expected)
    for name, value in expected.items():
        if value is None or isinstance(value, str):
            assert found[name] == value, name
        else:
            size = np.abs(value)[np.isfinite(value)].max(initial=0)
            assert found[name] == pytest.approx(value, abs=example.tolerance * size + 1e-7), name

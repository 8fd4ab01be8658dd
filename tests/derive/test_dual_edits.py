"""Each stock edit has a dual, which predicts as its primal does on each solver that takes it."""

import numpy as np
import pytest

import formulations as fm
from formulations import edits

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.normal(size=(2, 14, 3))
Y = np.sign(X[:, 0] + RANDOM.normal(size=14))

FORMS = {
    "cost": fm.svc(X, Y, cost=2),
    "budget": fm.svc(X, Y, budget=9),
    "kernel": fm.svm(X, Y, kernel=fm.Radial(0.5), cost=2),
}
OF_COLUMNS = [
    edits.Sign({1: +1, 2: -1}),
    edits.Ordered([0, 1]),
    edits.L1(),
    edits.ElasticNet(0.3),
    *(edits.Robust(0.02, norm) for norm in (1, 2, np.inf)),
]
OF_ANY_KERNEL = [
    edits.ClassBudgets({1: 3}),
    edits.NeymanPearson(1, 0.4),
    edits.Fairness(1, 0.01),
    edits.Require([[0.5, 0, 0]], [1]),
]
CASES = [(form, edit) for form in FORMS for edit in OF_ANY_KERNEL]
CASES += [(form, edit) for form in ("cost", "budget") for edit in OF_COLUMNS]


@pytest.mark.parametrize("solver", fm.installed_solvers())
@pytest.mark.parametrize(("form", "edit"), CASES, ids=str)
def test_the_dual_predicts_as_the_primal(form, edit, solver):
    p = edit(FORMS[form])
    if solver == "OSQP" and edit == edits.Robust(0.02, 2):
        with pytest.raises(fm.UnsupportedSolver):
            p.dual().solve(solver)
        return
    expected = p.solve().decision_function(NEW)
    assert p.dual().solve(solver).decision_function(NEW) == pytest.approx(expected, abs=1e-4)

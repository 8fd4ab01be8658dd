"""Small inputs that break other tools, each with an answer derived by hand, on every route."""

import pickle
import subprocess
import sys
from contextlib import nullcontext

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer

import classicml as cm
import formulations as fm
from formulations.edits import Sign
from tests.margins.support import SIX_X, SIX_Y, SOLVERS, close, sample
from tests.thresholds import small_thresholds

FOUR_X, FOUR_Y = np.array([[0.0], [1], [3], [4]]), [-1, -1, 1, 1]
PATHS = {"plain": {"presolve": False}, "fast": {}} | {name: {"solver": name} for name in SOLVERS}


@pytest.fixture(params=PATHS)
def settings(request):
    with small_thresholds() if request.param == "fast" else nullcontext():
        yield PATHS[request.param]


@pytest.fixture(params=["program", "dual", "estimator"])
def fit(request, settings):
    """Solves a linear problem, which is a hard margin unless a cost or a budget is given."""

    def solve(X, y, sample_weight=None, **tuning):
        if request.param == "estimator":
            if not tuning:
                return cm.MaximalMarginClassifier(**settings).fit(X, y).solution_
            model = cm.SupportVectorClassifier(**tuning, **settings)
            return model.fit(X, y, sample_weight).solution_
        program = fm.svc(X, y, sample_weight=sample_weight, **tuning) if tuning else fm.mmc(X, y)
        return (program.dual() if request.param == "dual" else program).solve(**settings)

    return solve


def test_large_units(fit):
    solution = fit(SIX_X * 1e5, SIX_Y, cost=1)
    assert [solution.w[0] * 150_000, solution.b, solution.objective] == close([1, -7 / 3, 8 / 3])


@pytest.mark.parametrize("offset", [1e6, 1.7e9])
def test_offset(fit, offset):
    solution = fit(FOUR_X + offset, FOUR_Y, cost=10)
    assert [solution.w[0], solution.M] == close([1, 1])
    assert solution.decision_function(FOUR_X + offset) == close([-2, -1, 1, 2])
    assert fit(FOUR_X + offset, FOUR_Y).beta0 == close(-offset - 2, 1e-14)


def test_small_units(fit):
    assert fit(FOUR_X * 1e-6, FOUR_Y).M * 1e6 == close(1)


def test_narrow_gap(fit):
    assert fit([[-3], [0], [1e-4], [1]], FOUR_Y).M * 1e5 == close(5)


def test_columns_of_unlike_scale(fit, settings):
    try:
        M = fit(*load_breast_cancer(return_X_y=True)).M
    except fm.NotCertified:
        assert settings.get("solver") in ("OSQP", "SCS", "ECOS")
    else:
        assert M == pytest.approx(4.137e-5, abs=0.0005e-5)


def test_not_separable(fit):
    with pytest.raises(fm.NotSeparable, match=r"\[0, 1, 2\]") as caught:
        fit([[0], [1], [2]], [1, -1, 1])
    assert pickle.loads(pickle.dumps(caught.value)).rows == [0, 1, 2]


def test_budget_range(fit):
    assert fm.budget_range(SIX_X, SIX_Y) == close((8 / 3, 6))
    with pytest.raises(fm.BudgetTooSmall, match=r"2\.666666667"):
        fit(SIX_X, SIX_Y, budget=2)
    assert [fit(SIX_X, SIX_Y, budget=budget).M for budget in (8 / 3, 3)] == close([1.5, 2])
    with pytest.raises(fm.UnboundedMargin, match="below 6"):
        fit(SIX_X, SIX_Y, budget=6)


def test_the_range_can_be_empty():
    X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    assert fm.budget_range(X, y) == close((4, 4))
    assert fm.budget_range(X, y, kernel=fm.Radial(1)) == (0, 4)
    with pytest.raises(fm.BudgetTooSmall, match="No budget works"):
        fm.svc(X, y, budget=3).solve()


@pytest.mark.parametrize("budget", [0, 0.5, 1.9, 2 - 1e-7])
def test_budget_and_cost(fit, budget):
    solution, rest = fit([[-1], [1]], [-1, 1], budget=budget), 1 - budget / 2
    assert [solution.M * rest, solution.cost / rest] == close([1, 0.5])


def test_slack_and_alpha(fit):
    solution = fit([[0], [4], [8], [12], [11]], [-1, -1, 1, 1, -1], cost=1)
    assert solution.alpha == close([0, 13 / 32, 1, 13 / 32, 1])
    assert solution.eps == close([0, 0, 1, 0, 1.75])
    assert [solution.M, solution.b, solution.objective] == close([4, -2, 2.78125])


@pytest.mark.parametrize("scale", [1, 1000])
def test_threshold_on_alpha(fit, scale):
    assert fit(np.array([[-2], [-1], [1], [2]]) * scale, FOUR_Y, cost=10).support.tolist() == [1, 2]


def test_no_free_support_vector(fit):
    solution = fit([[0], [1], [3], [10]], FOUR_Y, cost=0.01)
    assert [solution.w[0], solution.b] == close([0.12, -0.6])


def test_a_vanishing_cost_still_finds_the_direction(fit):
    """All α sit at the cost, so w = cost·Σyx, and b is the midpoint -5w."""
    solution = fit(np.array([[0], [1], [3], [10]]) * 1e-8, FOUR_Y, cost=1e-4)
    assert [solution.w[0] * 1e12, solution.b * 1e20] == close([12, -60])


def test_zero_weight(fit):
    solution = fit([[9], [0], [1], [3], [4]], [-1, -1, -1, 1, 1], [0, 1, 1, 1, 1], cost=10)
    assert [solution.w[0], solution.b] == close([1, -2])
    assert solution.support.tolist() == [2, 3]


def test_sign_constraint(settings):
    X, y = [[1, -1], [-1, 1]], [1, -1]
    program = fm.svc(X, y, cost=10)
    model = cm.SupportVectorClassifier(10, edits={"signs": Sign({0: 1, 1: 1})}, **settings)
    for solution in (
        program.add("signs", program.w >= 0).solve(**settings),
        model.fit(X, y).solution_,
    ):
        assert [*solution.w, solution.b] == close([1, 0, 0])


def test_no_intercept(settings):
    edits = {"no intercept": lambda program: program.drop("balance")}
    model = cm.SupportVectorMachine(gamma=1, cost=10, edits=edits, **settings)
    solution = model.fit([[1], [2], [4]], [-1, 1, 1]).solution_
    assert solution.alpha == pytest.approx([1.57454, 1.56145, 0.97160], abs=5e-6)
    assert solution.b == 0


def test_rounding_in_a_gram_matrix(settings):
    X = SIX_X * 1000 + 10
    dual = fm.svm(X, SIX_Y, kernel=fm.Linear(), cost=1).solve(**settings)
    assert dual.decision_function(X) == close((SIX_X[:, 0] - 3.5) * 2 / 3)


def test_a_gram_matrix_in_float32_is_not_called_indefinite():
    X, y = sample()
    single = fm.svm(X, y, kernel=lambda A, B: np.float32(A) @ np.float32(B).T, cost=1)
    assert cp.Problem(single["objective"]).is_dcp()
    assert single.primal().solve().objective == close(fm.svc(X, y, cost=1).solve().objective, 1e-4)


def test_indefinite_kernel(settings):
    model = cm.SupportVectorMachine(lambda A, B: np.tanh(A @ B.T / 4), **settings)
    with pytest.raises(fm.NotConvex, match=r"-0\.276"):
        model.fit(SIX_X[:4], FOUR_Y)


def test_polynomial_on_large_values(settings):
    model = cm.SupportVectorMachine("poly", degree=3, coef0=0, **settings).fit(SIX_X + 100, SIX_Y)
    assert model.solution_.objective == pytest.approx(2.66663, abs=5e-6)


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize(
    "y", [SIX_Y[:, None], (SIX_Y + 1) // 2, SIX_Y > 0, np.where(SIX_Y > 0, "yes", "no")]
)
def test_label_shapes(fit, y):
    solution = fit(SIX_X, y, budget=3)
    assert [solution.M, solution.beta[0]] == close([2, 1])
    assert solution.predict([[0], [9]]).tolist() == np.ravel(y)[[0, -1]].tolist()


def test_shared_variables(settings):
    program = fm.svc(SIX_X, SIX_Y, budget=3)
    first = program.solve(**settings)
    second = program.replace("budget", cp.sum(program.eps) <= 4).solve(**settings)
    assert second.M > 2.1
    assert [first.M, first[program.M]] == close([2, 2])
    assert program.M.value is None


ELSEWHERE = """
import pickle, sys
import cvxpy as cp
spares = [cp.Variable() for _ in range(200)]  # These take the ids that the pickle holds.
program, solution = (pickle.load(open(name, "rb")) for name in sys.argv[1:])
edited = program.add("cap", cp.hstack(spares) >= program.w[0]).add("sum", cp.hstack(spares) <= 0.25)
print(solution[program.w][0], program.solve().w[0], edited.solve().w[0])
"""
HERE = """
import pickle, sys
import formulations as fm
program = fm.svc([1, 2, 3, 4, 5, 6], [-1, -1, 1, -1, 1, 1], cost=1)
for name, item in zip(sys.argv[1:], (program, program.solve())):
    open(name, "wb").write(pickle.dumps(item))
"""


def test_another_process(tmp_path):
    files = [tmp_path / "program", tmp_path / "solution"]
    subprocess.run([sys.executable, "-c", HERE, *files], check=True)
    printed = subprocess.check_output([sys.executable, "-c", ELSEWHERE, *files])
    assert [*map(float, printed.split())] == close([2 / 3, 2 / 3, 0.25])


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_class_names(settings, scheme):
    rng = np.random.default_rng(0)
    X, y, queries = rng.normal(size=(30, 2)), np.arange(30) % 3, rng.normal(size=(500, 2))
    names = np.array(["z", "a", "m"])
    X[:, 0] += y / 2
    first, second = (
        cm.SupportVectorMachine(multiclass=scheme, **settings).fit(X, labels)
        for labels in (y, names[y])
    )
    assert (names[first.predict(queries)] == second.predict(queries)).all()
    assert (first.predict(queries) == first.decision_function(queries).argmax(axis=1)).all()


FRAME = pd.DataFrame({"age": [1.0, 2, 3, 4], "pay": [4.0, 1, 3, 2]})
MALFORMED = {
    "one class": {"y": [1, 1, 1, 1]},
    "no rows": {"X": FRAME[:0], "y": []},
    "nan in row 2, column 'pay'": {"X": FRAME.assign(pay=[1, 2, np.nan, 4])},
    "nan in row 1, column 'pay'": {"X": FRAME.assign(pay=pd.array([1, None, 3, 4], "Int64"))},
    "inf in row 3, column 0": {"X": [[0], [1], [2], [np.inf]]},
    "nan in row 0, column 1": {"X": sp.csr_array([[0, np.nan], [1, 0], [2, 0], [3, 0]])},
    "'pay' holds 'n/a' in row 1": {"X": FRAME.assign(pay=[1, "n/a", 3, 4])},
    "Column 0 holds 'x' in row 2": {"X": [[0], [1], ["x"], [3]]},
    "X has 4 rows and y has 3": {"y": [1, 1, -1]},
    "y is missing .* row 1": {"y": [0, np.nan, 1, 1]},
    "negative in row 1": {"sample_weight": [1, -1, 1, 1]},
    "sample_weight has 2": {"sample_weight": [1, 1]},
    "cost must be .* -1": {"cost": -1},
    "cost must be .* nan": {"cost": np.nan},
    "budget must be .* -1": {"cost": None, "budget": -1},
    "budget must be .* nan": {"cost": None, "budget": np.nan},
}


@pytest.mark.parametrize("message", MALFORMED)
def test_malformed_input_is_named(fit, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"X": FRAME, "y": FOUR_Y, "cost": 1} | MALFORMED[message])


@pytest.mark.parametrize("columns", [["pay", "age"], ["age"]])
def test_query_columns_must_match(columns):
    with pytest.raises(ValueError, match="pay"):
        fm.svc(FRAME, FOUR_Y, cost=1).solve().predict(FRAME[columns])
    with pytest.raises(ValueError, match="feature names should match"):
        cm.SupportVectorClassifier().fit(FRAME, FOUR_Y).predict(FRAME[columns])


def _read_only(X):
    X.flags.writeable = False
    return X


WIDE = np.column_stack([SIX_X, np.full(6, 7.0), np.zeros((6, 8))])
FORMS = {
    "constant columns and p > n": np.copy,
    "integer": lambda X: X.astype(int),
    "float32": np.float32,
    "read-only": lambda X: _read_only(X.copy()),
    "Fortran": np.asfortranarray,
    "nullable": lambda X: pd.DataFrame(X).convert_dtypes(),
    "repeated index": lambda X: pd.DataFrame(X, index=[3, 1, 1, 0, 3, 2]),
    "sparse": sp.coo_matrix,
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_table(fit, form):
    solution = fit(FORMS[form](WIDE), pd.Series(SIX_Y), budget=3)
    assert [solution.M, *solution.beta] == close([2, 1, *np.zeros(9)])
    assert solution.observations["slack"].sum() == close(3)


def test_duplicate_rows_and_a_row_in_both_classes(fit):
    assert fit(np.tile(SIX_X, (2, 1)), np.tile(SIX_Y, 2), budget=6).M == close(2)
    solution = fit([[-1], [0], [0], [1]], FOUR_Y, cost=10)
    assert [solution.w[0], solution.b, solution.budget] == close([1, 0, 2])

"""A slice of the differential campaign, and the problems on which it once found a fault."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.campaign_cases import Case
from benchmarks.campaign_judges import judge
from benchmarks.campaign_margins import attempt, trial
from tests.margins.support import SOLVERS, sample

REGRESSIONS = sorted(Path(__file__).with_name("regressions").glob("*.json"))


@pytest.mark.parametrize(
    ("generator", "count"),
    [("general", 80), ("edited dual", 16), ("both labels", 8), ("tiny columns", 8)],
)
def test_no_wrong_answer(generator, count):
    lines = [trial(0, number, generator) for number in range(count)]
    assert not [line for line in lines if line["outcome"] in ("wrong", "out of time")]
    assert sum(line["outcome"] == "right" for line in lines) > 0.75 * count


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_a_stored_problem_has_its_expected_outcome(path):
    fields = json.loads(path.read_text())
    expected = fields.pop("expected")
    case = Case.from_fields(fields)
    if case.solver not in ("default", *SOLVERS):
        pytest.skip(f"{case.solver} is not installed.")
    outcome, reason = attempt(case)
    assert outcome in expected, reason


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize(
    ("turn", "shift", "outcome"), [(0, 0, "right"), (3e-3, 0, "wrong"), (0, 0.01, "wrong")]
)
def test_the_judges_see_a_wrong_classifier_under_a_right_objective(turn, shift, outcome, edited):
    case = Case("linear", "", *sample(), "svc", {"cost": 1}, scale=np.ones(3))
    if edited:
        case = replace(case, family="stock edit", edit="ordered", settings={"ordered": True})
    right = case.program().solve()
    w, b = right.w + turn * np.roll(right.w, 1), right.b + shift
    forged = SimpleNamespace(
        **{name: getattr(right, name) for name in ("objective", "alpha", "M", "certificate")},
        w=w,
        b=b,
        beta=w / np.linalg.norm(w),
        decision_function=lambda X: X @ w + b,
        predict=lambda X: np.sign(X @ w + b),
    )
    assert judge(case, forged)[0] == outcome

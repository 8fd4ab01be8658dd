import os
from pathlib import Path

import pytest

import classicml as cm
import formulations as fm
from classicml.textbook import published, samples
from classicml.textbook.claims import shares

# The folder of the cases whose files cannot ship. Without it, their test is skipped.
EXTRA = os.environ.get("CLASSICML_TEXTBOOK")
MARGIN_CASES = [
    case
    for case in published.available_cases()
    if case.on_each_solver and "program" not in case.spec
]


def test_every_shipped_case_passes_on_every_solver():
    table = cm.verify()
    assert table[~table.passed].empty
    assert set(table.solver) == {"", *fm.installed_solvers()}
    explained = table[table.verdict == "explained"]
    assert set(explained.case) == {
        "islr-linear-cost10",
        "islp-linear-cost10",
        "sklearn-one-class",
        "e1071-iris-one-class",
        "shark-crammer-singer",
    }
    assert (explained.published != explained.computed).all() and explained.note.all()
    assert {"mglearn-wave-k3", "logistic-regression-is-similar", "nu-bounds-a-detector"} <= set(
        table.case
    )


@pytest.mark.skipif(not EXTRA, reason="CLASSICML_TEXTBOOK is not set")
def test_the_cases_that_cannot_ship():
    table = cm.verify(data=Path(EXTRA))
    assert table[~table.passed].empty
    assert {spec["id"] for spec in published.SPECS} | {"a-larger-gamma-overfits"} <= set(table.case)
    (best,) = table.computed[table.case == "a-larger-gamma-needs-a-lower-cost"]
    assert best == "[0.1, 1, 10, 10000]"


def test_a_claim_that_fails_is_a_mismatch():
    """A fit at another ν than the one claimed breaks one bound or the other."""
    X, _ = samples.lab("islp_linear")
    for nu, verdicts in ((0.1, ["match", "MISMATCH"]), (0.95, ["MISMATCH", "match"])):
        fits = [fm.one_class(X, nu=nu, kernel=shares.KERNEL).solve()] * len(shares.NUS)
        findings = shares._bounds(fits, "outliers", lambda fit: -fit.f)
        assert [finding.verdict for finding in findings] == verdicts


def test_a_file_that_lacks_a_column_is_named(tmp_path):
    (tmp_path / "whiteside.csv").write_text("Temp,gas\n1,2\n")
    (case, _) = (case for case in published.available_cases(tmp_path) if case.folder == tmp_path)
    with pytest.raises(ValueError, match=r"whiteside\.csv lacks the columns \['Gas'\]"):
        list(case.findings(None))


@pytest.mark.parametrize("case", MARGIN_CASES, ids=lambda case: case.spec["id"])
def test_solvers_agree_in_both_forms(case):
    """Two of these cases sit exactly on the least budget, which is given to ten digits."""
    X, y = case.data("train")
    first = case.estimator(None).fit(X, y).solution_
    budget, kernel = float(f"{first.budget:.10g}"), first.program.kernel
    same = fm.svm(X, y, kernel=kernel, budget=budget) if kernel else fm.svc(X, y, budget=budget)
    for program in (first.program, same):
        for solver in fm.installed_solvers():
            found = program.solve(solver).decision_function(X)
            assert found == pytest.approx(first.decision_function(X), abs=1e-6)


def test_a_wrong_value_is_a_mismatch():
    case = next(case for case in MARGIN_CASES if case.spec["id"] == "iir-example-15.1")
    wrong = published.Case(
        case.spec | {"published": {"intercept": {"value": -2.2001}}}, case.folder
    )
    assert [finding.verdict for finding in wrong.findings(None)] == ["MISMATCH"]


def test_a_folder_without_cases_is_an_error(tmp_path):
    with pytest.raises(ValueError, match=r"khan\.csv\.gz"):
        cm.verify(data=tmp_path)

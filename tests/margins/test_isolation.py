"""Solves leave each other, their inputs and the process alone, and refuse what cannot fit."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from joblib import Parallel, delayed

import classicml as cm
import formulations as fm
from formulations.core.inputs import dense
from formulations.edits import Robust, Sign
from tests.margins.support import SOLVERS, close, sample

X, y = sample(n=500)


def test_threads_and_processes_equal_serial_solves():
    p = fm.svc(X, y, budget=400)
    programs = [p, Sign({1: 1})(p), fm.svm(X, y, kernel=fm.Radial(1), cost=1)]
    jobs = [(program, solver) for program in programs for solver in [None, *SOLVERS]] * 2
    serial = [program.solve(solver).M for program, solver in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert [s.M for s in pool.map(lambda job: fm.Program.solve(*job), jobs)] == close(
            serial, 1e-9
        )
    assert [s.M for s in Parallel(2)(delayed(fm.Program.solve)(*j) for j in jobs)] == close(
        serial, 1e-9
    )


@pytest.mark.parametrize("form", [np.copy, pd.DataFrame, sp.csr_array])
def test_inputs_and_programs_do_not_touch_each_other(form):
    table, labels, weights = form(X.copy()), y.copy(), np.full(500, 2.0)
    program = fm.svc(table, labels, cost=1, sample_weight=weights)
    model = cm.SupportVectorMachine(class_weight="balanced").fit(table, labels, weights)
    before = program.solve(), model.decision_function(X)
    assert (dense(table) == X).all()
    assert (labels == y).all() and (weights == 2).all()
    table *= -3
    labels[:], weights[:], before[0].w[:] = 1, 0, 0
    assert program.solve().w == close(before[0].w)
    assert model.decision_function(X) == close(before[1])


STATE = """
import random, sys, warnings
import cvxpy, numpy as np, pandas, scipy.optimize, sklearn.svm
from threadpoolctl import threadpool_info
def state():
    threads = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
    generators = np.random.get_state()[1].tolist(), random.getstate()
    return list(warnings.filters), generators, np.geterr(), threads
before = state()
import classicml as cm, formulations as fm
X = np.random.default_rng(0).normal(size=(600, 3))
for solver in [None, *fm.installed_solvers()]:
    cm.SupportVectorMachine(solver=solver).fit(X, X[:, 0] > 0).predict(X)
    cm.SupportVectorClassifier(solver=solver).fit(X, X[:, 0] > 0)
after = state()
assert before[:-1] == after[:-1], [entry for entry in after[0] if entry not in before[0]]
assert before[-1].items() <= after[-1].items()
"""
IMPORTS = """
import sys, formulations.problems.svc, formulations as fm
assert callable(fm.svc) and fm.svc([0, 1], [0, 1], cost=1).solve()
assert not {"sklearn", "classicml"} & set(sys.modules)
"""


@pytest.mark.parametrize("script", [STATE, IMPORTS], ids=["global state", "imports"])
def test_the_process_is_left_as_it_was(script):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_what_cannot_fit_is_refused_before_it_is_built():
    dual = fm.svm(*sample(n=60_000), kernel=fm.Radial(1), cost=1)
    p = dual.primal()
    smooth = p.penalize("logistic", cp.sum(cp.logistic(-cp.multiply(p.y, p.f))))
    tracemalloc.start()
    for too_much in (
        lambda: dual.solve(presolve=False),
        smooth.solve,
        dual.primal().to_cvxpy,
        dual.to_cvxpy,
    ):
        with pytest.raises(fm.TooLarge, match=r"3,600,000,000 entries.*1,080 GB"):
            too_much()
    assert "n = 60000" in str(dual)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_the_limit_spares_the_fast_path(monkeypatch):
    monkeypatch.setattr("formulations.core.limits.MAX_ENTRIES", 1000)
    program = fm.svc(X, y, cost=1)
    assert Sign({1: 1})(program).solve().w[1] == 0
    assert Robust(0.1)(program).solve().certificate.passed
    with pytest.raises(fm.TooLarge, match="3,000 entries"):
        program.penalize("smooth", cp.sum(cp.logistic(program.f))).solve()


def test_progress_goes_to_standard_error(capsys):
    fm.svc(X, y, cost=1).solve(progress=True)
    printed = capsys.readouterr()
    assert (printed.out, "Solving" in printed.err) == ("", True)


def test_a_hopeless_kernel_budget_is_refused_on_the_trend_of_its_slack():
    with pytest.raises(fm.NotCertified, match="margins too much"):
        fm.svm(*sample(n=6000, p=1), kernel=fm.Radial(1), budget=50).solve()

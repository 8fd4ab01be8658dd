"""A solve inside someone else's process: forks, Ctrl-C, the time limit and the terminal."""

import multiprocessing
import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.svm import SVC

import formulations as fm
from formulations.core.limits import Job, OutOfTime
from formulations.solving.conic import highs, polish, solvers
from formulations.solving.conic.watchdog import watched

# Seconds after which something that should be prompt is taken to hang.
HANG = 60


def table(n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, np.sign(X.sum(axis=1) / p**0.5 + rng.normal(size=n))


def few_features(n=30, p=4, most=2):
    return fm.edits.MaxFeatures(most)(fm.svc(*table(n, p), cost=1))


def margins():
    """Clarabel factorises the first with the library that has a pool of threads."""
    whole = fm.svc(*table(400, 200), cost=1).solve(presolve=False)
    named = fm.svc(*table(30, 4), cost=1).solve("HIGHS", threads=2)
    return whole.M, named.M, few_features().solve(threads=2).M


def join_solvers():
    for thread in threading.enumerate():
        if thread.name == "formulations-solver":
            thread.join(HANG)
            assert not thread.is_alive()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_solves_what_its_parent_did():
    expected = margins()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(margins).get(HANG) == pytest.approx(expected)


def test_highs_takes_any_count_of_threads_and_leaves_the_user_s_own_alone(request):
    def own_run():
        own = highspy.Highs()
        own.silent()
        own.setOptionValue("threads", 3)
        own.addVariable(0, 1)
        return own.run()

    request.addfinalizer(lambda: highspy.Highs.resetGlobalScheduler(True))
    X, y = table(30, 4)
    pairs = [[i, j] for i in range(4) for j in range(i)]
    best = min(fm.svc(X[:, pair], y, cost=1).solve().objective for pair in pairs)
    for count in 2, 1:
        assert few_features().solve(threads=count).objective == pytest.approx(best)
        assert own_run() == highspy.HighsStatus.kOk


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def test_solvers_on_several_threads_leave_ctrl_c_working():
    """OSQP and SCS each put back the handler that they found, which could be the other's."""
    program = fm.svc(*table(300, 20), cost=1)
    for _ in range(5):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: program.solve(name, presolve=False), ["OSQP", "SCS"] * 3))
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c()


def test_ctrl_c_stops_a_search_over_integers(monkeypatch):
    run, statuses = highs._run, []

    def interrupted(solver, stop):
        if solver.getLp().integrality_:
            press_ctrl_c()
            stop.wait(HANG)
        run(solver, stop)
        statuses.append(solver.getModelStatus())

    monkeypatch.setattr(highs, "_run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        few_features(100, 12, 5).solve()
    join_solvers()
    assert statuses[-1] == highspy.HighsModelStatus.kInterrupt


def test_ctrl_c_stops_clarabel(monkeypatch):
    statuses = []

    def interrupted(*arguments):
        press_ctrl_c()
        arguments[-1].wait(HANG)
        statuses.append(solvers._clarabel(*arguments)[-1])

    monkeypatch.setitem(solvers._SOLVERS, "CLARABEL", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fm.svc(*table(400, 50), cost=1).solve(presolve=False)
    join_solvers()
    assert statuses == ["CallbackTerminated"]


def test_the_time_limit_does_not_wait_for_the_polish_to_factorise(monkeypatch):
    released, finished, stationary = threading.Event(), [], polish.stationary

    def out_of_time(*arguments):
        return stationary(*arguments[:-1], Job(time_limit=0.3))

    program = fm.svc(*table(400, 100), cost=1)
    expected = program.solve()
    monkeypatch.setattr(polish, "stationary", out_of_time)
    monkeypatch.setattr(polish, "_solver", lambda _: finished.append(released.wait(HANG)))
    solution = program.solve(presolve=False)
    assert not finished
    released.set()
    join_solvers()
    assert solution.trace["status"].iloc[-1] == "out of time"
    assert solution.w == pytest.approx(expected.w, abs=1e-4)


def run_out_of_time(*arguments):
    object.__setattr__(job := arguments[-1], "time_limit", 0)
    job.remaining()


def run_out_of_memory(*arguments):
    raise MemoryError


@pytest.mark.parametrize(
    ("shortage", "error", "words"),
    [
        (run_out_of_time, fm.NotCertified, "time limit"),
        (run_out_of_memory, fm.TooLarge, "out of memory.*fast path"),
        (run_out_of_memory, MemoryError, "out of memory.*fast path"),
    ],
)
def test_a_point_that_could_not_be_polished_is_kept_only_if_it_passes(
    shortage, error, words, monkeypatch
):
    monkeypatch.setattr(polish, "stationary", shortage)
    X, y = table(60, 3)
    program, peer = fm.svc(X, y, cost=1), SVC(kernel="linear", tol=1e-9).fit(X, y)
    for solver, settings in ("CLARABEL", {}), ("SCS", {"eps_abs": 1e-10, "eps_rel": 1e-10}):
        solution = program.solve(solver, **settings)
        assert solution.decision_function(X) == pytest.approx(peer.decision_function(X), abs=1e-4)
    with pytest.raises(error, match=words):
        program.solve("SCS", eps_abs=1e-3, eps_rel=1e-3)


def test_watched_work_keeps_the_caller_s_error_state_and_raises_its_own_errors():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        watched(lambda stop: np.ones(1) / 0, Job())
    with pytest.raises(OutOfTime):
        watched(lambda stop: stop.wait(HANG), Job(time_limit=0.01))


def test_a_wide_sparse_program_is_polished_to_its_optimum():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 600)) * (rng.random((150, 600)) < 0.03), np.arange(150) % 2
    solution = fm.svc(sp.csr_array(X), y, cost=1).solve(presolve=False)
    assert solution.trace["status"].iloc[-1] == "improved"
    assert solution.w == pytest.approx(SVC(kernel="linear", tol=1e-9).fit(X, y).coef_[0], abs=1e-5)


@pytest.mark.parametrize("setting", [{"alpha": 5.0}, {"max_iter": -1}, {"rho": -1.0}])
def test_an_invalid_setting_of_osqp_is_an_error_and_prints_nothing(setting, capfd):
    with pytest.raises(TypeError, match=f"{next(iter(setting))} must be"):
        fm.svc(*table(30, 4), cost=1).solve("OSQP", **setting)
    assert capfd.readouterr() == ("", "")


def test_a_factorisation_is_freed_on_the_thread_that_made_it(monkeypatch):
    """SciPy keeps the memory of one that is dropped on any other thread."""
    factorise, threads = polish._solver, []

    def recorded(system):
        solve, maker = factorise(system), threading.get_ident()

        def tracked(right):
            return solve(right)

        weakref.finalize(tracked, lambda: threads.append((maker, threading.get_ident())))
        return tracked

    monkeypatch.setattr(polish, "_solver", recorded)
    fm.svc(*table(1000, 20), cost=1).solve(presolve=False)
    assert threads and all(maker == freer != threading.get_ident() for maker, freer in threads)

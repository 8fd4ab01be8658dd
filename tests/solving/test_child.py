"""A large solve runs in a child process, which the time limit and Ctrl-C can kill."""

import multiprocessing
import os
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import formulations as fm
from formulations.core import limits
from formulations.core.limits import Job, OutOfTime, reporting_memory
from formulations.solving.conic import child, whole
from formulations.solving.conic.child import in_child

# Seconds after which something that should be prompt is taken to hang.
HANG = 60
# The child imports its work by name, so the work for these tests is a module of its own.
WORK = """
import os, re, time
from threadpoolctl import threadpool_info
from formulations.errors import Infeasible

def hold_the_lock(job):
    job.step("holding")
    re.match("(a+)+b", "a" * 100)

def sleep(job):
    print(os.getpid(), flush=True)
    time.sleep(100)

def abort(job):
    os.abort()

def fail(job):
    with job.traced("FAILING", 1, 2):
        raise Infeasible("No.", ["row"])

def identify(job):
    blas = [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]
    return os.getpid(), max(blas)
"""


@pytest.fixture
def work(tmp_path, monkeypatch):
    (tmp_path / "child_work.py").write_text(WORK)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)  # An abort may leave a core file.
    yield import_module("child_work")
    del sys.modules["child_work"]


@pytest.fixture
def children(monkeypatch):
    """The processes that a test starts. None may be left when it ends."""
    started, start = [], child._started
    monkeypatch.setattr(child, "_started", lambda: started.append(start()) or started[-1])
    yield started
    assert all(each is None or each.returncode is not None for each in started)


def on_step(action):
    """A job that calls ``action(job)`` when its work reports a step."""
    bar = SimpleNamespace(set_postfix_str=lambda *_, **__: None, update=lambda: action(job))
    job = Job(bar=bar)
    return job


def table(n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, np.sign(X.sum(axis=1) + rng.normal(size=n))


def test_a_child_gives_the_same_solution_and_trace(children, monkeypatch, capfd):
    program = fm.svc(*table(300, 40), cost=1)
    here = program.solve(presolve=False)
    assert not children
    monkeypatch.setattr(whole, "LARGE_ENTRIES", 0)
    there = program.solve(presolve=False)
    assert len(children) == 1
    assert there.w == pytest.approx(here.w, rel=1e-12)
    assert there.trace["method"].tolist() == here.trace["method"].tolist()
    assert capfd.readouterr() == ("", "")


def test_the_time_limit_kills_work_that_holds_the_lock(work, children, monkeypatch):
    def skip_ahead(job):
        monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=lambda: job.started + 1e6))

    with pytest.raises(OutOfTime, match="limit of 600 s"):
        in_child(work.hold_the_lock, job=on_step(skip_ahead))


def test_ctrl_c_kills_work_that_holds_the_lock(work, children):
    with pytest.raises(KeyboardInterrupt):
        in_child(work.hold_the_lock, job=on_step(lambda job: signal.raise_signal(signal.SIGINT)))


def test_a_child_that_aborts_is_reported_as_too_large(work, children):
    with pytest.raises(fm.TooLarge, match=r"memory.*ended with code"), reporting_memory():
        in_child(work.abort, job=Job())


def test_an_error_comes_back_with_its_attributes_and_trace(work, children):
    with pytest.raises(fm.Infeasible) as raised:
        in_child(work.fail, job=(job := Job()))
    assert raised.value.rows == ["row"]
    assert [step.method for step in job.trace] == ["FAILING"]


def ask_from_a_worker():
    with threadpool_limits(1):
        return os.getpid(), *in_child(import_module("child_work").identify, job=Job())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_daemonic_worker_gets_a_child_with_its_own_thread_limit(work):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        worker, its_child, threads = pool.apply_async(ask_from_a_worker).get(HANG)
    assert worker != its_child
    assert threads == 1


def test_the_child_of_an_unguarded_script_ends_when_that_is_killed(work, tmp_path):
    lines = [
        f"import sys; sys.path.insert(0, {str(Path(fm.__file__).parent.parent)!r})",
        "import child_work",
        "from formulations.solving.conic.child import Job, in_child",
        "in_child(child_work.sleep, job=Job())",
    ]
    (script := tmp_path / "script.py").write_text("\n".join(lines))
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as parent:
        assert int(parent.stdout.readline()) != parent.pid
        parent.kill()
        parent.communicate(timeout=HANG)  # The child shares this output, which ends with both.


@pytest.mark.parametrize("obstacle", ["embedded", "missing", "broken", "setting"])
def test_without_a_child_the_work_is_done_here(obstacle, work, children, monkeypatch, tmp_path):
    if obstacle in ("embedded", "missing"):
        name = "server" if obstacle == "embedded" else "python"
        monkeypatch.setattr(sys, "executable", str(tmp_path / name))
    if obstacle == "broken":
        monkeypatch.setattr(child, "PROGRAM", "raise ImportError")
    options = {"callback": lambda: None} if obstacle == "setting" else {}
    assert in_child(work.identify, job=Job(options=options))[0] == os.getpid()


class Sized(Exception):
    pass


@pytest.mark.parametrize(
    ("shape", "cap", "expected"),
    [
        ((3500, 4000), "max", True),  # Few entries, but eliminating them fills a large triangle.
        ((1000, 4000), "max", False),
        ((1000, 4000), "500000000", True),
    ],
)
def test_fill_and_a_cap_on_memory_count_towards_size(shape, cap, expected, monkeypatch, tmp_path):
    def stop(problem, job, is_large=whole.is_large):
        raise Sized(is_large(problem, job))

    (file := tmp_path / "memory.max").write_text(cap + "\n")
    monkeypatch.setattr(limits, "CONTAINER_CAPS", [file])
    monkeypatch.setattr(whole, "is_large", stop)
    rng = np.random.default_rng(0)
    X = sp.coo_array((rng.random(40_000), rng.integers(shape, size=(40_000, 2)).T), shape).tocsr()
    with pytest.raises(Sized, match=str(expected)):
        fm.svc(X, np.arange(shape[0]) % 2, cost=1).solve(presolve=False)

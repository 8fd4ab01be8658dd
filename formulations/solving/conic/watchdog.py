"""Keep the time limit and Ctrl-C in force while compiled code runs, which may heed neither.

A thread is cheap, but it cannot be killed or made to give up Python's lock. So a large solve is
also put in a process of its own, by `child`.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import copy_context
from threading import Event, Lock, Thread
from typing import TypeVar

from formulations.core.limits import Job

Result = TypeVar("Result")

# A factorisation with fewer matrix entries than this is too brief to be worth a thread.
BRIEF_ENTRIES = 10_000
# Seconds between looks at the clock. On Windows, Ctrl-C too is noticed only then.
POLL = 0.05
# Seconds for which work that was told to stop is awaited.
GRACE = 0.5


def watched(work: Callable[[Event], Result], job: Job, is_brief: bool = False) -> Result:
    """Give ``work(stop)``, computed on a new thread while this one watches the clock.

    When time runs out or Ctrl-C is pressed, the event ``stop`` is set and the error is raised here.
    Work that cannot stop, such as a factorisation, is left to end by itself, so it must change
    nothing that it shares.
    """
    job.remaining()
    stop, outcome = Event(), Future[Result]()
    if is_brief:
        return work(stop)

    def run() -> None:
        try:
            outcome.set_result(work(stop))
        except BaseException as error:
            outcome.set_exception(error)

    # The copied context carries the caller's np.errstate. The thread is no daemon, as Python
    # would free SuperLU's memory under one at exit.
    thread = Thread(target=copy_context().run, args=[run], name="formulations-solver", daemon=False)
    try:
        thread.start()
        while not wait([outcome], POLL).done:
            job.remaining()
    finally:
        stop.set()
        if thread.is_alive():
            thread.join(GRACE)
    return outcome.result()


class Turns:
    """Lets one solver run at a time, among those that catch Ctrl-C themselves.

    Each replaces the process's handler and then puts back the one that it found. If two overlapped,
    that could be the other's, and Ctrl-C would never reach Python again.
    """

    def __init__(self) -> None:
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._lock = Lock()

    @contextmanager
    def taken(self, job: Job) -> Iterator[None]:
        lock = self._lock
        while not lock.acquire(timeout=POLL):
            job.remaining()
        try:
            yield
        finally:
            lock.release()

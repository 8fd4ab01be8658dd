"""Run NumPy work on every core, and leave the process's thread settings as they were."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """Count the CPUs that this process may use, within its affinity and any CPU quota.

    ``OMP_NUM_THREADS`` lowers the count. joblib and Dask set it in their worker processes.

    Examples
    --------
    >>> cores() >= 1
    True
    """
    affinity = getattr(os, "sched_getaffinity", None)
    usable = _usable_cpus(len(affinity(0)) if affinity else None)
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(usable, int(requested) or usable) if requested.isdecimal() else usable


@cache
def _usable_cpus(affinity: int | None) -> int:
    """Ask joblib, which reads the quota from files. Only a change of affinity repeats that."""
    return joblib.cpu_count()


class _Blas(NamedTuple):
    """A BLAS library's thread limit, and whether all threads are known to share it."""

    get: Callable[[], int | None]
    set: Callable[[int], object]
    is_shared: bool


@lru_cache(maxsize=1)
def _blas_libraries(imported_modules: int) -> list[_Blas]:
    """Find the loaded BLAS libraries. That takes milliseconds, so only an import repeats it.

    From threadpoolctl 3.8, OpenBLAS's ``set_num_threads`` belongs to the first thread that calls
    it, and does nothing on any other. Through it we could neither lift our limit from another
    thread, nor let the user's threads set theirs. So the method behind it is called.
    """
    return [
        _Blas(
            library.get_num_threads,
            getattr(library, "_real_set_num_threads", library.set_num_threads),
            library.internal_api == "openblas" and library.threading_layer != "openmp",
        )
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
    ]


def blas_threads() -> int | None:
    """The fewest threads that a loaded BLAS library may use at present, if any is known."""
    return min((blas.get() or 1 for blas in _blas_libraries(len(sys.modules))), default=None)


class _BlasLimit:
    """A limit of one BLAS thread, with a record of the counts that it lowered.

    A shared count is restored by the last holder to leave. Any other may belong to one thread, as
    MKL's does, and is restored by the holder that lowered it.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: dict[object, dict[_Blas, int]] = {}
        self.shared: dict[_Blas, int] = {}

    def acquire(self, holder: object) -> None:
        with self.lock:
            own = self.holders[holder] = {}
            for blas in _blas_libraries(len(sys.modules)):
                # A count of 1 may be someone else's passing limit, so it is never put back.
                if (threads := blas.get() or 1) > 1:
                    (self.shared if blas.is_shared else own)[blas] = threads
                    blas.set(1)

    def release(self, holder: object) -> None:
        with self.lock:
            lowered = self.holders.pop(holder, {})
            if not self.holders:
                lowered, self.shared = lowered | self.shared, {}
            for blas, threads in lowered.items():
                if blas.get() == 1:  # Otherwise someone has set another count since.
                    blas.set(threads)

    def release_all(self) -> None:
        """Start afresh in a forked child, where the threads that held the limit do not exist."""
        self.lock = threading.Lock()
        self.holders.clear()
        self.release(None)


_blas_limit = _BlasLimit()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Uses may nest, and may overlap in several threads.

    Examples
    --------
    >>> import numpy as np
    >>> with single_threaded_blas():
    ...     float(np.ones(3) @ np.ones(3))
    3.0
    """
    holder = object()
    try:
        _blas_limit.acquire(holder)
        yield
    finally:
        _blas_limit.release(holder)


@cache
def _pool() -> ThreadPoolExecutor:
    """Give the shared helper threads, which start on demand and sleep between calls."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="formulations")


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Compute ``[function(item) for item in items]`` on all cores, with BLAS single-threaded.

    The calling thread works too, so one item or one core needs no other thread, and calls may
    nest. After an error or Ctrl-C the items in progress finish and no other starts.

    Examples
    --------
    >>> thread_map(abs, [-1, 2, -3])
    [1, 2, 3]
    """
    waiting = deque(enumerate(items))
    results: list[Any] = [None] * len(waiting)

    def work() -> None:
        try:
            while True:
                try:
                    position, item = waiting.popleft()
                except IndexError:
                    return
                results[position] = function(item)
        finally:
            waiting.clear()

    def assist() -> None:
        with single_threaded_blas():  # Some libraries keep a limit for each thread.
            work()

    helpers = []
    with single_threaded_blas():
        try:
            for _ in range(min(cores(), len(results)) - 1):
                # The copied context carries the caller's np.errstate.
                helpers.append(_pool().submit(copy_context().run, assist))
            work()
        finally:
            waiting.clear()
            errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in errors:
        if error is not None:
            raise error
    return results


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_usable_cpus.cache_clear)
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_blas_limit.release_all)

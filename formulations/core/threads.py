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
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """Count the CPUs that this process may use.

    ``OMP_NUM_THREADS`` lowers the count. joblib and Dask set it in their worker processes.

    Examples
    --------
    >>> cores() >= 1
    True
    """
    affinity = getattr(os, "sched_getaffinity", None)
    usable = len(affinity(0)) if affinity else os.cpu_count() or 1
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(usable, int(requested) or usable) if requested.isdecimal() else usable


@lru_cache(maxsize=1)
def _blas_libraries(imported_modules: int) -> list[Any]:
    """Find the loaded BLAS libraries. That takes milliseconds, so only an import repeats it."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """A process-wide limit of one BLAS thread, which the last of its holders lifts."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[object] = set()
        self.original: dict[str, tuple[Any, int]] = {}

    def acquire(self, holder: object) -> None:
        with self.lock:
            self.holders.add(holder)
            for library in _blas_libraries(len(sys.modules)):
                if library.filepath not in self.original:
                    self.original[library.filepath] = library, library.num_threads
                    library.set_num_threads(1)

    def release(self, holder: object) -> None:
        with self.lock:
            self.holders.discard(holder)
            while self.original and not self.holders:
                _, (library, threads) = self.original.popitem()
                library.set_num_threads(threads)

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

    helpers = []
    with single_threaded_blas():
        try:
            for _ in range(min(cores(), len(results)) - 1):
                # The copied context carries the caller's np.errstate.
                helpers.append(_pool().submit(copy_context().run, work))
            work()
        finally:
            waiting.clear()
            errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in errors:
        if error is not None:
            raise error
    return results


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_blas_limit.release_all)

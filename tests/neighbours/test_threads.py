import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from classicml import KNNRegressor
from formulations.core import threads
from formulations.core.threads import cores, single_threaded_blas, thread_map


def blas_threads():
    """The limits of the BLAS libraries that have one pool of threads for the whole process."""
    pools = threadpool_info()
    return {pool["num_threads"] for pool in pools if pool.get("threading_layer") == "pthreads"}


def test_the_last_of_overlapping_holders_restores_the_limit():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first, second = single_threaded_blas(), single_threaded_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


@pytest.fixture
def two_blas_threads():
    """Two threads for BLAS, set by a thread that then ends and so keeps no hold on the limits."""
    with ThreadPoolExecutor(1) as pool:
        limits = pool.submit(threadpool_limits, 2, "blas").result()
    if not blas_threads():
        pytest.skip("needs a BLAS whose limit all threads share")
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limits.restore_original_limits).result()


@pytest.mark.parametrize("first_out", [0, 1])
@pytest.mark.parametrize("first_in", [0, 1])
def test_two_threads_may_enter_and_leave_in_any_order(first_in, first_out, two_blas_threads):
    with ThreadPoolExecutor(1) as pool:
        run = [lambda step, *given: step(*given), lambda *call: pool.submit(*call).result()]
        limits = single_threaded_blas(), single_threaded_blas()
        for who in first_in, 1 - first_in:
            run[who](limits[who].__enter__)
            assert blas_threads() == {1}
        for who, left in (first_out, 1), (1 - first_out, 2):
            run[who](limits[who].__exit__, None, None, None)
            assert blas_threads() == {left}


def test_another_thread_can_set_limits_afterwards(two_blas_threads):
    def limited():
        with threadpool_limits(1, "blas"):
            return blas_threads()

    thread_map(abs, [1])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {1}


@pytest.mark.parametrize("theirs", [1, 3])
def test_a_limit_that_the_user_lifts_meanwhile_stays_lifted(theirs, two_blas_threads):
    with ThreadPoolExecutor(1) as pool:
        limits = pool.submit(threadpool_limits, theirs, "blas").result()
        with single_threaded_blas():
            assert blas_threads() == {1}
            pool.submit(limits.restore_original_limits).result()
    assert blas_threads() == {2}


def test_a_library_with_a_limit_for_each_thread_is_held_and_restored_on_each(monkeypatch):
    counts, together = {}, threading.Barrier(2, timeout=60)
    like_mkl = threads._Blas(
        lambda: counts.get(threading.get_ident(), 4),
        lambda count: counts.update({threading.get_ident(): count}),
        is_shared=False,
    )
    monkeypatch.setattr(threads, "_blas_libraries", lambda _: [like_mkl])
    monkeypatch.setattr(threads, "cores", lambda: 2)
    monkeypatch.setattr(threads, "_pool", lambda pool=ThreadPoolExecutor(1): pool)  # noqa: B008
    assert thread_map(lambda _: (together.wait(), like_mkl.get())[1], "ab") == [1, 1]
    assert list(counts.values()) == [4, 4]


@pytest.mark.parametrize(("quota", "requested", "count"), [(3, "", 3), (3, "2", 2), (3, "8", 3)])
def test_cores_keep_within_the_quota(quota, requested, count, monkeypatch, request):
    monkeypatch.setattr(joblib, "cpu_count", lambda: quota)
    monkeypatch.setenv("OMP_NUM_THREADS", requested)
    threads._usable_cpus.cache_clear()
    request.addfinalizer(threads._usable_cpus.cache_clear)
    assert cores() == count


def test_calls_nest_and_keep_their_order():
    assert thread_map(lambda n: sum(thread_map(abs, range(n))), range(5)) == [0, 0, 1, 3, 6]


def test_an_interrupt_reaches_the_caller_and_drops_the_remaining_items():
    started = []

    def interrupt(item):
        started.append(item)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        thread_map(interrupt, range(10_000))
    assert len(started) <= cores()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_map():
    thread_map(abs, range(9))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(thread_map, (abs, [-1, -2])).get(timeout=60) == [1, 2]


def test_predictions_in_threads_equal_serial_ones_and_leave_no_trace():
    X = np.random.default_rng(0).normal(size=(1200, 12))
    before = blas_threads(), np.geterr()
    model = KNNRegressor().fit(X, X[:, 0])
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(model.predict, np.split(X, 4)))
    np.testing.assert_array_equal(np.concatenate(parts), model.predict(X))
    assert (blas_threads(), np.geterr()) == before

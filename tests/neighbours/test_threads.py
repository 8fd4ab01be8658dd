import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from classicml import KNNRegressor
from formulations.core.threads import cores, single_threaded_blas, thread_map


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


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

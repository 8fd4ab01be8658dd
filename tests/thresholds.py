"""A way to send even tiny programs down the fast paths."""

from contextlib import contextmanager
from unittest import mock

from formulations.solving import plan
from formulations.solving.linear import merging


@contextmanager
def small_thresholds():
    rows = {"MIN_ROWS": 0, "MIN_ROWS_PER_COLUMN": 0, "NEAR_PER_COLUMN": 0, "NEAR_EXTRA": 2}
    with mock.patch.multiple(merging, **rows), mock.patch.object(plan, "SMALL_DUAL", 0):
        yield

"""Time several tools on the same data, each in a process of its own, and compare their answers.

A suite is a module with ``cases(full: bool, folder: Path | None) -> Iterable[Case]``, where the
folder holds the real data sets. The processes are forked, so the harness needs Linux or macOS, and
a contender may be any closure.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from joblib.externals.loky import get_reusable_executor

# A run is repeated, and its best time kept, until either limit is reached.
MOST_RUNS = 7
ENOUGH_SECONDS = 1.0

RSS_UNITS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024
COLUMNS = ("Case", "Tool", "Time (s)", "Time ÷ ours", "Peak memory (MB)", "Answer")


@dataclass(frozen=True)
class Contender:
    """One tool's way to do a case.

    ``finish(data, run(prepare(data)))`` gives an answer that pickles, and only ``run`` is timed.
    The module ``requires`` is imported beforehand; without it the contender is skipped.
    """

    name: str
    run: Callable[[Any], Any]
    requires: str | None = None
    prepare: Callable[[Any], Any] = lambda data: data
    finish: Callable[[Any, Any], Any] = lambda data, result: result


@dataclass(frozen=True)
class Case:
    """One job for several contenders, of which ours is the first.

    ``judge(data, answer, ours)`` describes an answer, such as by its objective value or its
    agreement with ours. It is called for our answer too. A run is stopped at ``time_limit``.
    """

    name: str
    make_data: Callable[[np.random.Generator], Any]
    contenders: Sequence[Contender]
    judge: Callable[[Any, Any, Any], str]
    time_limit: float = 60.0


@dataclass(frozen=True)
class Measurement:
    """The best time, the first run's peak memory beyond the data, and the answer or failure."""

    seconds: float = np.nan
    megabytes: float = np.nan
    answer: Any = None
    failure: str | None = None


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / RSS_UNITS_PER_MB


def _run_in_child(contender: Contender, data: Any, parent: Connection) -> None:
    """Send ``None`` when ready, and then a measurement for each run."""
    try:
        if contender.requires:
            import_module(contender.requires)
        prepared = contender.prepare(data)
        parent.send(None)
        baseline = _peak_megabytes()
        spent = 0.0
        for _ in range(MOST_RUNS):
            start = time.perf_counter()
            answer = contender.run(prepared)
            seconds = time.perf_counter() - start
            megabytes = _peak_megabytes() - baseline
            parent.send(
                Measurement(seconds, megabytes, None if spent else contender.finish(data, answer))
            )
            spent += seconds
            if spent > ENOUGH_SECONDS:
                break
    except Exception as error:
        parent.send(Measurement(failure=f"raised {type(error).__name__}"))
    get_reusable_executor(reuse=True).shutdown()  # joblib's idle workers would keep it alive.


def measure(contender: Contender, data: Any, time_limit: float) -> Measurement:
    """Run a contender in a fresh process, which shares no caches or thread pools with another."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run_in_child, args=(contender, data, sender))
    child.start()
    sender.close()
    runs: list[Measurement] = []
    try:
        if failed_to_start := receiver.recv():
            return failed_to_start
        while receiver.poll(time_limit):
            runs.append(receiver.recv())
        if not runs:
            return Measurement(time_limit, failure="stopped at the time limit")
    except EOFError:
        if not runs:
            return Measurement(failure="crashed")
    finally:
        child.kill()
        child.join()
    if runs[-1].failure:
        return runs[-1]
    return Measurement(min(run.seconds for run in runs), runs[0].megabytes, runs[0].answer)


def _rows(case: Case, seed: int) -> Iterator[Sequence[str]]:
    data = case.make_data(np.random.default_rng(seed))
    ours = None
    for contender in case.contenders:
        if contender.requires and not find_spec(contender.requires.partition(".")[0]):
            continue
        result = measure(contender, data, case.time_limit)
        title = "" if ours else case.name
        ours = ours or result
        unjudged = "not compared" if ours.failure else None
        at_least = "> " if result.failure else ""
        figures = [
            (result.seconds, f"{at_least}{result.seconds:.3g}"),
            (result.seconds / ours.seconds, f"{at_least}{result.seconds / ours.seconds:.2f}"),
            (result.megabytes, f"{result.megabytes:.0f}"),
        ]
        yield (
            title,
            contender.name,
            *("" if np.isnan(value) else text for value, text in figures),
            result.failure or unjudged or case.judge(data, result.answer, ours.answer),
        )


def report(cases: Iterable[Case], seed: int) -> None:
    """Print a Markdown table, a row at a time."""
    print("|", " | ".join(COLUMNS), "|\n|---|---|--:|--:|--:|---|", flush=True)
    for case in cases:
        for row in _rows(case, seed):
            print("|", " | ".join(row), "|", flush=True)

"""Run one function in a child process, which can be killed at any moment and can die alone.

The child is a new interpreter, started by `subprocess`. `multiprocessing` and joblib would not do:
neither starts a child from a daemonic worker, and both leave a helper process running until exit.
Nothing is forked and the user's ``__main__`` is not imported.

Pickles go to the child on its standard input, and come back on its standard error. Its standard
output is the parent's, for a solver that was asked to print.
"""

import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import PIPE, Popen
from threading import Thread
from typing import IO, Any, TypeVar

from threadpoolctl import threadpool_limits

from formulations.core.limits import Job, Step
from formulations.core.threads import blas_threads
from formulations.errors import FormulationError
from formulations.solving.conic.watchdog import GRACE, watched

Result = TypeVar("Result")

# The child's program. Its arguments are the places from which to import.
PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
# The line by which the child says that it can do the work. Whatever precedes it is noise.
READY = b"formulations: ready\n"
# Seconds past the time limit in which the child may still hand in the best point that it has.
OVERTIME = 2 * GRACE


@dataclass(frozen=True)
class _Outcome:
    """The child's last message. Any before it is a line for the progress bar."""

    value: Any
    error: BaseException | None
    trace: list[Step]


def in_child(work: Callable[..., Result], *arguments: object, job: Job) -> Result:
    """Give ``work(*arguments, job)``, computed by a process that is gone when this returns.

    ``work`` must be importable. Ctrl-C and the time limit kill the child, and its death from any
    other cause is a MemoryError. If no child can be started, the work is done in this process.
    """
    job.remaining()
    outcome = None
    if (request := _request(work, job)) and (child := _started()):
        try:
            patient = replace(job, started=job.started + OVERTIME)
            outcome = watched(lambda stop: _exchange(child, request, arguments, job), patient)
        finally:
            child.kill()
            child.wait()
    if outcome is None:
        return work(*arguments, job)
    job.trace.extend(outcome.trace)
    if outcome.error is not None:
        raise outcome.error
    return outcome.value


def _request(work: Callable[..., object], job: Job) -> bytes | None:
    """What the child needs to get ready, unless a solver's setting cannot be pickled."""
    try:
        return pickle.dumps((work, replace(job, bar=None, memory={}, trace=[]), blas_threads()))
    except (pickle.PicklingError, TypeError, AttributeError):
        return None


def _started() -> Popen[bytes] | None:
    """A new child, unless Python is embedded in another program or the system refuses one."""
    if getattr(sys, "frozen", False) or "python" not in Path(sys.executable or "").name.lower():
        return None
    # The empty path is the working directory, which may have changed since the import.
    paths = [path for path in sys.path if path and isinstance(path, str)]
    if (home := str(Path(__file__).parents[__name__.count(".")])) not in paths:
        paths.insert(0, home)
    try:
        return Popen([sys.executable, "-c", PROGRAM, *paths], stdin=PIPE, stderr=PIPE)
    except OSError:
        return None


def _exchange(
    child: Popen[bytes], request: bytes, arguments: tuple[object, ...], job: Job
) -> _Outcome | None:
    """The parent's side of the exchange. It gives None if the child never got ready."""
    assert child.stdin and child.stderr
    is_ready = False
    try:
        child.stdin.write(request)
        child.stdin.flush()
        if not (is_ready := any(line.endswith(READY) for line in child.stderr)):
            return None
        _send(arguments, child.stdin)
        while not isinstance(message := pickle.load(child.stderr), _Outcome):
            job.show(message)
        return message
    except (OSError, EOFError, pickle.UnpicklingError):
        if not is_ready:
            return None
        # Compiled code that is refused memory may abort, crash or exit, and the system may kill it.
        raise MemoryError(f"the solver's process ended with code {child.wait()}") from None
    finally:
        child.stderr.close()
        with suppress(OSError):
            child.stdin.close()


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, protocol=5)  # This protocol writes arrays without copying them.
    pipe.flush()


@dataclass(frozen=True)
class _ParentBar:
    """Stands in the child for the parent's progress bar."""

    pipe: IO[bytes]

    def set_postfix_str(self, status: str, refresh: bool) -> None:
        _send(status, self.pipe)

    def update(self) -> None:
        """The parent counts a step for each status."""


def serve() -> None:
    """The child's side of the exchange."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C too, and acts on it.
    pipe = os.fdopen(os.dup(2), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    work, job, threads = pickle.load(sys.stdin.buffer)
    threadpool_limits(threads, user_api="blas")
    pipe.write(READY)
    pipe.flush()
    value, error = None, None
    try:
        arguments = pickle.load(sys.stdin.buffer)
        Thread(target=_end_with_parent, daemon=True).start()
        value = work(*arguments, replace(job, bar=_ParentBar(pipe)))
    except BaseException as raised:
        error = raised
        if not isinstance(error, FormulationError):
            frames = traceback.format_tb(error.__traceback__)
            error.add_note("In the solver's process:\n" + "".join(frames))
    print(end="", flush=True)
    _send(_Outcome(value, error, job.trace), pipe)


def _end_with_parent() -> None:
    """Wait for standard input to close, as it does even if the parent is killed."""
    os.read(0, 1)
    os._exit(0)

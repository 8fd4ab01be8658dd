"""The bounds on a solve: its size, its time, and the report of its progress."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from traceback import clear_frames
from typing import Any

from tqdm import tqdm

from formulations.errors import NotCertified, TooLarge

# The most matrix entries that are handed to a solver at once.
MAX_ENTRIES = 25_000_000
# The most resident memory that an entry was measured to take, through Clarabel and the polish.
BYTES_PER_ENTRY = 300
# Where Linux states a container's cap on memory, in versions 2 and 1 of its control groups.
CONTAINER_CAPS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)
# What helps a program that is too large.
SMALLER = (
    "Use fewer rows, or a program with a fast path. With presolve=True, those have either ½‖w‖² "
    "and a piecewise linear or quadratic loss of one f, such as a hinge, a tube or squares; or a "
    "linear f, the hinge loss and a few other rows."
)
# Seconds that a solve may take if the user sets no limit.
DEFAULT_TIME_LIMIT = 600.0


class OutOfTime(NotCertified):
    """The time limit passed, so no other method is tried."""


class Abandoned(NotCertified):
    """Other methods would fail too, so the cause is sought at once."""


class OutOfMemory(TooLarge, MemoryError):
    """The process was refused memory that the solve needs."""


@contextmanager
def reporting_memory() -> Iterator[None]:
    """Turn a failed allocation into an error that says what helps."""
    try:
        yield
    except MemoryError as error:
        clear_frames(error.__traceback__)  # They hold the arrays that filled the memory.
        cause = f" ({error})" if str(error) else ""
        raise OutOfMemory(
            f"The solve ran out of memory{cause}. A program that a solver is given whole takes up "
            f"to {BYTES_PER_ENTRY} bytes for each entry of X, or of the kernel matrix. {SMALLER}"
        ) from None


def memory_cap() -> float:
    """The bytes to which ``ulimit`` or a container holds this process, or infinity."""
    caps = [float("inf")]
    if sys.platform != "win32":
        import resource

        limits = (resource.getrlimit(of)[0] for of in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
        caps += [limit for limit in limits if limit != resource.RLIM_INFINITY]
    for file in CONTAINER_CAPS:
        with suppress(OSError, ValueError):  # Without a cap, the file is absent or says "max".
            caps.append(int(file.read_text()))
    return min(caps)


def require_room(entries: int, what: str) -> None:
    """Refuse, before building it, a matrix that is too large to give to a solver."""
    if entries > MAX_ENTRIES:
        raise TooLarge(
            f"{what} has {entries:,} entries, which would take up to "
            f"{entries * BYTES_PER_ENTRY / 1e9:,.0f} GB in a solver; the limit is {MAX_ENTRIES:,}. "
            + SMALLER
        )


@dataclass
class Step:
    """One line of a trace: a method or solver that ran, and the size of what it was given."""

    method: str
    observations: int
    variables: int
    constraints: int
    status: str = "finished"
    error: float = float("nan")
    seconds: float = 0.0


@dataclass(frozen=True)
class Job:
    """The settings of one solve, which every method passes on.

    In ``memory``, methods leave what will help with the same program at another budget or cost.
    ``observations`` is how many rows of data the problem in hand holds, and ``as_dual`` says that
    the solver is to be given that problem's dual.
    """

    solver: str | None = None
    presolve: bool = True
    time_limit: float = DEFAULT_TIME_LIMIT
    options: dict[str, Any] = field(default_factory=dict)
    bar: tqdm | None = None
    memory: dict[str, Any] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)
    trace: list[Step] = field(default_factory=list)
    observations: int = 0
    as_dual: bool = False

    @property
    def running(self) -> str:
        """The solver that is given continuous programs."""
        return self.solver or "CLARABEL"

    @property
    def wants_solver(self) -> bool:
        """Whether the user named a solver or its settings, so that no other method may finish."""
        return bool(self.solver or self.options)

    def by_default(self) -> "Job":
        """The same clock with the default solver, for work that only assists."""
        return replace(self, solver=None, options={}, as_dual=False)

    def remaining(self) -> float:
        """The seconds left. Raises if there are none."""
        left = self.started + self.time_limit - time.monotonic()
        if left <= 0:
            raise OutOfTime(
                f"No certified answer within the time limit of {self.time_limit:g} s. Raise "
                "time_limit, standardise the columns, or use a lower cost or fewer rows."
            )
        return left

    def step(self, status: str) -> None:
        """Mark one step of a long method: check the clock and show progress."""
        self.remaining()
        self.show(status)

    def show(self, status: str) -> None:
        """Advance the progress bar, if there is one."""
        if self.bar is not None:
            self.bar.set_postfix_str(status, refresh=False)
            self.bar.update()

    @contextmanager
    def traced(self, method: str, variables: int, constraints: int) -> Iterator[Step]:
        """Enter a run in the trace, with its time and any error that ends it."""
        step, started = Step(method, self.observations, variables, constraints), time.monotonic()
        self.trace.append(step)
        try:
            yield step
        except NotCertified as failure:
            step.status = str(failure)
            raise
        finally:
            step.seconds = time.monotonic() - started

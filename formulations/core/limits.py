"""The bounds on a solve: its size, its time, and the report of its progress."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from tqdm import tqdm

from formulations.errors import NotCertified, TooLarge

# The most matrix entries that are handed to a solver at once, and the memory that each takes.
MAX_ENTRIES = 25_000_000
BYTES_PER_ENTRY = 200
# Seconds that a solve may take if the user sets no limit.
DEFAULT_TIME_LIMIT = 600.0


class OutOfTime(NotCertified):
    """The time limit passed, so no other method is tried."""


class Abandoned(NotCertified):
    """Other methods would fail too, so the cause is sought at once."""


def require_room(entries: int, what: str) -> None:
    """Refuse, before building it, a matrix that is too large to give to a solver."""
    if entries > MAX_ENTRIES:
        raise TooLarge(
            f"{what} has {entries:,} entries, which would take about "
            f"{entries * BYTES_PER_ENTRY / 1e9:,.0f} GB in a solver; the limit is {MAX_ENTRIES:,}. "
            "Use fewer rows, or a program with a fast path: with presolve=True, one with the hinge "
            "loss and no other rows, or a linear one that also has a few rows on the whole."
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

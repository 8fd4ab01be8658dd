"""The bounds on a solve: its size, its time, and the report of its progress."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

from formulations.errors import NotCertified, TooLarge

# The most matrix entries that are handed to a solver at once, and the memory that each takes.
MAX_ENTRIES = 25_000_000
BYTES_PER_ENTRY = 200
# Seconds that a solve may take if the user sets no limit.
DEFAULT_TIME_LIMIT = 600.0


class OutOfTime(NotCertified):
    """The time limit passed, so no other method is tried."""


class Hopeless(NotCertified):
    """Other methods would fail too, so the cause is sought at once."""


def require_room(entries: int, what: str) -> None:
    """Refuse, before building it, a matrix that is too large to give to a solver."""
    if entries > MAX_ENTRIES:
        raise TooLarge(
            f"{what} has {entries:,} entries, which would take about "
            f"{entries * BYTES_PER_ENTRY / 1e9:,.0f} GB in a solver; the limit is {MAX_ENTRIES:,}. "
            "Use fewer rows, or a program with a fast path: with presolve=True, an unedited one, "
            "or a linear one whose edits touch only the coefficients and the total slack."
        )


@dataclass(frozen=True)
class Job:
    """The settings of one solve, which every method passes on.

    In ``memory``, methods leave what will help with the same program at another budget or cost.
    """

    solver: str | None = None
    presolve: bool = True
    time_limit: float = DEFAULT_TIME_LIMIT
    options: dict[str, Any] = field(default_factory=dict)
    bar: Any = None
    memory: dict[str, Any] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)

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
        return replace(self, solver=None, options={})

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

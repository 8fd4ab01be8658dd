"""Which program each contest of a fit gets, as plain data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from formulations.core.inputs import Kernel

if TYPE_CHECKING:
    from formulations.program import Program

Edit: TypeAlias = Callable[["Program"], "Program"]
Edits: TypeAlias = Mapping[str, Edit | None] | None


@dataclass(frozen=True)
class Recipe:
    """A builder of `formulations` with its arguments, the edits, and the settings of the solve.

    Attributes
    ----------
    builder : str
        The builder's name, such as "svm".
    constants : dict
        Its cost, budget, nu or tube.
    kernel : callable or None
        None for a builder that is to use the columns themselves.
    chosen : tuple of str
        The constants that the user set, which the edits must therefore not leave unused.
    edits : dict
        Those that are switched on.
    time_limit : float or None
        Seconds for all the contests together.
    """

    builder: str
    constants: Mapping[str, float] = field(default_factory=dict)
    kernel: Kernel | None = None
    chosen: tuple[str, ...] = ()
    edits: Mapping[str, Edit] = field(default_factory=dict)
    solver: str | None = None
    presolve: bool = True
    time_limit: float | None = None
    progress: bool = False
    n_jobs: int | None = None

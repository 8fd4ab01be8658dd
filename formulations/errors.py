"""One exception for each reason to refuse an answer."""

from collections.abc import Sequence


class FormulationError(Exception):
    """A program has no answer that can be vouched for. The message gives cause and remedy."""


class Infeasible(FormulationError):
    """No classifier satisfies all the rows.

    Attributes
    ----------
    rows : list
        The names of the rows in conflict.
    least_budget : float or None
        The least budget that would remove the conflict, if there is one.
    """

    def __init__(
        self, message: str, rows: Sequence[str | int] = (), least_budget: float | None = None
    ) -> None:
        super().__init__(message)
        self.rows = list(rows)
        self.least_budget = least_budget


class BudgetTooSmall(Infeasible):
    """Every classifier needs more total slack than the budget allows."""


class NotSeparable(BudgetTooSmall):
    """No hard margin exists. ``rows`` holds positions of observations whose convex hulls meet."""


class Unbounded(FormulationError):
    """The objective can be improved without end.

    Attributes
    ----------
    variables : list
        The names of the variables that run away.
    """

    def __init__(self, message: str, variables: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.variables = list(variables)


class UnboundedMargin(Unbounded):
    """The rows allow a classifier that ignores the features, so the margin has no maximum."""


class NotConvex(FormulationError):
    """A row or a kernel has no convex equivalent."""


class UnsupportedSolver(FormulationError):
    """The solver is unknown, is not installed, or cannot take this kind of program."""


class NotCertified(FormulationError):
    """No point was found that passes the certificate."""


class TooLarge(FormulationError):
    """The program takes no fast path and is past the size that a solver is given whole."""


class NotApplicable(FormulationError, ValueError):
    """An edit, a verb or a quantity has no meaning for this program."""

"""The usable values of ν, for a problem that is paid for raising the level of its hinges."""

from dataclasses import dataclass, replace

import numpy as np

from formulations.core.limits import Job
from formulations.derive.forms import Forms
from formulations.derive.hinges import ALIKE, Hinges
from formulations.derive.standard import no_columns, sparse
from formulations.solving.conflicts import separating_space, solve_variant


@dataclass(frozen=True, eq=False)
class Shares:
    """Hinges with priced slack, whose common level is a variable that the objective rewards.

    That variable is ρ in a ν classifier and -b in a detector. Whatever the rows call it, ν is the
    reward for a unit of level, as a share of what a unit of slack in every hinge costs.

    Attributes
    ----------
    column : int
        The variable, each unit of which raises the level by ``push``.
    """

    forms: Forms
    hinges: Hinges
    column: int
    push: float

    @classmethod
    def of(cls, forms: Forms) -> "Shares | None":
        hinges, problem, data = forms.hinges, forms.problem, forms.data
        if hinges is None or data.target.kind == "number" or hinges.level.any():
            return None
        is_priced = hinges.is_soft.all() and hinges.price.any() and not hinges.is_squared
        if not is_priced or (hinges.sign != hinges.each(data.y)).any():
            return None
        for column, pushes in zip(hinges.shared, hinges.pushes.T, strict=True):
            is_even = np.ptp(pushes) <= ALIKE * abs(pushes[0])
            can_rise = np.isinf(problem.bounds[int(pushes[0] > 0)].value[column])
            is_rewarded = problem.c[column] * pushes[0] < 0 and column not in problem.P.row
            if is_even and can_rise and is_rewarded:
                found = cls(forms, hinges, int(column), float(pushes[0]))
                return found if found.most else None  # With one class, b is itself the level.
        return None

    @property
    def given(self) -> float:
        return float(-self.forms.problem.c[self.column] / self.push / self.hinges.price.sum())

    @property
    def most(self) -> float:
        """Beyond this, a constant f with a rising level earns more than its slack costs."""
        hinges = self.hinges
        if hinges.intercept is None or hinges.shared[hinges.intercept] == self.column:
            return 1.0
        smaller = min(hinges.price @ (hinges.sign == sign) for sign in (-1, 1))
        return float(2 * smaller / hinges.price.sum())

    @property
    def is_plain(self) -> bool:
        """Whether the only other rows are the signs of the slack and of the level."""
        problem, hinges = self.forms.problem, self.hinges
        others = problem.row_counts > 0
        others[hinges.row] = False
        for bounds in problem.bounds:
            others[bounds.row[bounds.value == 0]] = False
        intercept = problem.intercept[problem.intercept != self.column]
        is_held = any((bounds.row[intercept] >= 0).any() for bounds in problem.bounds)
        return not (others.any() or is_held or problem.c[intercept].any())

    @property
    def is_scale_free(self) -> bool:
        """Whether every row still holds when all the variables are multiplied by one number."""
        return not self.forms.problem.b.any()

    def least(self, job: Job) -> float:
        """The largest ν at which w = 0 is optimal, for a problem that `is_scale_free`.

        Near zero the squares do not count, so that is the least cost of a unit of level.
        """
        problem, A = self.forms.problem, self.forms.problem.A
        origin, c, kept = np.zeros(len(problem.c)), problem.c.copy(), A.col != self.column
        origin[self.column], c[self.column] = 1 / self.push, 0
        at_unit_level = replace(
            problem.minimising(c),
            A=sparse(A.data[kept], A.row[kept], A.col[kept], A.shape),
            b=-problem.times(origin),
            intercept=no_columns() if self.column in problem.intercept else problem.intercept,
        )
        space = separating_space(self.forms.with_problem(at_unit_level))
        x = solve_variant(self.forms, at_unit_level, space, job).values
        least = float(c @ x / self.hinges.price.sum())
        return least if least > ALIKE else 0.0

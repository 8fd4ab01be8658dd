"""What a fitted estimator holds: a `Fit` if it was fitted here, and a `Kept` if it was loaded."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from classicml.estimators.contests import Contest, Scheme, Training
from classicml.estimators.predictor import Predictor
from classicml.estimators.recipe import Recipe
from classicml.estimators.records import Figures, Record
from formulations.core.inputs import Array, Kernel
from formulations.errors import NotApplicable

if TYPE_CHECKING:
    from formulations.program import Program
    from formulations.solution import Solution

T = TypeVar("T")

# Two certified solves of one program agree on its optimal value within this relative gap.
SAME_OBJECTIVE = 1e-5


class Inapplicable(NotApplicable, AttributeError):
    """A fitted attribute that has no meaning for this model. ``hasattr`` says False."""


def given(quantities: list[T | str]) -> list[T]:
    """A quantity of each contest, unless one of them has a reason in its place."""
    for quantity in quantities:
        if isinstance(quantity, str):
            raise Inapplicable(quantity)
    return [quantity for quantity in quantities if not isinstance(quantity, str)]


@dataclass(frozen=True, eq=False)
class Kept:
    """What a file keeps of a `Fit`, under the same names. Each list has an entry for a contest."""

    predictor: Predictor
    scheme: Scheme
    kernel: Kernel | None
    names: list[Hashable]
    margins: list[float | str]
    figures: list[Figures]
    texts: list[str]


@dataclass(frozen=True, eq=False)
class Fit:
    """The training rows and the records. All else is derived on request, and is not pickled."""

    training: Training
    contests: list[Contest]
    recipe: Recipe
    records: list[Record]

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor.of(self.training, self.kernel, self.records)

    @property
    def scheme(self) -> Scheme:
        return self.training.scheme

    @property
    def kernel(self) -> Kernel | None:
        return self.recipe.kernel

    @property
    def names(self) -> list[Hashable]:
        return [contest.name for contest in self.contests]

    @property
    def margins(self) -> list[float | str]:
        return [record.margin for record in self.records]

    @property
    def figures(self) -> list[Figures]:
        return [record.figures for record in self.records]

    @cached_property
    def texts(self) -> list[str]:
        """Each contest's program as it prints. Nothing is solved for this."""
        pairs = zip(self.contests, self.records, strict=True)
        return [record.text or str(self.program(contest, record)) for contest, record in pairs]

    def program(self, contest: Contest, record: Record) -> "Program":
        """The program of a contest, which is built again if its record has no solution."""
        from classicml.estimators.programs import data_of, program_of  # It imports CVXPY.

        if record.solution is not None:
            return record.solution.program
        return program_of(data_of(self.training, contest, self.recipe), self.recipe)

    @cached_property
    def solutions(self) -> "Solutions":
        return Solutions(replace(self))  # A copy, since a cycle would delay freeing the rows.

    @property
    def support(self) -> Array:
        """The rows that are support vectors in any contest, in row order."""
        return np.unique(np.concatenate(given([record.support for record in self.records])))

    @property
    def multipliers(self) -> Array:
        """The multiplier of each row of `support` (across) for each output (down)."""
        support, lines = self.support, []
        values = given([record.multipliers for record in self.records])
        for record, multipliers in zip(self.records, values, strict=True):
            line = np.zeros((len(support), *multipliers.shape[1:]))
            line[np.searchsorted(support, record.support)] = multipliers
            lines.append(line.T)
        return np.vstack(lines)


class Solutions(Mapping[Hashable, "Solution[Program]"]):
    """The solution of each contest. One of several is solved again when it is first asked for."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self._solved = fit, dict[Hashable, "Solution[Program]"]()
        self._places = {name: place for place, name in enumerate(fit.names)}

    def __getitem__(self, name: Hashable) -> "Solution[Program]":
        place = self._places[name]
        contest, record = self._fit.contests[place], self._fit.records[place]
        if name not in self._solved:
            self._solved[name] = record.solution or self._again(contest, record)
        return self._solved[name]

    def _again(self, contest: Contest, record: Record) -> "Solution[Program]":
        recipe, program = self._fit.recipe, self._fit.program(contest, record)
        solution = program.solve(recipe.solver, recipe.presolve, recipe.time_limit)
        then, now = record.figures.objective, solution.objective
        if recipe.edits and not np.isclose(now, then, rtol=SAME_OBJECTIVE):
            raise NotApplicable(
                f"The edits no longer give the program that was fitted for {contest.name!r}: its "
                f"optimal value was {then:g} and is now {now:g}. Fit the model again."
            )
        return solution

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return f"<the solutions for {', '.join(map(repr, self))}>"

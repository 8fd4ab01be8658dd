"""Edits that name a class, in contests that may lack it.

An edit learns of a class from the program's target. A contest's target raises `AbsentClass` for a
class that takes no part under its own name, and that edit is then left out of the contest.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from classicml.estimators.recipe import Edit
from formulations.core.targets import Target
from formulations.edits import ClassBudgets, Require
from formulations.program import Program


class AbsentClass(ValueError):
    """The label is one of the estimator's classes, but not one of this contest's."""


@dataclass(frozen=True, eq=False)
class ContestTarget(Target):
    """Two sides, drawn from more classes.

    Attributes
    ----------
    every : list
        All the estimator's classes.
    own : int or None
        For one class against the rest, its position among those. The sides are then False and True.
    """

    every: list[Hashable]
    own: int | None

    def position_of(self, label: Hashable) -> int:
        # True equals 1, so a side is told from a class by its type.
        if self.own is not None and isinstance(label, bool | np.bool_):
            return int(label)
        if label not in self.every:
            raise ValueError(f"There is no class {label!r}; the classes are {self.every}.")
        if self.own is None and label in self.classes.tolist():
            return super().position_of(label)
        if self.every.index(label) == self.own:
            return 1
        raise AbsentClass(f"The class {label!r} is not a side of this program.")

    def lacks(self, label: Hashable) -> bool:
        """Whether the label is a class that is not one of the two sides."""
        try:
            self.position_of(label)
        except AbsentClass:
            return True
        return False


def applied(edit: Edit, program: Program) -> Program:
    """The program with as much of the edit as concerns its classes."""
    target = program.data.target
    if not isinstance(target, ContestTarget):
        return edit(program)
    if isinstance(edit, ClassBudgets):
        budgets = {k: budget for k, budget in edit.budgets.items() if not target.lacks(k)}
        return replace(edit, budgets=budgets)(program) if budgets else program
    if isinstance(edit, Require):
        return _required(edit, program, target)
    try:
        return edit(program)
    except AbsentClass:
        return program


def _required(edit: Require, program: Program, target: ContestTarget) -> Program:
    """Each point must win all its pairs, or else be among the rest for every other class."""
    labels = np.atleast_1d(edit.labels)
    is_held = np.array([not target.lacks(label) for label in labels.tolist()], bool)
    if target.own is not None:
        sides = [
            bool(held and target.position_of(label))
            for label, held in zip(labels.tolist(), is_held, strict=True)
        ]
        return replace(edit, labels=sides)(program)
    if not is_held.any():
        return program
    points = program.data.read_query(edit.points)
    if points.shape[0] != len(labels):
        raise ValueError(
            f"Lengths differ: there are {points.shape[0]} points and {len(labels)} labels."
        )
    return replace(edit, points=points[is_held], labels=labels[is_held])(program)

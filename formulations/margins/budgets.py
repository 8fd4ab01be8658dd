"""The two ends of the usable budgets, for a problem that is a sum of hinges."""

from dataclasses import replace

import numpy as np

from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.derive.forms import Forms
from formulations.derive.hinges import multiple_of
from formulations.derive.separable import Separable
from formulations.derive.standard import Standard, sparse
from formulations.kernels.spaces import Columns
from formulations.margins.hulls import meeting_hulls
from formulations.solving.conflicts import solve_variant


class Budgets:
    """The total slack of a problem, counted with the sample weights where its budget is so."""

    def __init__(self, forms: Forms, separable: Separable) -> None:
        self.forms, self.separable, self.hinges = forms, separable, separable.hinges
        self._scale = multiple_of(separable.weights, self.hinges.each(forms.data.weights)) or 1.0

    @classmethod
    def of(cls, forms: Forms) -> "Budgets | None":
        """None unless the hinges stand at one level, and are all hard or have a budget."""
        separable = forms.separable
        if separable is None or not separable.level or not min(separable.sides):
            return None
        has_budget = separable.budgets or not separable.hinges.is_soft.any()
        return cls(forms, separable) if has_budget else None

    @property
    def given(self) -> float:
        return self.separable.budget / self._scale

    @property
    def most(self) -> float:
        """The budget that pays for always predicting the larger class."""
        return self.separable.flat_slack / self._scale

    def overlap(self, space: Columns, job: Job) -> Array | None:
        """Observations that show that the classes are not separable, if they are not."""
        live = self.separable.weights > 0
        return meeting_hulls(space, self.hinges.observation[live], self.hinges.sign[live], job)

    def least(self, space: Columns, job: Job) -> float:
        """The least total slack that the rows other than the budget allow."""
        hinges, weights = self.hinges, self.separable.weights / self._scale
        kept = np.ones(len(hinges.problem.b), bool)
        kept[list(self.separable.budgets)] = False
        if hinges.is_soft.any():
            c = np.bincount(hinges.slack, weights / hinges.stretch, len(hinges.problem.c))
            problem = hinges.problem.only(kept).minimising(c)
        else:
            problem = self._softened(weights)
        x = solve_variant(self.forms, problem, space, job).values
        return max(float(problem.c @ x - problem.c[: len(hinges.rest)] @ hinges.rest), 0.0)

    def _softened(self, weights: Array) -> Standard:
        """The problem of least total slack, for hard hinges, which get slack for the purpose."""
        hinges, problem, count = self.hinges, self.hinges.problem, len(weights)
        A, cones, slack = problem.A, problem.cones, len(problem.c) + np.arange(count)
        width = len(problem.c) + count
        entries = np.r_[A.data, -hinges.scale], np.r_[A.row, hinges.row], np.r_[A.col, slack]
        soft = replace(problem, A=sparse(*entries, (len(problem.b), width)), c=np.zeros(width))
        signs = sparse(-np.ones(count), np.arange(count), slack, (count, width))
        wider = replace(cones, nonneg=cones.nonneg + count)
        soft = soft.inserting(cones.zero, signs, np.zeros(count), wider)
        return soft.minimising(np.r_[np.zeros(len(problem.c)), weights])

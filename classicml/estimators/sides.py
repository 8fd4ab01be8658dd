"""Where the training rows lie in each contest of two sides. Nothing is solved again for this."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from classicml.estimators.contests import Contest
from classicml.estimators.fitted import Fit, given
from classicml.estimators.predictor import Predictor
from classicml.estimators.records import Record
from formulations.core.inputs import Array

# A value of y·f this close to 1 is on the margin, but for a solver's error.
ON_MARGIN = 1e-7


@dataclass(frozen=True, eq=False)
class Sides:
    """One contest of a fit: the positions of its ``rows``, their signs y, and f at each."""

    fit: Fit
    contest: Contest
    record: Record
    rows: Array
    y: Array
    f: Array

    @property
    def errors(self) -> int:
        is_wrong = (self.f > 0) != (self.y > 0)
        return int(np.count_nonzero(is_wrong & (self.fit.training.weights[self.rows] > 0)))

    @property
    def has_unit_margin(self) -> bool:
        """Whether slack is known to begin at y·f = 1. An edit can move that edge, or remove it."""
        if not self.fit.recipe.edits:
            return True
        if isinstance(self.record.margin, str) or isinstance(self.record.support, str):
            return False
        reached = (self.y * self.f)[np.isin(self.rows, self.record.support)]
        return bool(abs(reached.max(initial=0) - 1) <= ON_MARGIN)

    @property
    def budget(self) -> float:
        """The total slack of an unedited program."""
        shortfall = 1 - self.y * self.f
        return float(self.fit.training.weights[self.rows] @ (shortfall * (shortfall > ON_MARGIN)))

    @property
    def cost(self) -> float:
        """The cost that gives an unedited program's classifier; for a hard margin, the least."""
        constants, weights = self.fit.recipe.constants, self.fit.training.weights
        if "cost" in constants:
            return constants["cost"]
        support, signed = given([self.record.support, self.record.multipliers])
        if "nu" in constants:  # The multipliers add up to the share ν of their bounds.
            return float(np.abs(signed).sum() / (constants["nu"] * weights[self.rows].sum()))
        return float(np.max(np.abs(signed) / weights[support]))


def sides_of(fit: Fit) -> Iterator[Sides]:
    """Each contest of a fit whose scheme is "ovo" or "ovr"."""
    training = fit.training
    for contest, record in zip(fit.contests, fit.records, strict=True):
        rows = training.rows_of(contest)
        alone = replace(Predictor.of(training, fit.kernel, [record]), classes=2)
        f = np.concatenate([*alone.scores(training.X[rows])])[:, 0]
        signs = np.where(training.y[rows] == contest.positive, 1.0, -1.0)
        yield Sides(fit, contest, record, rows, signs, f)

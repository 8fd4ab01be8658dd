"""A problem as a sum of hinges, and a few other rows on the whole. Both fast methods take this."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulations.core.inputs import Array
from formulations.derive.hinges import ALIKE, Hinges, multiple_of

# At most this many other rows may read the scores or the slack of the observations.
MAX_TOTALS = 40
# A row with at most this many such entries is about one observation or two.
LOCAL_ENTRIES = 2


@dataclass(frozen=True, eq=False)
class Separable:
    """Minimise the rest of the objective + Σ price·slack, subject to the hinges and ``others``.

    If there are many further inequalities on single observations, such as repeats of a hinge or
    caps on slack, they are left out. That is a relaxation, which is exact where they do not bind;
    the certificate finds out whether they do.

    Attributes
    ----------
    others : array of bool
        Marks the rows that are kept beside the hinges.
    columns : array of bool
        Marks the variables that those rows and the hinges share, apart from the scores.
    totals, usage : array
        Those of ``others`` that hold slack, and how much of each a unit of each slack takes up.
    room : array
        The right side of each of ``totals``, with all slack at zero.
    is_total_alone : array of bool
        Marks the ``totals`` that hold nothing but slack.
    """

    hinges: Hinges
    others: Array
    columns: Array
    totals: Array
    usage: Array
    room: Array
    is_total_alone: Array

    @classmethod
    def find(cls, hinges: Hinges) -> Separable | None:
        problem = hinges.problem
        if hinges.is_squared or hinges.price.min() < 0:
            return None
        others = np.ones(len(problem.b), bool)
        others[hinges.row] = False
        for bounds in problem.bounds:
            others[bounds.row[hinges.private & (bounds.value == hinges.rest)]] = False
        A, height = problem.A, len(others)
        entries = np.flatnonzero(others[A.row])
        rows, columns = A.row[entries], A.col[entries]
        private = hinges.private[columns]
        slacks = np.bincount(rows[private], minlength=height)
        reads = slacks + np.bincount(rows[columns < hinges.n], minlength=height)
        if np.count_nonzero(reads) > MAX_TOTALS:
            local = (reads > 0) & (reads <= LOCAL_ENTRIES)
            local[: problem.cones.zero] = local[problem.cones.linear :] = False
            others &= ~local
            if np.count_nonzero(reads[others]) > MAX_TOTALS:
                return None
        kept = np.zeros(len(problem.c), bool)
        kept[columns[others[rows]]] = kept[hinges.shared] = kept[problem.slope] = True
        kept[: problem.scores] = False
        kept &= ~hinges.private
        stranded = ~(kept | hinges.private)
        stranded[: problem.scores] = False
        if problem.c[stranded].any() or stranded[problem.P.row].any():
            return None
        totals = np.flatnonzero(others & (slacks > 0))
        room = problem.b[totals] - (problem.times(hinges.rest)[totals] if hinges.rest.any() else 0)
        alone = (slacks[totals] == problem.row_counts[totals]) & (totals < problem.cones.linear)
        return cls(hinges, others, kept, totals, hinges.usage(totals), room, alone)

    @cached_property
    def is_priced(self) -> bool:
        return bool(self.hinges.price.any())

    @cached_property
    def _caps(self) -> list[tuple[int, Array, float]]:
        """Each row that caps a sum of slack, with its weights and its cap."""
        found = []
        for row, usage, room, alone in zip(
            self.totals, self.usage, self.room, self.is_total_alone, strict=True
        ):
            sign = -1 if row < self.hinges.problem.cones.zero and usage.max() <= 0 else 1
            if alone and (sign * usage).min() >= 0 and usage.any():
                found.append((int(row), sign * usage, float(sign * room)))
        return found

    @cached_property
    def weights(self) -> Array:
        """What the slack of each hinge counts for: its price, or else its part in the budget."""
        if self.is_priced:
            return self.hinges.price
        if not self._caps:
            return 1.0 - self.hinges.is_soft
        counts = [np.count_nonzero(usage) for _, usage, _ in self._caps]
        together = np.sum([usage for _, usage, _ in self._caps], axis=0)
        widest = self._caps[int(np.argmax(counts))][1]
        return widest if max(counts) == np.count_nonzero(together) else together

    @cached_property
    def budgets(self) -> dict[int, float]:
        """The cap on the sum of ``weights`` × slack that each row of that form sets."""
        factors = ((row, multiple_of(usage, self.weights), cap) for row, usage, cap in self._caps)
        return {row: cap / factor for row, factor, cap in factors if factor}

    @property
    def budget(self) -> float:
        """The tightest of ``budgets``, and zero for a hard margin. Caps on parts are added up."""
        if self.budgets:
            return min(self.budgets.values())
        if self.is_priced:
            return np.inf
        return sum(cap for _, _, cap in self._caps)

    @cached_property
    def level(self) -> float | None:
        """The level of all the hinges, if they have one above zero and share the intercept."""
        hinges = self.hinges
        level = float(hinges.level[0])
        is_even = level > 0 and np.ptp(hinges.level) <= ALIKE * level
        return level if is_even and hinges.intercept is not None else None

    @cached_property
    def is_plain(self) -> bool:
        """Whether the hinges at one level, and any budget on them, are all the rows there are."""
        hinges, count = (
            self.hinges,
            np.count_nonzero(self.others & (self.hinges.problem.row_counts > 0)),
        )
        is_all_alike = hinges.is_soft.all() or not hinges.is_soft.any()
        return bool(self.level and len(hinges.shared) == 1 and is_all_alike) and count == len(
            self.budgets
        )

    @cached_property
    def sides(self) -> tuple[float, float]:
        """The total weight of the hinges with each sign."""
        positive = float(self.weights @ (self.hinges.sign > 0))
        return float(self.weights @ (self.hinges.sign < 0)), positive

    @property
    def flat_slack(self) -> float:
        """The weighted slack of always predicting the heavier side, at an even level."""
        return 2 * (self.level or 1) * min(self.sides)


def heavier(negative: float, positive: float) -> float:
    """The sign of the larger total, or 0 if the two are the same but for rounding."""
    return float(np.sign(np.round((positive - negative) / (positive + negative or 1), 13)))

"""The linear fast path: a program as losses of single rows, beside a small problem on the whole."""

from dataclasses import replace

import numpy as np

from formulations.certificate.bound import with_scores
from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.core.threads import single_threaded_blas
from formulations.derive.forms import Forms
from formulations.derive.pieces import Entries, Pieces
from formulations.derive.standard import OF_THE_MATRIX, no_columns, snapped
from formulations.errors import NotCertified
from formulations.kernels.spaces import LEAST_SPREAD, Columns
from formulations.solving.completion import completed, with_bound_multipliers, with_private
from formulations.solving.conic.attempts import NEARLY_FLAT
from formulations.solving.conic.explicit import Explicit
from formulations.solving.conic.whole import margin_and_length, natural_units
from formulations.solving.cost_search import cost_for_budget
from formulations.solving.linear.newton import EXACT, Newton
from formulations.solving.linear.rows import Rows, Sides

NAME = "SMOOTHING"
# Beside a few for each coordinate, the skeleton may have so many variables, and as many rows.
SPARE = 500


def most_kept(width: int) -> int:
    """The most variables, or rows, that a skeleton may have in coordinates of this width."""
    return 4 * width + SPARE


def _variable_margin(forms: Forms, spread: Array) -> float:
    """A size for f where no hinge has a level to set it, and otherwise zero.

    Each observation adds up to price·‖x‖²/κ to f. Those terms add up in a detector, and mostly
    cancel between two classes.
    """
    hinges, ridge = forms.hinges, forms.problem.ridge
    if hinges is None or hinges.level.any() or not ridge:
        return 0.0
    count = len(hinges.row) if np.ptp(hinges.sign) == 0 else len(hinges.row) ** 0.5
    return max(float(count * hinges.price.mean() * (spread @ spread) / ridge), 0.0)


class _Smoothing:
    """Newton's method on a skeleton, which is the problem without the losses of single rows.

    ``kept`` marks the skeleton's rows that it sees. ``pushes`` says what the ``shared`` variables
    add to the score in each loss.
    """

    def __init__(
        self, forms: Forms, skeleton: Explicit, kept: Array, shared: Array, pushes: Array, job: Job
    ) -> None:
        problem, none = skeleton.problem, no_columns()
        self.kept = kept & (problem.row_counts > 0)
        self.kept[problem.cones.linear :] = True
        self.skeleton, self.shared, self.pushes = skeleton, skeleton.position[shared], pushes
        problem = problem.only(self.kept)
        frame = natural_units(forms, problem, none, none, none).natural
        natural = margin_and_length(forms, problem.spread)[0]
        unit = _variable_margin(forms, problem.spread) or natural
        frame.scale[:] *= unit / natural
        sizes = unit / np.maximum(np.abs(pushes).max(axis=0), LEAST_SPREAD)
        frame.scale[self.shared] = np.fmin(frame.scale[self.shared], sizes)
        self.newton, self.origin, self.job = Newton(problem, frame, unit, job), frame.origin, job

    def rows(
        self,
        point: Array | None,
        pushes: Array,
        target: Array,
        box: tuple[Array, Array],
        softness: Array,
    ) -> Rows:
        """The losses, with their residuals at the origin."""
        start = 0 if self.origin is None else pushes @ self.origin[self.shared]
        X = self.skeleton.space.X
        return Rows(X, point, self.shared, pushes, start - target, *box, softness)

    def proposal(self, rows: Rows) -> Proposal:
        """The optimum in the skeleton's variables and rows, if it is one that needs no solver."""
        newton, z = self.newton, np.zeros(len(self.kept))
        if not newton.minimise(rows):
            raise NotCertified("The rows near the margin did not settle.")
        is_flat = (variation := newton.variation(newton.x)) < 10 * EXACT
        if (variation < NEARLY_FLAT * newton.level and not is_flat) or newton.is_tied(rows):
            raise NotCertified("f is nearly constant, or the intercept has several optima.")
        newton.x[newton.problem.slope] *= not is_flat
        z[self.kept] = newton.multipliers
        # A coefficient that a row or a penalty holds at zero is exactly that.
        x = snapped(newton.x, 10 * EXACT * newton.scale * (newton.problem.column_counts > 0))
        return self.skeleton.restore(Proposal(x, z, NAME, self.origin))


class SmoothedHinges(_Smoothing):
    """The hinges of a separable problem. Of its totals, only a budget is seen."""

    def __init__(self, forms: Forms, space: Columns, job: Job) -> None:
        assert forms.separable is not None
        self.separable, problem = forms.separable, forms.problem
        self.hinges = hinges = self.separable.hinges
        if hinges.rest.any():
            problem = replace(problem, b=problem.b - problem.times(hinges.rest))
        skeleton = Explicit(problem, space, self.separable.others, self.separable.columns)
        kept = np.ones(len(skeleton.problem.b), bool)
        kept[skeleton.row_of(self.separable.totals)] = False
        pushes = hinges.pushes * -hinges.sign[:, None]
        super().__init__(forms, skeleton, kept, hinges.shared, pushes, job)

    def _at_cost(self, cost: float) -> Rows:
        hinges = self.hinges
        most = np.where(hinges.is_soft, cost * self.separable.weights, np.inf) * -hinges.sign
        box = np.minimum(most, 0), np.maximum(most, 0)
        point, none = (
            None if hinges.is_one_each else hinges.observation,
            np.broadcast_to(0.0, len(most)),
        )
        return self.rows(point, self.pushes, hinges.sign * hinges.level, box, none)

    def optimum(self) -> Proposal:
        hinges, rows = self.hinges, self._at_cost(1)
        point = self.proposal(rows)
        point.z[hinges.row] = np.abs(rows.z) / hinges.scale
        return completed(hinges, point)

    def shortfalls(self, near: int) -> Array:
        """Each hinge's shortfall at a guess, which may misplace about ``near`` of them."""
        separable, hinges, newton = self.separable, self.hinges, self.newton
        found = {}

        def slack_at(cost: float) -> float:
            newton.minimise(rows := self._at_cost(cost), near)
            found["shortfalls"] = rows.residual * -hinges.sign
            self.job.memory["cost"] = cost
            return float(separable.weights @ np.maximum(found["shortfalls"], 0))

        if separable.is_priced or not hinges.is_soft.any():
            slack_at(1)
        else:
            # The rows on the margin and all the slack then pull w to about its natural size.
            slack = separable.budget / newton.unit / len(newton.x) + separable.weights.mean()
            natural = newton.unit / newton.problem.spread.max() ** 2 / slack
            start = self.job.memory.get("cost", natural)
            cost_for_budget(slack_at, separable.budget, start, (near / len(hinges.row)) ** 2 + 1e-5)
        return np.nan_to_num(found["shortfalls"], copy=False)


class SmoothedPieces(_Smoothing):
    """Any loss that is made of pieces. Those that read an observation are smoothed."""

    def __init__(
        self, forms: Forms, pieces: Pieces, rows: Array, columns: Array, space: Columns, job: Job
    ):
        self.pieces, skeleton = pieces, Explicit(forms.problem, space, rows, columns)
        kept = np.ones(len(skeleton.problem.b), bool)
        super().__init__(
            forms, skeleton, kept, pieces.shared, (pieces.pushes / pieces.factor).T, job
        )

    def optimum(self) -> Proposal:
        pieces, problem = self.pieces, self.pieces.problem
        piece, lower, upper, room, softness = pieces.losses(problem.c)
        factor, ends = pieces.factor[piece], np.array([lower, upper]) * pieces.factor[piece]
        box = ends.min(axis=0), ends.max(axis=0)
        each = pieces.point[piece], self.pushes[piece], room / factor, box, softness / factor**2
        sides = Sides(self.rows(*each))
        point = self.proposal(sides.rows)
        point.z[pieces.row] = np.bincount(piece, sides.multipliers() / factor)
        if point.origin is None:
            point = replace(point, origin=np.zeros(len(problem.c)))
        point = with_private(pieces, with_scores(problem, point), problem.c)
        values = np.full(len(problem.c), np.nan)
        values[pieces.private.column] = point.values[pieces.private.column]
        return with_bound_multipliers(problem, point, values)


def _pieces_of_observations(forms: Forms) -> Pieces | None:
    """The pieces that each read one observation, whatever the objective holds beside them.

    They are sought in a copy of the problem that has a plain objective, and no piece on w itself.
    """
    problem = forms.problem
    plain = replace(problem.minimising(squares=problem.slope), norm=problem.slope, only_norm=True)
    plain.adopt(problem, *OF_THE_MATRIX)
    if (pieces := Pieces.find(plain)) is None:
        return None
    if not (is_own := pieces.point < forms.data.n).all():
        piece, column, push = (part[is_own[pieces.private.piece]] for part in pieces.private)
        private = Entries((np.cumsum(is_own) - 1)[piece], column, push)
        each = {
            name: getattr(pieces, name)[..., is_own]
            for name in ("row", "point", "factor", "pushes")
        }
        pieces = replace(pieces, private=private, **each)
    return replace(pieces, problem=problem) if is_own.any() else None


@single_threaded_blas()
def smoothing(forms: Forms, space: Columns, job: Job) -> SmoothedHinges | SmoothedPieces | None:
    """The problem as the method takes it, unless only a solver can finish it."""
    problem, separable, most = forms.problem, forms.separable, most_kept(space.width)
    if problem.discrete.size or problem.curvature[: problem.scores].any():
        return None
    if separable is not None and separable.weights.any():
        if separable.totals.size or not problem.is_quadratic_program:
            return None
        if max(map(np.count_nonzero, (separable.columns, separable.others))) <= most:
            return SmoothedHinges(forms, space, job)
    if (pieces := _pieces_of_observations(forms)) is None:
        return None
    columns = (problem.column_counts > 0) | (problem.c != 0)
    columns[problem.P.row] = True
    columns[: problem.scores] = columns[pieces.private.column] = False
    rows = ~problem.rows_holding(pieces.private.column)
    if not (rows[pieces.totals].all() and rows[problem.cones.linear :].all()):
        return None
    rows[pieces.row] = False
    rows[: problem.cones.linear] &= problem.row_counts[: problem.cones.linear] > 0
    if max(map(np.count_nonzero, (rows, columns))) > most:
        return None
    return SmoothedPieces(forms, pieces, rows, columns, space, job)


@single_threaded_blas()
def solve_smoothed(posed: SmoothedHinges | SmoothedPieces) -> Proposal:
    """The optimum, by Newton's method alone."""
    newton = posed.newton
    with posed.job.traced(NAME, len(newton.x), len(newton.problem.b)):
        return posed.optimum()

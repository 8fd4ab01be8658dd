"""What a certified optimum says about its classifier, as far as the rows give that a meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import cvxpy as cp
import numpy as np

from formulations.certificate.evaluation import Evaluation
from formulations.certificate.judge import decision_of
from formulations.certificate.results import Proposal
from formulations.core.cvxpy_api import Objective
from formulations.core.inputs import Array
from formulations.core.model import Dual, Primal
from formulations.core.rows import Row
from formulations.core.trees import is_sum_of_sizes, terms
from formulations.derive.convexify import maximised
from formulations.derive.forms import Forms
from formulations.derive.hinges import multiple_of
from formulations.derive.standard import LONG_SUM
from formulations.errors import NotApplicable
from formulations.kernels.decision import Decision
from formulations.margins.intercept import intercept_shift
from formulations.margins.level import FLAT, Level, margin_level, margin_tolerance
from formulations.margins.support import on_own_rows, own_pulls
from formulations.margins.tube import half_width
from formulations.solving.completion import NO_SLACK

# A multiplier below this share of the largest is a solver's stand-in for zero.
NO_MULTIPLIER = 1e-6
# Vectors whose angle is smaller than this are parallel, but for a solver's error.
PARALLEL = 1e-4


@dataclass(frozen=True, eq=False)
class Quantities:
    """What `Solution` reports under these names, or else why the program gives it no meaning."""

    decision: Decision | NotApplicable
    f: Array | NotApplicable
    length: float | NotApplicable
    M: float | NotApplicable
    edge: float | NotApplicable
    eps: Array | NotApplicable
    alpha: Array | NotApplicable
    support: Array | NotApplicable
    cost: float | NotApplicable
    tube: float | NotApplicable


class Reading:
    """Each property gives a quantity, or raises `NotApplicable` with the rows that rule it out."""

    def __init__(
        self, forms: Forms, proposal: Proposal, point: Evaluation, covers_norm: bool
    ) -> None:
        self.covers_norm = covers_norm
        self.forms, self.proposal, self.point = forms, proposal, point
        self.problem, self.data = forms.problem, forms.data
        self.x, self.z = proposal.values, proposal.multipliers

    def quantities(self) -> Quantities:
        found = {}
        for quantity in fields(Quantities):
            try:
                found[quantity.name] = getattr(self, quantity.name)
            except NotApplicable as refusal:  # A new one, since a traceback would hold the forms.
                found[quantity.name] = NotApplicable(*refusal.args)
        return Quantities(**found)

    def _refusal(self, fault: str, rows: Sequence[Row] = ()) -> NotApplicable:
        """An error that names these rows, or else those that read f. A dual's all act together."""
        forms = self.forms
        named = ", ".join(row.title for row in (forms.convex.rows if forms.crossing else rows))
        return NotApplicable(f"{fault} (see {named or forms.compiled.titles_of(forms.reads_f)}).")

    # The decision function

    @cached_property
    def _shift(self) -> float:
        return intercept_shift(self.forms, self.x, self.z)

    @property
    def is_balance_alone(self) -> bool:
        """Whether a dual's intercept is the multiplier of its balance, with nothing added."""
        return self._has_function and not self._shift

    @cached_property
    def _scaled(self) -> tuple[Decision, Array]:
        shift, factor = self._shift, 1 / self._unit
        decision, f = decision_of(self.forms, self.proposal)
        return decision.moved(shift, factor), (f + shift) * factor

    @property
    def decision(self) -> Decision:
        return self._scaled[0]

    @property
    def f(self) -> Array:
        return self._scaled[1]

    @cached_property
    def length(self) -> float:
        """‖w‖ for the decision function."""
        unit, space = self._unit, self.proposal.space
        assert space is not None
        if not self.covers_norm:
            coefficients = np.abs(self.proposal.slope).max() * self.problem.ridge
            if coefficients <= FLAT * np.abs(self._pulls).max():  # Equal rows have cancelled.
                return 0.0
            raise NotApplicable(
                "The kernel is so nearly constant on these rows that its rounding hides ‖w‖, "
                "though not f. Standardise the columns, or raise gamma."
            )
        return space.squared_norm(self.proposal.slope) ** 0.5 / unit

    # The margin

    @cached_property
    def _level(self) -> Level | None:
        shift, is_binary = self._shift, self.data.target.kind == "two classes"
        return margin_level(self.forms, self.x, shift) if is_binary else None

    @property
    def _unit(self) -> float:
        """What f is divided by. With no margin, a stated dual's f is Σ αyK whatever its scale."""
        if self._level:
            return self._level.unit
        return 1 / (self.problem.ridge or 1) if type(self.forms.convex.model) is Dual else 1.0

    @property
    def edge(self) -> float:
        if self._level is not None:
            return self._level.edge / self._level.unit
        if self.data.target.kind != "two classes":
            raise NotApplicable("Only a classifier of two classes has a margin.")
        raise self._refusal("The rows hold y·f to no one positive level, so there is no margin")

    @property
    def M(self) -> float:
        forms, unit = self.forms, self._unit
        if forms.scaling is not None:
            return float(self.point.values[forms.scaling.M]) * unit
        M = maximised(forms.stated)
        if self.edge and M is not None and forms.hinges:
            return unit if forms.compiled.columns[M][0] in forms.hinges.shared else self._width
        return self._width

    @property
    def _width(self) -> float:
        return 1 / self.length if self.length else np.inf

    @cached_property
    def eps(self) -> Array:
        shortfall = self.edge - self.data.y * self.f
        return np.where(shortfall > NO_SLACK, shortfall, 0.0)

    @property
    def tube(self) -> float:
        if self.data.target.kind != "number":
            raise NotApplicable("Only a regressor has a tube.")
        if (width := half_width(self.forms, self.x, self._shift)) is None:
            if self.forms.crossing:
                raise self._refusal("The rows of this dual show no tube, though its primal's may")
            raise self._refusal("The rows give f no one free band about y, so there is no tube")
        return width

    # The multipliers

    @cached_property
    def _pulls(self) -> Array:
        """The multiplier of each decision value."""
        count = self.data.y.size
        if not (self.problem.column_counts[:count].any() or self.problem.c[:count].any()):
            raise self._refusal("No row holds f, so the observations have no multipliers")
        gradient = self.problem.c[:count] + self.problem.adjoint(self.z)[:count]
        return -gradient.reshape(self.data.y.shape)

    @cached_property
    def _weight(self) -> float:
        """What multipliers are divided by, so that the objective's scale does not matter.

        It is κ for ½κ‖w‖² with any cap or penalty on ‖w‖, plus the factor of ‖w‖₁ in the
        objective's own row. Failing those it is the factor of ‖w‖₁ in the penalties, or else the κ
        that would give the same w.
        """
        program, model = self.forms.convex, self.forms.convex.model

        def factor_of_sizes(expression: cp.Expression) -> float:
            if not isinstance(model, Primal):
                return 0.0
            return sum(k for k, node in terms(expression)[0] if is_sum_of_sizes(node, model.slope))

        objective = program.rows[0]
        assert isinstance(objective.item, Objective)
        ridge = self.problem.ridge and self.problem.ridge + self._ridge_of_norms
        own = ridge * self._unit + program.sense * factor_of_sizes(objective.item.expr)
        if weight := own or program.sense * factor_of_sizes(program.goal.expr):
            return weight
        work = self._pulls.ravel() * self.x[: self.data.y.size]
        if work.sum() > NO_MULTIPLIER * np.abs(work).sum():
            return float(work.sum() / self.length**2 / self._unit)
        raise self._refusal("Nothing holds w back, so the multipliers have no scale", [objective])

    @property
    def _ridge_of_norms(self) -> float:
        """The κ that would pull on w as its caps and penalties do. A robust margin is neither."""
        problem, hinges, A = self.problem, self.forms.hinges, self.problem.A
        if not (problem.cones.soc and problem.curvature[problem.slope].any()):
            return 0.0
        in_cones = np.arange(len(problem.b)) >= problem.cones.linear
        in_a_norm = np.setdiff1d(A.col[in_cones[A.row]], problem.intercept)
        if hinges and np.isin(hinges.shared, in_a_norm).any():
            return 0.0
        w, pull = self.x[problem.slope], problem.adjoint(self.z * in_cones)[problem.slope]
        ridge = float(pull @ w / (w @ w or 1))
        return ridge if np.linalg.norm(pull - ridge * w) <= PARALLEL * np.linalg.norm(pull) else 0.0

    @cached_property
    def alpha(self) -> Array:
        signs = self.data.y if self.data.target.kind == "two classes" else 1.0
        model = self.forms.convex.model
        if isinstance(model, Dual) and not self._has_function:
            return signs * self.point.value(model.coefficients) + 0.0
        return signs * self._pulls / self._weight + 0.0  # Adding zero turns -0 into 0.

    @property
    def _has_function(self) -> bool:
        try:
            return self._shift is not None
        except NotApplicable:
            return False

    @property
    def support(self) -> Array:
        data, hinges, holds = self.data, self.forms.hinges, np.zeros(self.data.n, bool)
        if self._has_function and self._level is not None and hinges is not None:
            holds = data.y * self.f <= self.edge + margin_tolerance(self.f)
            is_margin = hinges.sign == hinges.each(data.y)
            sizes = hinges.totals(self.z[hinges.row] * hinges.scale * is_margin)
        elif self._has_exponential_loss:
            raise self._refusal(
                "This loss gives every observation a multiplier, so none stands out"
            )
        elif self._has_function and (own := on_own_rows(self.forms, self.proposal)):
            holds, sizes = own
        else:
            sizes = np.abs(
                own_pulls(self.forms, self._pulls, self.z) if self._has_function else self.alpha
            )
            sizes = sizes.max(axis=1) if sizes.ndim > 1 else sizes
        return np.flatnonzero((holds & (data.weights > 0)) | (sizes > NO_MULTIPLIER * sizes.max()))

    @property
    def _has_exponential_loss(self) -> bool:
        if self.forms.crossing:
            return self.problem.cones.exp >= int(np.count_nonzero(self.data.weights))
        return bool(self.forms.reads_f[self.problem.cones.triples[0]].any())

    @property
    def _has_steeper_piece(self) -> bool:
        """Whether a row with a multiplier asks for more of a slack per unit of f than its hinge."""
        hinges, A, reads_f = self.forms.hinges, self.problem.A, self.forms.reads_f
        assert hinges is not None
        further = reads_f & (self.problem.row_counts <= LONG_SUM)
        further[hinges.row] = False
        if not further.any():
            return False
        stretch = np.zeros(len(self.x))
        stretch[hinges.slack[hinges.is_soft]] = hinges.stretch[hinges.is_soft]
        by_slack = np.bincount(A.row, np.abs(A.data * stretch[A.col]), len(reads_f))
        by_score = np.bincount(A.row, np.abs(A.data) * (A.col < self.data.n), len(reads_f))
        pulls = np.abs(self.z) * by_score * (by_slack > 0)
        is_steeper = by_score > by_slack * (1 + NO_MULTIPLIER)
        return bool((pulls[is_steeper] > NO_MULTIPLIER * pulls.max()).any())

    @property
    def cost(self) -> float:
        """The price of slack in the objective and in any budget on all of it, or else from α."""
        forms, weights, live = self.forms, self.data.weights, self.data.weights > 0
        has_slack, hinges = self.eps[live] > 0, forms.hinges
        assert hinges is not None
        prices = hinges.totals(hinges.price)
        if (separable := forms.separable) is not None and (prices.any() or has_slack.any()):
            for row, usage in zip(separable.totals, separable.usage, strict=True):
                if multiple_of(by_observation := hinges.totals(usage), weights):
                    prices = prices + self.z[row] * by_observation
        if prices.any():
            cost = (multiple_of(prices, weights) or 0) / self._weight
        else:  # A cost gives this classifier if every row with slack has the largest α.
            rates = self.alpha[live] / weights[live]
            cost = rates.max() * (rates[has_slack] >= rates.max() * (1 - NO_MULTIPLIER)).all()
        if cost > 0 and not (hinges.is_squared or self._has_steeper_piece):
            return float(cost)
        fault = "Slack has no single price per unit, so no cost gives this classifier"
        raise self._refusal(fault, [forms.convex.rows[0], *forms.convex.penalty_rows])

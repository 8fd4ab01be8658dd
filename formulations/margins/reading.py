"""What a certified optimum says about its classifier, as far as the rows give that a meaning."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from formulations.certificate.evaluation import Evaluation
from formulations.certificate.judge import decision_of
from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.core.model import Primal
from formulations.core.trees import is_sum_of_sizes, terms
from formulations.derive.convexify import maximised
from formulations.derive.forms import Forms
from formulations.derive.hinges import multiple_of
from formulations.derive.standard import ROUNDING
from formulations.errors import NotApplicable
from formulations.kernels.decision import Decision
from formulations.solving.completion import NO_SLACK

# A multiplier below this share of the largest is a solver's stand-in for zero.
NO_MULTIPLIER = 1e-6
# Values of f that differ by less than this share of the margin are the same.
SAME_LEVEL = 1e-7


@dataclass(frozen=True)
class Margin:
    """The margin of a classifier, in the units of the convex form.

    Attributes
    ----------
    unit : float
        The value of y·f that is one margin.
    edge : float
        The value of y·f below which an observation has slack. A robust row puts it further out.
    """

    unit: float
    edge: float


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

    def _titles(self, marked: Array) -> str:
        compiled = self.forms.compiled
        names = compiled.owners_of(marked) or [compiled.program.rows[0].name]
        return ", ".join(map(compiled.title_of, names))

    @cached_property
    def _reads_f(self) -> Array:
        """Marks the rows that hold decision values of observations."""
        A = self.problem.A
        return np.bincount(A.row[A.col < self.data.y.size], minlength=len(self.z)) > 0

    def _refusal(self, fault: str) -> NotApplicable:
        """An error about the rows that read f. In a dual, all the rows together stand for those."""
        if self.forms.crossing:
            titles = ", ".join(row.title for row in self.forms.convex.rows)
        else:
            titles = self._titles(self._reads_f)
        return NotApplicable(f"{fault} (see {titles}).")

    # The decision function

    @cached_property
    def _shift(self) -> float:
        """What rows and penalties other than a balance add to the intercept of a dual."""
        forms, problem = self.forms, self.problem
        if self.proposal.space is None:
            raise NotApplicable(
                f"The row {forms.convex.rows[0].title} does not hold this program's own quadratic "
                "form over continuous variables, so α is not a classifier's expansion in its "
                "kernel. To use another kernel, pass kernel=."
            )
        if forms.crossing:
            shift, columns = self._stray_intercept()
            if shift is None:
                raise NotApplicable(
                    f"The row {self._titles(forms.crossing.rows_of(columns))} binds, and acts "
                    "neither along y nor on all observations alike, so it leaves the intercept "
                    "ambiguous. Make this edit on primal() instead."
                )
            return shift + forms.crossing.tilt
        model = forms.convex.model
        assert isinstance(model, Primal)
        A, own = problem.A, problem.slope[-1] + 1
        is_read = problem.column_counts[:own].any() or problem.c[:own].any()
        if is_read and not problem.column_counts[: problem.scores].any():  # Only w is in the rows.
            rows = A.row[A.col < own]
            is_read = problem.c[:own].any() or problem.row_counts[rows].max() > 1
        if not is_read and any(v is not model.slope for v in forms.convex.variables):
            raise NotApplicable(
                f"No row ties {model.slope.name()} to the data or to the other variables, so the "
                "program says nothing about its decision function. Write the rows in terms of f."
            )
        if not problem.intercept.size and self._stray_intercept()[0]:
            raise self._refusal(
                f"Another variable stands in for the intercept {model.intercept.name()}, which no "
                "row uses, so f is not the function that was fitted"
            )
        return 0.0

    @property
    def is_balance_alone(self) -> bool:
        """Whether a dual's intercept is the multiplier of its balance, with nothing added."""
        try:
            return not self._shift
        except NotApplicable:
            return False

    def _stray_intercept(self) -> tuple[float | None, Array]:
        """The intercept that shared variables other than the declared one add, and their columns.

        They may also move the margin. If they do anything else, there is no such number.
        """
        problem, hinges, A = self.problem, self.forms.hinges, self.problem.A
        none = np.arange(0)
        if hinges and hinges.is_one_each and np.array_equal(hinges.shared, problem.intercept):
            if np.count_nonzero(self._reads_f) == hinges.n:
                return 0.0, none
        scored = np.flatnonzero(A.col < self.data.y.size)
        scored = scored[np.bincount(A.row[A.col < problem.scores])[A.row[scored]] == 1]
        score_of = np.full(len(self.z), -1)
        score_of[A.row[scored]] = A.col[scored]
        entries = np.flatnonzero((score_of[A.row] >= 0) & (A.col >= problem.scores))
        columns, whose = A.col[entries], score_of[A.row[entries]] // problem.outputs
        owner = np.zeros(len(self.x), int)
        owner[columns] = whose
        shared = np.setdiff1d(columns[owner[columns] != whose], problem.intercept)
        x = np.zeros(len(self.x))
        x[shared] = self.x[shared]
        pushes = problem.times(x)[A.row[scored]] / A.data[scored]
        noise = SAME_LEVEL * np.abs(self.x[: self.data.y.size]).max(initial=0) + ROUNDING
        if np.abs(pushes).max(initial=0) <= noise:
            return 0.0, none
        sides = [pushes[side] for side in (A.data[scored] < 0, A.data[scored] > 0) if side.any()]
        if problem.outputs > 1 or max(map(np.ptp, sides)) > noise:
            return None, shared[np.abs(x[shared]) > noise / len(shared)]
        shift = float(np.mean([side.mean() for side in sides]))
        return shift * (abs(shift) > noise), shared

    @cached_property
    def _unscaled(self) -> tuple[Decision, Array]:
        shift = self._shift
        decision, f = decision_of(self.forms, self.proposal)
        return decision.moved(shift, 1), f + shift if shift else f

    @cached_property
    def _unit(self) -> float:
        try:
            return self._margin.unit
        except NotApplicable:
            return 1.0

    @property
    def decision(self) -> Decision:
        return self._unscaled[0].moved(0, 1 / self._unit)

    @property
    def f(self) -> Array:
        return self._unscaled[1] / self._unit

    @cached_property
    def _length(self) -> float:
        assert self.proposal.space is not None
        if not self.covers_norm:
            raise NotApplicable(
                "The kernel is so nearly constant on these rows that its rounding hides ‖w‖, though "
                "not f. Standardise the columns, or raise gamma."
            )
        return self.proposal.space.squared_norm(self.proposal.slope) ** 0.5

    # The margin

    @cached_property
    def _margin(self) -> Margin:
        hinges, data, shift = self.forms.hinges, self.data, self._shift
        if data.target.kind != "two classes":
            raise NotApplicable("Only a classifier of two classes has a margin.")
        refusal = "The rows do not hold every y·f above one positive level, so there is no margin"
        if hinges is None:
            raise self._refusal(refusal)
        own = hinges.sign == hinges.each(data.y)
        is_soft = bool(hinges.is_soft.any())
        chosen = own & hinges.is_soft if is_soft else own
        if not (chosen.all() and hinges.is_one_each):
            chosen |= own & (hinges.each(hinges.totals(chosen * 1.0)) == 0)
            is_covered = hinges.totals(chosen * 1.0)[data.weights > 0].all()
            if not is_covered or (hinges.is_soft & ~own).any():
                raise self._refusal(refusal)
        if not is_soft and np.count_nonzero(self._reads_f) > len(hinges.row):
            # Hard rows beside a loss of another kind are side conditions, and make no margin.
            A, is_own = self.problem.A, np.arange(len(self.x)) >= self.problem.scores
            is_own[hinges.shared] = False
            scores, own = (np.bincount(A.row, on[A.col], len(self.z)) for on in (~is_own, is_own))
            is_loss = self._reads_f & (scores <= 1 + len(hinges.shared)) & (own > 0)
            is_loss[self.problem.cones.linear :] = self._reads_f[self.problem.cones.linear :]
            if np.count_nonzero(is_loss) >= data.n:
                raise self._refusal(refusal)
        values, pushes = self.x[hinges.shared], hinges.pushes
        level = shift + (self.x[self.problem.intercept].sum())
        edges = (hinges.level + np.dot(pushes, values) + hinges.sign * level)[chosen]
        edge, first = float(edges[0]), int(chosen.argmax())
        if not np.ptp(edges) < SAME_LEVEL * edge:
            raise self._refusal(refusal)
        # A variable without a cost, such as a robust row's ‖w‖, moves the edge and not the unit.
        constant = float(hinges.level[first])
        if len(hinges.shared) == len(self.problem.intercept) and not shift:
            return Margin(constant, constant) if np.isclose(edge, constant) else Margin(edge, edge)
        is_even = np.ptp(pushes[chosen], axis=0) == 0
        reach = (is_even & (self.problem.c[hinges.shared] == 0)) @ (pushes[first] * values)
        return Margin(edge - reach if constant > 0 else edge, edge)

    @property
    def edge(self) -> float:
        return self._margin.edge / self._margin.unit

    @property
    def M(self) -> float:
        forms = self.forms
        if forms.scaling is not None:
            return float(self.point.values[forms.scaling.M]) * self._unit
        unit, M = self._margin.unit, maximised(forms.stated)
        if M is not None and forms.hinges and forms.compiled.columns[M][0] in forms.hinges.shared:
            return unit
        return unit / self._length if self._length else np.inf

    @property
    def length(self) -> float:
        """‖w‖ for the decision function."""
        return self._unscaled and self._length / self._unit

    @cached_property
    def eps(self) -> Array:
        shortfall = self.edge - self.data.y * self.f
        return np.where(shortfall > NO_SLACK, shortfall, 0.0)

    # The multipliers

    @cached_property
    def _pulls(self) -> Array:
        """The multiplier of each decision value."""
        gradient = self.problem.c + self.problem.adjoint(self.z)
        return -gradient[: self.data.y.size].reshape(self.data.y.shape)

    @cached_property
    def _weight(self) -> float:
        """What multipliers are divided by, so that the objective's scale does not matter.

        It is κ for ½κ‖w‖², plus the factor of ‖w‖₁ in the objective's own row. Without either it
        is the κ that would give the same w.
        """
        program, weight = self.forms.convex, self.problem.ridge * self._unit
        if isinstance(program.model, Primal):
            for rows in ([program.rows[0]], program.penalty_rows):
                for row in rows if not weight or rows[:1] == [program.rows[0]] else ():
                    is_objective = row is program.rows[0]
                    for factor, node in terms(row.item.expr if is_objective else row.item)[0]:
                        if is_sum_of_sizes(node, program.model.slope):
                            weight += factor * (program.sense if is_objective else 1)
        if not weight and self._length:
            work = self._pulls * self.x[: self.data.y.size].reshape(self.data.y.shape)
            if work.sum() > NO_MULTIPLIER * np.abs(work).sum():
                weight = work.sum() / self._length**2 * self._unit
        if not weight:
            raise NotApplicable(
                f"The row {program.rows[0].title} puts no price on w, so the multipliers have no "
                "scale, and w is no expansion in them."
            )
        return weight

    @cached_property
    def alpha(self) -> Array:
        signs = self.data.y if self.data.target.kind == "two classes" else 1.0
        try:
            self._unscaled  # noqa: B018 (it raises if there is no classifier)
        except NotApplicable:
            if isinstance(model := self.forms.convex.model, Primal):
                raise
            return signs * self.point.value(model.coefficients) + 0.0
        if not (self._reads_f.any() or self.problem.c[: self.data.y.size].any()):
            raise self._refusal("No row holds f, so the observations have no multipliers")
        alpha = signs * self._pulls / self._weight
        return np.where(np.abs(alpha) > 0, alpha, 0.0)

    @property
    def support(self) -> Array:
        data, cones = self.data, self.problem.cones
        try:
            margins = data.y * self.f
            holds = margins <= self.edge + SAME_LEVEL * min(1, np.ptp(self.f)) + 1e-15
            sizes = np.abs(self._pulls)
        except NotApplicable:
            if self._reads_f[cones.triples[0]].any():
                raise self._refusal(
                    "This loss gives every observation a multiplier, so none is singled out as a "
                    "support vector"
                ) from None
            sizes = np.abs(self._pulls if self.problem.scores else self.alpha)
            if not sizes.any():
                self.alpha  # noqa: B018 (it raises if there are no multipliers)
            holds, sizes = np.zeros(data.n, bool), sizes.reshape(data.n, -1).max(axis=1)
        return np.flatnonzero((holds | (sizes > NO_MULTIPLIER * sizes.max())) & (data.weights > 0))

    @property
    def cost(self) -> float:
        eps, hinges, separable, weights = (
            self.eps,
            self.forms.hinges,
            self.forms.separable,
            self.data.weights,
        )
        assert hinges is not None
        refusal = "Slack has no single price per unit, so no cost gives this classifier"
        if hinges.is_squared:
            raise self._refusal_of_slack(refusal)
        prices = hinges.totals(hinges.price)
        is_priced, live = bool(prices.any()), weights > 0
        if separable is not None and (is_priced or eps[live].any()):
            for row, usage in zip(separable.totals, separable.usage, strict=True):
                if multiple_of(by_observation := hinges.totals(usage), weights):
                    prices = prices + self.z[row] * by_observation
        if prices.any():
            if (price := multiple_of(prices, weights)) is None:
                raise self._refusal_of_slack(refusal)
            return price / self._weight
        rates = self.alpha[live] / weights[live]
        if (rates[eps[live] > 0] < rates.max() * (1 - NO_MULTIPLIER)).any() or not rates.any():
            raise self._refusal_of_slack(refusal)
        return float(rates.max())

    def _refusal_of_slack(self, fault: str) -> NotApplicable:
        program = self.forms.convex
        if self.forms.crossing:
            return self._refusal(fault)
        titles = ", ".join(row.title for row in (program.rows[0], *program.penalty_rows))
        return NotApplicable(f"{fault} (see {titles}).")

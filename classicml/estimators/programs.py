"""One contest as a program: its data, its rows with the edits, and the record of its solution."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar, cast

import cvxpy as cp
import numpy as np

import formulations as fm
from classicml.estimators.class_edits import ContestTarget, applied
from classicml.estimators.contests import Contest, Training
from classicml.estimators.recipe import Recipe
from classicml.estimators.records import Figures, Record, Terms
from formulations.core.data import Data
from formulations.core.inputs import Array
from formulations.core.lookup import Lookup
from formulations.core.targets import Target
from formulations.kernels.decision import Decision, Hyperplane
from formulations.margins.reading import NO_MULTIPLIER

T = TypeVar("T")


def data_of(training: Training, contest: Contest, recipe: Recipe) -> Data:
    """The rows of one contest. If it has them all, it shares the table."""
    rows = training.rows_of(contest)
    X, columns, side = training.X, training.columns, training.side
    if len(rows) < X.shape[0]:
        side = None if side is None else side.iloc[rows]
        if isinstance(recipe.kernel, Lookup):  # The columns of a kernel matrix stand for rows.
            X, columns = X[np.ix_(rows, rows)], None if columns is None else columns[rows]
        else:
            X = X[rows]
    target = _target(training, contest, training.y[rows])
    return Data.around(X, target, training.weights[rows], side, columns, training.index[rows])


def _target(training: Training, contest: Contest, y: Array) -> Target:
    if training.scheme == "regression":
        return Target.numbers_in(y, len(y))
    if training.scheme == "detection":
        return Target.none_in(None, len(y))
    labels = y == contest.positive if training.scheme == "ovr" else training.classes[y]
    target = Target.classes_in(labels, len(y))
    if training.scheme == "joint":
        return target.as_indicator()
    if len(training.classes) == 2:
        return target
    own = contest.positive if training.scheme == "ovr" else None
    return ContestTarget(target.kind, target.y, target.classes, training.classes.tolist(), own)


def program_of(data: Data, recipe: Recipe) -> fm.Program:
    """The builder's program on the data, with the edits."""
    kernel = {} if recipe.kernel is None else {"kernel": recipe.kernel}
    program = getattr(fm, recipe.builder)(data, None, **recipe.constants, **kernel)
    for name, edit in recipe.edits.items():
        program = applied(edit, program)
        if not isinstance(program, fm.Program):
            raise TypeError(f"The edit {name!r} must return a Program, but gave {type(program)}.")
    return program


def require_constants_in_use(program: fm.Program, recipe: Recipe) -> None:
    """Refuse a cost, budget, nu or tube that the user set, if the edits leave it no effect."""
    for name in recipe.chosen if recipe.edits else ():
        if program.uses(program.symbols.get("C" if name == "budget" else name)):
            continue
        # An edit may have copied the number, so see whether another value changes any constant.
        value = recipe.constants[name]
        other = replace(recipe, constants={**recipe.constants, name: value / 2 or 1})
        if _scalars(program_of(program.data, other)) == _scalars(program):
            raise fm.NotApplicable(
                f"{name}={value:g} would have no effect, as the edits replace every row that "
                f"holds it. Leave {name} unset, or use the program's symbol in the new row."
            )


def _scalars(program: fm.Program) -> list[float]:
    """One number for each constant of the program that is not a table of data."""
    constants = (node for node in program.nodes if type(node) is cp.Constant)
    return [float(abs(cast(Array, node.value)).sum()) for node in constants]


def record_of(solution: fm.Solution[fm.Program], rows: Array) -> Record:
    """The record of a solution on these rows of the shared table. It must be able to predict."""
    target, proof = solution.program.data.target, solution.certificate

    def outputs(values: Array) -> Array:
        """Two classes have one decision value, so a joint program's two are subtracted."""
        return values[..., 1] - values[..., 0] if target.y.shape[1:] == (2,) else values

    def multipliers() -> Array:
        signs = target.y if target.kind == "two classes" else 1.0
        signed, support = outputs(solution.alpha * signs), solution.support
        if np.abs(np.delete(signed, support, 0)).max(initial=0) > NO_MULTIPLIER * abs(signed).max():
            raise fm.NotApplicable(
                "The edits give a multiplier to rows that are not support vectors, so those of "
                "support_ are not the whole expansion. Read alpha of a solution in solutions_."
            )
        return signed[support]

    checked = proof.violation, proof.gap, proof.distance, proof.bound, proof.basis
    return Record(
        _in_the_table(solution.decision, rows, outputs),
        support=_or_reason(lambda: rows[solution.support]),
        multipliers=_or_reason(multipliers),
        margin=_or_reason(lambda: solution.M),
        figures=Figures(solution.objective, solution.solver, *checked),
        resolution=solution.resolution if target.kind == "none" else 0.0,
    )


def _in_the_table(
    decision: Decision, rows: Array, outputs: Callable[[Array], Array]
) -> Hyperplane | Terms:
    """The decision function, with positions in the shared table in place of copies of rows."""
    if isinstance(decision, Hyperplane):
        return replace(decision, w=outputs(decision.w), level=outputs(decision.level))
    assert decision.positions is not None
    is_row = decision.positions < len(rows)  # They ascend, so the further points come last.
    further = None if is_row.all() else decision.points[np.flatnonzero(~is_row)]
    positions = rows[decision.positions[is_row]]
    return Terms(positions, outputs(decision.coefficients), outputs(decision.b), further)


def _or_reason(quantity: Callable[[], T]) -> T | str:
    try:
        return quantity()
    except fm.NotApplicable as refusal:
        return str(refusal)

"""What the three estimators share: reading data, solving each contest, and reporting the fit."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self, cast

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, validate_data

import formulations as fm
from classicml.estimators.multiclass import contests, votes
from classicml.estimators.parameters import Edit, EditParameters
from formulations.core.columns import Columns
from formulations.core.data import Data
from formulations.core.inputs import Array, Matrix, read_vector, read_weights, require_square
from formulations.core.reader import InputTable, SideLike, TableLike, as_array, read_side
from formulations.core.targets import Target

Builder = Callable[..., fm.Program]
ClassWeight = Mapping[Any, float] | str | None


class Inapplicable(fm.NotApplicable, AttributeError):
    """A fitted attribute that the edits have taken the meaning from. ``hasattr`` says False."""


def _edited(program: fm.Program, edits: Mapping[str, Edit | None]) -> fm.Program:
    for name, edit in edits.items():
        program = program if edit is None else edit(program)
        if not isinstance(program, fm.Program):
            raise TypeError(f"The edit {name!r} must return a Program, but gave {type(program)}.")
    return program


def _solved(
    build: Builder,
    data: Data,
    edits: Mapping[str, Edit | None],
    chosen: Mapping[str, float],
    settings: dict[str, Any],
) -> fm.Solution:
    """Build, edit and solve. ``chosen`` is a cost or budget that the user set."""
    program = _edited(build(data), edits)
    for name, value in chosen.items() if edits else ():
        # An edit may have copied the number, so see whether another value changes any constant.
        if not program.uses(program.symbols.get("C" if name == "budget" else name)):
            other = _edited(build(data, **{name: 2 * value + 1}), edits)
            if _scalars(other) == _scalars(program):
                raise fm.NotApplicable(
                    f"{name}={value:g} would have no effect, as the edits replace every row that "
                    f"holds it. Leave {name} unset, or use the program's symbol in the new row."
                )
    solution = program.solve(**settings)
    solution.decision  # noqa: B018 (a fit that cannot predict is refused now)
    return solution


def _scalars(program: fm.Program) -> list[float]:
    """One number for each constant of the program that is not a table of data."""
    constants = (node for node in program.nodes if type(node) is cp.Constant)
    return [float(abs(cast(Array, node.value)).sum()) for node in constants]


class MarginClassifier(ClassifierMixin, EditParameters):
    """A classifier that builds a program for each pair of classes, edits it and solves it."""

    solver: str | None
    presolve: bool
    time_limit: float | None
    progress: bool
    multiclass: str
    n_jobs: int | None

    def _builder(self, X: Matrix, weights: Array) -> Builder:
        """The function from data to program."""
        raise NotImplementedError

    def _chosen(self) -> dict[str, float]:
        """The cost or the budget, unless it was left at its default."""
        return {}

    @property
    def _is_pairwise(self) -> bool:
        """Whether X is a kernel matrix, whose columns stand for the training rows."""
        return getattr(self, "kernel", None) in ("precomputed", fm.Precomputed())

    def _fit(
        self,
        X: TableLike,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        class_weight: ClassWeight,
        side: SideLike | None,
    ) -> Self:
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        if not isinstance(edits := {} if self.edits is None else self.edits, Mapping):
            raise TypeError("edits must map names to edits, such as {'signs': Sign({0: +1})}.")
        given = InputTable(X)
        validate_data(self, given.data, skip_check_array=True)
        self._columns = Columns.of(given)
        matrix = self._columns.encode(given)
        n = matrix.shape[0]
        y = read_vector(column_or_1d(as_array(y), warn=True), "y", n)
        check_classification_targets(y)
        weights, side_columns = read_weights(sample_weight, n), read_side(side, n)
        classes = np.unique(y[weights > 0])
        if len(classes) < 2:
            found = "one class" if len(classes) else "no class"
            raise ValueError(f"y has {found} whose sample weight is not zero; two are needed.")
        if self._is_pairwise:
            require_square(matrix)
        build = self._builder(matrix, weights)
        if class_weight is not None:
            live = weights > 0
            factors = compute_class_weight(
                class_weight, classes=classes, y=y[live], sample_weight=weights[live]
            )
            weights[live] *= factors[np.searchsorted(classes, y[live])]

        columns, index = given.names, given.index
        problems = contests(y, classes, self.multiclass)
        settings = {k: getattr(self, k) for k in ("solver", "presolve", "time_limit", "progress")}

        def part(rows: Array | slice, labels: Array) -> Data:
            extra = None if side_columns is None else side_columns.iloc[rows]
            target = Target.two_classes_in(labels, len(labels))
            own = rows if self._is_pairwise else slice(None)
            table = matrix[np.ix_(own, own)] if isinstance(own, np.ndarray) else matrix[rows]
            names = None if columns is None else columns[own]
            return Data.around(table, target, weights[rows], extra, names, index[rows])

        solutions = Parallel(self.n_jobs if len(problems) > 1 else 1)(
            delayed(_solved)(build, part(c.rows, c.labels), edits, self._chosen(), settings)
            for c in problems
        )
        self.classes_, self._rows = classes, [np.arange(n)[c.rows] for c in problems]
        self.solutions_ = {c.name: s for c, s in zip(problems, solutions, strict=True)}
        self._support = None
        with suppress(fm.NotApplicable):
            supports = [rows[s.support] for rows, s in zip(self._rows, solutions, strict=True)]
            rows = np.unique(np.concatenate(supports))
            vectors = rows[:, None].astype(float) if self._is_pairwise else matrix[rows]
            self._support = rows, vectors, np.array([np.sum(y[rows] == k) for k in classes])
        return self

    def _read(self, X: TableLike) -> Matrix:
        """A checked copy of new rows."""
        table = InputTable(X)
        validate_data(self, table.data, reset=False, skip_check_array=True)
        return self._columns.encode(table)

    def decision_function(self, X: TableLike) -> Array:
        """f(x), with the margin at ±1; with more than two classes, a score for each class."""
        check_is_fitted(self)
        matrix = self._read(X)
        columns = [
            # Of a kernel matrix, a pair of classes has seen only the columns of its own rows.
            s.decision(matrix if s.program.data.p == matrix.shape[1] else matrix[:, rows])
            for rows, s in zip(self._rows, self.solutions_.values(), strict=True)
        ]
        if len(self.classes_) == 2:
            return columns[0]
        pairwise = isinstance(next(iter(self.solutions_)), tuple)
        decisions = np.column_stack(columns)
        return votes(decisions, len(self.classes_)) if pairwise else decisions

    def predict(self, X: TableLike) -> Array:
        """The class with the highest decision value."""
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0) * 1]

    @property
    def solution_(self) -> fm.Solution:
        """The solution of a two-class fit."""
        check_is_fitted(self)
        if len(self.solutions_) > 1:
            raise AttributeError("With more than two classes there are several; see solutions_.")
        return next(iter(self.solutions_.values()))

    @property
    def program_(self) -> fm.Program:
        """The edited program of a two-class fit."""
        return self.solution_.program

    def _all(self, name: str) -> list[Any]:
        """A quantity of each solution."""
        check_is_fitted(self)
        try:
            return [getattr(solution, name) for solution in self.solutions_.values()]
        except fm.NotApplicable as refusal:
            raise Inapplicable(*refusal.args) from None

    def _each(self, name: str) -> Array:
        return np.array(self._all(name))

    def _of_support(self, part: int) -> Array:
        check_is_fitted(self)
        if self._support is None:
            self._all("support")
        assert self._support is not None
        return self._support[part]

    @property
    def support_(self) -> Array:
        return self._of_support(0)

    @property
    def support_vectors_(self) -> Array:
        return self._of_support(1)

    @property
    def n_support_(self) -> Array:
        return self._of_support(2)

    @property
    def coef_(self) -> Array:
        """w, with one row for each of ``solutions_``."""
        if (w := self._each("w")).ndim == 1:
            raise AttributeError("coef_ exists only with the linear kernel.")
        return w

    @property
    def intercept_(self) -> Array:
        return self._each("b")

    @property
    def margin_(self) -> float | Array:
        """M; with more than two classes, one for each of ``solutions_``."""
        margins = self._each("M")
        return float(margins[0]) if len(margins) == 1 else margins

    @property
    def dual_coef_(self) -> Array:
        """αᵢyᵢ for the rows in ``support_``, with one row for each of ``solutions_``."""
        check_is_fitted(self)
        signed = np.zeros((len(self._rows), 1 + max(rows[-1] for rows in self._rows)))
        parts = zip(self._rows, self._all("alpha"), self.solutions_.values(), strict=True)
        for line, (rows, alpha, solution) in zip(signed, parts, strict=True):
            line[rows] = alpha * solution.program.y
        return signed[:, self.support_]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "solutions_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._is_pairwise
        return tags

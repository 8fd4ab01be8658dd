"""Which methods are tried for a problem, and in what order. The first certified proposal wins.

A method is chosen by the structure of the standard form alone. A wrong choice costs time, and the
certificate keeps it from costing anything else.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp
from tqdm import tqdm

from formulations.certificate.bound import with_scores
from formulations.certificate.evaluation import Evaluation
from formulations.certificate.judge import certify
from formulations.certificate.results import Certificate, Proposal
from formulations.core.inputs import read_number
from formulations.core.limits import DEFAULT_TIME_LIMIT, Abandoned, Job, OutOfTime, reporting_memory
from formulations.core.symbols import stacked
from formulations.core.threads import single_threaded_blas
from formulations.derive.forms import Forms
from formulations.errors import FormulationError, NotCertified, TooLarge
from formulations.kernels.features import Factor, gram, monomial_count
from formulations.kernels.functions import Linear, is_mercer
from formulations.kernels.spaces import Columns, Span
from formulations.solving.conic.solvers import solver_name
from formulations.solving.conic.whole import solve_whole
from formulations.solving.kernel.path import solve_by_decomposition
from formulations.solving.linear.merging import can_merge, is_tall, solve_merged
from formulations.solving.linear.rotation import can_rotate, solve_rotated
from formulations.solving.linear.smoothing import smoothing, solve_smoothed

Method = Callable[[], Proposal]

# With more coordinates than this, the dual of the hinge loss is the quicker side, unless the
# table is tall and dense.
WIDE = 300
# With fewer cells than this, a table is solved whole as quickly as by any other method.
SMALL_TABLE = 2000
# A named solver is given a kernel problem whole up to this many rows, and a working set beyond.
SMALL_DUAL = 400
# A user's kernel is checked to be positive semidefinite on at most this many rows.
CHECKED_ROWS = 4000


@contextmanager
def new_job(
    solver: str | None,
    presolve: bool,
    time_limit: float | None,
    progress: bool,
    options: dict[str, object],
) -> Iterator[Job]:
    """Check the arguments of `Program.solve`, and start its clock."""
    name = None if solver is None else solver_name(solver)
    seconds = DEFAULT_TIME_LIMIT if time_limit is None else read_number(time_limit, "time_limit")
    with (
        tqdm(desc="Solving", unit=" steps") if progress else nullcontext() as bar,
        reporting_memory(),
    ):
        yield Job(name, presolve, seconds, options, bar)


class Plan:
    """The methods for one problem. Each space for the slope is built when first needed."""

    def __init__(self, forms: Forms, job: Job) -> None:
        self.forms, self.job = forms, replace(job, observations=forms.data.n)
        self.tables = forms.compiled.tables
        self._spaces = job.memory.setdefault("spaces", {})  # The steps of a path share them.
        self.kernel = self.tables[0].kernel

    @property
    def columns(self) -> Columns:
        if "columns" not in self._spaces:
            centred = bool(self.forms.problem.intercept.size)
            self._spaces["columns"] = Columns.of(self.tables, self.forms.data.weights, centred)
        return self._spaces["columns"]

    @property
    def span(self) -> Span:
        if "span" in self._spaces:
            return self._spaces["span"]
        if self.kernel is None:
            self._spaces["span"] = Span(Linear(), self.columns.rows)
        else:
            rows = stacked(self.tables)
            if not is_mercer(self.kernel) and "columns" not in self._spaces:
                stride = self._spaces["stride"] = -(-rows.shape[0] // CHECKED_ROWS)
                gram(self.kernel, rows[::stride])
            self._spaces["span"] = Span(self.kernel, rows)
        return self._spaces["span"]

    @property
    def note(self) -> str:
        stride = self._spaces.get("stride", 1)
        return f"; the kernel was checked to be semidefinite on one row in {stride}" * (stride > 1)

    def methods(self) -> Iterator[Method]:
        forms, job, data = self.forms, self.job, self.forms.data
        if not forms.problem.scores:
            yield partial(solve_whole, forms, None, job)
            return
        as_dual = replace(job, as_dual=True)
        if not job.presolve:
            yield lambda: solve_whole(forms, self.columns, as_dual if forms.crossing else job)
            return
        width = data.p if self.kernel is None else monomial_count(self.kernel, data.p)
        dual_first = job.wants_solver and data.n <= SMALL_DUAL and forms.crossing is not None
        # A named solver can finish a decomposition, but only that of a large kernel problem pays.
        may_decompose = not job.wants_solver or (self.kernel is not None and data.n > SMALL_DUAL)
        is_dense = self.kernel is None and not sp.issparse(self.tables[0].array)
        is_wide = width > WIDE and not (is_dense and is_tall(forms, width))
        if dual_first:
            yield lambda: solve_whole(forms, self.columns, as_dual)
        elif is_wide and may_decompose and forms.pieces:
            yield self._decomposed
        space = self.columns
        may_smooth = not job.wants_solver and is_tall(forms, space.width)
        if may_smooth and (posed := smoothing(forms, space, job)):
            yield partial(solve_smoothed, posed)
        if can_merge(forms, space.width):
            yield partial(solve_merged, forms, space, job)
        elif not is_wide and may_decompose and data.n * width > SMALL_TABLE and forms.pieces:
            yield self._decomposed
        whole = [partial(solve_whole, forms, space, job)]
        if can_rotate(forms, space) and not isinstance(space.features, Factor):
            whole.insert(int(space.width <= 2 * data.n), partial(solve_rotated, forms, space, job))
        if isinstance(space.features, Factor) and not (dual_first or forms.problem.discrete.size):
            is_quicker = space.width > WIDE and forms.problem.is_quadratic_program
            if (
                is_quicker or data.n <= 2 * SMALL_DUAL
            ):  # Beyond that it takes minutes to fail alike.
                whole.insert(int(not is_quicker), partial(solve_whole, forms, space, as_dual))
        yield from whole
        # A solver's point can be too loose on very large columns, however few the rows are.
        is_narrow = not (job.wants_solver or may_smooth) and space.width <= min(WIDE, data.n)
        if is_narrow and forms.pieces and (posed := smoothing(forms, space, job)):
            yield partial(solve_smoothed, posed)

    def _decomposed(self) -> Proposal:
        space = self.columns if self.kernel is None else self.span
        return solve_by_decomposition(self.forms, space, self.span, self.job)

    def certified(self) -> tuple[Proposal, Certificate, Evaluation]:
        """The first proposal that passes, or else the last error."""
        failure: FormulationError | None = None
        methods = self.methods()
        while True:
            try:
                if (method := next(methods, None)) is None:
                    break
                for reading in self._in_the_span(method()):
                    with single_threaded_blas():  # A long dot product would wait for a busy core.
                        candidate = with_scores(self.forms.problem, reading)
                        certificate, point = certify(self.forms, candidate)
                    if certificate.passed:
                        return (
                            candidate,
                            replace(certificate, basis=certificate.basis + self.note),
                            point,
                        )
                failure = NotCertified(_shortfall(candidate, certificate))
                self.job.trace[-1].status += "; not certified"
            except (OutOfTime, Abandoned):
                raise
            except NotCertified as error:
                failure = failure or error
            except TooLarge as error:
                is_relaxed = self.forms.separable is not None and not self.forms.separable.is_plain
                failure = error if is_relaxed else failure or error
        raise failure or AssertionError("Every problem has a method.")

    def _in_the_span(self, found: Proposal) -> Iterator[Proposal]:
        """A slope in a factor of K as an expansion, so that it is judged by the kernel itself.

        The multipliers of the scores give one over the support vectors. Where nothing holds the
        slope back they are zero, and the factor's own basis serves.
        """
        space, problem = found.space, self.forms.problem
        if not (isinstance(space, Columns) and isinstance(space.features, Factor)):
            yield found
            return
        offset = space.centre @ found.slope  # The span has no centre.
        x = found.x.copy()
        x[problem.intercept] -= offset[: len(problem.intercept)]
        found, z = replace(found, x=x, space=self.span), found.multipliers
        gradient = problem.c + problem.adjoint(z)
        norm = space.squared_norm(found.slope) ** 0.5
        weight = problem.curvature[problem.slope[0]] + gradient[problem.slope[0]] / (norm or 1)
        pulls = gradient[: problem.scores - problem.outputs].reshape(-1, problem.outputs)
        if weight > 0:
            yield replace(found, slope=self.span.merged(pulls) / -weight * bool(norm))
        by_row = np.zeros(pulls.shape)
        by_row[space.features.pivots] = space.features.expand(found.slope)
        yield replace(found, slope=self.span.merged(by_row))


def _shortfall(proposal: Proposal, certificate: Certificate) -> str:
    slope = f", and its w may be off by {certificate.distance:.1e}" if certificate.distance else ""
    if certificate.distance == np.inf:
        slope = ", but the columns differ so much in size that float64 does not determine w"
    return f"The point from {proposal.method} has {certificate}{slope}."

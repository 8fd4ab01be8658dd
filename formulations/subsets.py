"""One program on many subsets of its observations, such as pairs of classes or folds.

Where the objective is ½‖w‖² plus a loss for each observation, the dual for a subset is a part of
the dual for them all. So the rows are compiled once, and the parts are solved and certified as a
batch, with no program for each.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formulations.certificate.boxes import certify_boxes
from formulations.certificate.results import Certificate
from formulations.core.inputs import Array, Kernel, Matrix
from formulations.core.limits import Job, OutOfTime
from formulations.core.rows import Statement
from formulations.core.threads import cores, single_threaded_blas, thread_map
from formulations.derive.box import OF_EACH, BoxDual
from formulations.derive.forms import Forms
from formulations.errors import NotCertified
from formulations.kernels.spaces import Span
from formulations.margins.additions import SAME_LEVEL
from formulations.solving.kernel.copies import Copies
from formulations.solving.kernel.decomposition import Optimum, decompose
from formulations.solving.kernel.middle import with_middle_shared
from formulations.solving.kernel.path import margin_unit
from formulations.solving.kernel.posing import box_dual

# A batch has at most this many coefficients, so that its arrays stay in a core's cache.
BATCH = 2**15
# With fewer cells than this in a subset, NumPy's calls are so short that threads only wait.
THREADED = 50_000


class SubsetFit(NamedTuple):
    """f(x) = b + Σ coefficientsᵢ K(x, xᵢ), over the observations of a subset in its own order."""

    coefficients: Array
    is_support: Array
    b: float
    length: float
    certificate: Certificate


class Subsets:
    """Subsets of some observations, each of which is the row of X that ``rows`` gives for it."""

    def __init__(self, kernel: Kernel, X: Matrix, rows: Array, subsets: Sequence[Array]) -> None:
        with single_threaded_blas():
            span = Span(kernel, X)
            span.K.store_if_small()
        self.K, self.points = span.K, span.group[rows]
        self.has_copies = np.bincount(span.group)[self.points] > 1
        self.members, sizes = np.concatenate(subsets), [len(subset) for subset in subsets]
        self.owner, self.ends = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes).tolist()
        self._earlier: dict[int, Optimum] = {}

    @single_threaded_blas()
    def solve(self, program: Statement, job: Job) -> list[SubsetFit | None]:
        """The fit of each subset, or None where none was certified.

        The program's own X is not read. Each solve starts from the last, so costs go best in order.
        """
        dual, each = self._joined_dual(program)
        owner, has_copies = self.owner.repeat(each), self.has_copies[self.members].repeat(each)
        copies = Copies(dual, np.where(has_copies, owner, -1))
        sizes = np.bincount(owner[copies.first])
        a, holds = np.zeros(copies.merged.size), np.zeros(copies.merged.size, bool)
        found: dict[int, tuple[float, float, Certificate]] = {}

        def solve_batch(problems: Array) -> None:
            batch, places, is_real = _padded(copies.merged, sizes, problems)
            at = decompose(self.K, batch, job, self._earlier.get(problems[0]))
            self._earlier[problems[0]], at = Optimum(batch, at), with_middle_shared(batch, at)
            near = SAME_LEVEL * np.minimum(batch.unit, np.ptp(at.scores, axis=1))
            is_near = batch.violations(at) >= -near[:, None]
            a[places[is_real]], holds[places[is_real]] = at.a[is_real], is_near[is_real]
            lengths = np.sqrt(np.abs(np.vecdot(at.a, at.scores)))
            certificates = certify_boxes(batch, at, self.K.diagonal[batch.point])
            each = zip(at.shared[:, 0].tolist(), lengths.tolist(), certificates, strict=True)
            found.update({k: fit for k, fit in zip(problems.tolist(), each, strict=True) if fit[2]})

        def attempt(problems: Array) -> None:
            try:
                solve_batch(problems)
            except OutOfTime:
                raise
            except NotCertified:
                return

        if sizes.max() * self.K.A.size / self.K.A.shape[0] >= THREADED:
            thread_map(attempt, _batches(sizes, cores()))
        else:
            for problems in _batches(sizes, 1):
                attempt(problems)
        a = copies.spread(a)
        holds = (holds[copies.group] | (a != 0)) & (dual.lower < dual.upper)[0]
        a, holds = a.reshape(-1, each).sum(axis=1), holds.reshape(-1, each).any(axis=1)
        runs = map(slice, [0, *self.ends], self.ends)
        return [
            SubsetFit(a[run], holds[run], *found[k]) if k in found else None
            for k, run in enumerate(runs)
        ]

    def _joined_dual(self, program: Statement) -> tuple[BoxDual, int]:
        """The duals of the subsets end to end, and how many coefficients an observation has."""
        forms = Forms(program)
        pieces, problem = forms.pieces, forms.problem
        assert pieces is not None and problem.ridge == 1 and not pieces.totals.size
        dual = box_dual(pieces, problem.c, 0 * problem.c, margin_unit(forms), pieces.factor)
        observation = pieces.point[dual.point]
        table = np.argsort(observation[0], kind="stable").reshape(forms.data.n, -1)
        dual = replace(dual, point=self.points[observation])
        return dual.among(table[self.members].reshape(1, -1), 0 * dual.target), table.shape[1]


def _batches(sizes: Array, threads: int) -> Iterator[Array]:
    """The problems from the largest down, in groups of like size that keep every thread busy."""
    order, most = np.argsort(-sizes, kind="stable"), min(BATCH, sizes.sum() // threads)
    while order.size:
        size = sizes[order[0]]
        count = min(-(-most // size), np.count_nonzero(2 * sizes[order] > size))
        yield order[:count]
        order = order[count:]


def _padded(joined: BoxDual, sizes: Array, problems: Array) -> tuple[BoxDual, Array, Array]:
    """Some problems as a batch, their places in the joined dual, and which are not padding."""
    offsets, own = np.arange(sizes[problems].max()), sizes[problems, None]
    places = (np.cumsum(sizes)[problems, None] - own) + np.minimum(offsets, own - 1)
    each = {name: getattr(joined, name)[0, places] for name in OF_EACH}
    each["lower"][offsets >= own] = each["upper"][offsets >= own] = 0
    whole = {name: getattr(joined, name)[0 * problems] for name in ("total", "curvature", "unit")}
    pushes = joined.pushes[0].T[places].transpose(0, 2, 1)
    return BoxDual(**each, pushes=pushes, **whole), places, offsets < own

"""The decision functions of all the contests as one object, so that they share their work."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from classicml.estimators.contests import Scheme, Training, votes
from classicml.estimators.records import Record, Terms
from formulations.core.inputs import Array, Kernel, Matrix, dense
from formulations.core.lookup import Lookup
from formulations.kernels.decision import Expansion, Hyperplane

# New rows are taken so many at a time that they have about this many decision values.
BLOCK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Points:
    """One kernel expansion with a column of coefficients for each output.

    Its points are the rows of ``table`` at ``positions``. They are gathered for each prediction,
    so that the model keeps no second copy of them.
    """

    kernel: Kernel
    table: Matrix
    positions: Array
    coefficients: sp.csr_array
    b: Array

    def gathered(self) -> Expansion:
        is_lookup = isinstance(self.kernel, Lookup)
        points = self.positions[:, None] if is_lookup else self.table[self.positions]
        return Expansion(self.kernel, points, self.coefficients, self.b)


@dataclass(frozen=True, eq=False)
class Predictor:
    """f = plane + points, with a column for each contest, or each class of a joint program.

    A model has one of the two parts. Only a polynomial kernel may have both, as each of its
    contests is solved in the way that suits its number of rows.

    Attributes
    ----------
    classes : int
        How many there are. Their pairs vote if the ``scheme`` is "ovo" and there are over two.
    resolution : float
        A smaller decision value is zero.
    """

    plane: Hyperplane | None
    points: Points | None
    scheme: Scheme
    classes: int
    resolution: float

    @classmethod
    def of(cls, training: Training, kernel: Kernel | None, records: list[Record]) -> Self:
        decisions = [record.decision for record in records]
        planes = {k: part for k, part in enumerate(decisions) if isinstance(part, Hyperplane)}
        terms = {k: part for k, part in enumerate(decisions) if isinstance(part, Terms)}
        return cls(
            _one_plane(planes, len(records)) if planes else None,
            _one_expansion(terms, len(records), training, kernel) if terms and kernel else None,
            training.scheme,
            len(training.classes),
            records[0].resolution,
        )

    @property
    def b(self) -> Array:
        """The intercept of each output."""
        return np.sum([part.b for part in (self.plane, self.points) if part is not None], axis=0)

    def scores(self, X: Matrix) -> Iterator[Array]:
        """For each block of rows, the decision values, or the classes' votes where pairs vote."""
        expansion = None if self.points is None else self.points.gathered()
        first, *others = (part for part in (self.plane, expansion) if part is not None)
        step = max(1, BLOCK_VALUES // len(self.b))
        for top in range(0, X.shape[0], step):
            block = X[top : top + step] if X.shape[0] > step else X
            f = sum((part(block) for part in others), first(block))
            if self.resolution:
                f[np.abs(f) <= self.resolution] = 0
            yield votes(f, self.classes) if self.scheme == "ovo" and self.classes > 2 else f


def _one_plane(planes: dict[int, Hyperplane], contests: int) -> Hyperplane:
    """The hyperplanes of some contests side by side, about one centre."""
    first = next(iter(planes.values()))
    if contests == 1:
        return replace(first, w=first.w.reshape(len(first.w), -1), level=np.ravel(first.level))
    slopes = np.array([plane.w for plane in planes.values()])
    centres = np.array([plane.centre for plane in planes.values()])
    # The centre nearest to zero costs no contest more digits than the size of its own rows does.
    centre = np.take_along_axis(centres, np.abs(centres).argmin(axis=0)[None], axis=0)[0]
    w, level = np.zeros((len(centre), contests)), np.zeros(contests)
    w[:, list(planes)] = slopes.T
    level[list(planes)] = [plane.level for plane in planes.values()]
    level[list(planes)] += np.einsum("kj,kj->k", centre - centres, slopes)
    return Hyperplane(w, level, centre, first.features)


def _one_expansion(
    terms: dict[int, Terms], contests: int, training: Training, kernel: Kernel
) -> Points:
    """The expansions of some contests over the union of their points, ordered by class."""
    table, n = training.X, len(training.y)
    further: list[Matrix] = []
    used, end = [], n
    for part in terms.values():
        used.append(part.positions)
        if part.further is not None:  # Such points count as rows beyond the table's end.
            further.append(part.further)
            used.append(np.arange(end, end := end + part.further.shape[0]))
    union, places = np.unique(np.concatenate(used), return_inverse=True)
    rows = union[union < n]
    order = np.arange(len(union))
    if training.classes.size:
        order[: len(rows)] = np.argsort(training.y[rows], kind="stable")
    places, positions = np.argsort(order)[places], union[order]
    if further:
        parts = [table[positions[: len(rows)]], *further]
        table = sp.vstack(parts, "csr") if sp.issparse(table) else np.vstack([*map(dense, parts)])
        positions = np.arange(len(union))

    values = np.concatenate([part.coefficients for part in terms.values()])
    if contests == 1:
        b = np.ravel(terms[0].b)
        coefficients = sp.csr_array(values.reshape(len(values), len(b))[np.argsort(places)])
    else:
        b = np.zeros(contests)
        b[list(terms)] = [part.b for part in terms.values()]
        outputs = np.repeat(list(terms), [len(part.coefficients) for part in terms.values()])
        coefficients = sp.csr_array((values, (places, outputs)), (len(union), contests))
    return Points(kernel, table, positions, coefficients, b)

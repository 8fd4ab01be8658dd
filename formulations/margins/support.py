"""The support vectors of a program without a margin, such as those on or outside a tube."""

import numpy as np

from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.derive.forms import Forms
from formulations.margins.additions import SAME_LEVEL
from formulations.margins.owners import NOBODY, common_columns, row_owners


def on_own_rows(forms: Forms, optimum: Proposal) -> tuple[Array, Array] | None:
    """For each observation, whether a row on its own f has no room, and those rows' multipliers.

    The result is None unless each observation has such an inequality, and no other loss holds f.
    """
    problem, data, A = forms.problem, forms.data, forms.problem.A
    owner = row_owners(problem, data.n)
    own = np.flatnonzero(owner != NOBODY)
    is_linear = (own >= problem.cones.zero) & (own < problem.cones.linear)
    is_covered = np.bincount(owner[own], minlength=data.n)[data.weights > 0].all()
    if not (is_covered and is_linear.all()) or problem.c[: data.y.size].any():
        return None

    local, x = problem.about(optimum.origin), optimum.x
    scale = np.bincount(A.row, np.abs(A.data) * (A.col < problem.scores), len(owner))
    terms = problem.times(np.abs(x), of_sizes=True) + np.abs(local.b)
    near = SAME_LEVEL * np.ptp(x[: data.y.size]) * scale + problem.row_rounding * terms
    # A variable of the observation's own that costs nothing makes its row tight only by chance.
    is_free = (problem.c == 0) & (problem.curvature == 0)
    is_free[: problem.scores] = is_free[common_columns(problem, owner)] = False
    could_give_way = np.bincount(A.row, is_free[A.col], len(owner)) > 0
    is_tight = (local.b - problem.times(x) <= near) & ~could_give_way
    pulls = np.abs(optimum.multipliers) * scale
    tight, sizes = (np.bincount(owner[own], part[own], data.n) for part in (is_tight, pulls))
    return tight > 0, sizes


def own_pulls(forms: Forms, pulls: Array, z: Array) -> Array:
    """The pulls on f without those of rows on several observations, if each has rows of its own."""
    problem, data = forms.problem, forms.data
    owner = row_owners(problem, data.n)
    if not np.bincount(owner[owner != NOBODY], minlength=data.n)[data.weights > 0].all():
        return pulls
    return pulls + problem.adjoint(z * (owner == NOBODY))[: pulls.size].reshape(pulls.shape)

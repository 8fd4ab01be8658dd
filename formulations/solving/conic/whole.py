"""Handing a problem, whole, to a solver."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from formulations.certificate.judge import target_units, unit_of
from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.core.limits import BYTES_PER_ENTRY, MAX_ENTRIES, Job, memory_cap
from formulations.derive.forms import Forms
from formulations.derive.separable import heavier
from formulations.derive.standard import Standard, snapped
from formulations.kernels.spaces import Columns
from formulations.solving.conic.attempts import NEARLY_FLAT, Units, optimise
from formulations.solving.conic.child import in_child
from formulations.solving.conic.conditioning import Frame
from formulations.solving.conic.explicit import Explicit
from formulations.solving.conic.integer import optimise_integers
from formulations.solving.conic.ties import with_middle_intercept
from formulations.solving.conic.watchdog import BRIEF_ENTRIES

# From this many entries on, a solve takes some ten times as long as starting a process for it.
LARGE_ENTRIES = 3_000_000
# A smaller solve gets a process too if it may need this share of a cap on memory.
TIGHT = 0.1


def solve_whole(forms: Forms, space: Columns | None, job: Job) -> Proposal:
    """The problem with the data in its rows. One that reads no data needs no ``space``."""
    problem, hinges = forms.problem, forms.hinges
    if space is None:
        return solve_explicit(problem, _plain_units(problem), job)
    explicit = Explicit(problem, space)
    slack, stretch, resting = np.arange(0), np.zeros(0), np.zeros(0)
    if hinges is not None:
        soft = hinges.is_soft
        slack, stretch = explicit.position[hinges.slack[soft]], hinges.stretch[soft]
        resting = flat_shortfall(forms)[soft]
    units = natural_units(forms, explicit.problem, slack, stretch, resting)
    point = solve_explicit(explicit.problem, units, job)
    return explicit.restore(
        with_middle_intercept(explicit.problem, point, hinges, explicit.position, job)
    )


def solve_explicit(problem: Standard, units: Units, job: Job) -> Proposal:
    """The optimum of a problem that has no scores, on the solver that suits its variables."""
    method: Callable[[Standard, Units, Job], Proposal] = optimise
    if problem.discrete.size:
        method, job = optimise_integers, replace(job, as_dual=False)
    if is_large(problem, job):
        return in_child(method, problem, units, job=job)
    return method(problem, units, job)


def is_large(problem: Standard, job: Job) -> bool:
    """Whether the solve is long enough, or memory short enough, to be worth a process of its own.

    The measure is the entries that a solver factorises. However sparse the data, eliminating them
    can fill most of a triangle as wide as the slope, or as the rows that hold it if they are fewer.
    """
    entries = problem.A.nnz + problem.P.nnz / 2
    if job.as_dual and job.observations**2 <= MAX_ENTRIES:  # Then the solver is given all of K.
        entries = max(entries, job.observations**2 / 2)
    if entries < BRIEF_ENTRIES:
        return False
    shared = problem.slope[problem.column_counts[problem.slope] > 1]
    side = min(len(shared), int(problem.rows_holding(shared).sum()))
    entries = max(entries, side**2 / 3)
    return entries >= LARGE_ENTRIES or entries * BYTES_PER_ENTRY >= TIGHT * memory_cap()


def _plain_units(problem: Standard) -> Units:
    """Sizes for a problem that says nothing of the data: its bounds, or else its curvature."""
    lower, upper = (np.abs(bounds.value) for bounds in problem.bounds)
    scale = np.maximum(*(np.where(bound < np.inf, bound, 0) for bound in (lower, upper)))
    return Units(Frame(np.where(scale > 0, scale, 1.0)), np.unique(problem.P.row))


def flat_intercept(forms: Forms) -> float:
    """The best f that is the same everywhere, for hinges at one level; otherwise zero."""
    separable = forms.separable
    return separable.level * heavier(*separable.sides) if separable and separable.level else 0.0


def flat_shortfall(forms: Forms) -> Array:
    """Each hinge's shortfall under the `flat_intercept`."""
    assert forms.hinges is not None
    hinges, intercept = forms.hinges, flat_intercept(forms)
    return snapped(hinges.level - hinges.sign * intercept, 1e-12 * abs(intercept))


def flatness(forms: Forms, spread: Array) -> float:
    """Roughly the most that f can vary, in margins, when that is far less than one."""
    separable, ridge = forms.separable, forms.problem.ridge
    if separable is None or not separable.level or not separable.flat_slack:
        return 1.0
    if not separable.is_priced:
        return 1 - separable.budget / separable.flat_slack
    return separable.flat_slack / ridge * (spread.max() / separable.level) ** 2 if ridge else 1.0


def margin_and_length(forms: Forms, spread: Array) -> tuple[float, float]:
    """A natural size for f, and the most that ‖w‖ can be with a margin of that size.

    Where the margin is a variable, as in a ν classifier, no row sets its size. But w = Σ αᵢyᵢxᵢ/κ
    with each α up to its price, so an observation adds up to price·‖x‖²/κ to its own f.
    """
    unit, separable, ridge = unit_of(forms), forms.separable, forms.problem.ridge
    if not (separable and separable.is_priced and ridge):
        return unit, np.inf
    hinges = separable.hinges
    if forms.data.target.kind == "two classes" and not hinges.level.any():
        unit = float(hinges.price.mean() * (spread @ spread) / ridge) or unit
        # κ‖w‖² = Σ αᵢyᵢf(xᵢ), and y·f is at most the margin wherever α is not zero.
        return unit, np.sqrt(hinges.price.sum() * unit / ridge)
    if separable.level and separable.flat_slack:  # ½κ‖w‖² is at most the objective at w = 0.
        return unit, np.sqrt(2 * separable.flat_slack / ridge)
    return unit, np.inf


def natural_units(
    forms: Forms, problem: Standard, slack: Array, stretch: Array, flat_slack: Array
) -> Units:
    """Sizes at which each term of f, and each slack, is about one margin.

    ``slack`` holds the columns of slack, which are ``stretch`` times the shortfalls, and
    ``flat_slack`` those shortfalls under the `flat_intercept`.
    """
    unit, longest = margin_and_length(forms, problem.spread)
    scale, origin, data = np.full(len(problem.c), np.nan), None, forms.data
    scale[problem.slope] = np.minimum(unit / problem.spread, longest)
    scale[problem.intercept], scale[slack] = unit, unit * np.abs(stretch)
    has_level = data.target.kind == "number" and problem.intercept.size
    if has_level and (centre := target_units(data)[0]):
        origin = np.zeros(len(scale))
        origin[problem.intercept] = centre
    natural, variation = Frame(scale, origin), flatness(forms, problem.spread)
    if not 0 < variation < NEARLY_FLAT:
        return Units(natural, problem.slope)
    origin, zoomed = np.zeros(len(scale)), scale * variation
    origin[problem.intercept], origin[slack] = flat_intercept(forms), stretch * flat_slack
    zoomed[problem.slope] = unit * variation / problem.spread.max()
    return Units(natural, problem.slope, Frame(zoomed, origin, is_close=True))

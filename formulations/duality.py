"""Crossing between an unedited primal and its dual."""

from dataclasses import replace

from formulations.errors import NotApplicable
from formulations.features import Factor, FeatureMap, Monomials, monomial_count
from formulations.kernels import Kernel, Linear, Polynomial
from formulations.limits import MAX_ENTRIES
from formulations.program import Program
from formulations.svc import svc
from formulations.svm import dual

# A factor of K loses the small directions of badly scaled data, and monomials do not, so
# monomials serve up to this many even where the factor would be narrower.
MAX_MONOMIALS = 6000


def other_side(program: Program) -> Program:
    """The dual of a primal, or the convex primal of a dual."""
    if program.edited:
        raise NotApplicable(
            "An edit changes the other side too, in a way that is not derived. Call primal() or "
            "dual() on the unedited program, and edit the result."
        )
    data, kernel, tuning = program.data, program.kernel or Linear(), program.tuning
    budget, cost = tuning.get("budget"), tuning.get("cost")
    if not program.is_dual:
        return dual(data.inputs, kernel, budget, cost)
    if type(kernel) is not Linear:
        features, X = _coordinates(kernel, program)
        data = replace(data, X=X, columns=None, features=features, origin=data)
    return replace(svc(data, None, budget=budget, cost=cost).convex(), kernel=kernel)


def _coordinates(kernel: Kernel, program: Program) -> tuple[FeatureMap, object]:
    data = program.data
    count = monomial_count(kernel, data.p)
    few = count <= data.n or count <= min(MAX_MONOMIALS, MAX_ENTRIES / data.n)
    if isinstance(kernel, Polynomial) and few and count * data.n <= 4 * MAX_ENTRIES:
        return Monomials(kernel), Monomials(kernel)(data.X)
    return Factor.spanning(kernel, data.X)

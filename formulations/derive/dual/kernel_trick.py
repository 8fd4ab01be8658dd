"""How the data enter the dual of a primal: through K if they can, and otherwise as Xᵀv."""

import cvxpy as cp

from formulations.core.cvxpy_api import QuadForm
from formulations.core.data import Data
from formulations.core.model import Primal
from formulations.core.symbols import Points
from formulations.core.trees import euclidean
from formulations.derive.dual.conjugates import QUARTER, Conjugate
from formulations.derive.dual.forms import Call, Form, Image, Term
from formulations.derive.dual.lagrangian import Lagrangian, data_product
from formulations.derive.dual.simplify import System
from formulations.derive.dual.writing import as_factor
from formulations.kernels.gram import Gram


def expansion(system: System, model: Primal) -> dict[Points, Form]:
    """Restate the slope's equation as ∂(the rest) = Σ tableᵀv, and return each table's v.

    A multiplier without a sign of its own is turned so that it enters v with a plus.
    """
    for term in _split(system, model)[0][model.X].terms:
        if term.core in system.unknowns and not term.core.nonneg and term.number < 0:
            system.turn(term.core)
    weights, rest = _split(system, model)
    if equation := system.stationarity(model.slope):
        products = (data_product(table, v).form for table, v in weights.items() if v.terms)
        system.restate(equation, rest - sum(products, Form()), is_equation=True)
    return weights


def _split(system: System, model: Primal) -> tuple[dict[Points, Form], Form]:
    equation = system.stationarity(model.slope)
    weights, rest = {model.X: Form((model.X.shape[0], *model.slope.shape[1:]))}, []
    for term in equation.form.terms if equation else ():
        core = term.core
        if isinstance(core, Image) and isinstance(core.matrix, Points) and not term.factors:
            weights[core.matrix] = -core.argument
        else:
            rest.append(term)
    return weights, Form(model.slope.shape, tuple(rest))


def obstacle(system: System, lagrangian: Lagrangian, slope: cp.Variable) -> str | None:
    """Why the dual cannot hold K, unless the slope is only in f and in m‖w‖² for a constant m."""
    equation, square = system.stationarity(slope), _square_of(slope, lagrangian)
    rest = [term for term in equation.form.terms if not _is_data(term)] if equation else []
    own = square.unknowns[:1] if square else []
    others = [unknown for term in rest for unknown in term.unknowns if unknown not in own]
    if culprits := [*(square.m.unknowns if square else ()), *others]:
        return f"The row {culprits[0].row.title} uses w other than through f or a cost c‖w‖²"
    if not square or [(term.core, term.factors) for term in rest] != [(own[0], ())]:
        return "The objective holds no positive multiple of ‖w‖²"
    return None


def use_kernel(
    system: System, lagrangian: Lagrangian, model: Primal, weights: dict[Points, Form], data: Data
) -> Term:
    """Write ‖Σ tableᵀv‖²/(4m) as vᵀKv/(4m). Returns 1/(2m), as w = Σ tableᵀv/(2m)."""
    square = _square_of(model.slope, lagrangian)
    assert square is not None
    inverse = as_factor(square.m).inverse
    system.conditions = [c for c in system.conditions if c.source is not model.slope]
    system.substitute(square.unknowns[0], Form())
    if any(v.terms for v in weights.values()):
        form = _quadratic_form(weights, data).form.times(inverse.times(QUARTER))
        system.value = -form + system.value
    return inverse.times(Term(0.5))


def _quadratic_form(weights: dict[Points, Form], data: Data) -> Call:
    """vᵀKv, summed over the classes if there are several. Where v = y∘α, it is αᵀQα."""
    blocks, signs = list(weights.values()), None
    if len(blocks) == 1 and data.target.kind == "two classes":
        unsigned = blocks[0].times(Term.of(data.y_symbol).inverse)
        if all(power > 0 for term in unsigned.terms for _, power in term.entrywise.factors):
            blocks, signs = [unsigned], data.y_symbol
    gram = Gram(list(weights), signs)

    def quadratic(*parts: cp.Expression) -> cp.Expression:
        if parts[0].ndim == 1:
            return QuadForm(parts[0] if len(parts) == 1 else cp.hstack(parts), gram)
        v = parts[0] if len(parts) == 1 else cp.vstack(parts)
        first, *others = (QuadForm(v[:, k], gram) for k in range(v.shape[1]))
        return sum(others, first)

    return Call(quadratic, tuple(blocks))


def _is_data(term: Term) -> bool:
    return isinstance(term.core, Call) and term.core.kind == "data"


def _square_of(slope: cp.Variable, lagrangian: Lagrangian) -> Conjugate | None:
    norms = ((found, euclidean(found.atom)) for found in lagrangian.conjugates)
    squares = (found for found, norm in norms if norm and norm[1] == 2)
    return next((found for found in squares if found.shares[0][1] is slope), None)

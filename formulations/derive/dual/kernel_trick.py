"""How the data enter the dual of a primal: through K if they can, and otherwise as Xᵀv."""

import cvxpy as cp

from formulations.core.cvxpy_api import QuadForm
from formulations.core.data import Data
from formulations.core.model import Primal
from formulations.core.symbols import Points
from formulations.derive.dual.conjugates import QUARTER, Conjugate
from formulations.derive.dual.forms import Call, Form, Image, Term
from formulations.derive.dual.lagrangian import Lagrangian, data_product
from formulations.derive.dual.simplify import System
from formulations.derive.dual.writing import as_factor
from formulations.errors import NotApplicable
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


def use_kernel(
    system: System, lagrangian: Lagrangian, model: Primal, weights: dict[Points, Form], data: Data
) -> Term | None:
    """Write ‖Σ tableᵀv‖² as vᵀKv, if the slope occurs only in f and in m‖w‖² for a constant m.

    Returns 1/(2m), which turns v into the weights of the kernel expansion, or else None.
    """
    equation = system.stationarity(model.slope)
    rest = [t for t in equation.form.terms if not _is_data(t)] if equation else []
    square = next((c for c in lagrangian.conjugates if _is_square_of(c, model.slope)), None)
    alone = square is not None and [(t.core, t.factors) for t in rest] == [(square.unknowns[0], ())]
    several = model.slope.ndim > 1
    if not alone or square.m.unknowns or (several and not model.X.kernel):
        if model.X.kernel:
            raise _refusal(rest, square)
        return None
    inverse = as_factor(square.m).inverse
    system.conditions.remove(equation)
    system.substitute(square.unknowns[0], Form())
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


def _is_square_of(found: Conjugate, slope: cp.Variable) -> bool:
    return isinstance(found.atom, cp.quad_over_lin) and found.atom.args[0] is slope


def _refusal(rest: list[Term], square: Conjugate | None) -> NotApplicable:
    others = [u for term in rest for u in term.unknowns if not square or u not in square.unknowns]
    culprits = [*(square.m.unknowns if square else ()), *others]
    cause = "The objective holds no positive multiple of ‖w‖²"
    if culprits:
        cause = f"The row {culprits[0].row.title} uses the norm of w other than as a cost c‖w‖²"
    return NotApplicable(
        f"{cause}, so the dual would need a square root of K and not K itself. With a nonlinear "
        "kernel, penalise cp.sum_squares(w) instead, or solve this program as it stands."
    )

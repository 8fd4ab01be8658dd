"""What happens to an edit on its way into a program, so that it means what it seems to."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from formulations.core.cvxpy_api import AddExpression, Objective, given_name, multiply, reshape
from formulations.core.inputs import Matrix
from formulations.core.model import Primal
from formulations.core.rows import Statement
from formulations.core.scores import as_scores
from formulations.core.trees import N, Node, arguments, bare, euclidean, numbers, rewrite
from formulations.errors import NotApplicable

# A variable with one of these names would be taken for the decision function of another form.
RESERVED = ("beta", "beta0", "w", "b", "alpha")


def constraint(program: Statement, item: object) -> cp.Constraint:
    if not isinstance(item, cp.Constraint):
        raise TypeError(f"Expected one CVXPY constraint, such as p.eps <= 1, not {type(item)}.")
    return _admitted(program, item)


def objective(program: Statement, item: object) -> Objective:
    if not isinstance(item, cp.Minimize | cp.Maximize):
        raise TypeError(f"Expected cp.Minimize(...) or cp.Maximize(...), not {type(item)}.")
    return _admitted(program, item)


def penalty(program: Statement, item: object) -> cp.Expression:
    if not (isinstance(item, cp.Expression) and item.is_scalar()):
        raise TypeError("A penalty must be a scalar CVXPY expression, such as cp.norm1(p.w).")
    return _admitted(program, item)


def _admitted(program: Statement, item: N) -> N:
    """Refuse foreign symbols and NaN, and give the training data its own names."""
    model = program.model
    tables = [program.data.y_symbol, *([] if model.X.kernel else [model.X])]
    tables += [program.data.weight_symbol] if program.data.weighted else []

    def rule(node: Node) -> cp.Expression | None:
        if not isinstance(node, Node):
            raise NotApplicable(
                "A row cannot hold a problem of its own, as partial_optimize makes."
            )
        if isinstance(node, cp.Variable):
            _require_own(program, node)
        if isinstance(node, AddExpression) and any(map(_is_struck_out, node.args)):
            kept = [rewrite(term, rule) for term in node.args if not _is_struck_out(term)]
            if kept and (total := sum(kept[1:], kept[0])).shape == node.shape:
                return total
        if (scores := as_scores(program, node)) is not None:
            return scores
        if type(node) is not cp.Constant:
            return None
        value = numbers(node)
        if not np.isfinite(value.data if sp.issparse(value) else value).all():
            raise ValueError("The row holds NaN or infinity. To set no bound, leave the row out.")
        known = next((table for table in tables if _same(table.array, value)), None)
        if known is None and not model.X.kernel and _same(model.X.array.T, value):
            return model.X.T
        return known

    return rewrite(item, rule)


def require_kernel_space(program: Statement, item: Node, subject: str) -> None:
    """Refuse to read single entries of a slope that lives in a kernel's space."""
    model = program.model
    if isinstance(model, Primal) and model.X.kernel and _reads_entries(item, model):
        raise NotApplicable(
            f"{subject} reads single entries of w. With a nonlinear kernel, w lives in the "
            "kernel's space and has no entries. A row may use it through f, at(points), "
            "cp.norm(w) and cp.sum_squares(w)."
        )


def _require_own(program: Statement, variable: cp.Variable) -> None:
    name = variable.name()
    if name in (*RESERVED, *program.symbols) and variable is not program.symbols.get(name):
        raise ValueError(
            f"The variable {name!r} is not this program's. Take symbols from the program that "
            "you are editing, and give your own variables other names."
        )


def _is_struck_out(term: cp.Expression) -> bool:
    """Whether the term is a plain 0 times an atom, as half of ``scalene(x, 1, 0)`` is."""
    if not isinstance(term, multiply) or all(arg.is_affine() for arg in term.args):
        return False
    plain = (k for k in map(bare, term.args) if type(k) is cp.Constant and not given_name(k))
    return any(k.is_zero() for k in plain) and not term.domain


def _same(first: Matrix, second: Matrix) -> bool:
    alike = first.shape == second.shape and sp.issparse(first) == sp.issparse(second)
    return alike and not (first != second).sum()


def _reads_entries(node: Node, model: Primal) -> bool:
    """Whether the node uses the slope other than in decision values and its Euclidean norm."""
    if (table := model.scored(node)) is not None:
        return table.kernel is None
    if norm := euclidean(node):
        inside = norm[0].args[0] if isinstance(norm[0], reshape) else norm[0]
        if inside is model.slope:
            return False
    return node is model.slope or any(_reads_entries(arg, model) for arg in arguments(node))

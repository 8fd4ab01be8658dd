"""Everything that this package takes from CVXPY beyond the names that ``cvxpy`` exports.

No other file imports from inside CVXPY or reads its private attributes.
``tests/core/test_cvxpy_api.py`` checks each assumption that is made here.
"""

import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression, multiply
from cvxpy.atoms.affine.broadcast_to import broadcast_to
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.diag import diag_mat, diag_vec
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.reshape import reshape
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.axis_atom import AxisAtom
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.elementwise.huber import HuberAtom
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.constraints import Equality, Inequality
from cvxpy.expressions.leaf import Leaf
from cvxpy.lin_ops.lin_utils import get_id
from cvxpy.problems.objective import Objective
from cvxpy.reductions.cone2cone.approx import ApproxCone2Cone
from cvxpy.reductions.cone2cone.exact import ExactCone2Cone
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS
from cvxpy.transforms.indicator import indicator

from formulations.core.inputs import Array, Matrix

__all__ = [
    "AddExpression",
    "AffAtom",
    "Atom",
    "AxisAtom",
    "Concatenate",
    "DivExpression",
    "Elementwise",
    "Equality",
    "Hstack",
    "HuberAtom",
    "Inequality",
    "Leaf",
    "MulExpression",
    "NegExpression",
    "Objective",
    "PerspectiveAtom",
    "Pnorm",
    "Power",
    "Promote",
    "QuadForm",
    "Sum",
    "Vstack",
    "Wrap",
    "broadcast_to",
    "diag_mat",
    "diag_vec",
    "index",
    "indicator",
    "multiply",
    "reshape",
    "special_index",
    "transpose",
]

# CVXPY keeps global state while it compiles, which some of its rewritings do.
_COMPILING = threading.Lock()


class Unstored(cp.Constant):
    """A named real constant whose subclass supplies `value`, where CVXPY's would hold a copy."""

    def __init__(self, name: str, shape: tuple[int, ...], sparse: bool = False) -> None:
        self.__dict__.update(vars(_PLAIN_CONSTANT), args=[], _name=name)
        self._shape, self._sparse = shape, sparse
        self.id = get_id()

    def is_complex(self) -> bool:
        return False

    def is_imag(self) -> bool:  # type: ignore[override]
        return False


_PLAIN_CONSTANT = cp.Constant(0.0)


def given_name(leaf: cp.Expression) -> str | None:
    """The name that a variable, parameter or constant was given, if it was given one."""
    name = getattr(leaf, "_name", None) if isinstance(leaf, Leaf) else None
    return None if name is None or re.fullmatch(r"(var|param)\d+", name) else name


def renumber(node: cp.Variable | cp.Parameter | cp.Constraint) -> None:
    """Give a node an id that no other has. CVXPY takes nodes with equal ids to be the same."""
    node.id = get_id()


def entries_marked(variable: cp.Variable, attribute: str) -> Array:
    """Which entries the attribute "boolean", "integer" or "sparsity" lists, as a mask."""
    chosen: Any = variable.attributes[attribute]
    marked = np.full(variable.shape or (1,), chosen is True)
    if attribute == "sparsity" and chosen:
        marked[variable.sparse_idx] = True
    elif not isinstance(chosen, bool) and len(chosen):
        marked[variable._discrete_numpy_index(chosen)] = True
    return marked.reshape(variable.shape)


def epigraph(atom: Atom) -> tuple[cp.Expression, list[cp.Constraint]] | None:
    """An expression that can stand for a convex or concave atom, and the rows that tie them."""
    if type(atom) not in CANON_METHODS:
        return None
    with _COMPILING:
        return CANON_METHODS[type(atom)](atom, list(atom.args), solver_context=None)


def simpler_cones(constraint: cp.Constraint) -> list[cp.Constraint] | None:
    """A constraint in a cone that solvers do not share, restated in cones that they do."""
    rule: Callable[..., tuple[cp.Constraint, list[cp.Constraint]]] | None
    rule = (ApproxCone2Cone.CANON_METHODS | ExactCone2Cone.CANON_METHODS).get(type(constraint))  # type: ignore[assignment]
    if rule is None or isinstance(constraint, cp.SOC | cp.PSD):
        return None
    first, others = rule(constraint, constraint.args)
    return [first, *others]


def computed(atom: cp.Expression, values: Sequence[Matrix]) -> Array:
    """An atom's operation on numbers in place of its arguments."""
    return atom.numeric(list(values))  # type: ignore[attr-defined]


def jacobians(atom: AffAtom) -> list[Matrix | None]:
    """The matrix of an affine atom for each argument that is not constant, in Fortran order."""
    with _COMPILING:
        found = atom._grad([np.zeros(arg.shape) for arg in atom.args])
    pairs = zip(atom.args, found, strict=False)
    return [None if arg.is_constant() else sp.csr_array(matrix.T) for arg, matrix in pairs]

"""The same program about the centre of its data, so that large offsets cancel exactly.

With μ the centre, b + X w = (b + μ·w) + (X - μ) w. In the rewritten rows the intercept variable
stands for b + μ·w, the decision value at the centre.
"""

from dataclasses import replace
from functools import reduce
from operator import add

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import MulExpression

from formulations.data import shifted
from formulations.rows import Statement
from formulations.symbols import Table
from formulations.trees import Node, Rule, bare, rewrite


def centred(program: Statement) -> Statement:
    """The program on centred data."""
    if program.is_dual or program.data.centred is program.data:
        return program
    moved = program.rewritten(centring_rule(program), data=program.data.centred)
    symbols = program.symbols | {"X": moved.symbols["f"].args[1].args[0], "f": moved.symbols["f"]}
    return replace(moved, symbols=symbols)


def centring_rule(program: Statement) -> Rule:
    """The rewriting of one expression of the program."""
    slope, intercept = program.plane
    centre = program.data.units[0]
    moved = np.flatnonzero(centre)
    X = Table("X", program.data.centred.X)

    def is_product(term: Node) -> bool:
        return type(term) is MulExpression and term.args[1] is slope and not term.args[0].args

    def rule(node: Node) -> Node | None:
        if node is intercept and moved.size:
            return intercept - centre[moved] @ slope[moved]
        if not isinstance(node, AddExpression):
            return None
        terms = list(node.args)
        level = next((term for term in terms if bare(term) is intercept), None)
        product = next(filter(is_product, terms), None)
        if level is None or product is None:
            return None
        table = product.args[0]
        table = X if table is program.symbols["X"] else cp.Constant(shifted(table.value, centre))
        for used in (level, product):
            del terms[next(k for k, term in enumerate(terms) if term is used)]
        return reduce(add, [rewrite(term, rule) for term in terms], level + table @ slope)

    return rule

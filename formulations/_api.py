"""The public names of the package."""

import formulations.edits as edits
from formulations.budgets import budget_range
from formulations.certificate import Certificate
from formulations.comparing import compare, path
from formulations.errors import (
    BudgetTooSmall,
    FormulationError,
    Infeasible,
    NotApplicable,
    NotCertified,
    NotConvex,
    NotSeparable,
    TooLarge,
    UnboundedMargin,
    UnsupportedSolver,
)
from formulations.kernels import Linear, Polynomial, Radial
from formulations.mmc import mmc
from formulations.numerics.solvers import installed_solvers
from formulations.program import Program
from formulations.rows import Row
from formulations.solution import Solution
from formulations.svc import svc
from formulations.svm import svm
from formulations.symbols import nonzeros

__all__ = [
    "BudgetTooSmall",
    "Certificate",
    "FormulationError",
    "Infeasible",
    "Linear",
    "NotApplicable",
    "NotCertified",
    "NotConvex",
    "NotSeparable",
    "Polynomial",
    "Program",
    "Radial",
    "Row",
    "Solution",
    "TooLarge",
    "UnboundedMargin",
    "UnsupportedSolver",
    "budget_range",
    "compare",
    "edits",
    "installed_solvers",
    "mmc",
    "nonzeros",
    "path",
    "svc",
    "svm",
]

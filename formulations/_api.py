"""The public names of the package."""

import formulations.edits as edits
from formulations.certificate.results import Certificate
from formulations.comparing import compare, path
from formulations.core.rows import Row
from formulations.core.symbols import nonzeros
from formulations.errors import (
    BudgetTooSmall,
    FormulationError,
    Infeasible,
    NotApplicable,
    NotCertified,
    NotConvex,
    NotSeparable,
    TooLarge,
    Unbounded,
    UnboundedMargin,
    UnsupportedSolver,
)
from formulations.kernels.functions import Laplacian, Linear, Polynomial, Precomputed, Radial
from formulations.problems.blank import classifier, detector, regressor
from formulations.problems.budgets import budget_range
from formulations.problems.hinge import hinge
from formulations.problems.mmc import mmc
from formulations.problems.multiclass import multiclass
from formulations.problems.nu_svc import nu_svc
from formulations.problems.one_class import one_class
from formulations.problems.svc import svc
from formulations.problems.svm import svm
from formulations.problems.svr import svr
from formulations.program import Program
from formulations.solution import Solution
from formulations.solving.conic.solvers import installed_solvers

__all__ = [
    "BudgetTooSmall",
    "Certificate",
    "FormulationError",
    "Infeasible",
    "Laplacian",
    "Linear",
    "NotApplicable",
    "NotCertified",
    "NotConvex",
    "NotSeparable",
    "Polynomial",
    "Precomputed",
    "Program",
    "Radial",
    "Row",
    "Solution",
    "TooLarge",
    "Unbounded",
    "UnboundedMargin",
    "UnsupportedSolver",
    "budget_range",
    "classifier",
    "compare",
    "detector",
    "edits",
    "hinge",
    "installed_solvers",
    "mmc",
    "multiclass",
    "nonzeros",
    "nu_svc",
    "one_class",
    "path",
    "regressor",
    "svc",
    "svm",
    "svr",
]

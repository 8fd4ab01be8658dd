"""Handing a convex program, whole, to a solver."""

from dataclasses import dataclass

import numpy as np

from formulations.data import Data
from formulations.errors import UnsupportedSolver
from formulations.inputs import Array
from formulations.limits import Job
from formulations.numerics.attempts import Units, optimise
from formulations.numerics.conditioning import Frame
from formulations.numerics.integer import optimise_integers
from formulations.numerics.standard import Compiled
from formulations.rows import Statement
from formulations.trees import Node

# Below this `flatness`, the solver is asked for the departure from the flat classifier.
NEARLY_FLAT = 1e-3


@dataclass(frozen=True)
class Answer:
    """A proposed optimum of a convex program.

    Attributes
    ----------
    values : dict
        The value of each variable.
    duals : dict
        The multipliers of each row, by name.
    bound : float
        No feasible point has a better objective.
    solver : str
        What ran.
    basis : str
        What the bound rests on.
    """

    values: dict[Node, Array]
    duals: dict[str, Array]
    bound: float
    solver: str
    basis: str = "multipliers, checked in float64"


def solve_whole(program: Statement, job: Job) -> Answer:
    compiled = Compiled(program)
    problem, units = compiled.standard, natural_units(compiled)
    solver, basis = job.running, Answer.basis
    if compiled.integers or compiled.counts:
        if job.solver not in (None, "HIGHS"):
            raise UnsupportedSolver(f"{job.solver} takes no integer variables. Use HIGHS.")
        optimum = optimise_integers(compiled, units, job)
        solver, basis = "HIGHS", "the solver's own branch-and-bound, with multipliers of the best"
        basis += " choice checked in float64"
    elif job.solver == "HIGHS":
        raise UnsupportedSolver("HIGHS is for integer variables, and this program has none.")
    else:
        optimum = optimise(problem, units, job)
        if not problem.is_quadratic_program:
            basis += ", with the solver's own word that they lie in their cones"
    values, duals = compiled.values(optimum.point.x), compiled.duals(optimum.point)
    return Answer(values, duals, program.sense * optimum.bound, solver, basis)


def flatness(data: Data, tuning: dict[str, float], squared_spread: float) -> float:
    """Roughly the most that decision values can vary, when that is far less than the margin."""
    if "cost" in tuning:
        return tuning["cost"] * data.flat_slack * squared_spread
    return 1 - tuning["budget"] / data.flat_slack


def natural_units(compiled: Compiled) -> Units:
    """Sizes at which each term of f, and each slack, is about one margin."""
    program, data = compiled.program, compiled.program.data
    scale = np.full(len(compiled.standard.c), np.nan)

    def fill(target: Array, name: str, value: Array | float) -> Array:
        columns = compiled.columns(program.symbols.get(name))
        if columns.size:
            target[columns] = value
        return columns

    if program.is_dual:
        curvature = np.median(compiled.standard.P.diagonal()) or 1.0
        size = program.tuning.get("cost", 1 / curvature)
        fill(scale, "lam", size)
        return Units(scale, fill(scale, "alpha", size * np.where(data.weights, data.weights, 1)))

    spread, usual = data.units[1], program.has_original("objective")
    cost = program.tuning.get("cost", np.inf) if usual else np.inf
    longest = np.sqrt(2 * cost * data.flat_slack)  # ½‖w‖² is at most the objective at w = 0.
    slope = fill(scale, "w", np.minimum(1 / spread, longest))
    fill(scale, "b", 1.0)
    fill(scale, "eps", 1.0)
    variation = flatness(data, program.tuning, spread.max() ** 2)
    if not 0 < variation < NEARLY_FLAT or ("cost" in program.tuning and not usual):
        return Units(scale, slope)
    origin, zoomed = np.zeros(len(scale)), scale * variation
    fill(origin, "b", data.majority)
    fill(origin, "eps", 1 - data.majority * data.y)
    fill(zoomed, "w", variation / spread.max())
    return Units(scale, slope, Frame(zoomed, origin))

"""One mixed-integer linear program on HiGHS. The copy inside SciPy prints to the terminal."""

from typing import NamedTuple

import highspy
import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array, Matrix
from formulations.core.limits import Job
from formulations.errors import NotCertified


class LinearRows(NamedTuple):
    """lower ≤ matrix @ x ≤ upper."""

    matrix: Matrix
    upper: Array | float
    lower: Array | float = -np.inf


class Vertex(NamedTuple):
    """The best x, and a lower bound on its cost."""

    x: Array
    bound: float


def minimise(
    cost: Array,
    rows: list[LinearRows],
    box: tuple[Array, Array],
    whole: Array,
    gap: float,
    job: Job,
) -> Vertex | None:
    """The least cost·x with whole numbers at the positions ``whole``, or None if infeasible."""
    highs = highspy.Highs()
    chosen = {"output_flag": False, "time_limit": job.remaining(), "mip_rel_gap": gap}
    for name, value in (chosen | job.options).items():
        if highs.setOptionValue(name, value) == highspy.HighsStatus.kError:
            raise TypeError(f"HiGHS has no setting {name}={value!r}.")
    highs.addVars(len(cost), *box)
    highs.changeColsCost(len(cost), np.arange(len(cost)), cost)
    highs.changeColsIntegrality(len(whole), whole, np.ones(len(whole), np.uint8))
    for matrix, upper, lower in rows:
        A = sp.csr_array(matrix.reshape(-1, len(cost)))
        ends = (np.full(A.shape[0], end, float) for end in (lower, upper))
        highs.addRows(A.shape[0], *ends, A.nnz, A.indptr, A.indices, A.data)
    with job.traced("HIGHS", len(cost), highs.getNumRow()) as step:
        highs.run()
        status, info = highs.getModelStatus(), highs.getInfo()
        step.status = highs.modelStatusToString(status)
    job.remaining()
    if status == highspy.HighsModelStatus.kInfeasible:
        return None
    if status != highspy.HighsModelStatus.kOptimal:
        raise NotCertified(
            f"HIGHS ended with the status {step.status!r}. If the entries "
            "that nonzeros() counts are unbounded, add a row that bounds them."
        )
    bound = info.mip_dual_bound if len(whole) else info.objective_function_value
    return Vertex(np.array(highs.getSolution().col_value), bound)

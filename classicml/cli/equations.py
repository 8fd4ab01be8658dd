"""``classicml show``: a formulation, rendered from the program that the solvers are given."""

import formulations as fm
from formulations.core.inputs import Kernel

KERNELS: dict[str, Kernel] = {
    "rbf": fm.Radial(0.5),
    "poly": fm.Polynomial(3),
    "linear": fm.Linear(),
}


def formulation(
    model: str, kernel: str | None, *, convex: bool, dual: bool, kkt: bool, latex: bool
) -> str:
    """Build the program on two points, and leave out the line that gives their size."""
    if kernel and model != "svm":
        raise ValueError(f"--kernel belongs to svm, and {model} is linear.")
    X, y = [[0, 0], [1, 1]], [-1, 1]
    if model == "mmc":
        program = fm.mmc(X, y)
    elif model == "svc":
        program = fm.svc(X, y, budget=1)
    else:
        program = fm.svm(X, y, kernel=KERNELS[kernel or "rbf"], cost=1)
    program = program.convex() if convex else program
    program = program.dual() if dual else program
    if kkt:
        return program.kkt().to_latex() if latex else str(program.kkt())
    if not latex:
        return "\n".join(str(program).splitlines()[:-1])
    *lines, last, _size, end = program.to_latex().splitlines()
    return "\n".join([*lines, last.removesuffix(r" \\"), end])

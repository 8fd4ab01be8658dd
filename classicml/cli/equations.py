"""``classicml show``: a formulation, rendered from the program that the solvers are given."""

import formulations as fm
from classicml.cli.parameters import PROGRAMS
from formulations.core.inputs import Kernel

KERNELS: dict[str, Kernel] = {
    "rbf": fm.Radial(0.5),
    "poly": fm.Polynomial(3),
    "linear": fm.Linear(),
}
LINEAR_ONLY = ("mmc", "svc")


def formulation(
    name: str, kernel: str | None, *, convex: bool, dual: bool, kkt: bool, latex: bool
) -> str:
    """The program on three points, in the form that was asked for, and without its size."""
    builder, y, arguments = PROGRAMS[name]
    if name not in LINEAR_ONLY:
        usual = "rbf" if name == "svm" else "linear"
        arguments = arguments | {"kernel": KERNELS[kernel or usual]}
    elif kernel:
        raise ValueError(f"--kernel belongs to svm and the later programs; {name} is linear.")
    program = getattr(fm, builder)([[0, 0], [1, 1], [2, 0]], *([y] if y else []), **arguments)
    program = program.convex() if convex else program
    program = program.dual() if dual else program
    if kkt:
        return program.kkt().to_latex() if latex else str(program.kkt())
    if not latex:
        return "\n".join(str(program).splitlines()[:-1])
    *lines, last, _size, end = program.to_latex().splitlines()
    return "\n".join([*lines, last.removesuffix(r" \\"), end])

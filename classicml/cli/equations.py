"""``classicml show``: a formulation, rendered from the program that the solvers are given."""

import formulations as fm

# Each program's builder in `formulations`, y for three points, and its other arguments.
_TWO, _THREE = [-1, 1, 1], [1, 2, 3]
PROGRAMS: dict[str, tuple[str, list[int] | None, dict[str, object]]] = {
    "mmc": ("mmc", _TWO, {}),
    "svc": ("svc", _TWO, {"budget": 1}),
    "svm": ("svm", _TWO, {"cost": 1}),
    "hinge": ("hinge", _TWO, {"lam": 1}),
    "nu-svc": ("nu_svc", _TWO, {"nu": 0.5}),
    "svr": ("svr", _THREE, {"cost": 1, "tube": 0.1}),
    "nu-svr": ("svr", _THREE, {"cost": 1, "nu": 0.5}),
    "one-class": ("one_class", None, {"nu": 0.5}),
    "multiclass": ("multiclass", _THREE, {"cost": 1}),
    "weston-watkins": ("multiclass", _THREE, {"cost": 1, "loss": "sum"}),
    "classifier": ("classifier", _TWO, {}),
    "regressor": ("regressor", _THREE, {}),
    "detector": ("detector", None, {}),
}


def formulation(
    name: str, kernel: str | None, *, convex: bool, dual: bool, kkt: bool, latex: bool
) -> str:
    """The program on three points, in the form that was asked for, and without its size."""
    builder, y, arguments = PROGRAMS[name]
    if name not in ("mmc", "svc"):
        kernels = {"rbf": fm.Radial(0.5), "poly": fm.Polynomial(3), "linear": fm.Linear()}
        usual = "rbf" if name == "svm" else "linear"
        arguments = arguments | {"kernel": kernels[kernel or usual]}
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

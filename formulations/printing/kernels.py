"""The formula of a kernel."""

from formulations.core.inputs import Kernel
from formulations.kernels.functions import Linear, Polynomial, Radial
from formulations.printing.notation import Notation


def kernel_formula(kernel: Kernel | None, say: Notation) -> str:
    """K(x, x′) in terms of the columns. A user's function is shown by its name."""
    other = say("prime", "x")
    first, second = say("sub", "x", "j"), say("sub", other, "j")
    columns = say("Σ") + say("to a size", "j", "p")
    inner = f"{columns} {say('times', first, second)}"
    if kernel is None or type(kernel) is Linear:
        return inner
    if type(kernel) is Polynomial:
        scaled = inner if kernel.gamma == 1 else say("times", say.number(kernel.gamma), inner)
        return say("power", say("group", f"{say.number(kernel.coef0)} + {scaled}"), kernel.degree)
    if type(kernel) is Radial:
        squares = f"{columns} {say('square', f'({first} - {second})')}"
        return say.words("exp") + say("group", say("times", say.number(-kernel.gamma), squares))
    return say.words(getattr(kernel, "__name__", type(kernel).__name__)) + f"(x, {other})"

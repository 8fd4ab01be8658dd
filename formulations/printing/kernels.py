"""The formula of a kernel."""

from functools import partial, reduce

from formulations.core.inputs import Kernel
from formulations.kernels.functions import (
    Combination,
    Laplacian,
    Linear,
    Polynomial,
    Precomputed,
    Radial,
    Sum,
)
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
    if type(kernel) is Radial or type(kernel) is Laplacian:
        gap = f"{first} - {second}"
        size = say("square", f"({gap})") if type(kernel) is Radial else say("abs", gap)
        exponent = say("times", say.number(-kernel.gamma), f"{columns} {size}")
        return say.words("exp") + say("group", exponent)
    if isinstance(kernel, Combination):
        constants = [*map(say.number, kernel.constants)]
        parts = [_operand(part, say) for part in kernel.parts]
        if isinstance(kernel, Sum):
            return " + ".join(parts + constants)
        return reduce(partial(say, "dot"), constants + parts)
    if isinstance(kernel, Precomputed):
        return say.words("an entry of the precomputed matrix")
    return say.words(getattr(kernel, "__name__", type(kernel).__name__)) + f"(x, {other})"


def _operand(kernel: Kernel, say: Notation) -> str:
    """The formula, in brackets if it is a sum, so that it cannot run on into the next."""
    formula = kernel_formula(kernel, say)
    return say("group", formula) if type(kernel) in (Linear, Sum) else formula

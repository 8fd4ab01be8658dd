"""The built-in kernels, and their sums and products, as JSON."""

from dataclasses import fields

from classicml.saving.archive import Document
from formulations.core.inputs import Kernel
from formulations.errors import NotApplicable
from formulations.kernels import functions

# The names are part of the format.
KINDS: dict[str, type[functions.Combinable]] = {
    "linear": functions.Linear,
    "polynomial": functions.Polynomial,
    "radial": functions.Radial,
    "laplacian": functions.Laplacian,
    "precomputed": functions.Precomputed,
    "sum": functions.Sum,
    "product": functions.Product,
}


def describe_kernel(kernel: Kernel) -> Document:
    """The kernel's kind and its numbers. One with code of the user's own is refused."""
    kind = next((name for name, own in KINDS.items() if type(kernel) is own), None)
    if kind is None:
        raise NotApplicable(
            f"The kernel {kernel!r} is a callable of your own, and a model's file holds no code. "
            "Use the built-in kernels and their sums and products, or kernel='precomputed'."
        )
    if isinstance(kernel, functions.Combination):
        parts = [describe_kernel(part) for part in kernel.parts]
        return {"kind": kind, "parts": parts, "constant": kernel.constant}
    names = [field.name for field in fields(kernel) if field.compare]  # type: ignore[arg-type]
    return {"kind": kind} | {name: getattr(kernel, name) for name in names}


def restore_kernel(saved: Document) -> Kernel:
    arguments = {name: value for name, value in saved.items() if name != "kind"}
    if "parts" in arguments:
        arguments["parts"] = tuple(map(restore_kernel, saved["parts"]))
    return KINDS[saved["kind"]](**arguments)

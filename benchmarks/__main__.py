"""The command ``python -m benchmarks``."""

from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.harness import report


class Suite(StrEnum):
    """The modules of this package that hold cases."""

    neighbours = "neighbours"
    margins = "margins"
    kernels = "kernels"


def main(
    suite: Annotated[Suite | None, typer.Argument(help="Run one suite, not all.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Run the full grid.")] = False,
    only: Annotated[str, typer.Option(help="Run the cases whose name has this text.")] = "",
    seed: Annotated[int, typer.Option(help="Seed of the generated data and the shuffles.")] = 0,
    data: Annotated[
        Path | None,
        typer.Option(
            help="Run on the real sets in this folder.",
            metavar="FOLDER",
            exists=True,
            file_okay=False,
        ),
    ] = None,
) -> None:
    """Print time, peak memory and answers beside each installed peer, as a Markdown table."""
    cases = [
        case
        for name in ([suite] if suite else Suite)
        for case in import_module(f"benchmarks.{name}").cases(full, data)
        if only.lower() in case.name.lower()
    ]
    if not cases:
        raise typer.BadParameter(f"no case has {only!r} in its name", param_hint="--only")
    report(cases, seed)


if __name__ == "__main__":
    typer.run(main)

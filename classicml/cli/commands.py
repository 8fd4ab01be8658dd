"""The subcommands and their options, and the one place where errors become messages."""

import io
import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from classicml.cli import terminal
from formulations.errors import FormulationError

# Typer has no public name for the class of all mistakes in a command line.
UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(
    help="Textbook support vector machines and nearest neighbours, with certified answers.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Formulation(StrEnum):
    mmc = "mmc"
    svc = "svc"
    svm = "svm"


class Model(StrEnum):
    mmc = "mmc"
    svc = "svc"
    svm = "svm"
    knn = "knn"


class Kernel(StrEnum):
    rbf = "rbf"
    poly = "poly"
    linear = "linear"


@app.command()
def show(
    model: Annotated[Formulation, typer.Argument(help="Hard margin, soft margin or kernel dual.")],
    convex: Annotated[bool, typer.Option("--convex", help="The equivalent convex form.")] = False,
    latex: Annotated[bool, typer.Option("--latex", help="LaTeX in place of text.")] = False,
    kernel: Annotated[Kernel | None, typer.Option(help="For svm; rbf by default.")] = None,
) -> None:
    """Print a formulation."""
    from classicml.cli.equations import formulation

    print(formulation(model, convex, latex, kernel))


@app.command()
def verify(
    solver: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Use this solver, not all installed ones. Repeatable."),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A folder with the data sets that cannot ship."),
    ] = None,
) -> None:
    """Recompute published results, and fail if any differs."""
    from classicml import textbook
    from classicml.cli.verdicts import layout

    checks = textbook.verify(solver or None, data, progress=sys.stderr.isatty())
    terminal.show(layout(checks))
    raise typer.Exit(0 if checks["passed"].all() else 1)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status.

    Parameters
    ----------
    arguments : list of str, optional
        The default is the arguments of this process.

    Returns
    -------
    int
        0 for success, 1 for a refusal or a failed check, and 2 for a malformed command line.

    Examples
    --------
    >>> main(["show", "mmc"])  # doctest: +ELLIPSIS
    maximize    M ...
    0
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every encoding has Greek letters.
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        return app(words or ["--help"], prog_name="classicml", standalone_mode=False) or 0
    except UsageError as error:
        terminal.complain(error.format_message())
        return 2
    except OSError as error:
        terminal.complain(f"{error.filename}: {error.strerror}." if error.filename else error)
    except MemoryError:
        terminal.complain("There is not enough memory. Use fewer rows or columns.")
    except (ValueError, FormulationError) as error:
        terminal.complain(error)
    return 1

"""The subcommands and their options, and the one place where errors become messages."""

import io
import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from classicml import __version__
from classicml.cli import terminal
from classicml.cli.equations import PROGRAMS, formulation
from classicml.cli.report import Facts, as_text, written
from classicml.cli.request import MODELS, PARAMETERS, Dialect, Files, Method, read_options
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

Formulation: Any = Literal[*PROGRAMS]
Kernel = Literal["rbf", "poly", "linear"]
Model: Any = Literal[*MODELS]
Thousands = Literal[".", ",", "'", " "]
Many = list[str] | None
TABS: dict[str | None, str] = {"tab": "\t", r"\t": "\t"}


def _values(help: str, metavar: str = "LIST") -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


# The options that fit and predict share.
Header = Annotated[bool | None, typer.Option(help="Whether a line names the columns.")]
SheetName = Annotated[str | None, _values("Of a workbook; by default the first table.", "NAME")]
Separator = Annotated[str | None, _values("Between cells: ';', tab, ...", "MARK")]
DecimalMark = Annotated[Literal[".", ","] | None, _values("The decimal mark.", "MARK")]
Missing = Annotated[Many, _values("This marks a missing value. Repeatable.", "TEXT")]
Merge = Annotated[bool | None, typer.Option(help="Read yes as Yes.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an earlier output.")]


@app.callback(invoke_without_command=True)
def _version(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print(f"classicml {__version__}")
        raise typer.Exit


# The names may be spelt as in Python, such as nu_svc.
@app.command(context_settings={"token_normalize_func": lambda word: word.replace("_", "-")})
def show(
    model: Annotated[Formulation, typer.Argument(help="The program.")],
    convex: Annotated[bool, typer.Option("--convex", help="The equivalent convex form.")] = False,
    dual: Annotated[bool, typer.Option("--dual", help="The dual, derived from the rows.")] = False,
    kkt: Annotated[bool, typer.Option("--kkt", help="The conditions for an optimum.")] = False,
    latex: Annotated[bool, typer.Option("--latex", help="LaTeX in place of text.")] = False,
    kernel: Annotated[Kernel | None, typer.Option(help="rbf for svm, or else linear.")] = None,
) -> None:
    """Print a formulation."""
    print(formulation(model, kernel, convex=convex, dual=dual, kkt=kkt, latex=latex))


@app.command()
def verify(
    solver: Annotated[Many, _values("Use it, not all installed ones. Repeatable.", "NAME")] = None,
    data: Annotated[Path | None, _values("A folder with the data that cannot ship.", "DIR")] = None,
) -> None:
    """Recompute published results, and fail if any differs."""
    from classicml import textbook
    from classicml.cli.verdicts import layout

    checks = textbook.verify(solver or None, data, progress=sys.stderr.isatty())
    print(terminal.page(layout(checks)))
    raise typer.Exit(0 if checks["passed"].all() else 1)


@app.command()
def fit(
    model: Annotated[Model, typer.Argument(help="svr is a regression, and knn may be one.")],
    data: Annotated[Path, typer.Argument(help="A CSV, Excel, Parquet, ARFF or LIBSVM file.")],
    target: Annotated[str | None, _values("The column to predict.", "COLUMN")] = None,
    ignore: Annotated[Many, _values("Leave this column out. Repeatable.", "COLUMN")] = None,
    numeric: Annotated[Many, _values("Read it as numbers. Repeatable.", "COLUMN")] = None,
    categorical: Annotated[Many, _values("Read it as categories. Repeatable.", "COLUMN")] = None,
    missing: Missing = None,
    merge_spellings: Merge = False,
    header: Header = None,
    sheet: SheetName = None,
    sep: Separator = None,
    decimal: DecimalMark = None,
    thousands: Annotated[Thousands | None, _values("The mark between thousands.", "MARK")] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="cp1252, utf-16, ...")] = "utf-8",
    scale: Annotated[bool, typer.Option(help="Standardise the numeric columns.")] = True,
    cost: Annotated[Many, _values("svc, svm, svr: the price of slack.")] = None,
    budget: Annotated[Many, _values("svc, svm: the book's C, in place of a cost.")] = None,
    nu: Annotated[Many, _values("A share of rows, in place of a cost, or of svr's tube.")] = None,
    tube: Annotated[Many, _values("svr: the error that is free, in the target's units.")] = None,
    class_weight: Annotated[Many, _values("svc, svm: none or balanced.")] = None,
    kernel: Annotated[
        Many, _values("svm, svr: rbf (the default), poly, laplacian, linear.")
    ] = None,
    gamma: Annotated[Many, _values("rbf, poly: a number, scale or auto.")] = None,
    degree: Annotated[Many, _values("poly: 3 by default.")] = None,
    coef0: Annotated[Many, _values("poly: 1 by default.")] = None,
    multiclass: Annotated[Many, _values("Classifiers: ovo (the default), ovr or joint.")] = None,
    solver: Annotated[Many, _values("clarabel, osqp, ecos or scs.", "NAME")] = None,
    time_limit: Annotated[Many, _values("For each fit; 600 by default.", "SECONDS")] = None,
    k: Annotated[Many, typer.Option("--k", "-k", metavar="LIST", help="knn: default 1-25.")] = None,
    metric: Annotated[Many, _values("knn: euclidean, manhattan, cosine, hamming, gower.")] = None,
    weights: Annotated[Many, _values("knn: uniform (the default) or distance.")] = None,
    folds: Annotated[int, typer.Option(min=0, metavar="N", help="0 skips cross-validation.")] = 5,
    nested: Annotated[bool | None, typer.Option(help="Score the choice of setting too.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Shuffles the folds.")] = 0,
    predict: Annotated[Path | None, _values("A file of new rows.", "FILE")] = None,
    output: Annotated[Path | None, _values("Where to write them, predicted.", "FILE")] = None,
    plot: Annotated[Path | None, _values("Draw the fit: .png, .svg or .pdf.", "FILE")] = None,
    save: Annotated[Path | None, _values("Keep the model, for predict.", "FILE")] = None,
    force: Force = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Fit a model to a file, and score it by cross-validation.

    A COLUMN is a name or a position: 1 is the first, and -1 the last.
    A LIST is one value, or several such as 0.1,1,10, of which the best is chosen.
    """
    options = {name: values for name, values in locals().items() if name in PARAMETERS and values}
    files = Files(data, predict, output, plot, save, force)
    if thousands and thousands == decimal:
        raise ValueError("--thousands and --decimal must differ.")
    point = decimal or {None: None, ".": ","}.get(thousands, ".")
    marks, merges = [mark.strip() for mark in missing or ()], bool(merge_spellings)
    dialect = Dialect(TABS.get(sep, sep), point, encoding, marks, header, sheet, merges)
    named = {"dropped": ignore, "numeric": numeric, "categorical": categorical}
    kinds = [(name, kind) for kind in named for name in named[kind] or ()]
    grid = read_options(MODELS[model], options, folds)
    method = Method(MODELS[model], target, kinds, grid, scale, folds, nested, seed)

    from classicml.cli.fitting import run

    report = run(files, dialect, method)
    print(json.dumps(report, indent=2) if as_json else terminal.page(as_text(report)))


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A file from fit --save.")],
    data: Annotated[Path, typer.Argument(help="A file of new rows.")],
    output: Annotated[Path, _values("Where to write them, predicted.", "FILE")],
    missing: Missing = None,
    merge_spellings: Merge = None,
    header: Header = None,
    sheet: SheetName = None,
    sep: Separator = None,
    decimal: DecimalMark = None,
    encoding: Annotated[str | None, _values("cp1252, utf-16, ...", "NAME")] = None,
    force: Force = False,
) -> None:
    """Predict new rows with a saved model.

    They are read with the options that fit was given, unless others are given here.
    """
    from classicml.cli.prepared import as_file_model
    from classicml.saving import load

    files = Files(model, data, output, None, None, force)
    given: Facts = {"header": header, "sheet": sheet, "decimal": decimal, "encoding": encoding}
    given |= {"sep": TABS.get(sep, sep), "merge_spellings": merge_spellings}
    recipe = (saved := as_file_model(load(model))).recipe
    given["missing"] = [*recipe.dialect.missing, *map(str.strip, missing or ())]
    dialect = replace(recipe.dialect, **{k: v for k, v in given.items() if v is not None})
    content, about = saved.as_csv(*recipe.read(data, dialect), output)
    files.write(output, content)
    print(terminal.page(written({"predictions": about})))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command on these arguments, or by default on those of this process.

    The result is 0 for success, 1 for a refusal or a failed check, and 2 for a malformed line.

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
    except (ValueError, FormulationError) as error:
        terminal.complain(error)
    except MemoryError:
        terminal.complain("There is not enough memory. Use fewer rows or columns.")
    return 1

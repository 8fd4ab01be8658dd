"""The contents of the files that ``classicml fit`` writes: predictions and a picture."""

import csv
import io
import re
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

import classicml as cm
from classicml.cli.cells import LIKE_A_NUMBER
from classicml.cli.models import Problem
from classicml.cli.sheet import BYTE_ORDER_MARK, Sheet, folded
from classicml.cli.target import Target
from classicml.cli.tuning import Trial, best

FORMULA = re.compile(r"\s*[=+\-@]+[^=+\-@]")
# Enough digits for any measurement, and few enough to hide the rounding of a mean.
DIGITS = 12


def predictions(
    sheet: Sheet, target: Target, predicted: np.ndarray
) -> tuple[bytes, dict[str, Any]]:
    """The new rows as they were written, with one more column, and some facts about them.

    An empty column with the target's name is filled. One that holds values is kept.
    """
    dialect, name, taken = sheet.dialect, target.name, [folded(name) for name in sheet.names]
    while folded(name) in taken and "".join(sheet.text(taken.index(folded(name)))).strip():
        name += "_predicted"
    position = taken.index(folded(name)) if folded(name) in taken else len(taken)
    if target.classes:
        answers = [target.classes[code] for code in predicted.tolist()]
    else:
        answers = [f"{value:.{DIGITS}g}".replace(".", dialect.decimal) for value in predicted]

    text, escaped = io.StringIO(), 0
    text.write(BYTE_ORDER_MARK * sheet.has_byte_order_mark)
    writer = csv.writer(text, delimiter=dialect.sep, lineterminator="\n")
    wordy = {j for j in range(len(taken)) if sheet.plain_numbers(j) is None} | {position}
    rows = zip(chain([list(sheet.header)], sheet.rows()), [name, *answers], strict=True)
    for number, (cells, answer) in enumerate(rows):
        cells[position : position + 1] = [answer]
        for j in wordy if number else range(len(cells)):
            if _is_formula(cells[j]):
                cells[j], escaped = f"'{cells[j]}", escaped + 1
        writer.writerow(cells)
    about = {"rows": len(answers), "column": name, "escaped": escaped}
    return text.getvalue().encode(dialect.encoding), about


def _is_formula(cell: str) -> bool:
    """Whether a spreadsheet would evaluate the cell. A leading apostrophe stops that."""
    return bool(FORMULA.match(cell)) and not LIKE_A_NUMBER.fullmatch(cell)


def _is_plane(problem: Problem) -> bool:
    return len(problem.columns) == len(problem.of_kind("numeric")) == 2


def require_drawable(problem: Problem) -> None:
    """Refuse, before the work of fitting, a picture that could not be drawn."""
    if _is_plane(problem) or problem.method.model != "knn":
        cm.plot.style.require_few(len(problem.target.classes), "classes")
    elif not problem.method.folds:
        raise ValueError("Without two numeric columns, --plot draws scores, which need folds.")


def picture(problem: Problem, model: Pipeline, trials: list[Trial], suffix: str) -> bytes:
    """Draw the regions of two numeric columns; or else the margins, or the score against k."""
    from matplotlib.figure import Figure  # Only --plot waits for this import.

    figure = Figure(figsize=(8, 5), layout="constrained")
    ax, target, knn = figure.add_subplot(), problem.target, problem.method.model == "knn"
    if _is_plane(problem):
        draw: Any = cm.plot.neighbours if knn else cm.plot.boundary
        draw(model, problem.X, pd.Series(target.y, name=target.name), ax=ax)
    elif knn:
        cm.plot.scores(_selection(trials), ax=ax)
    else:
        cm.plot.margins(model, ax=ax)
    if target.classes and (_is_plane(problem) or not knn):
        # The model knows the classes by their codes, which head the legend in order.
        for text, name in zip(ax.legend_.get_texts(), target.classes, strict=False):  # type: ignore[union-attr]
            cm.plot.style.write(text, name)
    content = io.BytesIO()
    figure.savefig(content, format=suffix[1:].lower(), dpi=150, bbox_inches="tight")
    return content.getvalue()


def _selection(trials: list[Trial]) -> tuple[pd.DataFrame, int]:
    """The scores of the trials that differ from the best one only in k."""
    chosen = best(trials).setting
    alike = [trial for trial in trials if trial.setting | {"k": chosen["k"]} == chosen]
    folds = pd.DataFrame({trial.setting["k"]: trial.scores for trial in alike})
    return pd.DataFrame({"score": folds.mean(), "std_error": folds.sem()}), chosen["k"]

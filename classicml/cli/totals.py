"""Find the rows of a training file that sum up others, and so are no observations."""

import re

import numpy as np
import pandas as pd

from classicml.cli.cells import Cells
from formulations.core.inputs import LARGEST_VALUE

# A label, perhaps with the name of a group of rows before or after it.
TOTAL = re.compile(r"(?:grand )?totals?|sub-?totals?\b.*|.+ sub-?total|(.+) total|total:? (.+)")
# Average is a common category too, so these are labels only at the end of a file.
SUMMARIES = ("sum", "mean", "average", "avg", "median", "min", "max", "std", "summe", "gesamt")
# A likely sum has this many terms, as 1, 2, 3 is common, and is this close, as terms are rounded.
LIKELY = 3, 1e-3
# A sum of this many terms that is this close is no coincidence, if it stands in two columns.
CERTAIN = 10, 1e-9


def total_lines(columns: list[Cells], target: Cells, kinds: dict[int, str]) -> list[int]:
    """The lines at either end that are surely totals. Any other sign of a total is refused."""
    lines, observed = target.column.index, _is_filled(target)
    labels = [_labels(cells) for j, cells in enumerate(columns) if kinds.get(j) != "categorical"]
    is_last = observed & np.any([lone for lone, _ in labels], axis=0)
    # Such labels count only in an unbroken run at the end, apart from rows without a target.
    is_last &= np.logical_and.accumulate((is_last | ~observed)[::-1])[::-1]
    numbers, likely, certain, categories = np.zeros((4, len(lines)), int)
    for cells in columns:
        if not cells.are_numbers():
            categories += _is_filled(cells) & cells.recurs & (len(cells.sample) > 1)
            continue
        x = cells.readable(cells.unit)[cells.codes]
        numbers += ~np.isnan(x)
        x[is_last | ~(abs(x) <= LARGEST_VALUE)] = 0
        is_large = 2 * abs(x) >= _others(abs(x))  # Signs cancel by chance.
        likely += _is_sum(x, *LIKELY) & (is_large | ~cells.recurs)
        certain += _is_sum(x, *CERTAIN) & is_large
    rest = lines[observed & ~is_last]
    is_end = lines.isin([*rest[:1], *rest[-1:]])
    is_kept = observed & ~is_last & ~(is_end & (certain >= 2))
    is_likely = (categories == 0) & ((2 * likely > numbers) | (is_end & (certain == 1)))
    labelled = [found for _, found in labels]
    if (doubtful := lines[is_kept & np.any([is_likely, certain >= 2, *labelled], axis=0)]).size:
        raise ValueError(
            f"{target.sheet.path}, line {doubtful[0]}, seems to hold the totals of other rows. "
            "Delete all such rows. To keep an observation, move it, or if Total is its category, "
            "name that column with --categorical."
        )
    return lines[observed & ~is_kept].tolist()


def _is_filled(cells: Cells) -> np.ndarray:
    return (pd.notna(cells.distinct) & (cells.distinct != ""))[cells.codes]


def _others(x: np.ndarray) -> np.ndarray:
    """For each row the sum of those above it, and for the first row of those below."""
    return np.r_[x[1:].sum(), x.cumsum()[:-1]]


def _is_sum(x: np.ndarray, terms: int, error: float) -> np.ndarray:
    return (_others(x != 0) >= terms) & (abs(x - _others(x)) < error * abs(x))


def _labels(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The rows with a label that occurs once, such as Mean, and all those labelled as totals.

    North Total is a label beside North. One on half of the rows, or on two in a row, is a category.
    """
    unread = np.flatnonzero(np.isnan(cells.plain))
    words = {code: str(cells.distinct[code]).strip(" :").lower() for code in unread}
    groups = {"", *words.values()}
    matches = {code: match for code in words if (match := TOTAL.fullmatch(words[code]))}
    found = np.isin(cells.codes, [k for k, m in matches.items() if (m[1] or m[2] or "") in groups])
    is_category = 2 * found.sum() >= len(found) or found[1:][np.diff(cells.codes) == 0].any()
    is_summary = np.isin(cells.codes, [code for code in words if words[code] in SUMMARIES])
    return (found | is_summary) & ~cells.recurs, found & (not is_category)

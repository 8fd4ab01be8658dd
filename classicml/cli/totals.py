"""Find the rows of a training file that sum up others, and so are no observations."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from classicml.cli.cells import Cells
from classicml.cli.sheet import Sheet
from formulations.core.inputs import LARGEST_VALUE

TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum|mean|average|summe|gesamt)[:\s]*", re.IGNORECASE)
# A likely sum has this many terms, as 1, 2, 3 is common, and is this close, as terms are rounded.
LIKELY = 3, 1e-3
# A sum of this many terms that is this close is no coincidence, if it stands in two columns.
CERTAIN = 10, 1e-9


def total_lines(sheet: Sheet, target: int) -> list[int]:
    """The lines that a label or their sums show to be totals. A doubtful one is refused."""
    observed = sheet.cells[sheet.cells.iloc[:, target].pipe(lambda y: y.notna() & y.ne(""))]
    labelled = _labelled(observed)
    sheet = replace(sheet, cells=sheet.cells.drop(labelled))
    numbers, likely, certain, categories = np.zeros((4, len(lines := sheet.cells.index)), int)
    for cells in (Cells(sheet, position) for position in range(len(sheet.names))):
        recurs = np.bincount(cells.codes)[cells.codes] > 1
        is_filled = cells.column.ne("").to_numpy(bool, na_value=False)
        if not cells.are_numbers():
            categories += is_filled & recurs & (len(cells.sample) > 1)
            continue
        x = cells.readable(cells.unit())[cells.codes]
        x[~(abs(x) <= LARGEST_VALUE)] = 0
        numbers += is_filled
        likely += _is_sum(x, *LIKELY) & ~recurs
        certain += _is_sum(x, *CERTAIN) & (2 * abs(x) >= _others(abs(x)))  # Signs cancel by chance.
    rest = observed.index.drop(labelled)
    is_likely = lines.isin([*rest[:1], *rest[-1:]]) & ((2 * likely > numbers) | (certain == 1))
    if (doubtful := lines[is_likely & (certain < 2) & (categories == 0)]).size:
        raise ValueError(
            f"{sheet.path}, line {doubtful[0]}, seems to hold the totals of the other rows. "
            "Delete it, or if it is an observation, move it between two others."
        )
    return sorted(labelled + lines[certain >= 2].tolist())


def _others(x: np.ndarray) -> np.ndarray:
    """For each row the sum of those above it, and for the first row of those below."""
    return np.r_[x[1:].sum(), x.cumsum()[:-1]]


def _is_sum(x: np.ndarray, terms: int, error: float) -> np.ndarray:
    return (_others(x != 0) >= terms) & (abs(x - _others(x)) < error * abs(x))


def _labelled(cells: pd.DataFrame) -> list[int]:
    """The last lines, while each has a label such as Total that is alone in its column."""
    for count, row in enumerate(cells[::-1].itertuples(index=False, name=None)):
        labels = [j for j, cell in enumerate(row) if TOTAL.fullmatch(str(cell))]
        if not any(cells.iloc[:, j].eq(row[j]).sum() == 1 for j in labels):
            return cells.index[len(cells) - count :].tolist()
    return []

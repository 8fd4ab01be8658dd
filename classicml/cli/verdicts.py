"""``classicml verify``: the table of `classicml.verify`, laid out for a terminal."""

import pandas as pd

from classicml.cli import terminal
from classicml.cli.terminal import counted

OUTCOME = ["case", "source", "quantity", "published", "computed", "verdict", "note"]
# Longer lists of numbers wrap, so that the usual short values stay close together.
WIDEST_CELL = 30


def layout(checks: pd.DataFrame) -> list[str]:
    """Give a block for each case, then the notes and a count. Solvers that agree share a line."""
    notes = list(dict.fromkeys(note for note in checks["note"] if note))
    asked = checks.groupby(["case", "quantity"])["solver"].size()
    rows: dict[str, list[list[str]]] = {}
    for outcome, solvers in checks.groupby(OUTCOME, sort=False)["solver"]:
        case, source, quantity, published, computed, verdict, note = outcome
        if note:
            verdict += f" [{notes.index(note) + 1}]"
        if len(solvers) < asked[case, quantity]:
            verdict += f" ({', '.join(solvers)})"
        rows.setdefault(f"{case}: {source}", []).append([quantity, published, computed, verdict])

    cells = [["quantity", "published", "computed", "verdict"]]
    for title, block in rows.items():
        cells += [[title], *block]
    lines = [*terminal.table(cells, WIDEST_CELL), ""]
    for number, note in enumerate(notes, start=1):
        lines += terminal.paragraph(note, lead=f"[{number}] ")
    verdicts = ", ".join(f"{n} {name}" for name, n in checks["verdict"].value_counts().items())
    solvers = ", ".join(name for name in checks["solver"].unique() if name)
    count = (
        f"{checks['passed'].sum()} of {counted(len(checks), 'check')} passed ({verdicts}) in "
        f"{counted(checks['case'].nunique(), 'case')}, on {solvers}."
    )
    return [*lines, *[""] * bool(notes), *terminal.paragraph(count)]

"""``classicml verify``: the table of `classicml.verify`, laid out for a terminal."""

import pandas as pd

from classicml.cli.terminal import counted, table

OUTCOME = ["case", "source", "quantity", "published", "computed", "verdict", "note"]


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

    lines = table([["quantity", "published", "computed", "verdict"]], even=True)
    for title, block in rows.items():
        lines += [title, *table(block, even=True)]
    lines += ["", *(f"[{number}] {note}" for number, note in enumerate(notes, start=1))]
    verdicts = ", ".join(f"{n} {name}" for name, n in checks["verdict"].value_counts().items())
    solvers = ", ".join(name for name in checks["solver"].unique() if name)
    count = f"{checks['passed'].sum()} of {counted(len(checks), 'check')} passed"
    return [*lines, *[""] * bool(notes), f"{count} ({verdicts}), on {solvers}."]

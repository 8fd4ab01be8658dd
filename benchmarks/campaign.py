"""The command ``python -m benchmarks.campaign``: a seeded search for wrong answers."""

import pandas as pd
import typer

from benchmarks import campaign_margins, campaign_neighbours


def _counts(lines: pd.DataFrame, by: str) -> pd.DataFrame:
    """The count of each outcome, and the share of the solvable problems left without an answer."""
    counts = pd.crosstab(lines[by], lines.outcome)
    counts = counts.reindex(columns=campaign_margins.OUTCOMES, fill_value=0)
    unanswered = counts["not certified"] + counts["out of time"]
    share = unanswered / (counts.sum(axis=1) - counts["rightly refused"])
    return counts.assign(unanswered=share.map("{:.1%}".format))


def main(count: int = 5000, seed: int = 0, jobs: int = -1) -> None:
    """Run COUNT general margin problems, some special ones, and COUNT neighbour searches.

    Exits with 1 on a wrong answer.
    """
    margins = campaign_margins.run(count, seed, jobs)
    is_default, is_wrong = margins.solver == "default", margins.outcome == "wrong"
    faults = margins[is_wrong | (is_default & ~margins.outcome.str.startswith("right"))]
    if len(faults):
        print(faults.to_string(index=False, max_colwidth=90), end="\n\n")
    neighbours = campaign_neighbours.run(count, seed)
    tables = {
        "General problems, by solver": _counts(margins[margins.generator == "general"], "solver"),
        "All problems, by family": _counts(margins, "family"),
        "The default solver, by family": _counts(margins[is_default], "family"),
        "Neighbours": neighbours,
    }
    print(*(f"{title}\n{table.to_string()}" for title, table in tables.items()), sep="\n\n")
    raise typer.Exit(int(is_wrong.any() or neighbours["wrong"].any()))


if __name__ == "__main__":
    typer.run(main)

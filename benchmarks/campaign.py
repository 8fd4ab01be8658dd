"""The command ``python -m benchmarks.campaign``: a seeded search for wrong answers."""

import pandas as pd
import typer

from benchmarks import campaign_margins, campaign_neighbours


def main(count: int = 5000, seed: int = 0) -> None:
    """Run COUNT margin problems and COUNT neighbour searches. Exits with 1 on a wrong answer."""
    margins = campaign_margins.run(count, seed)
    faults = (margins.outcome == "wrong") | (
        (margins.solver == "default") & ~margins.outcome.str.startswith("right")
    )
    if faults.any():
        print(margins[faults].to_string(), end="\n\n")
    counts = pd.crosstab(margins.solver, margins.outcome)
    counts = counts.reindex(columns=campaign_margins.OUTCOMES, fill_value=0)
    neighbours = campaign_neighbours.run(count, seed)
    print(counts.to_string(), neighbours.to_string(), sep="\n\n")
    raise typer.Exit(int(counts["wrong"].any() or neighbours["wrong"].any()))


if __name__ == "__main__":
    typer.run(main)

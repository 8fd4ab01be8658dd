"""Colours, markers, and labels that show the user's text as it is."""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text

from formulations.printing.notation import printable

# Okabe and Ito's palette for colour-blind readers. Markers and dashes differ too.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
MARKERS = "o^sDvP"
DASHES = ("-", "--", "-.", ":")
INK = "#222222"
SLACK = "#777777"
# More entries than this make a legend taller than its plot.
MOST_SERIES = 20
LONGEST_LABEL = 60

Entry = tuple[Artist, Any]


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def axes(ax: Axes | None) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt  # Callers with their own figure need no backend.

        ax = plt.subplots(figsize=(6.4, 4.2), layout="constrained")[1]
    return ax


def write(text: Text, words: Any) -> None:
    """Set the text so that neither mathtext nor TeX reads it."""
    shown = printable(words)
    if len(shown) > LONGEST_LABEL:
        shown = f"{shown[: LONGEST_LABEL // 2]}…{shown[-LONGEST_LABEL // 2 :]}"
    text.set(text=shown, parse_math=False, usetex=False)


def name_axes(ax: Axes, horizontal: Any, vertical: Any) -> None:
    write(ax.xaxis.label, horizontal)
    write(ax.yaxis.label, vertical)


def key(**look: Any) -> Line2D:
    """A line or marker that appears only in the legend."""
    return Line2D([], [], **{"color": INK, "linewidth": 1, **look})


def add_legend(ax: Axes, entries: Sequence[Entry], title: Any = None) -> None:
    """Put a legend beside the axes, where it hides no data."""
    # Matplotlib drops labels that start with an underscore, so the words go in afterwards.
    handles, blanks = [handle for handle, _ in entries], [" "] * len(entries)
    legend = ax.legend(
        handles, blanks, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, alignment="left"
    )
    for text, (_, words) in zip(legend.get_texts(), entries, strict=True):
        write(text, words)
    if title is not None:
        legend.set_title(" ")
        write(legend.get_title(), title)


def require_few(count: int, what: str) -> None:
    if count > MOST_SERIES:
        raise ValueError(f"A plot can tell {MOST_SERIES} {what} apart, but there are {count}.")

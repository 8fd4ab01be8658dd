"""Lines, tables and progress on the terminal. Nothing in them is read as markup or obeyed."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import zip_longest
from typing import TypeVar

from rich.cells import cell_len
from rich.console import Console
from tqdm import tqdm

from formulations.printing.notation import printable

Item = TypeVar("Item")

# The width of output that goes to a file or a pipe.
PIPED_WIDTH = 120
# Seconds between reports of progress to a log, which cannot redraw a bar.
LOG_INTERVAL = 10
GUTTER = "  "
NARROWEST = 12


def width() -> int:
    return max(40, shutil.get_terminal_size((PIPED_WIDTH, 0)).columns)


def counted(count: int, noun: str) -> str:
    """Give "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], most: int = 5) -> str:
    """Join the first few items with commas, and count the rest."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def paragraph(text: str, lead: str = "") -> list[str]:
    """Wrap the text to the terminal, hanging under its lead."""
    room, indent = max(20, width() - cell_len(lead)), " " * cell_len(lead)
    lines = textwrap.wrap(printable(text), room, break_on_hyphens=False, break_long_words=False)
    return [(indent if k else lead) + line for k, line in enumerate(lines or [""])]


def table(rows: Sequence[Sequence[object]], most: int = 200) -> list[str]:
    """Align the cells in columns of at most this width. A row of one cell is a heading.

    The widest columns wrap until the table fits, so nothing is cut short.
    """
    cells = [[printable(cell) for cell in row] for row in rows]
    columns = zip(*(row for row in cells if len(row) > 1), strict=True)
    widths = [min(most, max(1, *map(cell_len, column))) for column in columns]
    while sum(widths) + len(GUTTER) * len(widths) > width() and max(widths) > NARROWEST:
        widths[widths.index(max(widths))] -= 1
    lines = []
    for row in cells:
        if len(row) == 1:
            lines += paragraph(row[0])
            continue
        for pieces in zip_longest(*map(textwrap.wrap, row, widths), fillvalue=""):
            pairs = zip(pieces, widths, strict=True)
            lines.append(
                "".join(GUTTER + piece + " " * (w - cell_len(piece)) for piece, w in pairs)
            )
    return lines


def show(lines: Iterable[str]) -> None:
    print("\n".join(line.rstrip() for line in lines))


def complain(message: object) -> None:
    print(f"Error: {printable(' '.join(str(message).split()))}", file=sys.stderr)


def busy(title: str) -> AbstractContextManager[object]:
    """Show a spinner on standard error, if that is a terminal."""
    return Console(stderr=True).status(title) if sys.stderr.isatty() else nullcontext()


def tracked(title: str, items: Iterable[Item], total: int) -> Iterable[Item]:
    """Go through the items, and show the progress on standard error."""
    pause = 0.1 if sys.stderr.isatty() else LOG_INTERVAL
    return tqdm(items, title, total, leave=False, delay=pause, mininterval=pause)

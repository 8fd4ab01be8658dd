"""Lines, tables and progress on the terminal. Nothing in them is read as markup or obeyed."""

import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text
from tqdm import tqdm

from formulations.printing.notation import printable

# The width of output that goes to a file or a pipe.
PIPED_WIDTH = 120
# Seconds between reports of progress to a log, which cannot redraw a bar.
LOG_INTERVAL = 10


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


def table(rows: Sequence[Sequence[object]], even: bool = False) -> list[str]:
    """Align the cells in columns, which wrap to fit. ``even`` ones share the whole width."""
    columns = (Column(overflow="fold", ratio=1) for _ in rows[0])
    grid = Table.grid(*columns, padding=(0, 0, 0, 2), pad_edge=True, expand=even)
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    lines = Console(width=width(), height=1).render_lines(grid)
    return ["".join(piece.text for piece in line) for line in lines]


def page(lines: Iterable[str]) -> str:
    """The lines as one text, each wrapped to the terminal."""
    wrapper = textwrap.TextWrapper(width(), break_on_hyphens=False, break_long_words=False)
    return "\n".join(wrapper.fill(printable(line)) for line in lines)


def complain(message: object) -> None:
    print(f"Error: {printable(' '.join(str(message).split()))}", file=sys.stderr)


def bar(title: str) -> Callable[..., tqdm]:
    """A progress bar on standard error."""
    pause = 0.1 if sys.stderr.isatty() else LOG_INTERVAL
    return partial(tqdm, desc=title, leave=False, delay=pause, mininterval=pause)

"""What the user asked ``classicml fit`` to do."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Dialect:
    """How the files are written. ``missing`` holds the user's own marks of a missing value."""

    sep: str = ","
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        marks = {"--sep": self.sep, "--decimal": self.decimal, "--thousands": self.thousands}
        for option, mark in marks.items():
            if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
                raise ValueError(f"{option} takes one punctuation mark or space, not {mark!r}.")
        if self.thousands == self.decimal:
            raise ValueError("--thousands and --decimal must differ.")


@dataclass(frozen=True)
class Roles:
    """The columns that the user named, as they typed them."""

    target: str
    ignore: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    merge_case: bool = False


@dataclass(frozen=True)
class Method:
    """The model and how to score it. ``options`` holds the text given for each parameter."""

    model: str
    options: dict[str, list[str]]
    scale: bool
    folds: int
    seed: int


@dataclass(frozen=True)
class Files:
    """The files to read and to write."""

    data: Path
    predict: Path | None
    output: Path | None
    plot: Path | None
    force: bool

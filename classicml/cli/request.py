"""What the user asked ``classicml fit`` to do, checked before any work starts."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PICTURES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Dialect:
    """How the files are written. ``missing`` holds the user's own marks of a missing value."""

    sep: str
    decimal: str
    thousands: str | None
    encoding: str
    missing: tuple[str, ...]

    def __post_init__(self) -> None:
        allowed = {"sep": ",;\t|: ", "decimal": ".,", "thousands": ",.' "}
        for option, marks in allowed.items():
            if getattr(self, option) not in (None, *marks):
                raise ValueError(f"--{option} takes one of {', '.join(map(repr, marks))}.")
        if self.thousands == self.decimal:
            raise ValueError("--thousands and --decimal must differ.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"There is no encoding {self.encoding!r}. Try cp1252.") from None


@dataclass(frozen=True)
class Roles:
    """The columns that the user named, as they typed them."""

    target: str
    ignore: list[str]
    numeric: list[str]
    categorical: list[str]
    merge_spellings: bool


@dataclass(frozen=True)
class Method:
    """The model and how to score it. ``options`` holds the values to try for each parameter."""

    model: str
    options: dict[str, list[Any]]
    scale: bool
    folds: int
    nested: bool | None
    seed: int

    def __post_init__(self) -> None:
        if self.folds == 1:
            raise ValueError("--folds must be at least 2, or 0 to skip cross-validation.")
        if not self.folds and any(len(values) > 1 for values in self.options.values()):
            raise ValueError("Choosing among several values needs folds. Leave out --folds 0.")


@dataclass(frozen=True)
class Files:
    """The files to read and to write. No output may be an input, under any name."""

    data: Path
    predict: Path | None
    output: Path | None
    plot: Path | None
    force: bool

    def __post_init__(self) -> None:
        if (self.predict is None) != (self.output is None):
            raise ValueError("--predict and --output go together: new rows, and where to write.")
        if self.plot and self.plot.suffix.lower() not in PICTURES:
            raise ValueError(f"The name after --plot must end in {', '.join(PICTURES)}.")
        if self.plot and self.output and _same(self.plot, self.output):
            raise ValueError("--plot and --output name the same file.")
        for path in filter(None, (self.output, self.plot)):
            if any(_same(path, source) for source in (self.data, self.predict) if source):
                raise ValueError(
                    f"{path} is an input, which is never overwritten. Name a new file."
                )
            if path.is_dir() or not path.parent.is_dir():
                raise ValueError(f"{path} is not the name of a file in an existing folder.")
            if os.path.lexists(path) and not self.force:
                raise ValueError(f"{path} exists. Name a new file, or pass --force to replace it.")

    def write(self, path: Path, content: bytes) -> None:
        with path.open("wb" if self.force else "xb") as file:
            file.write(content)


def _same(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)

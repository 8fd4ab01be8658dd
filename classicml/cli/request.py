"""What the user asked ``classicml fit`` or ``predict`` to do, checked before any work starts."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, Self

from classicml.cli.parameters import Model

PICTURES = (".png", ".svg", ".pdf")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")


@dataclass(frozen=True)
class Dialect:
    """How a file is written. What is None is found from the file itself."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    missing: Sequence[str] = ()
    header: bool | None = None
    sheet: str | None = None
    merge_spellings: bool = False

    def __post_init__(self) -> None:
        if self.sep not in (None, *",;\t|: "):
            raise ValueError("--sep takes a comma, ';', tab, '|', ':' or a space.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"There is no encoding {self.encoding!r}. Try cp1252.") from None

    @property
    def point(self) -> str | None:
        """The decimal mark. Between commas it is a point, unless it is known to be another."""
        return self.decimal or ("." if self.sep == "," else None)

    def of_typed_format(self) -> Self:
        """With the separator that is written for a format that has none."""
        return replace(self, sep=";" if self.decimal == "," else ",")


@dataclass(frozen=True)
class Method:
    """What to fit and how to score it.

    ``kinds`` pairs columns with the kinds that the user gave them, and ``options`` holds the values
    to try for each parameter.
    """

    model: Model
    target: str | None
    kinds: list[tuple[str, str]]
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
    """The files to read and to write. No output may be an input, under any name.

    ``data`` is the training file, or for ``predict`` the saved model.
    """

    data: Path
    predict: Path | None
    output: Path | None
    plot: Path | None
    save: Path | None
    force: bool

    def __post_init__(self) -> None:
        if (self.predict is None) != (self.output is None):
            raise ValueError("--predict and --output go together: new rows, and where to write.")
        if self.plot and self.plot.suffix.lower() not in PICTURES:
            raise ValueError(f"The name after --plot must end in {', '.join(PICTURES)}.")
        if self.output and self.output.suffix.lower() in WORKBOOKS + PARQUET + COMPRESSED:
            raise ValueError("--output writes a CSV file, so give it a name that ends in .csv.")
        named = {"--plot": self.plot, "--output": self.output, "--save": self.save}
        written = {flag: path for flag, path in named.items() if path}
        for first, second in combinations(written, 2):
            if _same(written[first], written[second]):
                raise ValueError(f"{first} and {second} name the same file.")
        for path in written.values():
            if any(_same(path, source) for source in (self.data, self.predict) if source):
                raise ValueError(f"{path} is an input, and is never replaced. Name a new file.")
            if path.is_dir() or not path.parent.is_dir():
                raise ValueError(f"{path} is not the name of a file in an existing folder.")
            if os.path.lexists(path) and not self.force:
                raise ValueError(f"{path} exists. Name a new file, or pass --force to replace it.")

    def write(self, path: Path, content: bytes) -> None:
        with path.open("wb" if self.force else "xb") as file:
            file.write(content)


def _same(first: Path, second: Path) -> bool:
    exist = first.exists() and second.exists()
    return first.samefile(second) if exist else os.path.realpath(first) == os.path.realpath(second)

"""What the user asked ``classicml fit`` or ``predict`` to do, checked before any work starts.

The estimators know which parameters they have, and refuse a value that is out of range.
"""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

Setting = dict[str, Any]

# The most combinations that are tried. The values of k share one search, and count apart.
MOST_SETTINGS = 1000
# Settings are tried in this order, with the last parameter changing fastest.
PARAMETERS = (
    *("kernel", "cost", "budget", "nu", "tube", "gamma", "degree", "coef0", "class_weight"),
    *("multiclass", "solver", "time_limit", "metric", "weights", "k"),
)
SYNONYMS = {"radial": "rbf", "polynomial": "poly"}
KERNELS_WITH = {"gamma": ("rbf", "poly", "laplacian"), "degree": ("poly",), "coef0": ("poly",)}
PICTURES = (".png", ".svg", ".pdf")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")


class Model(NamedTuple):
    """A model's name and title, and the names of its estimators."""

    name: str
    title: str
    classifier: str
    regressor: str = ""

    def estimator(self, classifies: bool) -> Any:
        from classicml import estimators
        from classicml.neighbours import estimators as neighbours

        family = neighbours if self.name == "knn" else estimators
        return getattr(family, self.classifier if classifies else self.regressor)()

    def takes(self, parameter: str) -> bool:
        return parameter in self.estimator(bool(self.classifier)).get_params()


MODELS = {
    "mmc": Model("mmc", "Maximal margin classifier", "MaximalMarginClassifier"),
    "svc": Model("svc", "Support vector classifier", "SupportVectorClassifier"),
    "svm": Model("svm", "Support vector machine", "SupportVectorMachine"),
    "svr": Model("svr", "Support vector regression", "", "SupportVectorRegressor"),
    "knn": Model("knn", "Nearest neighbours", "KNNClassifier", "KNNRegressor"),
}


def read_options(model: Model, given: dict[str, list[str]], folds: int) -> dict[str, list[Any]]:
    """Give each parameter's values, with the defaults that a report should show."""
    options: dict[str, list[Any]] = {"kernel": ["rbf"]} if model.takes("kernel") else {}
    for name, texts in given.items():
        if not model.takes(name):
            owners = ", ".join(other.name for other in MODELS.values() if other.takes(name))
            raise ValueError(f"--{name.replace('_', '-')} belongs to {owners}, not {model.name}.")
        words = ",".join(texts).lower().split(",")
        options[name] = list(dict.fromkeys(v for word in words for v in _read(name, word.strip())))
    rivals = ("nu", "cost", "budget") if model.takes("budget") else ("nu", "tube")
    if len(chosen := [name for name in rivals if name in options]) > 1:
        raise ValueError(f"Give --{chosen[0]} or --{chosen[1]}, not both.")
    if "cost" in rivals and not chosen:  # A regression's usual cost depends on its target.
        options["cost"] = [1.0]
    for name, kernels in KERNELS_WITH.items():
        if name in options and not set(kernels) & set(options["kernel"]):
            raise ValueError(f"--{name} needs --kernel {' or '.join(kernels)}.")
    if folds == 1 or (not folds and any(len(values) > 1 for values in options.values())):
        raise ValueError("A score needs folds, at least 2. --folds 0 fits one setting, unscored.")
    _require_few(math.prod(len(values) for name, values in options.items() if name != "k"))
    _require_few(len(options.get("k", ())))
    return {name: options[name] for name in PARAMETERS if name in options}


def combinations(options: dict[str, list[Any]]) -> list[Setting]:
    """Every setting, without the parameters that its kernel lacks."""
    found = []
    for values in product(*options.values()):
        setting = dict(zip(options, values, strict=True))
        lacks = [name for name in KERNELS_WITH if setting.get("kernel") not in KERNELS_WITH[name]]
        found.append(tuple(item for item in setting.items() if item[0] not in lacks))
    return list(map(dict, dict.fromkeys(found)))


def _require_few(count: int) -> None:
    if count > MOST_SETTINGS:
        raise ValueError(f"That is {count:,} settings to try; the limit is {MOST_SETTINGS:,}.")


def _read(name: str, word: str) -> list[Any]:
    """The number or the name that a word stands for, or the values of a range such as 1-25."""
    if name in ("k", "degree"):
        if not (ends := re.fullmatch(r"([1-9]\d*)(?:-([1-9]\d*))?", word)):
            raise ValueError(f"--{name} takes whole numbers from 1, or a range; not {word!r}.")
        low, high = sorted(map(int, ends.groups(default=ends[1])))
        _require_few(high - low + 1)
        return list(range(low, high + 1))
    try:
        return [float(word)]
    except ValueError:
        return [None if (name, word) == ("class_weight", "none") else SYNONYMS.get(word, word)]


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


class Method(NamedTuple):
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
        written = [path for path in (self.plot, self.output, self.save) if path]
        for path in written:
            if sum(_same(path, other) for other in written) > 1:
                raise ValueError(f"Two outputs name the same file, {path}.")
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

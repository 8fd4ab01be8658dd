"""The models' parameters: from the text of the options to the settings that are tried."""

import math
import re
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

# The most combinations that are tried. The values of k share one search, and count apart.
MOST_SETTINGS = 1000


class Parameter(NamedTuple):
    """The models that take it, and the words and the numbers that it accepts."""

    models: tuple[str, ...]
    words: tuple[str, ...] = ()
    numbers: str = ""


NUMBERS: dict[str, Callable[[float], bool]] = {
    "numbers above 0": lambda value: value > 0,
    "numbers from 0": lambda value: value >= 0,
    "whole numbers from 1": lambda value: value >= 1 and value.is_integer(),
}
MARGINS, SOFT = ("mmc", "svc", "svm"), ("svc", "svm")
PARAMETERS = {
    "kernel": Parameter(("svm",), ("rbf", "poly", "linear")),
    "cost": Parameter(SOFT, numbers="numbers above 0"),
    "budget": Parameter(SOFT, numbers="numbers from 0"),
    "gamma": Parameter(("svm",), ("scale", "auto"), "numbers above 0"),
    "degree": Parameter(("svm",), numbers="whole numbers from 1"),
    "coef0": Parameter(("svm",), numbers="numbers from 0"),
    "class_weight": Parameter(SOFT, ("none", "balanced")),
    "multiclass": Parameter(MARGINS, ("ovo", "ovr")),
    "solver": Parameter(MARGINS, ("clarabel", "osqp", "ecos", "scs")),
    "time_limit": Parameter(MARGINS, numbers="numbers above 0"),
    "metric": Parameter(("knn",), ("auto", "euclidean", "manhattan", "hamming", "gower")),
    "weights": Parameter(("knn",), ("uniform", "distance")),
    "k": Parameter(("knn",), numbers="whole numbers from 1"),
}
SYNONYMS = {"radial": "rbf", "polynomial": "poly"}
KERNELS_WITH = {"gamma": ("rbf", "poly"), "degree": ("poly",), "coef0": ("poly",)}


def read_options(model: str, given: dict[str, list[str]]) -> dict[str, list[Any]]:
    """Give each parameter's values, with the defaults that a report should show."""
    options: dict[str, list[Any]] = {"kernel": ["rbf"]} if model == "svm" else {}
    if model in SOFT and "budget" not in given:
        options["cost"] = [1.0]
    for name, texts in given.items():
        if model not in (models := PARAMETERS[name].models):
            raise ValueError(f"{_flag(name)} belongs to {', '.join(models)}, not to {model}.")
        words = ",".join(texts).lower().split(",")
        options[name] = list(dict.fromkeys(v for word in words for v in _read(name, word.strip())))
    if "cost" in options and "budget" in options:
        raise ValueError("Give --cost (a price on slack) or --budget (the book's C), not both.")
    for name, kernels in KERNELS_WITH.items():
        if name in options and not set(kernels) & set(options["kernel"]):
            raise ValueError(f"{_flag(name)} needs --kernel {' or '.join(kernels)}.")
    _require_few(math.prod(len(values) for name, values in options.items() if name != "k"))
    _require_few(len(options.get("k", ())))
    return {name: options[name] for name in PARAMETERS if name in options}


def combinations(options: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Every setting of the parameters but k, without those that its kernel does not have."""
    names, found = [name for name in options if name != "k"], []
    for values in product(*(options[name] for name in names)):
        setting = dict(zip(names, values, strict=True))
        for name, kernels in KERNELS_WITH.items():
            if setting.get("kernel") not in kernels:
                setting.pop(name, None)
        if setting not in found:
            found.append(setting)
    return found


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _require_few(count: int) -> None:
    if count > MOST_SETTINGS:
        raise ValueError(f"That is {count:,} settings to try; the limit is {MOST_SETTINGS:,}.")


def _read(name: str, word: str) -> list[Any]:
    """The value that a word stands for, or the values of a range such as 1-25."""
    _, words, numbers = PARAMETERS[name]
    if (word := SYNONYMS.get(word, word)) in words:
        return [None if word == "none" else word]
    whole = numbers.startswith("whole")
    if whole and (ends := re.fullmatch(r"([1-9]\d*)-([1-9]\d*)", word)):
        low, high = sorted(map(int, ends.groups()))
        _require_few(high - low + 1)
        return list(range(low, high + 1))
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not (numbers and math.isfinite(value) and NUMBERS[numbers](value)):
        accepted = ", ".join(filter(None, [*words, numbers]))
        raise ValueError(f"{_flag(name)} takes {accepted}; not {word!r}.")
    return [int(value) if whole else value]

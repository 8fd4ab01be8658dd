"""The models and their parameters: from the text of the options to the settings that are tried."""

import math
import re
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

# The most combinations that are tried. The values of k share one search, and count apart.
MOST_SETTINGS = 1000


class Model(NamedTuple):
    """A model's name and title, the options that it takes, and the names of its estimators."""

    name: str
    title: str
    parameters: tuple[str, ...]
    classifier: str
    regressor: str = ""

    @property
    def has_neighbours(self) -> bool:
        return "k" in self.parameters


SOLVING = ("solver", "time_limit")
MARGIN = ("multiclass", *SOLVING)
TUBE = ("cost", "tube", "nu", *SOLVING)
SOFT = ("cost", "budget", "nu", "class_weight", *MARGIN)
KERNEL = ("kernel", "gamma", "degree", "coef0")
NEIGHBOURS = ("metric", "weights", "k")
_MODELS = [
    Model("mmc", "Maximal margin classifier", MARGIN, "MaximalMarginClassifier"),
    Model("svc", "Support vector classifier", SOFT, "SupportVectorClassifier"),
    Model("svm", "Support vector machine", KERNEL + SOFT, "SupportVectorMachine"),
    Model("svr", "Support vector regression", KERNEL + TUBE, "", "SupportVectorRegressor"),
    Model("knn", "Nearest neighbours", NEIGHBOURS, "KNNClassifier", "KNNRegressor"),
]
MODELS = {model.name: model for model in _MODELS}
# What ``show`` prints: the builder in `formulations`, y for three points, and its other arguments.
_TWO, _THREE = [-1, 1, 1], [1, 2, 3]
PROGRAMS: dict[str, tuple[str, list[int] | None, dict[str, object]]] = {
    "mmc": ("mmc", _TWO, {}),
    "svc": ("svc", _TWO, {"budget": 1}),
    "svm": ("svm", _TWO, {"cost": 1}),
    "hinge": ("hinge", _TWO, {"lam": 1}),
    "nu-svc": ("nu_svc", _TWO, {"nu": 0.5}),
    "svr": ("svr", _THREE, {"cost": 1, "tube": 0.1}),
    "nu-svr": ("svr", _THREE, {"cost": 1, "nu": 0.5}),
    "one-class": ("one_class", None, {"nu": 0.5}),
    "multiclass": ("multiclass", _THREE, {"cost": 1}),
    "weston-watkins": ("multiclass", _THREE, {"cost": 1, "loss": "sum"}),
    "classifier": ("classifier", _TWO, {}),
    "regressor": ("regressor", _THREE, {}),
    "detector": ("detector", None, {}),
}
NUMBERS: dict[str, Callable[[float], bool]] = {
    "numbers above 0": lambda value: value > 0,
    "numbers from 0": lambda value: value >= 0,
    "shares above 0, up to 1": lambda value: 0 < value <= 1,
    "whole numbers from 1": lambda value: value >= 1 and value.is_integer(),
}
# What each parameter accepts: some words, and last perhaps one kind of NUMBERS.
PARAMETERS = {
    "kernel": ("rbf", "poly", "linear"),
    "cost": ("numbers above 0",),
    "budget": ("numbers from 0",),
    "nu": ("shares above 0, up to 1",),
    "tube": ("numbers from 0",),
    "gamma": ("scale", "auto", "numbers above 0"),
    "degree": ("whole numbers from 1",),
    "coef0": ("numbers from 0",),
    "class_weight": ("none", "balanced"),
    "multiclass": ("ovo", "ovr", "joint"),
    "solver": ("clarabel", "osqp", "ecos", "scs"),
    "time_limit": ("numbers above 0",),
    "metric": ("auto", "euclidean", "manhattan", "hamming", "gower"),
    "weights": ("uniform", "distance"),
    "k": ("whole numbers from 1",),
}
SYNONYMS = {"radial": "rbf", "polynomial": "poly"}
KERNELS_WITH = {"gamma": ("rbf", "poly"), "degree": ("poly",), "coef0": ("poly",)}


def read_options(model: Model, given: dict[str, list[str]]) -> dict[str, list[Any]]:
    """Give each parameter's values, with the defaults that a report should show."""
    # A regression's usual cost depends on its target, and so comes later.
    has_own_cost = not model.classifier or "budget" in given or "nu" in given
    defaults = {"kernel": ["rbf"], "cost": [] if has_own_cost else ["1"]}
    given, options = {n: v for n, v in defaults.items() if v and n in model.parameters} | given, {}
    for name, texts in given.items():
        if name not in model.parameters:
            owners = ", ".join(other.name for other in _MODELS if name in other.parameters)
            raise ValueError(f"{_flag(name)} belongs to {owners}, not to {model.name}.")
        words = ",".join(texts).lower().split(",")
        options[name] = list(dict.fromkeys(v for word in words for v in _read(name, word.strip())))
    if "cost" in options and "budget" in options:
        raise ValueError("Give --cost (a price on slack) or --budget (the book's C), not both.")
    for rival in ("cost", "budget") if model.classifier else ("tube",):
        if "nu" in options and rival in options:
            raise ValueError(f"Give --nu or {_flag(rival)}, not both.")
    if "joint" in options.get("multiclass", ()) and "cost" not in options:
        raise ValueError("--multiclass joint needs svc or svm with a --cost.")
    for name, kernels in KERNELS_WITH.items():
        if name in options and not set(kernels) & set(options["kernel"]):
            raise ValueError(f"{_flag(name)} needs --kernel {' or '.join(kernels)}.")
    _require_few(math.prod(len(values) for name, values in options.items() if name != "k"))
    _require_few(len(options.get("k", ())))
    return {name: options[name] for name in PARAMETERS if name in options}


def combinations(options: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Every setting, with k changing fastest, and without parameters that its kernel lacks."""
    found = []
    for values in product(*options.values()):
        setting = dict(zip(options, values, strict=True))
        lacks = [name for name in KERNELS_WITH if setting.get("kernel") not in KERNELS_WITH[name]]
        found.append(tuple(item for item in setting.items() if item[0] not in lacks))
    return list(map(dict, dict.fromkeys(found)))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _require_few(count: int) -> None:
    if count > MOST_SETTINGS:
        raise ValueError(f"That is {count:,} settings to try; the limit is {MOST_SETTINGS:,}.")


def _read(name: str, word: str) -> list[Any]:
    """The value that a word stands for, or the values of a range such as 1-25."""
    accepted, numbers = PARAMETERS[name], PARAMETERS[name][-1]
    if (word := SYNONYMS.get(word, word)) in accepted and word not in NUMBERS:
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
    if not (numbers in NUMBERS and math.isfinite(value) and NUMBERS[numbers](value)):
        raise ValueError(f"{_flag(name)} takes {', '.join(accepted)}; not {word!r}.")
    return [int(value) if whole else value]

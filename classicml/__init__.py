"""Classic machine learning with exact answers: margin classifiers and nearest neighbours.

Each name is imported on first use, so that nobody waits for a library they do not need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from formulations import __version__ as __version__

if TYPE_CHECKING:
    from classicml import distances, plot
    from classicml.estimators import (
        MaximalMarginClassifier,
        OneClassSVM,
        ProgramClassifier,
        ProgramRegressor,
        SupportVectorClassifier,
        SupportVectorMachine,
        SupportVectorRegressor,
    )
    from classicml.neighbours.estimators import KNNClassifier, KNNRegressor
    from classicml.neighbours.selection import select_k
    from classicml.saving import load, save
    from classicml.textbook import verify
    from classicml.tuning import tune

__all__ = [
    "KNNClassifier",
    "KNNRegressor",
    "MaximalMarginClassifier",
    "OneClassSVM",
    "ProgramClassifier",
    "ProgramRegressor",
    "SupportVectorClassifier",
    "SupportVectorMachine",
    "SupportVectorRegressor",
    "distances",
    "load",
    "plot",
    "save",
    "select_k",
    "tune",
    "verify",
]

_SUBMODULES = ("distances", "plot")
_HOMES = {
    "KNNClassifier": "neighbours.estimators",
    "KNNRegressor": "neighbours.estimators",
    "MaximalMarginClassifier": "estimators",
    "OneClassSVM": "estimators",
    "ProgramClassifier": "estimators",
    "ProgramRegressor": "estimators",
    "SupportVectorClassifier": "estimators",
    "SupportVectorMachine": "estimators",
    "SupportVectorRegressor": "estimators",
    "load": "saving",
    "save": "saving",
    "select_k": "neighbours.selection",
    "tune": "tuning",
    "verify": "textbook",
}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

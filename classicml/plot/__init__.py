"""Pictures of fitted models. Each function takes ``ax`` and returns what it drew on."""

from classicml.plot.boundaries import boundary, margins
from classicml.plot.curves import path, scores
from classicml.plot.loss_curves import losses
from classicml.plot.panels import budgets, panel
from classicml.plot.plane import points
from classicml.plot.regions import neighbours
from classicml.plot.tubes import tube

__all__ = [
    "boundary",
    "budgets",
    "losses",
    "margins",
    "neighbours",
    "panel",
    "path",
    "points",
    "scores",
    "tube",
]

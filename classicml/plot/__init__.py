"""Pictures of classifiers. Each function takes ``ax`` and returns what it drew on."""

from classicml.plot.boundaries import boundary, budgets, margins, panel
from classicml.plot.curves import path, scores
from classicml.plot.plane import points
from classicml.plot.regions import neighbours

__all__ = ["boundary", "budgets", "margins", "neighbours", "panel", "path", "points", "scores"]

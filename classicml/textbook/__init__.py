"""Published results and the texts' claims, computed afresh on every installed solver."""

from classicml.textbook.report import verify

__all__ = ["verify"]

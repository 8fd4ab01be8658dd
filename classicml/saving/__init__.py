"""Fitted models in files of plain arrays and JSON. docs/saving.md defines the format."""

from classicml.saving.models import load, save, save_with_extra

__all__ = ["load", "save", "save_with_extra"]

"""Fitted models in files of plain arrays and JSON. docs/saving.md defines the format."""

from classicml.saving.models import load, load_with_extra, save, save_with_extra

__all__ = ["load", "load_with_extra", "save", "save_with_extra"]

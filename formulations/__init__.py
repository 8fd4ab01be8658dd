"""The margin classifiers of *An Introduction to Statistical Learning* as CVXPY programs.

>>> import formulations as fm
>>> fm.mmc([[0], [1], [3], [4]], ["no", "no", "yes", "yes"]).solve().M
1.0

Names load on first use, so that ``formulations.core.threads`` can be had without CVXPY.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from formulations._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name.startswith("_") and name != "__all__":
            raise AttributeError(name)
        if find_spec(f"formulations.{name}"):
            return import_module(f"formulations.{name}")
        return getattr(import_module("formulations._api"), name)

    def __dir__() -> list[str]:
        return list(__getattr__("__all__"))

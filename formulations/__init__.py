"""The margin classifiers of *An Introduction to Statistical Learning* as CVXPY programs.

>>> import formulations as fm
>>> fm.mmc([[0], [1], [3], [4]], ["no", "no", "yes", "yes"]).solve().M
1.0

Names load on first use, so that ``formulations.threads`` can be had without CVXPY.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from formulations._api import *  # noqa: F403

_BUILDERS = ("mmc", "svc", "svm")


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__all__":
            raise AttributeError(name)
        if name not in _BUILDERS and find_spec(f"formulations.{name}"):
            return import_module(f"formulations.{name}")
        return getattr(import_module("formulations._api"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the file svc.py would otherwise hide the function svc.
        if not (name in _BUILDERS and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return list(self.__all__)


sys.modules[__name__].__class__ = _Package

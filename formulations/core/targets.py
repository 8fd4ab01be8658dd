"""What a program predicts: one of two classes, one of several, a number, or membership."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from formulations.core.inputs import LARGEST_VALUE, Array, read_only, read_vector
from formulations.errors import NotApplicable

Kind = Literal["two classes", "several classes", "number", "none"]


@dataclass(frozen=True, eq=False)
class Target:
    """The declared target.

    Attributes
    ----------
    y : array
        ±1 for two classes, the n × K indicator for several, or the numbers. A detector has no
        target, and every observation counts as +1.
    classes : array
        The user's labels in sort order; empty for a number.
    """

    kind: Kind
    y: Array
    classes: Array

    @classmethod
    def two_classes_in(cls, y: ArrayLike, n: int) -> "Target":
        return cls.classes_in(y, n, several=False)

    @classmethod
    def classes_in(cls, y: ArrayLike, n: int, several: bool = True) -> "Target":
        labels = read_vector(y, "y", n)
        try:
            classes = read_only(np.unique(labels))
        except TypeError as error:
            raise ValueError("y mixes labels that cannot be sorted, such as 1 and 'a'.") from error
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two are needed.")
        if len(classes) == 2:
            return cls("two classes", read_only(np.where(labels == classes[1], 1.0, -1.0)), classes)
        if not several:
            raise ValueError(
                f"y has {len(classes)} classes, but this program separates two. The estimators in "
                "classicml take more, as do multiclass and the blank program classifier."
            )
        if labels.dtype.kind == "f" and (classes % 1).any():
            raise ValueError(
                f"y has {len(classes)} values, and some are fractions, so they are not taken for "
                "classes. To predict a number, use svr or regressor."
            )
        return cls("several classes", read_only((labels[:, None] == classes) * 1.0), classes)

    @classmethod
    def numbers_in(cls, y: ArrayLike, n: int) -> "Target":
        try:
            numbers = read_vector(y, "y", n).astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"A regressor needs a number for each row. {error}") from None
        if (huge := ~(np.abs(numbers) <= LARGEST_VALUE)).any():
            raise ValueError(f"y is beyond {LARGEST_VALUE:g} in row {huge.argmax()}.")
        return cls("number", read_only(numbers), np.zeros(0))

    @classmethod
    def none_in(cls, y: None, n: int) -> "Target":
        return cls("none", read_only(np.ones(n)), read_only(np.array([-1, 1])))

    def as_indicator(self) -> "Target":
        """The same classes with a 0/1 column for each, even if there are only two."""
        if self.kind != "two classes":
            return self
        return Target(
            "several classes", read_only((self.y[:, None] == [-1, 1]) * 1.0), self.classes
        )

    def position_of(self, label: Hashable) -> int:
        """The place of one of the user's labels among the classes."""
        if self.kind == "number":
            raise NotApplicable(f"A regressor has no classes, so there is no class {label!r}.")
        if label not in (classes := self.classes.tolist()):
            raise ValueError(f"There is no class {label!r}; this program separates {classes}.")
        return int(classes.index(label))

    def members(self, label: Hashable) -> Array:
        """The positions of the observations of one class."""
        if self.kind == "none":
            raise NotApplicable("A detector's observations have no classes.")
        position = self.position_of(label)
        return np.flatnonzero(self.labels == self.classes[position])

    @property
    def labels(self) -> Array:
        """The target as the user gave it."""
        return self.predict(self.y)

    def predict(self, f: Array) -> Array:
        """The prediction for each decision value, or each row of them."""
        if self.kind == "number":
            return f
        if self.kind == "several classes":
            return self.classes[f.argmax(axis=1)]
        return self.classes[(f >= 0 if self.kind == "none" else f > 0).astype(int)]

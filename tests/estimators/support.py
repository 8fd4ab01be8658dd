"""Data and losses that the tests of the estimators share."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np


def blobs(classes=3, each=12, p=2, spread=1.0, seed=0):
    """Overlapping classes on a circle, with the rows in no order."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(classes), each))
    X = spread * rng.standard_normal((len(y), p))
    X[:, :2] += 2 * np.c_[np.cos(2 * np.pi * y / classes), np.sin(2 * np.pi * y / classes)]
    return X, y


def wave(n=50, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * rng.standard_normal(n)


@dataclass(frozen=True)
class Hinge:
    cost: float = 1.0

    def __call__(self, p):
        return p.penalize("loss", self.cost * p.weights @ cp.pos(1 - cp.multiply(p.y, p.f)))


@dataclass(frozen=True)
class Squares:
    cost: float = 1.0

    def __call__(self, p):
        return p.penalize("loss", self.cost * p.weights @ cp.square(p.y - p.f) / 2)

"""A problem with cones as a quadratic program that agrees with it to second order at a point.

The boundary of each cone is g(s) = 0. It is replaced by its tangent plane, and λ times the
curvature of g joins the objective, where the cone's multiplier is z = -λ∇g.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array
from formulations.derive.cones import Cones
from formulations.derive.standard import Standard

# exp is cut off here, far beyond any optimum in conditioned units.
LARGEST_EXPONENT = 100.0
TINY = 1e-100


class Tangents:
    """A cone whose multiplier lies further inside its cone than its slack is long is at its tip.
    All its rows are then equations."""

    def __init__(self, problem: Standard, x: Array, z: Array) -> None:
        self.problem, cones = problem, problem.cones
        self.A, s = problem.A.tocsr(), problem.b - problem.times(x)
        self.heads = cones.starts[: len(cones.soc)]
        at_tip = np.zeros(len(cones.starts), bool)
        at_tip[: len(cones.soc)] = z[self.heads] - cones.radii(z) > np.abs(s[self.heads])
        self.cone_of = np.arange(len(at_tip)).repeat(cones.lengths)
        rows = cones.linear + np.arange(len(self.cone_of))
        tips, self.smooth = rows[at_tip[self.cone_of]], np.flatnonzero(~at_tip)
        self.linear = np.r_[: cones.zero, tips, cones.zero : cones.linear]
        self.cones = Cones(cones.zero + len(tips), cones.nonneg + len(self.smooth))

    def _shape(self, x: Array) -> tuple[Array, Array, sp.csr_array, Array, sp.csr_array]:
        """The slack, g, the normals -∇g by cone, and ∇²g as a diagonal plus Σ bend·bendᵀ."""
        problem, cones = self.problem, self.problem.cones
        s = problem.b - problem.times(x)
        normal, diagonal, bend = np.zeros((3, len(s)))
        t, inside = np.maximum(s[self.heads], TINY), cones.linear + np.arange(sum(cones.soc))
        diagonal[inside] = 1 / t.repeat(cones.soc)  # Here g = (‖v‖² - t²) / 2t.
        diagonal[self.heads] *= -1
        normal[inside] = -diagonal[inside] * s[inside]
        exponential, power = cones.triples

        y = np.maximum(s[exponential[1]], TINY)  # Here g = y·exp(x/y) - z.
        ratio = np.clip(s[exponential[0]] / y, -LARGEST_EXPONENT, LARGEST_EXPONENT)
        height = np.exp(ratio)
        normal[exponential] = -height, (ratio - 1) * height, np.ones(cones.exp)
        bend[exponential[:2]] = np.sqrt(height / y) * [np.ones(cones.exp), -ratio]

        (u, v), a = np.maximum(s[power[:2]], TINY), np.array(cones.power)
        mean = u**a * v ** (1 - a)  # Here g = |z| - x^a y^(1-a).
        normal[power] = a * mean / u, (1 - a) * mean / v, -np.sign(s[power[2]])
        bend[power[:2]] = np.sqrt(a * (1 - a) * mean) / [u, -v]

        g = np.r_[
            (cones.radii(s) ** 2 - t**2) / (2 * t),
            y * height - s[exponential[2]],
            np.abs(s[power[2]]) - mean,
        ]

        def by_cone(entries: Array) -> sp.csr_array:
            at = self.cone_of, np.arange(cones.linear, len(s))
            return sp.csr_array((entries[cones.linear :], at), (len(g), len(s)))[self.smooth]

        return s, g[self.smooth], by_cone(normal), diagonal, by_cone(bend)

    def model(self, x: Array, z: Array) -> tuple[Standard, Array]:
        """The quadratic program at a point, and the point's multipliers in it."""
        problem, A = self.problem, self.A
        s, g, normals, diagonal, bends = self._shape(x)
        weights = np.maximum(normals @ z, 0) / normals.power(2).sum(axis=1)
        bent = bends @ A
        by_cone = np.zeros(len(self.problem.cones.starts))
        by_cone[self.smooth] = weights
        curved = sp.diags_array(
            diagonal * np.r_[np.zeros(problem.cones.linear), by_cone[self.cone_of]]
        )
        H = A.T @ curved @ A + bent.T @ sp.diags_array(weights) @ bent
        rows = sp.vstack([A[self.linear], normals @ A], "coo")
        b = np.r_[problem.b[self.linear], normals @ (problem.b - s) - g]
        P, c = (problem.P + H).tocoo(), problem.c - H @ x
        model = replace(problem, P=P, c=c, A=rows, b=b, cones=self.cones)
        return model, np.r_[z[self.linear], weights]

    def multipliers(self, x: Array, found: Array) -> Array:
        """The problem's multipliers at x, from those of the quadratic program."""
        z = np.maximum(found[len(self.linear) :], 0) @ self._shape(x)[2]
        z[self.linear] = found[: len(self.linear)]
        return z

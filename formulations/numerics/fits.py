"""From a proposed answer to a classifier with a certificate on the program as it was stated."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from formulations.certificate import TOLERANCE, Certificate, Evaluation
from formulations.convexify import Scaling
from formulations.data import Data
from formulations.decision import Decision, Expansion, Hyperplane, best_intercept, slack
from formulations.errors import NotConvex
from formulations.features import Factor
from formulations.inputs import Array
from formulations.kernels import Kernel, Linear, squared_norms
from formulations.numerics.gram import KernelMatrix
from formulations.numerics.whole import Answer, flatness
from formulations.rows import Statement
from formulations.trees import Node

# A tidier point is preferred unless its certificate is worse by more than this.
AS_GOOD = 1e-10
# If f varies by less than this share of what its cost allows, w is a solver's stand-in for zero.
NO_SLOPE = 1e-9


@dataclass(frozen=True, eq=False)
class Fit:
    """Everything that a `Solution` reports.

    ``evaluation`` and ``answer.bound`` are in the units of the stated program. ``decisions`` (f on
    the training rows), ``eps`` and ``alpha`` are scaled to a margin of 1, which is ``M`` wide.
    """

    answer: Answer
    evaluation: Evaluation
    certificate: Certificate
    decision: Decision
    decisions: Array
    eps: Array
    alpha: Array
    M: float


def primal_fit(
    stated: Statement, convex: Statement, scaling: Scaling | None, answer: Answer, centre: Array
) -> Fit:
    """Judge an answer to ``convex`` by the rows of ``stated``. Both are on centred data."""
    data, (w, b) = convex.data, convex.plane
    named = [convex.symbols[name] for name in ("w", "b", "eps") if name in convex.symbols]
    values = {v: np.zeros(v.shape) for v in (*named, *convex.variables)} | answer.values
    scores, alpha = data.X @ values[w], answer.duals.get("margin", np.zeros(0))
    if np.abs(scores).max() < NO_SLOPE * _expected_variation(convex):
        values[w], scores = np.zeros(data.p), np.zeros(data.n)
    found = Evaluation(convex, values, float(values[w] @ values[w]))
    _require_tight(found)
    alpha = np.maximum(alpha, 0) if alpha.shape == (data.n,) else np.full(data.n, np.nan)
    noise = 0.0
    if isinstance(data.features, Factor):
        noise = kernel_noise(
            squared_norms(data.X + centre), np.nan_to_num(alpha), scores + values[b]
        )

    M, fits = _width(found.squared_norm), []
    if scaling is not None:
        M = scaling.margin(found.objective)
        answer = replace(answer, bound=scaling.margin(answer.bound))
    for tidy in _tidied(convex, values, scores):
        point = Evaluation(stated, _rescaled(tidy, scaling, M), found.squared_norm)
        certificate = point.certificate(answer.bound, answer.basis, noise)
        plane = Hyperplane(values[w], float(tidy[b]), centre, data.features)
        eps = tidy.get(convex.symbols.get("eps"), np.zeros(data.n))
        fits.append(
            Fit(answer, point, certificate, _quickest(plane), scores + tidy[b], eps, alpha, M)
        )
        if certificate.error <= AS_GOOD:
            break
    least = min(fit.certificate.error for fit in fits)
    return next(fit for fit in fits if fit.certificate.error <= least + AS_GOOD)


def _expected_variation(convex: Statement) -> float:
    """How much f varies at a cost, unless w = 0. With a budget, w = 0 is an error to diagnose."""
    if "cost" not in convex.tuning or not convex.has_original("objective"):
        return 0.0
    return min(1, flatness(convex.data, convex.tuning, convex.data.units[1].min() ** 2))


def _width(squared_norm: float) -> float:
    return float(squared_norm**-0.5) if squared_norm > 0 else np.inf


def _require_tight(found: Evaluation) -> None:
    for row in found.program.constraint_rows:
        if row.tight and np.min(found.excess(row.item)) < -TOLERANCE:
            edits = [r.title for r in found.program.rows if r.edited and r.name != "objective"]
            raise NotConvex(
                f"With the rows {', '.join(edits)}, the best point of the convex relaxation has "
                f"‖β‖ < 1, against {row.title}, so the edit makes the problem truly non-convex. "
                "State it relative to M, or make it on convex() in terms of w."
            )


def _tidied(convex: Statement, values: dict[Node, Array], scores: Array) -> Iterator[dict]:
    """Where the optimum leaves b or ε free, first the midpoint for b and the least ε."""
    if convex.has_original("margin"):
        b, eps = convex.symbols["b"], convex.symbols.get("eps")
        for level in (best_intercept(scores, convex.data), values[b]):
            least = {} if eps is None else {eps: slack(scores + level, convex.data.y)}
            yield values | {b: np.array(level)} | least
    yield values


def _rescaled(values: dict[Node, Array], scaling: Scaling | None, M: float) -> dict[Node, Array]:
    if scaling is None:
        return values
    with np.errstate(invalid="ignore"):  # An infinite margin fails the certificate.
        printed = {v: values.get(image, np.ones(())) * M for v, image in scaling.images.items()}
    return values | printed


def _quickest(plane: Hyperplane) -> Decision:
    if isinstance(factor := plane.features, Factor):
        return Expansion(factor.kernel, factor.basis, factor.expand(plane.w), plane.b)
    return plane


def kernel_noise(diagonal: Array, alpha: Array, decisions: Array) -> float:
    """The relative error in decision values from rounding each K(x, z) ≤ √(K(x, x) K(z, z))."""
    lengths = np.sqrt(np.abs(diagonal))
    worst = np.max(lengths / np.maximum(np.abs(decisions), 1))
    return float(np.finfo(float).eps * worst * np.linalg.norm(alpha * lengths))


@dataclass(frozen=True, eq=False)
class Classifier:
    """A decision function with its values on the training rows, ‖w‖², and their rounding error."""

    decision: Decision
    decisions: Array
    squared_norm: float
    noise: float = 0.0


def training_matrix(kernel: Kernel, data: Data, balanced: bool = True) -> KernelMatrix:
    """K on the training rows. While Σαy = 0, the linear kernel may be taken about the centre."""
    X = data.centred.X if balanced and type(kernel) is Linear else data.X
    return KernelMatrix(kernel, X, X)


def classifier_of(
    K: KernelMatrix, data: Data, alpha: Array, b: float | None = None, scores: Array | None = None
) -> Classifier:
    """f = b + Σαyᵢ K(·, xᵢ), with the best b unless one is given. ``scores`` is f - b, if known."""
    signed, support = alpha * data.y, np.flatnonzero(alpha)
    scores = K.times(signed) if scores is None else scores
    b = best_intercept(scores, data) if b is None else b
    decision: Decision
    if type(K.kernel) is Linear:
        centre = np.zeros(data.p) if K.A is data.X else data.units[0]
        decision = Hyperplane(w := signed @ K.A, b, centre)
        squared_norm = float(w @ w)
    else:
        decision = Expansion(K.kernel, data.X[support], signed[support], b)
        squared_norm = max(float(signed @ scores), 0.0)
    return Classifier(
        decision, scores + b, squared_norm, kernel_noise(K.diagonal, alpha, scores + b)
    )


def dual_fit(program: Statement, alpha: Array, solver: str, classifier: Classifier) -> Fit:
    """Judge α for an unedited dual: the classifier's primal objective bounds it from above."""
    data, tuning, symbols = program.data, program.tuning, program.symbols
    eps = slack(classifier.decisions, data.y)
    total, bound, violation = float(data.weights @ eps), classifier.squared_norm / 2, 0.0
    values = {symbols["alpha"]: alpha}
    if "cost" in tuning:
        bound += tuning["cost"] * total
    else:
        values[symbols["lam"]] = np.array(least_cost(alpha, data))
        violation = (total - tuning["budget"]) / max(tuning["budget"], data.weights.max())
    duals = {"box": eps, "balance": np.array(classifier.decision.b)}
    duals["nonnegative"] = np.maximum(data.y * classifier.decisions - 1, 0)
    answer = Answer(values, duals, bound, solver, "a primal point, checked in float64")
    return edited_dual_fit(program, answer, classifier, violation)


def edited_dual_fit(
    program: Statement, answer: Answer, classifier: Classifier, violation: float = 0.0
) -> Fit:
    """Judge an answer to any dual by its rows and the answer's own bound."""
    point = Evaluation(program, answer.values, classifier.squared_norm)
    certificate = point.certificate(answer.bound, answer.basis, max(violation, classifier.noise))
    decision, decisions = classifier.decision, classifier.decisions
    alpha, M = answer.values[program.symbols["alpha"]], _width(classifier.squared_norm)
    eps = slack(decisions, program.data.y)
    return Fit(answer, point, certificate, decision, decisions, eps, alpha, M)


def least_cost(alpha: Array, data: Data) -> float:
    """The least cost whose box holds α."""
    live = data.weights > 0
    return float(np.max(alpha[live] / data.weights[live]))

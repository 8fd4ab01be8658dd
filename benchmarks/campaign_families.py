"""The families of generated margin problems, from easy to absurd."""

from dataclasses import replace
from typing import Any

import numpy as np

import formulations as fm
from benchmarks.campaign_cases import DUAL_EDITS, Case
from tests.oracles.references import least_slack

# The solvers that can take a stock edit, where not all can.
TAKERS = {"robust": ("CLARABEL", "ECOS", "SCS"), "few": ("default",)}


def _base(rng: np.random.Generator, separable: bool, small: bool) -> tuple[Any, Any, str]:
    """Data near unit scale, on a grid so that adding an offset is exact."""
    traits = ["plain", "duplicates", "collinear", "unbalanced", "wide", "large", "discrete"]
    trait = rng.choice(traits[:3] if small else traits, p=None)
    n, p = int(rng.integers(8, 60)), int(rng.integers(2, 6))
    n = {"unbalanced": 202, "large": int(rng.integers(450, 700))}.get(trait, n)
    p = n + int(rng.integers(1, 20)) if trait == "wide" else p
    X = np.round(rng.standard_normal((n, p)) * 2**16) / 2**16
    if trait == "discrete":
        X = np.round(X)
    if trait == "duplicates":
        X[n // 2 :] = X[rng.integers(0, n // 2, n - n // 2)]
    if trait == "collinear":
        X[:, -1] = 2 * X[:, 0]
    score = X[:, 0] + (0 if separable else rng.choice([0.2, 1, 5])) * rng.standard_normal(n)
    cut = np.sort(score)[-3] if trait == "unbalanced" else np.median(score)
    y = np.where(score > cut if (score > cut).any() else score >= cut, 1.0, -1.0)
    if separable:  # Bring the classes to within a chosen gap of each other.
        gap = X[y > 0, 0].min() - X[y < 0, 0].max()
        X[y > 0, 0] += 2.0 ** -rng.choice([0, 4, 10, 16]) - gap
    return X, y, str(trait)


def _unedited(rng: np.random.Generator) -> Case:
    form = rng.choice(["hard", "budget", "cost"], p=[0.2, 0.3, 0.5])
    kernel = rng.choice(["primal", "linear", "radial", "polynomial"], p=[0.55, 0.1, 0.25, 0.1])
    base, y, trait = _base(rng, rng.random() < (0.8 if form == "hard" else 0.25), False)
    if kernel == "polynomial" and trait in ("large", "unbalanced"):
        kernel = "radial"  # The judge's decimal Gram matrix would take seconds.
    units = rng.choice(["unit", "scaled", "unlike", "offset"])
    scale = np.ones(base.shape[1])
    if units != "unit":
        scale = (
            2.0 ** np.round(rng.uniform(-27, 27, len(scale) if units == "unlike" else 1)) * scale
        )
    offset = 2.0 ** rng.integers(5, 31) if units == "offset" else 0.0
    X = (base + offset) * scale
    gamma = 10 ** rng.uniform(-1, 1) / X.var(axis=0).sum()
    if kernel == "polynomial":
        gamma = 1 / (X**2).sum(axis=1).mean()
    is_curved = kernel in ("radial", "polynomial")

    most, refusal = 2 * min(np.sum(y > 0), np.sum(y < 0)), None
    least = least_slack(base, y)
    least = 0.0 if least < 1e-7 else least
    if form == "cost":
        tuning = {"cost": 10 ** rng.uniform(-4, 6)}
    elif is_curved:  # Whatever a line achieves, these kernels achieve too.
        ends = [0.0, 1e-3, 0.3, 0.9, 1 - 1e-4] if form == "budget" else [0.0]
        tuning = {"budget": least + rng.choice(ends) * (most - least)}
    else:
        ends = [-0.01, 0, 1e-6, 0.01, 0.5, 1 - 1e-3, 1 - 1e-6, 1]
        budget = least + rng.choice(ends) * (most - least)
        tuning = {"budget": max(budget, 0.0) if form == "budget" else 0.0}
        if tuning["budget"] < least:
            refusal = "BudgetTooSmall" if tuning["budget"] else "NotSeparable"
    if tuning.get("budget", 0) >= most * (1 - 1e-9):
        tuning, refusal = {"budget": float(most)}, "UnboundedMargin"
    builder = "svm" if kernel != "primal" else "mmc" if form == "hard" else "svc"
    return Case(
        family="nonlinear kernel" if is_curved else "linear",
        title=f"{kernel} {trait} {units} {tuning}",
        X=X,
        y=y,
        form=builder,
        tuning=tuning,
        kernel=str(kernel) if is_curved else "linear",
        gamma=gamma,
        scale=scale,
        offset=offset,
        refusal=refusal,
    )


def _edited(rng: np.random.Generator) -> Case:
    """A well-scaled problem with a stock edit, in disguise: in other units, and far from zero."""
    kind = rng.choice(["sign", "ordered", "l1", "class", "fair", "robust", "require", "few"])
    base, y, trait = _base(rng, False, kind == "few")
    (n, p), s = base.shape, 2.0 ** np.round(rng.uniform(-27, 27))
    offset = 2.0 ** rng.integers(5, 31) * rng.integers(2)
    signs, z, point = rng.choice([-1, 1], p), rng.integers(2, size=n), -3 * base[y > 0].mean(axis=0)
    point, share = np.round(point * 2**16) / 2**16, rng.uniform(0.1, 0.6)
    settings = {
        "sign": {"signs": signs},
        "ordered": {"ordered": True},
        "l1": {"l1_ratio": 1},
        "class": {"rate": share, "positive_slack": share * np.sum(y > 0)},
        "fair": {"z": z, "bound": share / 20},
        "robust": {"radius": share / 4},
        "require": {"point": point},
        "few": {"columns": 1 + p // 3},
    }[kind]
    if rng.random() < 0.5:
        tuning = {"cost": 10 ** rng.uniform(-2, 3) / s ** (1 if kind == "l1" else 2)}
    else:
        tuning = {"budget": rng.uniform(0.4, 0.95) * 2 * min(np.sum(y > 0), np.sum(y < 0))}
    title = f"{kind} {trait} units={s:.0e} offset={offset:.0e} {tuning}"
    disguise = {"edit": str(kind), "settings": settings, "scale": np.full(p, s), "offset": offset}
    return Case("stock edit", title, (base + offset) * s, y, "svc", tuning, **disguise)


def _general(rng: np.random.Generator) -> Case:
    return (_edited if rng.random() < 0.3 else _unedited)(rng)


def _edited_dual(rng: np.random.Generator) -> Case:
    """A dual with a row restated, or changed to that of another loss or intercept."""
    edit, kernel = str(rng.choice([*DUAL_EDITS])), str(rng.choice(["linear", "radial"]))
    base, y, trait = _base(rng, rng.random() < 0.25, rng.random() < 0.7)
    # A penalty on b is in units of its own, so other units would make another problem.
    s = 1.0 if edit == "penalised intercept" else 2.0 ** rng.integers(-10, 11)
    gamma = 10 ** rng.uniform(-1, 1) / (base * s).var(axis=0).sum()
    tuning = {"cost": 10 ** rng.uniform(-3, 3) / (s**2 if kernel == "linear" else 1)}
    settings = {"factor": 2.0 ** rng.choice([-6, -2, -1, 1, 3, 8])}
    title = f"{edit} {kernel} {trait} units={s:.0e} {tuning}"
    return Case("edited dual", title, base * s, y, "svm", tuning, kernel, gamma, edit, settings)


def _both_labels(rng: np.random.Generator) -> Case:
    """Separable classes, and points between them with both labels, at a cost that dwarfs ½‖w‖².

    Each such point has a slack of 2 in all wherever it lies inside the margin.
    """
    base, y, trait = _base(rng, True, True)
    base[y > 0, 0] += 0.5
    nearest = [base[y == sign][(sign * base[y == sign, 0]).argmin()] for sign in (-1, 1)]
    shares = rng.integers(3, 6, size=(rng.integers(1, 4), 1)) / 8
    twins = nearest[0] + shares * (nearest[1] - nearest[0])
    base, y = np.vstack([base, twins, twins]), np.r_[y, np.repeat([-1.0, 1.0], len(twins))]
    s, stiffness = 2.0 ** rng.choice([0, 7, 13, 17]), 10 ** rng.uniform(4, 10)
    form, tuning = str(rng.choice(["svc", "svm"])), {"cost": stiffness / s**2}
    title = f"{form} {trait} units={s:.0e} {tuning}"
    return Case("both labels", title, base * s, y, form, tuning, scale=np.full(base.shape[1], s))


def _tiny_columns(rng: np.random.Generator) -> Case:
    """Columns so small that f is nearly -1 everywhere, and w adds next to nothing to the cost."""
    n, p = int(rng.choice([30, 200, 600, 2000])), int(rng.integers(1, 5))
    y = np.where(np.arange(n) < n * rng.uniform(0.1, 0.4), 1.0, -1.0)
    base = rng.standard_normal((n, p)) + rng.uniform(0.5, 2) * (y > 0)[:, None]
    s, form = 2.0 ** -rng.integers(13, 31), str(rng.choice(["svc", "svm"]))
    tuning = {"cost": 10 ** rng.uniform(-2, 2)}
    title = f"{form} {n} rows units={s:.0e} {tuning}"
    X = np.round(base * 2**16) / 2**16 * s
    return Case("tiny columns", title, X, y, form, tuning, scale=np.full(p, s))


GENERATORS = {
    "general": _general,
    "edited dual": _edited_dual,
    "both labels": _both_labels,
    "tiny columns": _tiny_columns,
}


def draw(seed: int, number: int, generator: str = "general") -> Case:
    """One problem, with a solver. Each generator has a stream of its own."""
    stream = [*GENERATORS].index(generator)
    rng = np.random.default_rng([seed, number, stream] if stream else [seed, number])
    case = GENERATORS[generator](rng)
    solvers = [s for s in ("default", *fm.installed_solvers()) if s in TAKERS.get(case.edit, [s])]
    solver = "default" if rng.random() < 0.4 else str(rng.choice(solvers))
    return replace(case, solver=solver, presolve=solver == "default" or bool(rng.integers(2)))

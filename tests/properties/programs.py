"""Programs of every kind on drawn tables, with and without weights and stock edits."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from hypothesis import strategies as st

import formulations as fm
from formulations import edits
from tests.oracles.references import least_slack
from tests.properties.strategies import apart, cells, counts, tables

RADIAL = fm.Radial(0.7)
TUBE = 0.3


def _budget(X, y, weights, share):
    """A budget in the usable range, unless that is empty."""
    least = least_slack(X.repeat(weights, 0), y.repeat(weights))
    return least + share * (2 * min(weights[y > 0].sum(), weights[y < 0].sum()) - least)


def _with_slack(p, level, loss):
    eps = cp.Variable(len(p.y), "eps")
    p = p.add("margin", cp.multiply(p.y, p.f) >= level - eps).add("slack", eps >= 0)
    return p.penalize("loss", p.weights @ loss(eps))


def _nu(p, share):
    """Each class's α sum to no whole number of caps, which makes ρ and b unique."""
    total, rho = p.weights.sum(), cp.Variable((), "rho")
    nu = 2 * share * min(p.weights[p.y > 0].sum(), p.weights[p.y < 0].sum()) / total
    return _with_slack(p, rho, lambda eps: eps / total).penalize("level", -nu * rho)


def _tube(p, cost):
    eps = cp.Variable(len(p.y), "eps")
    p = p.add("margin", cp.abs(p.y - p.f) <= TUBE + eps).add("slack", eps >= 0)
    return p.penalize("loss", cost * (p.weights @ eps))


def build(kind, X, y, weights=None, cost=1.0, share=0.5, side=None):
    """The program of a kind. ``share`` places a budget or ν within its range."""
    form = kind.removeprefix("radial ")
    given = {"sample_weight": weights, "side": side}
    kernel = fm.Linear() if form == kind else RADIAL
    if form in ("printed", "convex", "dual of a budget"):
        given["budget"] = _budget(X, y, np.ones(len(y), int) if weights is None else weights, share)

    def blank(builder=fm.classifier):
        return builder(X, y, kernel=kernel, **given)

    return {
        "mmc": lambda: fm.mmc(X, y, side=side),
        "printed": lambda: fm.svc(X, y, **given),
        "convex": lambda: fm.svc(X, y, **given).convex(),
        "cost": lambda: fm.svc(X, y, cost=cost, **given),
        "dual": lambda: fm.svm(X, y, kernel=kernel, cost=cost, **given),
        "dual of a budget": lambda: fm.svm(X, y, kernel=kernel, **given),
        "hinge": lambda: _with_slack(blank(), 1, lambda eps: cost * eps),
        "squared hinge": lambda: _with_slack(blank(), 1, lambda eps: cost * cp.square(eps)),
        "nu": lambda: _nu(blank(), share),
        "regressor": lambda: _tube(blank(fm.regressor), cost),
    }[form]()


_EITHER_KERNEL = ["dual", "dual of a budget", "hinge", "squared hinge", "nu", "regressor"]
KINDS = ["mmc", "printed", "convex", "cost", *_EITHER_KERNEL]
KINDS += [f"radial {kind}" for kind in _EITHER_KERNEL]


@dataclass(frozen=True)
class Example:
    kind: str
    program: fm.Program
    edit: object = None

    def _repr_pretty_(self, printer, cycle):
        """How Hypothesis shows a failing example."""
        p = self.program
        data = f"X = {p.X.tolist()}\ny = {p.y.tolist()}\nweights = {p.weights.tolist()}"
        printer.text(f"{self.kind}, {self.edit}\n{data}\n{p}")

    @property
    def signs(self):
        return 1 if "regressor" in self.kind else self.program.y

    @property
    def has_price(self):
        """Whether the cost is stated in the rows."""
        return self.kind not in ("mmc", "printed", "convex") and "budget" not in self.kind

    @property
    def tolerance(self):
        """Quadratic programs are solved to rounding. A cone has only the certified 1e-4 on w."""
        return 1e-3 if isinstance(self.edit, edits.Robust) else 1e-6

    def has_one_alpha(self, f):
        """Whether the rows at a kink of the loss are affinely independent, with no edit's row."""
        p = self.program
        if "squared" in self.kind:
            return not self.edit
        beyond = np.abs(p.y - f) - TUBE if "regressor" in self.kind else p.y * f - 1
        rows = p.X[np.abs(beyond) < 1e-5] if np.abs(f).max() > 1e-9 else p.X  # ν can give ρ = 0.
        if self.edit or not len(rows):
            return not self.edit
        return np.linalg.eigvalsh(p.kernel(rows, rows) + 1)[0] > 1e-3


def _stock_edits(kind, p):
    """Those that apply to this kind and leave w unique."""
    if "dual" in kind:
        return []  # They would move to the primal, which is another kind.
    stock = [edits.Fairness("group", 0.05)]
    if "radial" not in kind:
        stock += [edits.Sign({p - 1: -1}), edits.Ordered(range(p))]
    if "regressor" in kind or kind.endswith("nu"):
        return stock
    stock += [edits.Require([[0.25] * p], [1])]
    stock += [edits.Robust(0.1)] if "radial" not in kind else []
    stock += [edits.NeymanPearson(1, 0.21)] if kind != "mmc" else []
    return stock + ([edits.ElasticNet(0.5)] if kind in ("convex", "cost") else [])


@st.composite
def examples(draw, kinds=KINDS, cones=True):
    """Without ``cones``, each is a quadratic program, which all four solvers take."""
    kind = draw(st.sampled_from(kinds))
    X, y = draw(tables())
    n, p = X.shape
    if kind == "mmc" or draw(st.booleans()):
        X = apart(X, y)
    if "regressor" in kind:
        y = X[:, 0] + draw(cells(n))
    weights = None if kind == "mmc" else draw(st.none() | counts(n, least=1))
    # A share of π keeps a budget off the corners of the path, where many costs give it.
    cost, share = 10.0 ** draw(st.integers(-1, 2)), draw(st.integers(1, 9)) * np.pi / 30
    program = build(kind, X, y, weights, cost, share, {"group": np.arange(n) % 2})
    stock = [edit for edit in _stock_edits(kind, p) if cones or not isinstance(edit, edits.Robust)]
    edit = draw(st.none() | st.sampled_from(stock)) if stock else None
    return Example(kind, edit(program) if edit else program, edit)

"""The optimum of a support vector dual in high precision, by an active-set method.

With a = yα, the program is

    minimise ½aᵀKa + ½·diagonal·‖α‖² - Σα + budget·λ   subject to   0 ≤ α ≤ λ·weights, Σa = 0,

where λ is the cost if one is given. A ridge far below the wanted accuracy makes each linear
system solvable. A starting α only saves steps: the optimality conditions are checked at the end.
"""

from dataclasses import dataclass
from decimal import Decimal, localcontext
from itertools import count

import numpy as np
from scipy.optimize import linprog

# Half of these digits are lost to the ridge. The rest span columns whose sizes differ by 1e16.
DIGITS = 200
# An exponential in decimals is slow, and the radial kernel's entries all lie in [0, 1].
RADIAL_DIGITS = 70
# The largest system that is solved in decimals, and the most kernel entries computed in them.
MOST_DECIMAL_ROWS = 80
MOST_DECIMAL_ENTRIES = 10_000
# An optimum known to this share of ‖w‖ can judge an error of 1e-4.
SURE = 2e-5
# A starting multiplier this near to a bound, relatively, starts at the bound.
AT_BOUND = 1e-9

decimals = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])


@dataclass(frozen=True)
class Dual:
    """A dual program. Without a cost or a budget, the margin is hard.

    ``kernel`` is "linear", "radial" or "polynomial", which is (1 + γ x·x′)³. With
    ``penalised_intercept``, ½(Σa)² takes the place of Σa = 0, as in LIBLINEAR.
    """

    X: np.ndarray
    y: np.ndarray
    kernel: str = "linear"
    gamma: float = 1.0
    cost: float | None = None
    budget: float = 0.0
    weights: np.ndarray | float = 1.0
    diagonal: float = 0.0
    penalised_intercept: bool = False


@dataclass(frozen=True)
class Optimum:
    """The optimal classifier, rounded to float64.

    Attributes
    ----------
    w : array or None
        None with a nonlinear kernel.
    norm : float
        ‖w‖, which is 0 if it cannot be told from 0 in decimals.
    f : array
        The decision values of the queries. Of an interval of intercepts, b is the midpoint.
    from_start : float
        The distance from w to the w of the starting α.
    doubt : float
        The error in w, as a share of ‖w‖, that the residuals and rounding could cause.
    """

    alpha: np.ndarray
    w: np.ndarray | None
    norm: float
    b: float
    f: np.ndarray
    objective: float
    from_start: float
    doubt: float


def optimum(dual: Dual, queries: np.ndarray, start: np.ndarray | None = None) -> Optimum | None:
    """The optimum, or None if no affordable precision is sure of it."""
    n, p = dual.X.shape
    start = np.zeros(n) if start is None else start
    is_narrow = dual.kernel == "linear" and 4 * p < n + 20
    if is_narrow and dual.cost and not dual.diagonal:
        start = _vertex(dual, start)
    for in_decimals in (True,) if is_narrow else (False, True):
        digits = RADIAL_DIGITS if dual.kernel == "radial" else DIGITS
        with localcontext(prec=digits), np.errstate(all="ignore"):
            search = _Search(dual, start, digits if in_decimals else None, is_narrow)
            if search.settle() and (found := search.result(queries)).doubt <= SURE:
                return found
    return None


def _vertex(dual: Dual, alpha: np.ndarray) -> np.ndarray:
    """An α with the same Σαyx and Σαy and few free rows, since each step fixes only one."""
    caps = dual.cost * np.broadcast_to(dual.weights, alpha.shape)
    free = (alpha > AT_BOUND * caps) & (alpha < (1 - AT_BOUND) * caps)
    if free.sum() <= MOST_DECIMAL_ROWS:
        return alpha
    sums = np.column_stack([dual.X - dual.X[0], np.ones(len(alpha))])[free].T
    sums = sums * (dual.y * caps)[free]
    sums /= np.abs(sums).max(axis=1, keepdims=True) + np.finfo(float).tiny
    shares = alpha / caps
    found = linprog(np.zeros(free.sum()), A_eq=sums, b_eq=sums @ shares[free], bounds=(0, 1))
    shares[free] = found.x if found.success else shares[free]
    return shares * caps


def _eliminate(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """A⁻¹B for a positive definite A, in the arithmetic of the entries."""
    table, n = np.hstack([A, B]), len(A)
    for k in range(n):
        table[k, k:] = table[k, k:] / table[k, k]
        table[k + 1 :, k + 1 :] -= np.outer(table[k + 1 :, k], table[k, k + 1 :])
    for k in reversed(range(n)):
        table[:k, n:] -= np.outer(table[:k, k], table[k, n:])
    return table[:, n:]


class _Search:
    """Each row is free, at its cap, or at 0. ``digits`` of None means extended precision."""

    def __init__(self, dual: Dual, start: np.ndarray, digits: int | None, is_narrow: bool):
        self.dual, self.digits, self.is_narrow = dual, digits, is_narrow
        self.lift = decimals if digits else lambda values: np.asarray(values, np.longdouble)
        is_centred = dual.kernel == "linear" and not dual.penalised_intercept
        self.centre = self.lift(dual.X[0] * is_centred)
        self.X, self.y = self.lift(dual.X) - self.centre, self.lift(dual.y)
        self.columns: dict[int, np.ndarray] = {}

        farthest = self.X[[(self.X**2).sum(axis=1).argmax()]]
        self.size = self.kernel(farthest, farthest)[0, 0] or self.number(1)
        self.rounding = self.number(10.0 ** (-0.4 * digits) if digits else np.finfo("g").eps)
        self.ridge = 16 * self.rounding * self.size
        self.softness = self.number(1) if dual.penalised_intercept else self.rounding / self.size

        weights = np.broadcast_to(dual.weights, start.shape)
        cap = dual.cost or (start / weights).max()
        self.has_cap = bool(dual.cost or dual.budget)
        self.capped = (start >= cap * weights * (1 - AT_BOUND)) & (self.has_cap and cap > 0)
        self.free = ~self.capped & (start > AT_BOUND * start[~self.capped].max(initial=0))
        self.weights, self.cap, self.start = self.lift(weights), self.number(cap), self.lift(start)
        self.alpha = np.where(self.capped, self.cap * self.weights, self.lift(start * self.free))
        self.b = self.number(0)

    def number(self, value: float):
        return self.lift(value)[()]

    def kernel(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        gamma = self.number(self.dual.gamma)
        if self.dual.kernel == "radial":
            return np.exp(-gamma * ((A[:, None] - B) ** 2).sum(axis=2))
        return A @ B.T if self.dual.kernel == "linear" else (1 + gamma * (A @ B.T)) ** 3

    def block(self, rows: np.ndarray) -> np.ndarray:
        """These columns of K, each computed once."""
        if missing := [row for row in rows if row not in self.columns]:
            self.columns.update(zip(missing, self.kernel(self.X, self.X[missing]).T, strict=True))
        return np.array([self.columns[row] for row in rows]).reshape(-1, len(self.X)).T

    def times(self, a: np.ndarray) -> np.ndarray:
        """Ka."""
        rows = np.flatnonzero(a != 0)
        if not len(rows):
            return a * 0
        if self.dual.kernel == "linear":
            return self.X @ (a[rows] @ self.X[rows])
        return self.block(rows) @ a[rows]

    def solve_free(self, B: np.ndarray) -> np.ndarray:
        """(K + ridge)⁻¹B on the free rows, through the columns of X if those are fewer."""
        rows, ridge = np.flatnonzero(self.free), self.ridge + self.number(self.dual.diagonal)
        if not len(rows):
            return B
        if self.is_narrow:
            Z = self.X[rows]
            inner = Z.T @ Z + ridge * self.lift(np.eye(Z.shape[1]))
            return (B - Z @ _eliminate(inner, Z.T @ B)) / ridge
        return _eliminate(self.block(rows)[rows] + ridge * self.lift(np.eye(len(rows))), B)

    def target(self):
        """The α, λ and b at which the free rows lie on the margin and the budget is spent."""
        free, y = self.free, self.y
        per_cap = np.where(self.capped, self.weights * y, y * 0)
        pull = self.times(per_cap)
        sides = np.column_stack([y, y * y, pull])[free]
        solved = self.solve_free(sides)  # On the free rows, a = solved @ (1, -b, -λ).
        _, (ones_y, ones_ones, ones_pull), (pull_y, _, pull_pull) = sides.T @ solved
        # Σa = softness·b, and Σ weight·(1 - yf) = budget over the capped rows.
        by_b, mixed, cap = ones_ones + self.softness, per_cap.sum() - ones_pull, self.cap
        if self.dual.budget:
            by_cap = per_cap @ pull - pull_pull + self.ridge
            spare = per_cap @ y - self.number(self.dual.budget) - pull_y
            cap = (spare - mixed * ones_y / by_b) / (by_cap + mixed**2 / by_b)
        b = (ones_y + mixed * cap) / by_b
        alpha = per_cap * y * cap
        alpha[free] = y[free] * (solved[:, 0] - b * solved[:, 1] - cap * solved[:, 2])
        return alpha, cap, b

    def residuals(self) -> np.ndarray:
        """How far each row lies on the wrong side of the margin for its α."""
        self.scores = self.times(self.alpha * self.y)
        excess = self.y * (self.scores + self.b) - 1 + self.number(self.dual.diagonal) * self.alpha
        return np.where(self.free, abs(excess), np.where(self.capped, excess, -excess))

    def is_affordable(self, steps: int) -> bool:
        n, free = len(self.X), self.free.sum()
        if self.is_narrow or not self.digits:
            return steps < 200 and (self.is_narrow or steps * free**3 < 1e9)
        is_small = n * (free + self.capped.sum()) <= MOST_DECIMAL_ENTRIES
        return is_small and steps < 200 and steps * free**3 <= 4 * MOST_DECIMAL_ROWS**3

    def settle(self) -> bool:
        """Walk towards each target, fixing a row that meets a bound and freeing the worst."""
        for steps in count(1):
            if not self.is_affordable(steps):
                break
            alpha, cap, self.b = self.target()
            blocks = [
                (self.alpha[row] / (self.alpha[row] - alpha[row]), row, False)
                for row in np.flatnonzero(self.free & (alpha < 0))
            ]
            room, later = self.cap * self.weights - self.alpha, cap * self.weights - alpha
            for row in np.flatnonzero(self.free & (later < 0) & (later < room) & self.has_cap):
                blocks.append((room[row] / (room[row] - later[row]), row, True))
            if blocks:
                share, row, self.capped[row] = min(blocks)
                self.free[row] = False
                self.alpha = np.maximum(self.alpha + share * (alpha - self.alpha), self.number(0))
                self.cap += share * (cap - self.cap)
                continue
            self.alpha, self.cap = alpha, cap
            residuals = self.residuals()
            row = np.where(self.free, 0, residuals).argmax()
            if self.free[row] or residuals[row] <= 4 * self.ridge * alpha.max():
                return bool(cap >= 0)
            self.free[row], self.capped[row] = True, False
        return False

    def intercept(self):
        """The midpoint of the intercepts that leave the least slack, where the loss is a hinge."""
        dual = self.dual
        if dual.diagonal or dual.penalised_intercept:
            return self.b
        kinks = self.y - self.scores
        if not self.has_cap:
            return (kinks[dual.y > 0].max() + kinks[dual.y < 0].min()) / 2
        order = np.argsort(kinks)
        slopes = np.cumsum(self.weights[order]) - self.weights[dual.y > 0].sum()
        return (kinks[order][slopes >= 0][0] + kinks[order][slopes > 0][0]) / 2

    def result(self, queries: np.ndarray) -> Optimum:
        """The point is exactly optimal for margins moved by its residuals r, whence the doubt:
        ‖w - w*‖² ≤ rᵀ(α - α*), which is taken as ‖r‖∞ Σα.
        """
        dual, alpha, a = self.dual, self.alpha, self.alpha * self.y
        residual = max(self.residuals().max(), 0) + self.rounding * self.size * alpha.sum()
        square, b = a @ self.scores, self.intercept()
        doubt = residual * alpha.sum()
        if not dual.penalised_intercept:
            doubt += abs(a.sum() * b)
        is_flat = bool(self.digits and square <= doubt <= self.number(1e-40))
        objective = alpha.sum() - square / 2 - self.number(dual.budget) * self.cap
        objective -= self.number(dual.diagonal) * (alpha @ alpha) / 2
        objective -= b * b / 2 * int(dual.penalised_intercept)

        queries, rows = self.lift(queries) - self.centre, alpha != 0
        w = a @ self.X if dual.kernel == "linear" else None
        f = self.kernel(queries, self.X[rows]) @ a[rows] if w is None else queries @ w
        change = a - self.start * self.y
        return Optimum(
            alpha=alpha.astype(float),
            w=None if w is None else w.astype(float) * (not is_flat),
            norm=0.0 if is_flat else float(abs(square)) ** 0.5,
            b=float(b if w is None else b - self.centre @ w),
            f=(f + b).astype(float),
            objective=float(objective),
            from_start=float(abs(change @ self.times(change))) ** 0.5,
            doubt=0.0 if is_flat else float(doubt / square) ** 0.5 if square > 0 else np.inf,
        )

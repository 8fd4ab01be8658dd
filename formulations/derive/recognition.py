"""The training data, where a user has written them into a row as plain numbers."""

import numpy as np

from formulations.core.inputs import Array, Matrix, dense

# Two matrices are the same if they differ by this share of their entries: a few roundings.
SAME = 1e-12


def has_moved_columns(matrix: Matrix, X: Matrix) -> bool:
    """Whether the matrix is not X, but X with each column shifted or scaled."""
    if np.shape(matrix) != X.shape or np.array_equal(dense(matrix), dense(X)):
        return False
    theirs, ours = (dense(table) - dense(table).mean(axis=0) for table in (matrix, X))
    lengths = np.linalg.norm(theirs, axis=0) * np.linalg.norm(ours, axis=0)
    return bool((np.abs((theirs * ours).sum(axis=0)) >= (1 - SAME) * lengths).all())


def as_own_form(
    B: Matrix, matrix: Matrix, C: Matrix, K: Array
) -> tuple[float, float, Array] | None:
    """Write (Bx)ᵀ·matrix·(Bx) as κ aᵀKa + τ (Σa)² + Σ dⱼxⱼ², where a = Cx.

    Gives κ, τ and d, unless κ and τ are both zero.
    """
    H = dense(B.T @ (B.T @ matrix).T)
    total = C.sum(axis=0)
    own, balance = C.T @ (C.T @ K).T, np.outer(total, total)
    rounding = SAME * np.abs(H).max()
    everywhere, off_diagonal = np.ones(H.shape, bool), ~np.eye(len(H), dtype=bool)
    parts = np.array([own, balance])
    for used, entries in (
        ([0], everywhere),
        ([0], off_diagonal),
        ([1], off_diagonal),
        ([0, 1], off_diagonal),
    ):
        design, weights = parts[used][:, entries].T, np.zeros(2)
        sizes = np.abs(design).max(axis=0) + np.finfo(float).tiny
        weights[used] = np.linalg.lstsq(design / sizes, H[entries])[0] / sizes
        rest = H - np.tensordot(weights, parts, 1)
        holds_first = weights[used[0]] * np.abs(parts[used[0]]).max() > rounding / np.sqrt(SAME)
        if holds_first and np.abs(rest[entries]).max() <= rounding:
            diagonal = np.where(np.abs(rest.diagonal()) > rounding, rest.diagonal(), 0)
            along = weights[1] if abs(weights[1]) > rounding else 0.0
            if along >= 0 and (diagonal >= 0).all():
                return float(weights[0]), float(along), diagonal
    return None

"""Robust logistic regression (Eq 6), including the cases where it has no useful minimiser."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import svdvals
from threadpoolctl import ThreadpoolController

from advlib import checks
from advlib.theory.arrays import Array
from advlib.theory.latent.descent import minimise
from advlib.theory.latent.separation import (
    RESOLUTION,
    bracket_margin,
    margin_is_clearly_below,
    signed_rows,
    thin_svd,
    weak_separator,
)

_THREAD_POOLS = ThreadpoolController()


@dataclass(frozen=True, eq=False)
class RobustFit:
    r"""What :func:`robust_erm` found. The classifier is ``sign(x @ direction)`` in every case.

    - ``"finite"``: ``theta`` is the minimiser, and ``direction`` is its unit vector.
    - ``"zero"``: ``theta`` is zero. ``direction`` is that of the mean of :math:`y_n x_n`, which
      the minimiser approaches as it shrinks. If that mean is zero too, so is ``direction``.
    - ``"separable"``: there is no minimiser, and ``theta`` is ``None``. The loss keeps falling
      along ``direction``, which has the largest margin, and ``objective`` is its infimum.
    """

    status: Literal["finite", "zero", "separable"]
    theta: Array | None
    direction: Array
    objective: float


def robust_erm(X: ArrayLike, y: ArrayLike, eps: float) -> RobustFit:
    r"""Minimise the mean of :math:`\log(1 + \exp(\varepsilon\|\theta\|_2 - y_n x_n^\top\theta))`.

    ``X`` has one sample to a row and ``y`` holds -1 and +1. There is no intercept. The case is
    decided before any descent: zero if ``eps`` is at least the length of the mean of
    :math:`y_n x_n`, otherwise separable if ``eps`` is at most the largest margin, otherwise
    finite. ``eps`` counts as on a border within about 1e-14 times the longest sample's length.

    :raises ValueError: if features that matter differ in size by more than about 1e13.
    :raises RuntimeError: if the case cannot be decided or the descent does not converge.

    >>> X, y = [[3, 0], [0, 2], [-2, -2], [1, -3]], [1, 1, -1, -1]
    >>> [robust_erm(X, y, eps).status for eps in (1.0, 1.75, 2.1)]
    ['separable', 'finite', 'zero']
    """
    # numpy and scipy each bring a pool of BLAS threads. The descent calls them in turn, over and
    # over, and two pools that wait by spinning make it several times slower than one thread.
    with _THREAD_POOLS.limit(limits=1, user_api="blas"):
        return _fit(X, y, eps)


def _fit(X: ArrayLike, y: ArrayLike, eps: float) -> RobustFit:
    A, exponent = signed_rows(X, y)
    with np.errstate(over="ignore"):
        eps = float(np.ldexp(checks.number("eps", eps), -exponent))
    _check_feature_sizes(A, eps)
    mean = A.mean(axis=0)
    pull = float(np.linalg.norm(mean))
    if eps >= pull - RESOLUTION:
        direction = mean / pull if pull > RESOLUTION else np.zeros_like(mean)
        return RobustFit("zero", np.zeros_like(mean), direction, math.log(2))

    # Whatever the case, the answer lies in the span of the data, as in Theorem 3.4.
    used = A.any(axis=0)
    A, basis = A[:, used], None
    if len(A) < A.shape[1] or eps < 1e-6:  # a larger eps curves the loss off the span by itself
        basis = thin_svd(A)[2]
        A = A @ basis.T

    def restore(vector: Array) -> Array:
        full = np.zeros_like(mean)
        full[used] = vector if basis is None else vector @ basis
        return full

    if (escape := _escape(A, eps)) is not None:
        return RobustFit("separable", None, restore(escape), _infimum(A, eps, escape))
    theta, objective = minimise(A, eps)
    theta = restore(theta)
    return RobustFit("finite", np.ldexp(theta, -exponent), theta / np.linalg.norm(theta), objective)


def _check_feature_sizes(A: Array, eps: float) -> None:
    """Refuse features that matter at this budget, but are rounding error beside the largest."""
    sizes = np.abs(A).max(axis=0) if eps < 1e-12 else np.zeros(0)
    used = np.flatnonzero(sizes)
    if used.size == 0 or sizes[used].min() > 1e-4:
        return
    plain, levelled = (svdvals(M) for M in (A[:, used], A[:, used] / sizes[used]))
    if (plain > 10 * RESOLUTION * plain[0]).sum() < (levelled > 1e-10 * levelled[0]).sum():
        raise ValueError(
            f"Column {sizes.argmax()} of X is so much larger than column "
            f"{used[sizes[used].argmin()]} that float64 cannot weigh one against the other. "
            "Centre or rescale the large features, such as timestamps."
        )


def _escape(A: Array, eps: float) -> Array | None:
    """Return a direction along which the loss falls for ever, if there is one."""
    if margin_is_clearly_below(A, eps):
        return None
    direction, lower, upper = bracket_margin(A)
    if eps > upper + RESOLUTION:
        return None
    if lower > RESOLUTION and eps <= lower + 10 * RESOLUTION:
        return direction
    if eps <= 10 * RESOLUTION:  # without a budget, margins of zero do not stop an escape
        return weak_separator(A)
    raise RuntimeError(
        "robust_erm cannot tell whether a minimiser exists: eps is within the rounding error of "
        "the data's margin. Features of very different sizes can cause this."
    )


def _infimum(A: Array, eps: float, escape: Array) -> float:
    """Return the limit of the loss, which is zero unless some margins equal eps.

    Moving along ``escape`` does nothing for those points. What remains for them is a plain
    logistic regression in the other directions.
    """
    slack = A @ escape - eps
    if slack.min() > RESOLUTION:
        return 0.0
    tied = A[slack <= min(1e-12, slack.max() / 2) + RESOLUTION]
    across = tied - np.outer(tied @ escape, escape)
    U, S, _ = np.linalg.svd(across, full_matrices=False)
    across = (U * S)[:, S > 1e-12]
    if across.size == 0:
        return math.log(2) * len(tied) / len(A)
    across[np.linalg.norm(across, axis=1) <= 1e-12] = 0.0
    return robust_erm(across, np.ones(len(tied)), 0.0).objective * len(tied) / len(A)

"""Minimise the loss of Eq 6, once its minimiser is known to be finite and not zero."""

import math
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.linalg import cholesky, qr, solve_triangular
from scipy.optimize import minimize
from scipy.special import expit

from advlib.theory.arrays import Array

_ROUNDS = 100


def minimise(A: Array, eps: float) -> tuple[Array, float]:
    """Return the minimiser and the minimum, for rows ``y_n x_n`` of length at most 1.

    A few steps of plain L-BFGS solve easy problems, but it stalls near the borders between the
    cases. So Newton's decrement judges each result, and L-BFGS runs again in coordinates that
    make the Hessian the identity.
    """
    # Minimise the majorant log 2 - m/2 + m^2/8 along the mean. The loss there is below log 2,
    # so descent never meets the kink at zero.
    mean = A.mean(axis=0)
    u = mean / np.linalg.norm(mean)
    margins = A @ u - eps
    radius = 2 * margins.mean() / np.mean(margins**2)
    theta = radius * u
    if (gain := radius * margins.mean() / 4) > 1e-8:  # else rounding would steer the line search
        theta = _descend(A, eps, theta, radius, gain, steps=15)

    for _ in range(_ROUNDS):
        value, gradient = _loss(A, eps, theta)
        R, noise = _hessian_root(A, eps, theta)
        if not R.diagonal().all():  # every weight underflowed in some direction
            break
        whitened = solve_triangular(R, gradient, trans="T")
        decrement = float(whitened @ whitened)  # twice the predicted distance to the minimum
        if decrement <= 1e-13 + 16 * noise:
            theta, value = _polish(A, eps, theta, R, whitened, value + 1e-15 + 4 * noise)
            if not 0 < eps * math.sqrt(theta @ theta) < 1e-6:
                return theta, value
            # So near its kink the norm bends sharply, but only for a short way, and the decrement
            # can miss a long descent. Ask again with the bend that it has far out.
            R, _ = _hessian_root(A, eps, theta, bend_radius=1 / eps)
            whitened = solve_triangular(R, _loss(A, eps, theta)[1], trans="T")
            if (decrement := float(whitened @ whitened)) <= 1e-13 + 16 * noise:
                return theta, value
        to_theta = solve_triangular(R, np.eye(len(R))) * math.sqrt(decrement)
        theta = _descend(A, eps, theta, to_theta, decrement, steps=60)
    raise RuntimeError(
        "robust_erm did not converge: a minimiser exists, but the descent could not reach it. "
        "Samples or features of very different sizes can cause this."
    )


def _loss(A: Array, eps: float, theta: Array) -> tuple[float, Array]:
    radius = math.sqrt(theta @ theta)
    deficits = eps * radius - A @ theta
    weights = expit(deficits) / len(A)
    shrinkage = eps * weights.sum() / radius if radius else 0.0
    return float(np.logaddexp(0.0, deficits).sum()) / len(A), shrinkage * theta - weights @ A


def _descend(
    A: Array, eps: float, start: Array, to_theta: Array | float, unit: float, steps: int
) -> Array:
    """Run L-BFGS on ``v``, where theta is ``start + to_theta v`` and the loss is in ``unit``."""
    step = partial(np.dot, to_theta)

    def objective(v: Array) -> tuple[float, Array]:
        value, gradient = _loss(A, eps, start + step(v))
        return value / unit, np.dot(gradient, to_theta) / unit

    options = {"maxiter": steps, "maxls": 100, "ftol": 1e-15, "gtol": 1e-7}
    found = minimize(objective, np.zeros_like(start), jac=True, method="L-BFGS-B", options=options)
    return start + step(found.x)


def _hessian_root(
    A: Array, eps: float, theta: Array, bend_radius: float | None = None
) -> tuple[Array, float]:
    """Return a triangular ``R`` with ``R.T @ R`` the Hessian, and the loss's rounding error."""
    radius = math.sqrt(theta @ theta)
    u, deficits = theta / radius, eps * radius - A @ theta
    weights = expit(deficits) / len(A)
    noise = float(weights @ (np.abs(A) @ np.abs(theta) + eps * radius)) * 2.0**-52
    rows = A - eps * u
    rows *= np.sqrt(weights * expit(-deficits))[:, None]
    bend, across = eps * weights.sum() / (bend_radius or radius), np.eye(len(u)) - np.outer(u, u)
    gram = rows.T @ rows
    with suppress(np.linalg.LinAlgError):
        R = cholesky(gram + bend * across, check_finite=False)
        if (R.diagonal() ** 2 > 1e-8 * (gram.diagonal() + bend)).all():
            return R, noise
    # Near a border the Hessian is singular to rounding. QR finds its root without forming it.
    return qr(np.vstack([rows, math.sqrt(bend) * across]), mode="raw")[1], noise


def _polish(
    A: Array, eps: float, theta: Array, R: Array, whitened: Array, ceiling: float
) -> tuple[Array, float]:
    """Take Newton steps while they shrink the gradient, which sees further than the loss."""
    for _ in range(3):
        candidate = theta - solve_triangular(R, whitened)
        value, gradient = _loss(A, eps, candidate)
        smaller = solve_triangular(R, gradient, trans="T")
        if value > ceiling or smaller @ smaller >= whitened @ whitened:
            break
        theta, whitened = candidate, smaller
    return theta, _loss(A, eps, theta)[0]

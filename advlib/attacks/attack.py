"""The public attack: check the call, then run the loop on one chunk at a time."""

import math
import warnings

import torch
from torch import Tensor

from advlib import checks
from advlib.attacks.ascent import Search, ascend
from advlib.attacks.box import Bounds, read_bounds
from advlib.attacks.diagnosis import check_inputs
from advlib.attacks.goal import Goal
from advlib.attacks.norms import NORMS
from advlib.attacks.victim import Victim, differentiable
from advlib.classifier import Model


def pgd(
    model: Model,
    x: Tensor,
    y: Tensor,
    eps: float,
    *,
    norm: str = "l2",
    targeted: bool = False,
    bounds: Bounds = (0.0, 1.0),
    steps: int = 20,
    step_size: float | None = None,
    start: Tensor | None = None,
    batch_size: int | None = None,
) -> Tensor:
    """Return adversarial examples within ``eps`` of ``x``, by projected gradient descent.

    Each sample gets the best of its iterates, and ``x`` itself is one of them. An iterate that
    fools the model beats one that does not, and after that the cross-entropy decides. If the
    model's half precision cannot tell two iterates apart, the later one wins.

    The model runs in evaluation mode, on its own device and in its own precision, and is left
    as it came. The result has the shape and device of ``x``, in at least float32.

    :param model: a network or a function. It returns logits of shape (N, classes), or one logit
        of shape (N,) or (N, 1): alone, under the name ``logits``, or as the only such tensor in
        a dict or tuple. A function gets inputs of the device and dtype of ``x``.
    :param x: a batch of inputs, of shape (N, ...).
    :param y: the labels to move away from or, if ``targeted``, towards. With one logit they are
        0/1 or -1/+1.
    :param eps: the budget, in the units of ``x``. For ``"l0"``, how many coordinates may change.
    :param norm: ``"l2"``, ``"linf"`` or ``"l0"``.
    :param bounds: the lowest and highest valid input, or ``None`` if there are none. Each is a
        number, or a tensor that broadcasts to a sample or has one value for each channel.
    :param steps: the number of gradient evaluations.
    :param step_size: ``None`` for the tuned schedule, or the constant step of textbook PGD.
    :param start: the first iterate, in place of ``x``. It is projected into the budget.
    :param batch_size: how many samples are attacked at once, which bounds the memory. ``None``
        suits it to the device and to the memory that the model needs for a sample.

    >>> import torch, advlib
    >>> model = torch.nn.Linear(2, 1, bias=False)
    >>> model.weight.data = torch.tensor([[3.0, 4.0]])
    >>> advlib.pgd(model, torch.tensor([[0.5, 0.5]]), torch.tensor([1]), eps=0.1)
    tensor([[0.4400, 0.4200]])
    """
    check_inputs(model, x, y)
    search = plan_search(eps, norm, read_bounds(bounds, x), steps, step_size)
    if start is not None and (start.shape != x.shape or not start.isfinite().all()):
        raise ValueError(f"start must be finite and have the shape of x, {tuple(x.shape)}")

    with differentiable(model):
        result = x.detach().to(torch.promote_types(x.dtype, torch.float32), copy=True)
        if len(x) == 0:
            return result
        victim = Victim(model, x, y, batch_size)
        if search.eps == 0:
            return result
        stuck = torch.zeros((), dtype=torch.long, device=victim.device)
        for first in range(0, len(x), victim.batch_size):
            chunk = slice(first, first + victim.batch_size)
            rows, goal = victim.rows(x[chunk]), Goal(victim.labels(y[chunk]), bool(targeted))
            begin = None if start is None else victim.rows(start[chunk])
            found = ascend(victim, rows, goal, search, begin, rounding=victim.rounding)
            result[chunk] = found.points.reshape(-1, *x.shape[1:])
            stuck += (~found.moved).sum()
    if stuck:
        warnings.warn(
            f"The gradient vanished or was not finite for {int(stuck)} of {len(x)} samples, so "
            "the attack could not move them. That is no evidence of robustness.",
            stacklevel=2,
        )
    return result


def plan_search(
    eps: float, norm: str, bounds: Bounds, steps: int, step_size: float | None
) -> Search:
    """Check the attack's numbers and turn them into a :class:`Search`."""
    geometry = NORMS[checks.choice("norm", norm, NORMS)]
    eps = checks.number("eps", float(eps) if isinstance(eps, Tensor) and eps.ndim == 0 else eps)
    steps = checks.integer("steps", steps)
    box = None if bounds is None else (torch.as_tensor(bounds[0]), torch.as_tensor(bounds[1]))
    width = math.inf if box is None else float((box[1] - box[0]).max())
    if norm == "l0" and not eps.is_integer():
        raise ValueError(f"With norm='l0', eps counts coordinates and must be whole; got {eps:g}")
    if norm == "l0" and width == math.inf:
        raise ValueError(
            "norm='l0' needs finite bounds, or one coordinate could move without limit"
        )
    if step_size is not None:
        sizes = [checks.positive("step_size", step_size)] * steps
        return Search(eps, box, sizes, geometry.direction, geometry.project_in_turn)
    sizes = [geometry.first_step(eps, width) * (1 - step / steps) for step in range(steps)]
    tuning = geometry.memory, geometry.look_ahead
    return Search(eps, box, sizes, geometry.direction, geometry.project, *tuning)

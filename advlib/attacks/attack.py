"""The public attack: check the call, then run the loop on one chunk at a time."""

import math
import warnings
from functools import partial
from itertools import chain

import torch
from torch import Tensor, nn

from advlib import checks
from advlib.attacks.ascent import Search, ascend, margin
from advlib.attacks.diagnosis import check_inputs, check_outputs
from advlib.attacks.norms import NORMS
from advlib.classifier import evaluating


def pgd(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    eps: float,
    *,
    norm: str = "l2",
    targeted: bool = False,
    bounds: tuple[float, float] | None = (0.0, 1.0),
    steps: int = 20,
    step_size: float | None = None,
    start: Tensor | None = None,
    batch_size: int = 128,
) -> Tensor:
    """Return adversarial examples within ``eps`` of ``x``, by projected gradient descent.

    Each sample gets the best of its iterates by cross-entropy, and ``x`` itself is one of them.
    The model runs in evaluation mode, on its own device and in its own precision, and is left
    as it came. The result has the shape and device of ``x``, in at least float32.

    :param model: returns logits of shape (N, classes), or one logit of shape (N,) or (N, 1).
    :param x: a batch of inputs, of shape (N, ...).
    :param y: the labels to move away from or, if ``targeted``, towards. With one logit they are
        0/1 or -1/+1.
    :param eps: the budget. For ``"l0"`` it counts the coordinates that may change.
    :param norm: ``"l2"``, ``"linf"`` or ``"l0"``.
    :param bounds: the range of valid inputs, or ``None`` if there is none.
    :param steps: the number of gradient evaluations.
    :param step_size: ``None`` for the tuned schedule, or the constant step of textbook PGD.
    :param start: the first iterate, in place of ``x``. It is projected into the budget.
    :param batch_size: how many samples are attacked at once, which bounds the memory.

    >>> import torch, advlib
    >>> model = torch.nn.Linear(2, 1, bias=False)
    >>> model.weight.data = torch.tensor([[3.0, 4.0]])
    >>> advlib.pgd(model, torch.tensor([[0.5, 0.5]]), torch.tensor([1]), eps=0.1)
    tensor([[0.4400, 0.4200]])
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    check_inputs(x, y, bounds)
    search = plan_search(eps, norm, bounds, steps, step_size)
    batch_size = checks.integer("batch_size", batch_size)
    if start is not None and (start.shape != x.shape or not start.isfinite().all()):
        raise ValueError(f"start must be finite and have the shape of x, {tuple(x.shape)}")
    weight = next(
        (t for t in chain(model.parameters(), model.buffers()) if t.is_floating_point()), x
    )
    precise = torch.promote_types(x.dtype, torch.float32)

    def rows(batch: Tensor) -> Tensor:
        return batch.detach().to(weight.device, precise, copy=True).flatten(1)

    def logits(points: Tensor) -> Tensor:
        return model(points.view(-1, *x.shape[1:]).to(weight.dtype))

    def objective(points: Tensor, labels: Tensor) -> Tensor:
        value = margin(logits(points), labels)
        return -value if targeted else value

    with torch.inference_mode(False), torch.enable_grad(), evaluating(model):
        result = x.detach().to(precise, copy=True)
        if len(x) == 0:
            return result
        probe = rows(x[: min(2, batch_size)]).requires_grad_()
        check_outputs(logits(probe), len(probe), y)
        if search.eps == 0:
            return result
        stuck = torch.zeros((), dtype=torch.long, device=weight.device)
        for first in range(0, len(x), batch_size):
            chunk = slice(first, first + batch_size)
            labels = y[chunk].to(weight.device, torch.long, copy=True).flatten()
            begin = None if start is None else rows(start[chunk])
            found, moved = ascend(partial(objective, labels=labels), rows(x[chunk]), search, begin)
            result[chunk] = found.view(-1, *x.shape[1:])
            stuck += (~moved).sum()
    if stuck:
        warnings.warn(
            f"The gradient vanished or was not finite for {int(stuck)} of {len(x)} samples, so "
            "the attack could not move them. That is no evidence of robustness.",
            stacklevel=2,
        )
    return result


def plan_search(
    eps: float, norm: str, bounds: tuple[float, float] | None, steps: int, step_size: float | None
) -> Search:
    """Check the attack's numbers and turn them into a :class:`Search`."""
    geometry = NORMS[checks.choice("norm", norm, NORMS)]
    eps = checks.number("eps", float(eps) if isinstance(eps, Tensor) and eps.ndim == 0 else eps)
    steps = checks.integer("steps", steps)
    width = math.inf if bounds is None else bounds[1] - bounds[0]
    if norm == "l0" and not eps.is_integer():
        raise ValueError(f"With norm='l0', eps counts coordinates and must be whole; got {eps:g}")
    if norm == "l0" and width == math.inf:
        raise ValueError(
            "norm='l0' needs finite bounds, or one coordinate could move without limit"
        )
    if step_size is not None:
        sizes = [checks.positive("step_size", step_size)] * steps
        return Search(eps, bounds, sizes, geometry.direction, geometry.project_in_turn)
    sizes = [geometry.first_step(eps, width) * (1 - step / steps) for step in range(steps)]
    tuning = geometry.memory, geometry.look_ahead
    return Search(eps, bounds, sizes, geometry.direction, geometry.project, *tuning)

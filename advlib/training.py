"""Train a classifier by SGD on tensors that live on its device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advlib.seeds import generator, seeded

# A batch loss this many times the untrained network's has blown up, even if it is still finite.
BLOW_UP = 50


class Diverged(RuntimeError):
    """The loss blew up, so the run has no result."""


@dataclass(frozen=True)
class Training:
    """SGD with Nesterov momentum 0.9 on the cross-entropy.

    The ``"one-cycle"`` schedule rises linearly to ``lr`` over the first quarter of the steps and
    falls linearly to zero. ``"plateau"`` starts at ``lr`` and divides it by ten whenever the
    training loss has not fallen for ten epochs.
    """

    epochs: int
    lr: float
    weight_decay: float = 5e-4
    batch_size: int = 128
    schedule: str = "one-cycle"
    augment: bool = False


@dataclass
class Progress:
    """With the weights, all that is needed to go on after the last finished epoch."""

    losses: list[float] = field(default_factory=list)
    momentum: dict[str, Tensor] = field(default_factory=dict)


def train(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    training: Training,
    seed: int,
    progress: Progress | None = None,
    perturb: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Iterator[Progress]:
    """Train ``model`` in place, and yield the progress after each epoch.

    An epoch's randomness depends only on ``seed`` and its number, so a run that goes on from a
    saved ``progress`` ends with the same weights. ``perturb`` replaces each batch of images.
    """
    progress = progress or Progress()
    parameters = dict(model.named_parameters())
    optimiser = torch.optim.SGD(
        parameters.values(),
        training.lr,
        momentum=0.9,
        weight_decay=training.weight_decay,
        nesterov=True,
        fused=True,
    )
    for name, buffer in progress.momentum.items():
        like = torch.empty_like(parameters[name])  # the fused step assumes matching strides
        optimiser.state[parameters[name]]["momentum_buffer"] = like.copy_(buffer)
    batches = math.ceil(len(images) / training.batch_size)

    for epoch in range(len(progress.losses), training.epochs):
        draws = generator(seed, f"batches of epoch {epoch}")
        order = torch.randperm(len(images), generator=draws).to(images.device)
        shown = crop_and_flip(images, draws) if training.augment else images
        rates = learning_rates(training, progress.losses, batches)
        losses = images.new_empty(batches)
        model.train()
        with seeded(seed, f"dropout of epoch {epoch}", images.device), torch.enable_grad():
            # Batches of nearly equal size: a last one of a single image would break batch norm.
            for step, batch in enumerate(order.tensor_split(batches)):
                x, y = shown.index_select(0, batch), labels[batch]
                logits = model(perturb(x, y) if perturb else x)
                loss = F.cross_entropy(logits, y)
                optimiser.param_groups[0]["lr"] = rates[step]
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                losses[step] = loss.detach()
        untrained = max(math.log(logits.shape[1]), (progress.losses or [float(losses[0])])[0])
        weights_are_finite = all(p.isfinite().all() for p in parameters.values())
        if not (losses.max() <= BLOW_UP * untrained and weights_are_finite):
            raise Diverged(
                f"Training diverged in epoch {epoch + 1}: the loss reached {losses.max():.3g}. "
                f"Lower the learning rate, which is {training.lr:g}."
            )
        progress.losses.append(float(losses.mean()))
        progress.momentum = {
            name: optimiser.state[parameter]["momentum_buffer"]
            for name, parameter in parameters.items()
            if parameter in optimiser.state
        }
        yield progress


def learning_rates(training: Training, losses: list[float], batches: int) -> list[float]:
    """Return the rate of each batch in the epoch that follows those with the given losses."""
    if training.schedule == "plateau":
        rate, best, stalled = training.lr, math.inf, 0
        for loss in losses:
            best, stalled = (loss, 0) if loss < best else (best, stalled + 1)
            if stalled == 10:
                rate, stalled = rate / 10, 0
        return [rate] * batches
    done = ((len(losses) + (step + 0.5) / batches) / training.epochs for step in range(batches))
    return [training.lr * min(share / 0.25, (1 - share) / 0.75) for share in done]


def crop_and_flip(images: Tensor, draws: torch.Generator, pad: int = 4) -> Tensor:
    """Shift each image by up to ``pad`` pixels, filling with black, and mirror half of them."""
    count, _, height, width = images.shape
    side = 2 * pad + 1
    variants = torch.randint(2 * side * side, (count,), generator=draws)
    result = torch.empty_like(images)
    for variant in variants.unique().tolist():  # one copy for all that share a shift and a flip
        chosen = (variants == variant).nonzero()[:, 0].to(images.device)
        top, left = divmod(variant // 2, side)
        crops = F.pad(images[chosen], [pad] * 4)[..., top : top + height, left : left + width]
        result[chosen] = crops.flip(3) if variant % 2 else crops
    return result

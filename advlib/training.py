"""Train a classifier on tensors that live on its device."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advlib import checks
from advlib.classifier import class_scores, logits_of
from advlib.seeds import generator, seeded

# A batch loss this many times the untrained network's has blown up, even if it is still finite.
BLOW_UP = 50

# Each optimiser with its usual rate and weight decay.
OPTIMISERS: dict[str, tuple[Callable[..., torch.optim.Optimizer], float, float]] = {
    "sgd": (partial(torch.optim.SGD, momentum=0.9, nesterov=True, fused=True), 0.05, 5e-4),
    "adamw": (partial(torch.optim.AdamW, fused=True), 2e-3, 1e-2),
}
# The largest shift in pixels, what fills the gap, and whether half of the images are mirrored.
AUGMENTATIONS = {
    "none": None,
    "shift": (2, "reflect", False),
    "shift-flip": (2, "reflect", True),
    "crop-flip": (4, "constant", True),
}


class Diverged(RuntimeError):
    """The loss blew up, so the run has no result."""


def read_augmentation(name: str, value: object) -> str:
    usual = {"true": "crop-flip", "false": "none"}
    return checks.choice(name, usual.get(str(value).lower(), value), AUGMENTATIONS)


@dataclass(frozen=True)
class Training:
    """How a network is trained, on the cross-entropy.

    The ``"one-cycle"`` schedule rises linearly to ``lr`` over the first quarter of the steps and
    falls linearly to zero. ``"plateau"`` starts at ``lr`` and divides it by ten whenever the
    training loss has not fallen for ten epochs.
    """

    epochs: int = checks.setting(15, checks.integer, "Passes over the training set")
    lr: Any = checks.setting(None, checks.positive, "The peak learning rate")
    weight_decay: Any = checks.setting(None, checks.number, "The weight decay")
    batch_size: int = checks.setting(128, checks.integer, "The largest batch")
    schedule: str = checks.setting(
        "one-cycle", checks.one_of("one-cycle", "plateau"), "`one-cycle` or `plateau`"
    )
    augment: str = checks.setting(
        "none",
        read_augmentation,
        "`none`; `shift`, by up to 2 pixels; `shift-flip`, which also mirrors; or `crop-flip`, "
        "the paper's 4 pixels of black and a mirror",
    )
    optimiser: str = checks.setting(
        "sgd",
        checks.one_of(*OPTIMISERS),
        "`sgd` with Nesterov momentum 0.9, or `adamw`. Their usual rates are 0.05 and 0.002, and "
        "their weight decays 0.0005 and 0.01",
    )
    autocast: str = checks.setting(
        "none",
        checks.one_of("none", "bfloat16"),
        "`bfloat16` trains in mixed precision, which is slower unless the hardware has that format",
    )

    def __post_init__(self) -> None:
        checks.read_settings(self)
        for name, usual in zip(("lr", "weight_decay"), OPTIMISERS[self.optimiser][1:], strict=True):
            if getattr(self, name) is None:
                object.__setattr__(self, name, usual)


@dataclass
class Progress:
    """With the weights, all that is needed to go on after the last finished epoch."""

    losses: list[float] = field(default_factory=list)
    optimiser: dict[str, Tensor] = field(default_factory=dict)  # as "PARAMETER/QUANTITY"


def train(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    training: Training,
    seed: int,
    *,
    progress: Progress | None = None,
    perturb: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Iterator[Progress]:
    """Train ``model`` in place, and yield the progress after each epoch.

    An epoch's randomness depends only on ``seed`` and its number, so a run that goes on from a
    saved ``progress`` ends with the same weights. ``perturb`` replaces each batch of inputs.
    """
    progress = progress or Progress()
    parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
    optimiser = _optimiser(parameters, training, progress.optimiser)
    batches = math.ceil(len(x) / training.batch_size)
    mixed = partial(torch.autocast, x.device.type, torch.bfloat16)
    arithmetic = nullcontext if training.autocast == "none" else mixed

    for epoch in range(len(progress.losses), training.epochs):
        draws = generator(seed, f"batches of epoch {epoch}")
        order = torch.randperm(len(x), generator=draws).to(x.device)
        shown = augmented(x, training.augment, draws)
        rates = learning_rates(training, progress.losses, batches)
        losses = x.new_empty(batches)
        model.train()
        with seeded(seed, f"dropout of epoch {epoch}", x.device), torch.enable_grad():
            # Batches of nearly equal size: a last one of a single image would break batch norm.
            for step, batch in enumerate(order.tensor_split(batches)):
                inputs, labels = shown.index_select(0, batch), y[batch]
                inputs = perturb(inputs, labels) if perturb else inputs
                with arithmetic():
                    logits = class_scores(logits_of(model(inputs)), len(batch))
                    loss = F.cross_entropy(logits, labels)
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
        progress.optimiser = {
            f"{name}/{quantity}": value
            for name, parameter in parameters.items()
            for quantity, value in optimiser.state[parameter].items()
        }
        yield progress


def _optimiser(
    parameters: dict[str, nn.Parameter], training: Training, saved: dict[str, Tensor]
) -> torch.optim.Optimizer:
    make = OPTIMISERS[training.optimiser][0]
    optimiser = make(parameters.values(), training.lr, weight_decay=training.weight_decay)
    if training.optimiser == "sgd":  # its fused step fails if a skipped layer has no momentum yet
        for parameter in parameters.values():
            optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    for key, value in saved.items():
        name, _, quantity = key.rpartition("/")
        parameter = parameters[name]
        if value.shape == parameter.shape:  # a fused step assumes matching strides
            value = torch.empty_like(parameter).copy_(value)
        optimiser.state[parameter][quantity] = value.to(parameter.device)
    return optimiser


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


def augmented(images: Tensor, kind: str, draws: torch.Generator) -> Tensor:
    """Give each image a random shift, and perhaps a mirror, as ``AUGMENTATIONS[kind]`` says."""
    if (how := AUGMENTATIONS[kind]) is None:
        return images
    if images.ndim != 4:
        raise ValueError(f"augment={kind!r} needs images, not samples of shape {images.shape[1:]}")
    count, _, height, width = images.shape
    pad, fill, flip = how
    pad = min(pad, height - 1, width - 1)
    side = 2 * pad + 1
    variants = torch.randint(2 * side * side, (count,), generator=draws)
    result = torch.empty_like(images)
    for variant in variants.unique().tolist():  # one copy for all that share a shift and a flip
        chosen = (variants == variant).nonzero()[:, 0].to(images.device)
        top, left = divmod(variant // 2, side)
        crops = F.pad(images[chosen], [pad] * 4, fill)[..., top : top + height, left : left + width]
        result[chosen] = crops.flip(3) if flip and variant % 2 else crops
    return result

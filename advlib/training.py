"""Train a classifier on tensors that live on its device."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from advlib import checks
from advlib.classifier import class_scores, logits_of
from advlib.seeds import generator, seeded
from advlib.store.notes import note

Loss = Callable[[nn.Module, Tensor, Tensor], Tensor]

# A batch loss this many times the untrained network's has blown up, even if it is still finite.
BLOW_UP = 50
WARM_UP = 0.25  # the share of the steps in which the one-cycle schedule rises


class Optimiser(NamedTuple):
    """One of torch's optimisers, with its usual settings."""

    make: Callable[..., torch.optim.Optimizer]
    lr: float
    weight_decay: float


class Augmentation(NamedTuple):
    shift: int  # the largest, in pixels
    fill: str  # how torch pads the gap
    flip: bool  # whether half of the images are mirrored


_SGD = partial(torch.optim.SGD, momentum=0.9, nesterov=True, fused=True)
_ADAMW = partial(torch.optim.AdamW, fused=True)
OPTIMISERS = {
    "sgd": Optimiser(_SGD, lr=0.05, weight_decay=5e-4),
    "adamw": Optimiser(_ADAMW, lr=2e-3, weight_decay=1e-2),
}
AUGMENTATIONS = {
    "none": None,
    "shift": Augmentation(shift=2, fill="reflect", flip=False),
    "shift-flip": Augmentation(shift=2, fill="reflect", flip=True),
    "crop-flip": Augmentation(shift=4, fill="constant", flip=True),
}


class FailedFit(RuntimeError):
    """The loss blew up or the network collapsed, so the run has no result."""


class _Usual(float):
    """An optimiser's usual value, which ``dataclasses.replace`` must not hand on to another."""


@dataclass(frozen=True)
class Training:
    """How a network is trained.

    The ``"one-cycle"`` schedule rises linearly to ``lr`` over the first quarter of the steps and
    falls linearly to zero. ``"plateau"`` starts at ``lr`` and divides it by ten whenever the
    training loss has not fallen for over ten epochs, as torch's ``ReduceLROnPlateau`` does.

    :param epochs: the number of passes over the training set.
    :param lr: the peak learning rate. ``None`` takes 0.05 for ``"sgd"`` and 0.002 for ``"adamw"``.
    :type lr: float | None
    :param weight_decay: its coefficient. ``None`` takes 0.0005 for ``"sgd"`` and 0.01 for
        ``"adamw"``.
    :type weight_decay: float | None
    :param batch_size: the most samples in a batch.
    :param schedule: ``"one-cycle"`` or ``"plateau"``.
    :param augment: ``"none"``; ``"shift"``, by up to 2 pixels; ``"shift-flip"``, which also
        mirrors; or ``"crop-flip"``, which pads with 4 pixels of black, crops and mirrors.
    :param optimiser: ``"sgd"``, with Nesterov momentum 0.9, or ``"adamw"``.
    :param autocast: ``"none"``, or ``"bfloat16"`` or ``"float16"`` to train in mixed precision.
    :param noise: the standard deviation of Gaussian noise that is added afresh to each batch, in
        the units of the samples. The sums are not clipped.
    :param retries: how often an epoch that diverges is taken again from its start, with the samples
        in another order. Each time gives a warning.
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
        checks.one_of(*AUGMENTATIONS),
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
        checks.one_of("none", "bfloat16", "float16"),
        "`bfloat16` or `float16` trains in mixed precision, which is slower unless the hardware "
        "has that format",
    )
    noise: float = checks.setting(
        0.0, checks.number, "The deviation of Gaussian noise, drawn afresh for each batch's inputs"
    )
    retries: int = checks.setting(
        0, partial(checks.integer, minimum=0), "How often an epoch that diverges is taken again"
    )

    def __post_init__(self) -> None:
        given = vars(self).copy()
        checks.read_settings(self)
        for name in ("lr", "weight_decay"):
            if isinstance(given[name], _Usual | None):
                usual = getattr(OPTIMISERS[self.optimiser], name)
                object.__setattr__(self, name, _Usual(usual))


def cross_entropy(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return F.cross_entropy(class_scores(logits_of(model(x), len(x))), y)


def computing_in(precision: str | None, device: torch.device) -> AbstractContextManager[Any]:
    """Compute in 16 bits where torch finds that safe, in float32, or else as the caller does."""
    if precision in ("bfloat16", "float16"):
        return torch.autocast(device.type, getattr(torch, precision))
    if precision == "float32":
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


class Trainer:
    """Trains a network an epoch at a time. ``perturb`` replaces each batch of inputs.

    An epoch's randomness depends only on ``seed`` and its number, so a run that goes on from a
    checkpoint ends with the same weights.
    """

    def __init__(
        self,
        model: nn.Module,
        training: Training,
        *,
        seed: int,
        loss: Loss = cross_entropy,
        perturb: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        self.model = model
        self.training = training
        self.seed = seed
        self.loss = loss
        self.perturb = perturb
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.weights = weights
        make = OPTIMISERS[training.optimiser].make
        self.optimiser = make(
            weights, float(training.lr), weight_decay=float(training.weight_decay)
        )
        if training.optimiser == "sgd":  # its fused step fails if a skipped layer has no momentum
            for weight in weights:
                self.optimiser.state[weight] = {"momentum_buffer": torch.zeros_like(weight)}
        # Small gradients would underflow in float16, so the loss is scaled up for the backward
        # pass. A step whose gradient then overflows is skipped, and lowers the scale.
        scaled = training.autocast == "float16"
        self.scaler = torch.GradScaler(weights[0].device.type, enabled=scaled)

    def state_dict(self) -> dict[str, Any]:
        return {"optimiser": self.optimiser.state_dict(), "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimiser.load_state_dict(state["optimiser"])
        self.scaler.load_state_dict(state["scaler"])

    def train_epoch(
        self,
        x: Tensor,
        y: Tensor,
        earlier: list[float],
        advance: Callable[..., None] = lambda *_: None,
    ) -> float:
        """Train for the epoch after those with the ``earlier`` losses, and return its loss."""
        for attempt in range(self.training.retries):
            weights = deepcopy(self.model.state_dict())
            state = deepcopy(self.state_dict())
            try:
                return self._try_epoch(x, y, earlier, advance, attempt)
            except FailedFit:
                self.model.load_state_dict(weights)
                self.load_state_dict(state)
                note(
                    f"Attempt {attempt + 1} at epoch {len(earlier) + 1} diverged. The epoch was "
                    "taken again from its start, with the samples in another order."
                )
        return self._try_epoch(x, y, earlier, advance, self.training.retries)

    def _try_epoch(
        self, x: Tensor, y: Tensor, earlier: list[float], advance: Callable[..., None], attempt: int
    ) -> float:
        training = self.training
        device = x.device
        epoch = len(earlier)
        batches = math.ceil(len(x) / training.batch_size)
        rates = learning_rates(training, earlier, batches)
        name = f"epoch {epoch}, retry {attempt}" if attempt else f"epoch {epoch}"
        draws = generator(self.seed, f"batches of {name}")
        order = torch.randperm(len(x), generator=draws).to(device)
        shown = augmented(x, training.augment, draws)
        labels = y.to(device)
        losses = x.new_full((batches,), torch.nan)
        self.model.train()
        with seeded(self.seed, f"dropout of {name}", device), torch.enable_grad():
            # Batches of nearly equal size: a last one of a single image would break batch norm.
            for step, batch in enumerate(order.tensor_split(batches)):
                losses[step] = self.step(shown.index_select(0, batch), labels[batch], rates[step])
                advance(epoch + (step + 0.5) / batches, lambda: f", loss {losses.nanmean():.4f}")

        first_loss = earlier[0] if earlier else float(losses[0])
        untrained = max(math.log(y.max().clamp_min(1) + 1), abs(first_loss))
        weight_norm = nn.utils.get_total_norm(self.weights)
        if not (losses.max() <= BLOW_UP * untrained and weight_norm.isfinite()):
            raise FailedFit(
                f"Training diverged in epoch {epoch + 1}: the loss reached {losses.max():.3g}. "
                f"Lower the learning rate, which is {training.lr:g}."
            )
        return float(losses.mean())

    def step(self, x: Tensor, y: Tensor, rate: float) -> Tensor:
        """Take one step on a batch, and return its loss."""
        noise = self.training.noise
        if self.perturb:
            x = self.perturb(x, y)
        if noise:
            x = x.add(torch.randn_like(x), alpha=noise)
        with computing_in(self.training.autocast, x.device):
            value = self.loss(self.model, x, y)
        if not (isinstance(value, Tensor) and value.ndim == 0 and value.requires_grad):
            raise ValueError("loss(model, x, y) must return one number, with its gradient")
        optimiser = self.optimiser
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        self.scaler.scale(value).backward()
        self.scaler.step(optimiser)
        self.scaler.update()
        return value.detach()


def learning_rates(training: Training, losses: list[float], batches: int) -> list[float]:
    """Return the rate of each batch in the epoch that follows those with the given losses."""
    if training.schedule == "plateau":
        # The losses are replayed, so that a run which resumes needs no state besides them.
        stand_in = torch.optim.SGD([torch.zeros(())], float(training.lr))
        schedule = ReduceLROnPlateau(stand_in)
        for loss in losses:
            schedule.step(loss)
        return [stand_in.param_groups[0]["lr"]] * batches
    done = ((len(losses) + (step + 0.5) / batches) / training.epochs for step in range(batches))
    return [training.lr * min(share / WARM_UP, (1 - share) / (1 - WARM_UP)) for share in done]


def rate_falls(losses: list[float]) -> list[int]:
    """Return the epochs after which these losses made the plateau schedule lower its rate."""
    training = Training(schedule="plateau")
    rates = [learning_rates(training, losses[:done], 1) for done in range(len(losses))]
    return [done for done in range(1, len(rates)) if rates[done] < rates[done - 1]]


def augmented(images: Tensor, kind: str, draws: torch.Generator) -> Tensor:
    """Give each image a random shift, and perhaps a mirror, as ``AUGMENTATIONS[kind]`` says."""
    how = AUGMENTATIONS[kind]
    if how is None:
        return images
    if images.ndim != 4:
        raise ValueError(f"augment={kind!r} needs images, not samples of shape {images.shape[1:]}")
    count, _, height, width = images.shape
    shift, fill, flip = how
    pad = min(shift, height - 1, width - 1)
    side = 2 * pad + 1
    variants = torch.randint(2 * side * side, (count,), generator=draws)
    result = torch.empty_like(images)
    groups = variants.argsort().to(images.device).split(variants.bincount().tolist())
    for variant, chosen in enumerate(groups):  # one copy for all that share a shift and a flip
        top, left = divmod(variant // 2, side)
        padded = F.pad(images[chosen], [pad] * 4, fill)
        crops = padded[..., top : top + height, left : left + width]
        result[chosen] = crops.flip(3) if flip and variant % 2 else crops
    return result

"""The second step: push each sample towards its target, saved after every chunk."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from advlib import checks, hardware
from advlib.attacks import NORMS, pgd
from advlib.classifier import as_samples, placement, predict
from advlib.experiments import fileformat
from advlib.experiments.factories import clone
from advlib.experiments.fileformat import Stored
from advlib.experiments.identity import identify, is_plain
from advlib.experiments.stages import Stage, Work, Workspace, run_stage
from advlib.seeds import generator

CHUNK = 1024


@dataclass(frozen=True)
class Attack:
    """The arguments of :func:`advlib.pgd`, and the precision of the attacked network."""

    eps: float = checks.setting(0.0, checks.number, "The budget")
    norm: str = checks.setting(
        "l2", checks.one_of(*NORMS), "`l2`, `linf`, or `l0`, where `eps` counts pixel values"
    )
    steps: int = checks.setting(10, checks.integer, "The attack's gradient evaluations")
    step_size: float | None = checks.setting(
        None, checks.positive, "The constant step of textbook PGD, in place of the tuned schedule"
    )
    precision: str | None = checks.setting(
        None,
        checks.one_of("float32", "bfloat16"),
        "`float32` or `bfloat16`, for a copy of the attacked network",
    )
    batch_size: int | None = checks.setting(None, checks.integer, "Samples attacked at once")
    bounds: Any = (0.0, 1.0)  #: the range of valid inputs, as for ``pgd``, or ``None``
    random_start: bool = False  #: start from a random point of the budget

    def __post_init__(self) -> None:
        checks.read_settings(self)

    def run(self, model: nn.Module, x: Tensor, y: Tensor, **options: Any) -> Tensor:
        shared = ("norm", "steps", "step_size", "batch_size", "bounds")
        return pgd(model, x, y, self.eps, **{n: getattr(self, n) for n in shared}, **options)


@dataclass(frozen=True, eq=False)
class PerturbedSet(Dataset[tuple[Tensor, Tensor]]):
    """Pairs of a perturbed image and its target, which is the label that the student sees."""

    images: Tensor  #: float32, with the shape of the originals
    targets: Tensor  #: the class that each image was pushed towards
    success: Tensor  #: whether the teacher, in its own precision, gives the image its target
    settings: dict[str, Any]  #: the attack and the seed; from a run, also its classes and teacher
    labels: Tensor | None = None  #: from a run, the class of the original image
    indices: Tensor | None = None  #: from a run, the original's place in the training split
    stage: Stage | None = field(default=None, repr=False)  #: how :func:`advlib.perturb` came by it

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.images[index], self.targets[index]


def load_perturbed(path: str | Path) -> PerturbedSet:
    """Load a perturbed set that an experiment saved."""
    stored = fileformat.load(Path(path).expanduser())
    if not {"images", "targets", "success"} <= set(stored.tensors):
        raise ValueError(f"{path} is a file of advlib's, but not a perturbed set")
    return _as_set(stored, None)


def _as_set(stored: Stored, stage: Stage | None) -> PerturbedSet:
    return PerturbedSet(**stored.tensors, settings=stored.info["settings"], stage=stage)


def perturb(
    model: nn.Module,
    x: Tensor,
    targets: Tensor,
    attack: Attack,
    *,
    seed: int = 0,
    origin: Stored | None = None,
    workspace: Workspace | None = None,
) -> PerturbedSet:
    """Push each sample of ``x`` towards its target, as ``model`` sees it. Neither is changed.

    :param seed: decides the random starts, if the attack has them.
    :param origin: what a run stores with the set: the originals' labels and indices, and its names.
    """
    if not (isinstance(model, nn.Module) and isinstance(attack, Attack)):
        raise TypeError("perturb takes a torch.nn.Module, samples, targets and an advlib.Attack")
    place, origin = workspace or Workspace(name="perturb"), origin or Stored({}, {})
    device = hardware.check_device(place.device)
    x, targets = as_samples(x, targets)
    settings = json.dumps(vars(attack) | origin.info | {"seed": seed}, default=lambda t: t.tolist())
    firsts = range(0, len(x), CHUNK)

    def chunks(state: Stored) -> Iterator[tuple[int, Stored]]:
        victim = _victim(model, attack.precision, device)
        for first in (first for first in firsts if f"images/{first}" not in state.tensors):
            clean, wanted = x[first : first + CHUNK], targets[first : first + CHUNK]
            start = None
            if attack.random_start:
                noise = torch.rand(clean.shape, generator=generator(seed, f"start {first}"))
                start = clean + attack.eps * (2 * noise - 1).to(clean.device)
            moved = attack.run(victim, clean, wanted, targeted=True, start=start).cpu()
            found = {f"images/{first}": moved, f"success/{first}": predict(model, moved) == wanted}
            yield first + len(moved), Stored(found, {})

    def joined(state: Stored) -> Stored:
        whole = {
            name: torch.cat([state.tensors.pop(f"{name}/{first}") for first in firsts])
            for name in ("images", "success")
        }
        info = state.info | {"settings": json.loads(settings)}
        return Stored(whole | {"targets": targets} | origin.tensors, info)

    def inputs() -> object:
        return perturb, identify(model, x), x, targets, settings, origin.tensors

    return _as_set(*run_stage(Work("perturbed", len(x), "image", chunks, joined), inputs, place))


def _victim(model: nn.Module, precision: str | None, device: torch.device) -> nn.Module:
    """Return ``model`` itself if it is as wanted and cannot be made faster, and else a copy."""
    now = placement(model, torch.empty(0))
    dtype = getattr(torch, precision) if precision else now[1]
    if is_plain(model):
        return hardware.tuned_copy(model, dtype).to(device)
    wanted = torch.empty(0, device=device).device, dtype  # with the number of the current GPU
    return model if now == wanted else clone(model).to(*wanted)

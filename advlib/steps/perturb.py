"""Move samples towards target classes, a chunk at a time."""

import json
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from advlib import checks, hardware
from advlib.classifier import Classifier, as_samples
from advlib.progress import progress
from advlib.seeds import seeded
from advlib.steps.attack import Attack, prepared
from advlib.steps.identity import identify
from advlib.steps.networks import on_device
from advlib.steps.options import check_kind
from advlib.store.files import Stored
from advlib.store.stages import Checkpoints, Stage, Workspace, cached

CPU_CHUNK = 1024  # the samples that an attack perturbs between two checkpoints, on a CPU


@dataclass(frozen=True, eq=False)
class PerturbedSet(Dataset[tuple[Tensor, Tensor]]):
    """Pairs of a perturbed image and its target, which is the label that the student sees."""

    images: Tensor  #: float32, with the shape of the originals
    targets: Tensor  #: the class that each image was moved towards
    success: Tensor  #: whether the teacher, in its own precision, gives the image its target
    settings: dict[str, Any]  #: the attack and the seed; from a run, also its classes and teacher
    labels: Tensor | None = None  #: from a run, the class of the original image
    indices: Tensor | None = None  #: from a run, the original's place in the training split
    stage: Stage | None = field(default=None, repr=False)  #: how :func:`advlib.perturb` came by it

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.images[index], self.targets[index]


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
    """Move each sample of ``x`` towards its target, as ``model`` sees it. Neither is changed.

    :param model: the teacher.
    :param x: the samples, of shape (N, ...).
    :param targets: the class to move each sample towards, of shape (N,).
    :param attack: the budget, the norm and the steps.
    :param seed: decides the random starts, if the attack has them.
    :param origin: what a run stores with the set: the originals' labels and indices, and its names.
    :param workspace: the device, and the folder in which the result is kept. By default nothing is
        written.
    """
    if not (isinstance(model, nn.Module) and isinstance(attack, Attack)):
        raise TypeError("perturb takes a torch.nn.Module, samples, targets and an advlib.Attack")
    check_kind("workspace", workspace, Workspace)
    workspace = workspace or Workspace(name="perturb")
    origin = origin or Stored({}, {})
    seed = checks.integer("seed", seed, minimum=0)
    device = hardware.check_device(workspace.device)
    x, targets = as_samples(x, targets)
    teacher = Classifier(on_device(model, device), x, batch_size=attack.batch_size)
    targets = teacher.labels(targets.cpu())
    described = vars(attack) | origin.info | {"seed": seed}
    settings = json.loads(json.dumps(described, default=lambda bound: bound.tolist()))

    def inputs() -> object:
        identity = identify(teacher.model, x, attack.batch_size)
        return perturb, identity, x, targets, settings, origin.tensors

    def compute(checkpoints: Checkpoints) -> Stored:
        tensors = _perturb_chunks(
            teacher, x, targets, attack, seed=seed, workspace=workspace, checkpoints=checkpoints
        )
        return Stored(tensors | {"targets": targets} | origin.tensors, {"settings": settings})

    stored, stage = cached("perturbed", workspace, inputs=inputs, compute=compute)
    return PerturbedSet(**stored.tensors, settings=settings, stage=stage)


def chunk_size(attack: Attack, device: torch.device) -> int:
    """How many samples are perturbed between two checkpoints: at least one whole batch."""
    usual = CPU_CHUNK if device.type == "cpu" else hardware.LARGEST_BATCH
    return max(usual, attack.batch_size or 0)


def _perturb_chunks(
    teacher: Classifier,
    x: Tensor,
    targets: Tensor,
    attack: Attack,
    *,
    seed: int,
    workspace: Workspace,
    checkpoints: Checkpoints,
) -> dict[str, Tensor]:
    device = teacher.device
    size = chunk_size(attack, device)
    starts = range(0, len(x), size)
    saved = {start: checkpoints.load(f"part-{start}") for start in starts}
    parts = {start: part.tensors for start, part in saved.items() if part}
    done = size * len(parts)
    network = prepared(teacher.model, x[:size].to(device), attack)
    with progress(workspace.name, len(x), "image", workspace.report, start=done) as advance:
        for start in starts:
            if start in parts:
                continue
            chunk = slice(start, start + size)
            clean = x[chunk].to(device)
            wanted = targets[chunk]
            with seeded(seed, f"start {start}", device):
                moved = attack.run(network, clean, wanted, targeted=True)
            success = teacher.predict(moved).cpu() == wanted
            parts[start] = {"images": moved.cpu(), "success": success}
            checkpoints.save(f"part-{start}", Stored(parts[start], {}))
            advance(start + len(moved), partial(_share_reached, parts))
    return {name: torch.cat([parts[start][name] for start in starts]) for name in parts[0]}


def _share_reached(parts: dict[int, dict[str, Tensor]]) -> str:
    success = torch.cat([part["success"] for part in parts.values()])
    return f", {success.float().mean():.0%} reach their target"

"""The stage that pushes each training image towards its target, saved after every chunk."""

import copy
import time
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor, nn

from advlib.attacks import pgd
from advlib.classifier import predict
from advlib.data import ImageData
from advlib.experiments import files
from advlib.experiments.network_stage import Trained, is_ours
from advlib.experiments.perturbed import PerturbedSet, as_perturbed_set
from advlib.experiments.recipes import Attack
from advlib.experiments.store import Cost, Store, load_if_sound
from advlib.hardware import tuned_copy
from advlib.seeds import generator

CHUNK = 1024


def draw_targets(scheme: str, labels: Tensor, classes: int, seed: int) -> Tensor:
    """R: any other class. D: the next class. U: any class, the true one included."""
    if scheme == "D":
        return (labels + 1) % classes
    lowest = 1 if scheme == "R" else 0
    shifts = torch.randint(lowest, classes, labels.shape, generator=generator(seed, scheme))
    return (labels + shifts) % classes


def attack_stage(
    store: Store,
    scheme: str,
    teacher: Trained,
    data: ImageData,
    indices: Tensor,
    attack: Attack,
    seed: int,
    base: str,
) -> tuple[PerturbedSet, Cost]:
    """Perturb ``data.x_train``, which holds images or noise as ``base`` says."""
    name = f"attack {scheme}"
    targets = draw_targets(scheme, data.y_train, len(data.classes), seed)
    settings = asdict(attack) | {"targets": scheme, "base": base, "seed": seed}
    # The teacher's folder is named by its code and data; its weights may yet differ by machine.
    settings |= {"classes": list(data.classes), "teacher": teacher.cost.path.parent.name}
    known = {"targets": targets, "labels": data.y_train, "indices": indices}
    weights = list(teacher.model.state_dict().values())
    with store.stage(
        name, "perturbed", _attack_chunks, weights, data.x_train, known, settings
    ) as folder:
        path, status = folder / "perturbed.safetensors", "reused"
        stored = load_if_sound(path)
        if stored is None:
            status = "resumed" if any(folder.glob("chunk-*.safetensors")) else "computed"
        if status != "computed":
            store.report(name, 0, 0, status)
        if stored is None:
            found, seconds = _attack_chunks(
                store, name, folder, teacher.model, data.x_train, targets, attack
            )
            stored = files.Stored(found | known, {"settings": settings, "seconds": seconds})
            files.save(path, stored)
        for chunk in folder.glob("chunk-*.safetensors"):
            chunk.unlink()
    return as_perturbed_set(stored), Cost(path, status, stored.info["seconds"])


def _attack_chunks(
    store: Store,
    name: str,
    folder: Path,
    teacher: nn.Module,
    images: Tensor,
    targets: Tensor,
    attack: Attack,
) -> tuple[dict[str, Tensor], float]:
    dtype = getattr(torch, attack.precision)
    victim = tuned_copy(teacher, dtype) if is_ours(teacher) else copy.deepcopy(teacher).to(dtype)
    found = {
        "images": torch.empty_like(images),
        "success": torch.empty_like(targets, dtype=torch.bool),
    }
    seconds = 0.0
    for first in range(0, len(images), CHUNK):
        part, path = slice(first, first + CHUNK), folder / f"chunk-{first // CHUNK}.safetensors"
        chunk = load_if_sound(path)
        if chunk is None:
            started = time.perf_counter()
            x, y = images[part].to(store.device), targets[part].to(store.device)
            moved = pgd(
                victim,
                x,
                y,
                attack.eps,
                norm=attack.norm,
                targeted=True,
                steps=attack.steps,
                step_size=attack.step_size,
            )
            tensors = {"images": moved.cpu(), "success": (predict(teacher, moved) == y).cpu()}
            chunk = files.Stored(tensors, {"seconds": time.perf_counter() - started})
            files.save(path, chunk)
        for key, whole in found.items():
            whole[part] = chunk.tensors[key]
        seconds += chunk.info["seconds"]
        store.report(name, min(first + CHUNK, len(images)), len(images), "image")
    return found, seconds

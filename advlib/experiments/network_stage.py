"""The stage that trains a teacher or a student, saved after every epoch."""

import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from advlib.attacks import pgd
from advlib.classifier import evaluating, predict
from advlib.data import ImageData
from advlib.experiments import files
from advlib.experiments.store import Cost, Store, load_if_sound
from advlib.hardware import channels_last
from advlib.nets import Factory, Standardise
from advlib.seeds import seeded
from advlib.training import Progress, Training, train

ADVERSARIAL_TRAINING_STEPS = 5


@dataclass(frozen=True, eq=False)
class Trained:
    """A network after its last epoch. Its test accuracy is watched, and decides nothing."""

    model: nn.Module
    losses: list[float]
    test_accuracies: list[float]
    predictions: Tensor
    cost: Cost


def build_network(factory: Factory, data: ImageData, seed: int) -> nn.Module:
    """Make a fresh network, and check that it fits the data."""
    classes = len(data.classes)
    try:
        inspect.signature(factory).bind(data.shape, classes)
    except TypeError as error:
        raise ValueError(
            f"A network's factory is called as factory(shape, classes): {error}"
        ) from None
    with seeded(seed, "initial weights", torch.device("cpu")):
        model = factory(data.shape, classes)
        if not isinstance(model, nn.Module):
            raise ValueError(f"The factory must return a torch.nn.Module, not {type(model)}")
        try:
            with torch.no_grad(), evaluating(model):  # this also gives lazy layers their shapes
                logits = model.cpu()(torch.zeros(2, *data.shape))
        except RuntimeError as error:
            raise ValueError(
                f"The network fails on images of shape {data.shape}: {error}"
            ) from error
    if getattr(logits, "shape", None) != (2, classes):
        raise ValueError(
            f"The network must return one logit for each of {classes} classes; for two images "
            f"it returned {getattr(logits, 'shape', type(logits))}"
        )
    return model


def is_ours(model: nn.Module) -> bool:
    """Whether the network is built only of layers that are known to allow channels last."""
    return all(type(m).__module__.startswith(("torch.nn.", "advlib.")) for m in model.modules())


def network_stage(
    store: Store,
    name: str,
    factory: Factory,
    data: ImageData,
    training: Training,
    seed: int,
    robust: tuple[float, str] | None = None,
) -> Trained:
    """Train a fresh network on ``data``, adversarially if ``robust`` gives a budget and norm."""
    model = build_network(factory, data, seed)
    perturb = None
    if robust:
        eps, norm = robust
        perturb = partial(pgd, model, eps=eps, norm=norm, steps=ADVERSARIAL_TRAINING_STEPS)
    inputs = (_train_and_save, model, vars(data), training, seed, perturb)
    home = getattr(getattr(factory, "func", factory), "__module__", "")
    with store.stage(name, "network", *inputs, follow=home) as folder:
        path = folder / "network.safetensors"
        stored = load_if_sound(path)
        done = len(stored.info["losses"]) if stored else 0
        status = "reused" if done == training.epochs else "resumed" if done else "computed"
        if done:
            store.report(name, 0, 0, status)
        (channels_last(model) if is_ours(model) else model).to(store.device)  # both in place
        if stored:
            model.load_state_dict(_group(stored, "weights"))
        if stored is None or status != "reused":
            stored = _train_and_save(
                store, name, path, model, data, training, seed, stored, perturb
            )
    model.zero_grad()
    info = stored.info
    cost = Cost(path, status, info["seconds"])
    return Trained(
        model.eval(), info["losses"], info["accuracies"], stored.tensors["predictions"], cost
    )


def _train_and_save(
    store: Store,
    name: str,
    path: Path,
    model: nn.Module,
    data: ImageData,
    training: Training,
    seed: int,
    stored: files.Stored | None,
    perturb: Callable[[Tensor, Tensor], Tensor] | None,
) -> files.Stored:
    x, y, x_test = (t.to(store.device) for t in (data.x_train, data.y_train, data.x_test))
    if stored is None:
        stored = files.Stored({}, {"losses": [], "accuracies": [], "seconds": 0.0})
        for layer in model.modules():
            if isinstance(layer, Standardise):
                layer.fit(x)
    info = stored.info
    progress = Progress(info["losses"], _group(stored, "momentum"))
    started = time.perf_counter() - info["seconds"]
    for _ in train(model, x, y, training, seed, progress, perturb):
        predictions = predict(model, x_test).cpu()
        info["accuracies"].append(int((predictions == data.y_test).sum()) / len(predictions))
        info["seconds"] = time.perf_counter() - started
        tensors = {f"weights/{key}": value for key, value in model.state_dict().items()}
        if len(progress.losses) < training.epochs:
            tensors |= {f"momentum/{key}": value for key, value in progress.momentum.items()}
        stored = files.Stored(tensors | {"predictions": predictions}, info)
        files.save(path, stored)
        store.report(name, len(progress.losses), training.epochs, "epoch")
    return stored


def _group(stored: files.Stored, group: str) -> dict[str, Tensor]:
    prefix = f"{group}/"
    return {k.removeprefix(prefix): v for k, v in stored.tensors.items() if k.startswith(prefix)}

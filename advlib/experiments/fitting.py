"""The first step: train a new network, saved after every epoch."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from torch import Tensor, nn

from advlib import checks, hardware
from advlib.classifier import as_samples, placement
from advlib.experiments import factories
from advlib.experiments.fileformat import Stored, grouped
from advlib.experiments.identity import identify, is_plain
from advlib.experiments.measuring import measure
from advlib.experiments.perturbing import Attack
from advlib.experiments.stages import Stage, Work, Workspace, run_stage
from advlib.nets import Factory, Standardise, WhitenPatches
from advlib.training import Progress, Training, train


@dataclass(frozen=True, eq=False)
class Trained:
    """A network after its last epoch. Its test accuracy is watched, and decides nothing."""

    losses: list[float]  #: the training loss of each epoch
    test_accuracies: list[float]  #: the accuracy on the watched samples after each epoch
    predictions: Tensor | None  #: its last answers to them
    labels: Tensor | None  #: their true classes
    kept: list[str]  #: the tensors that, on request, did not start from scratch
    initial_accuracy: float | None  #: on the watched samples before training, if any were kept
    stage: Stage  #: its file, and whether it was computed or reused
    _make: Callable[[], nn.Module] = field(repr=False)

    @cached_property
    def model(self) -> nn.Module:
        """The network."""
        return self._make()


def as_trained(stored: Stored, stage: Stage, make: Callable[[], nn.Module]) -> Trained:
    info: dict[str, Any] = {"kept": [], "initial": None} | stored.info
    predictions, labels = map(stored.tensors.get, ("predictions", "labels"))
    curves, start = (info["losses"], info["accuracies"]), (info["kept"], info["initial"])
    return Trained(*curves, predictions, labels, *start, stage, make)


def fit(
    network: str | Factory | nn.Module,
    x: Tensor,
    y: Tensor,
    training: Training | None = None,
    *,
    classes: int | None = None,
    seed: int = 0,
    keep: Collection[str] = (),
    adversary: Attack | None = None,
    watch: tuple[Tensor, Tensor] | None = None,
    workspace: Workspace | None = None,
) -> Trained:
    """Train a new network from scratch, to give the samples ``x`` the classes ``y``.

    :param network: a name, a ``factory(shape, classes)``, or a module. A module is left as it is:
        a copy is trained, with each layer started afresh by its own ``reset_parameters``.
    :param classes: their number, if ``y`` does not hold the last.
    :param keep: the layers that may start from given weights, or ``"all"``. Others are refused.
    :param adversary: train on this attack's examples, made anew for each batch.
    :param watch: samples and labels to score after each epoch.

    >>> import torch, advlib
    >>> x = torch.linspace(-1, 1, 100)[:, None]
    >>> model = advlib.fit("linear", x, x[:, 0] > 0).model
    >>> advlib.measure(model, [[-0.5], [0.5]], [0, 1]).accuracy
    1.0
    """
    training, place = training or Training(), workspace or Workspace(name="fit")
    device, seed = hardware.check_device(place.device), checks.integer("seed", seed, minimum=0)
    x, y = as_samples(x, y, classes)
    watch = watch and as_samples(*watch)
    sizes = tuple(x.shape[1:]), classes or int(y.max()) + 1
    keep = list(map(str, checks.items(keep)))
    factory = factories.find_factory(network) if isinstance(network, str) else network
    if isinstance(factory, nn.Module):
        factory = factories.factory_like(factory, keep)
    kept = factories.check_fresh(factory, *sizes, keep)
    model = factories.build(factory, *sizes, seed)
    (hardware.channels_last(model) if is_plain(model) else model).to(device)  # both in place

    def epochs(state: Stored) -> Iterator[tuple[int, Stored]]:
        inputs = x.to(*placement(model, x))
        if state.tensors:
            model.load_state_dict(state.group("weights"))
        else:
            _fit_input_layers(model, inputs, kept)
        initial = measure(model, *watch).accuracy if kept and watch else None
        # A resumed run keeps what it had, its initial accuracy included.
        info: dict[str, Any] = {"losses": [], "accuracies": [], "kept": kept, "initial": initial}
        info |= state.info
        progress = Progress(info["losses"], state.group("optimiser"))
        attack = partial(adversary.run, model) if adversary else None
        for _ in train(
            model, inputs, y.to(device), training, seed, progress=progress, perturb=attack
        ):
            tensors = grouped("weights", model.state_dict())
            tensors |= grouped("optimiser", progress.optimiser)
            if watch:
                score = measure(model, *watch)
                info["accuracies"].append(score.accuracy)
                tensors |= {"predictions": score.predictions, "labels": watch[1]}
            yield len(progress.losses), Stored(tensors, info)

    def inputs() -> object:
        spare = factories.build(factory, *sizes, seed)
        return fit, identify(spare, x, trainee=True), x, y, training, seed, kept, adversary, watch

    work = Work("network", training.epochs, "epoch", epochs, _without_optimiser)
    stored, stage = run_stage(work, inputs, place)
    model.load_state_dict(stored.group("weights"))
    model.eval().zero_grad()
    return as_trained(stored, stage, lambda: model)


def _fit_input_layers(model: nn.Module, x: Tensor, kept: list[str]) -> None:
    """Fit the layers that adapt to data, unless the weights behind them were trained without."""
    for layer in model.modules():
        if isinstance(layer, Standardise | WhitenPatches) and not (kept and layer.is_fitted):
            layer.fit(x)


def _without_optimiser(state: Stored) -> Stored:
    tensors = {k: v for k, v in state.tensors.items() if not k.startswith("optimiser/")}
    return replace(state, tensors=tensors)


def adopt(model: nn.Module, watch: tuple[Tensor, Tensor], workspace: Workspace) -> Trained:
    """Score and store a network that was trained elsewhere, as if :func:`fit` had made it."""

    def score(_: Stored) -> Iterator[tuple[int, Stored]]:
        found = measure(model, *watch)
        weights = {k: v for k, v in model.state_dict().items() if isinstance(v, Tensor)}
        tensors = grouped("weights", weights)
        tensors |= {"predictions": found.predictions, "labels": watch[1]}
        yield 1, Stored(tensors, {"losses": [], "accuracies": [found.accuracy]})

    work = Work("network", 1, "test", score, _without_optimiser)
    stored, stage = run_stage(work, lambda: (adopt, identify(model, watch[0]), watch), workspace)
    return as_trained(stored, stage, lambda: model)

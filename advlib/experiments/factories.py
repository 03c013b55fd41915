"""Make networks, and make sure that a new one has learnt nothing yet."""

import copy
import inspect
from collections.abc import Collection
from pkgutil import resolve_name
from typing import Any

import torch
from scipy.stats import spearmanr
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from advlib import checks
from advlib.classifier import class_scores, evaluating, logits_of, placement
from advlib.nets import NETWORKS, Factory, Shape
from advlib.seeds import seeded

# A tensor with no more distinct values than this is a fixed start (zeros, an identity, a
# channel's mean) and not something learnt. Buffers also hold small filters.
FIXED_VALUES = {"parameter": 4, "buffer": 64}
SAMPLED = 10_000


def find_factory(name: str) -> Factory:
    """Return one of advlib's networks by name, or import ``package.module:factory``."""
    if ":" not in name:
        return NETWORKS[checks.choice("arch", name, [*NETWORKS, "package.module:factory"])]
    try:
        factory = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"Cannot import {name!r}: {error}. Write it as package.module:factory, with the "
            "module installed or in the current folder."
        ) from error
    if not callable(factory):
        raise ValueError(f"{name!r} must be a function or class that makes a network")
    return factory


def _accepts(function: Any, *arguments: object) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True


def given_model(source: Any, shape: Shape, classes: int) -> nn.Module:
    """Return a trained network, given as itself or as a function with or without the sizes."""
    if isinstance(source, nn.Module):
        return source
    with seeded(0, "given teacher", torch.device("cpu")):
        return source() if _accepts(source) else source(shape, classes)


def clone(model: nn.Module) -> nn.Module:
    # deepcopy refuses the computed weights that weight_norm and prune leave on a layer.
    attributes = (value for module in model.modules() for value in vars(module).values())
    computed = {id(t): t.detach() for t in attributes if isinstance(t, Tensor) and not t.is_leaf}
    return copy.deepcopy(model, computed)


def build(factory: Factory, shape: Shape, classes: int, seed: int) -> nn.Module:
    """Make a network on the CPU, and check that it fits the data."""
    if isinstance(factory, nn.Module):
        raise ValueError("A factory makes a network. Pass a trained network as teacher= instead")
    if not _accepts(factory, shape, classes):
        raise ValueError("A network's factory is called as factory(shape, classes)")
    with seeded(seed, "initial weights", torch.device("cpu")):
        model = factory(shape, classes)
        check_fits(model.cpu() if isinstance(model, nn.Module) else model, shape, classes)
    return model


class _ParametersUsed(TorchFunctionMode):
    """Sees what a network really uses, whether it is registered or held in a global or a list."""

    def __init__(self) -> None:
        super().__init__()
        self.found: dict[int, Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        used = (*args, *(kwargs or {}).values())
        self.found |= {id(p): p for p in used if isinstance(p, nn.Parameter)}
        return func(*args, **kwargs or {})


def _refuse_live_statistics(layer: nn.Module, _: object) -> None:
    if getattr(layer, "track_running_stats", False) and layer.training:
        raise ValueError(
            "Using this network would change its batch-norm statistics, since eval() does not "
            "reach that layer. Make each part an attribute, as in self.inner = model."
        )


def check_fits(model: object, shape: Shape, classes: int) -> list[Tensor]:
    """Try the network, which gives lazy layers their shapes. Return its unregistered parameters."""
    if not isinstance(model, nn.Module):
        raise ValueError(f"A network must be a torch.nn.Module, not {type(model)}")
    blank, used = torch.zeros(2, *shape), _ParametersUsed()
    try:
        with (
            torch.compiler.set_stance("force_eager"),  # or the watchers would be compiled too
            nn.modules.module.register_module_forward_pre_hook(_refuse_live_statistics),
            torch.no_grad(),
            evaluating(model),
            used,
        ):
            logits = logits_of(model(blank.to(*placement(model, blank))))
    except RuntimeError as error:
        raise ValueError(f"The network fails on samples of shape {shape}: {error}") from error
    if class_scores(logits, 2).shape[1] != classes:
        raise ValueError(
            f"The network must return one logit for each of the {classes} classes, in their "
            f"order; for two samples it returned shape {tuple(logits.shape)}"
        )
    own = set(map(id, model.parameters()))
    return [parameter for key, parameter in used.found.items() if key not in own]


def is_kept(name: str, keep: Collection[str]) -> bool:
    return any(part == "all" or f"{name}.".startswith(f"{part}.") for part in keep)


def factory_like(model: nn.Module, keep: Collection[str]) -> Factory:
    """A factory of copies of ``model`` whose layers start afresh, apart from those in ``keep``."""

    def copy_afresh(shape: Shape, classes: int) -> nn.Module:
        fresh = clone(model).cpu()
        for layer in reversed(list(fresh.modules())):  # parents get the last word
            reset = getattr(layer, "reset_parameters", getattr(layer, "_reset_parameters", None))
            if reset:
                reset()
        # Afterwards, since a layer's reset may reach parts of it that are to be kept.
        kept = {name: t for name, t in model.state_dict().items() if is_kept(name, keep)}
        fresh.load_state_dict(kept, strict=False)
        return fresh

    return copy_afresh


def check_fresh(factory: Factory, shape: Shape, classes: int, keep: Collection[str]) -> list[str]:
    """Refuse weights that no seed changes, unless they are in ``keep``. Return those that are."""

    def weights(seed: int) -> dict[str, Any]:
        model = build(factory, shape, classes, seed)
        others = enumerate(check_fits(model, shape, classes))
        return model.state_dict(keep_vars=True) | {f"unregistered.{n}": p for n, p in others}

    first, second = weights(0), weights(1)
    for part in keep:
        if not any(is_kept(name, [part]) for name in first):
            raise ValueError(f"Cannot keep {part!r}: the network has {', '.join(list(first)[:8])}…")
    carried = []
    for name, tensor in first.items():
        other = second.get(name)
        if not isinstance(other, Tensor) or other.shape != tensor.shape or not other.numel():
            continue
        learnt = isinstance(tensor, nn.Parameter) or ".running_" in f".{name}"
        if learnt and tensor.data_ptr() == other.data_ptr():
            raise ValueError(
                f"The factory must make a new network on each call, but its networks share {name}. "
                "Give each a copy.deepcopy of that part, or pass a trained network as teacher=."
            )
        limit = FIXED_VALUES["parameter" if learnt else "buffer"]
        if tensor.is_floating_point() and _alike(tensor.detach(), other.detach(), limit):
            carried.append(name)
    if refused := [name for name in carried if not is_kept(name, keep)]:
        raise ValueError(
            f"The network would not start from scratch: no seed changes {', '.join(refused[:3])} "
            f"({len(refused)} tensors in all). Does its factory load weights, or set a seed of its "
            "own? Pass a trained network as teacher=. To start from these weights on purpose, "
            "name their layers, or all, in student_keeps (in keep, for advlib.fit). Register a "
            "fixed table, such as a positional encoding, as a buffer with persistent=False."
        )
    return carried


def _alike(first: Tensor, second: Tensor, limit: int) -> bool:
    """Whether two draws have more in common than a fixed start, exactly or under some noise."""
    if len(first[first == second][:SAMPLED].unique()) > limit:
        return True
    pair = [draw[first != second][:SAMPLED].float().numpy() for draw in (first, second)]
    count = min(len(set(draw)) for draw in pair)
    # By rank, so that a few large fixed entries, as in an identity plus noise, count for little.
    # Independent draws correlate by about 1 / sqrt(count).
    return count >= 100 and bool(spearmanr(*pair).statistic > max(0.2, 5 / count**0.5))

"""Call anyone's classifier, and hand it back as it came."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Model = Callable[[Tensor], Any]


def check_samples(x: Tensor, y: Tensor) -> None:
    """Refuse anything but a batch of finite floats, with one label for each sample."""
    if not x.is_floating_point():
        raise TypeError(f"x must hold floats, not {x.dtype}; divide 8-bit images by 255")
    if x.ndim < 2 or y.shape not in ((len(x),), (len(x), 1)):
        raise ValueError(
            "x must be a batch of shape (N, ...), with one label for each sample; "
            f"got shapes {tuple(x.shape)} and {tuple(y.shape)}"
        )
    if len(x) and not torch.stack(x.detach().aminmax()).isfinite().all():
        raise ValueError("x holds NaN or infinite values")


def logits_of(output: object) -> Tensor:
    """Return the logits in a model's output, or say why it is unclear which they are.

    They are the output itself, its entry or attribute ``logits``, or else the only vector or
    matrix of floats in a dict, tuple or list.
    """
    if isinstance(output, Tensor):
        return output
    entries: Mapping[Any, object] = {}
    if isinstance(output, Mapping):
        entries = output
    elif isinstance(output, tuple | list):
        entries = dict(enumerate(output))
    named = entries.get("logits", getattr(output, "logits", None))
    if isinstance(named, Tensor):
        return named
    tensors = {key: entry for key, entry in entries.items() if isinstance(entry, Tensor)}
    fitting = {key: t for key, t in tensors.items() if t.is_floating_point() and t.ndim in (1, 2)}
    if len(candidates := fitting or tensors) == 1:
        return next(iter(candidates.values()))
    if not candidates:
        raise TypeError(f"The model must return a tensor of logits, not {type(output).__name__}")
    shapes = ", ".join(f"{key!r} of shape {tuple(t.shape)}" for key, t in candidates.items())
    raise TypeError(
        f"It is unclear which of the model's outputs are its logits: {shapes}. Return them alone "
        f"or under the key 'logits', as in lambda x: model(x)[{next(iter(candidates))!r}]."
    )


def class_scores(logits: Tensor, samples: int) -> Tensor:
    """Return logits of shape (samples, classes). A single logit ``z`` becomes ``(0, z)``."""
    squeezed = samples == 1 and logits.ndim < 2
    if not squeezed and (logits.ndim not in (1, 2) or len(logits) != samples):
        raise ValueError(
            "The model must return logits of shape (N, classes), (N, 1) or (N,); "
            f"for N = {samples} it returned {tuple(logits.shape)}"
        )
    logits = logits.reshape(samples, -1)
    return F.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


def placement(model: Model, x: Tensor) -> tuple[torch.device, torch.dtype]:
    """Return the device and dtype of the model's weights or, if it shows none, those of ``x``."""
    weights = chain(model.parameters(), model.buffers()) if isinstance(model, nn.Module) else ()
    like = next((weight for weight in weights if weight.is_floating_point()), x)
    return like.device, like.dtype


def modules_of(model: Model) -> list[nn.Module]:
    """Return a network's modules, parents first, or those of the networks that a function names."""
    named: list[object] = [model, getattr(model, "__self__", None)]
    if isinstance(model, partial):
        named += [model.func, *model.args, *model.keywords.values()]
    elif inspect.isfunction(model):
        scope = inspect.getclosurevars(model)
        named += [*scope.nonlocals.values(), *scope.globals.values(), *(model.__defaults__ or ())]
    return [module for net in named if isinstance(net, nn.Module) for module in net.modules()]


@contextmanager
def evaluating(model: Model) -> Iterator[None]:
    """Put ``model`` in evaluation mode, then give each submodule its own mode back."""
    # A frozen TorchScript module has no mode.
    modes = [(m, m.training) for m in modules_of(model) if hasattr(m, "training")]
    try:
        for module, _ in modes:
            if module.training:
                module.eval()
        yield
    finally:
        for module, training in modes:  # parents come first, so their children get the last word
            if module.training != training:
                module.train(training)


def predict(model: Model, images: Tensor, batch_size: int = 256) -> Tensor:
    """Return the class that ``model``, in evaluation mode, gives each image.

    The model sees copies, on its own device and in its own precision. The result is on the
    device of ``images``. With one logit, the classes are 0 and 1.
    """
    device, dtype = placement(model, images)
    dtype = dtype if images.is_floating_point() else images.dtype
    classes = images.new_empty(len(images), dtype=torch.long)
    with torch.no_grad(), evaluating(model):
        for first in range(0, len(images), batch_size):
            batch = images[first : first + batch_size].to(device, dtype, copy=True)
            scores = class_scores(logits_of(model(batch)), len(batch))
            classes[first : first + batch_size] = scores.argmax(dim=1)
    return classes


def as_samples(x: Any, y: Any, classes: int | None = None) -> tuple[Tensor, Tensor]:
    """Check a step's samples and labels. The labels come back as integers on the CPU."""
    x, y = torch.as_tensor(x).detach(), torch.as_tensor(y).detach().cpu()
    check_samples(x, y)
    if not len(x):
        raise ValueError("x holds no samples")
    labels = y.long()
    if (labels != y).any() or labels.min() < 0 or (classes and labels.max() >= classes):
        last = f" to {classes - 1}" if classes else ""
        raise ValueError(f"Classes are numbered from 0{last}; got {y.unique()[:12].tolist()}")
    return x, labels.flatten()

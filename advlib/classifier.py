"""Call anyone's classifier, and hand it back as it came."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put ``model`` in evaluation mode, then give each submodule its own mode back."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, training in modes:  # parents come first, so their children get the last word
            if module.training != training:
                module.train(training)


def predict(model: nn.Module, images: Tensor, batch_size: int = 256) -> Tensor:
    """Return the class that ``model``, in evaluation mode, gives each image."""
    with torch.no_grad(), evaluating(model):
        return torch.cat([model(batch).argmax(dim=1) for batch in images.split(batch_size)])

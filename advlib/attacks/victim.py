"""A user's classifier as the attack's loop sees it: rows of numbers in, class scores out."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from advlib import checks, hardware
from advlib.attacks.diagnosis import check_outputs
from advlib.classifier import Model, class_scores, evaluating, logits_of, modules_of, placement

# About how many tensors of the size of its input the loop holds at once.
LOOP_COPIES = 16


class Victim:
    """Tries ``model`` on two of the samples, and settles how many to attack at once."""

    def __init__(self, model: Model, x: Tensor, y: Tensor, batch_size: int | None) -> None:
        self.model, self.shape = model, x.shape[1:]
        self.device, self.dtype = placement(model, x)
        self.precise = torch.promote_types(x.dtype, torch.float32)
        asked = None if batch_size is None else checks.integer("batch_size", batch_size)
        probe = x[: min(2, asked or 2)]
        logits, kept = self._try(probe)
        self.classes = class_scores(logits, len(probe)).shape[1]
        check_outputs(logits.reshape(len(probe), -1), y)
        self.rounding = max(torch.finfo(dtype).eps for dtype in (self.dtype, logits.dtype))
        self.batch_size = asked or len(x)
        if asked is None and len(x) > 4:
            # The difference leaves out the weights, which are kept too.
            per_sample = (self._try(x[:4])[1] - kept) // 2
            per_sample += LOOP_COPIES * self.shape.numel() * self.precise.itemsize
            self.batch_size = hardware.batch_size_for(self.device, per_sample)

    def rows(self, batch: Tensor) -> Tensor:
        return batch.detach().to(self.device, self.precise, copy=True).flatten(1)

    def labels(self, batch: Tensor) -> Tensor:
        """With one logit, the label -1 is class 0."""
        return batch.to(self.device, torch.long).reshape(-1, 1).clamp_min(0)

    def __call__(self, rows: Tensor) -> Tensor:
        """Return the class scores. The model may overwrite ``rows``."""
        scores = class_scores(self._logits(rows), len(rows))
        return scores.to(torch.promote_types(scores.dtype, torch.float32))

    def _logits(self, rows: Tensor) -> Tensor:
        return logits_of(self.model(rows.reshape(-1, *self.shape).to(self.dtype)))

    def _try(self, batch: Tensor) -> tuple[Tensor, int]:
        """Return the logits, and the bytes that a backward pass would need to have kept."""
        sizes: list[int] = []

        def keep(tensor: Tensor) -> Tensor:
            sizes.append(tensor.numel() * tensor.element_size())
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            return self._logits(self.rows(batch).requires_grad_().clone()), sum(sizes)


@contextmanager
def differentiable(model: Model) -> Iterator[None]:
    """Let ``model`` be differentiated in evaluation mode, whatever the caller has switched off."""
    cudnn = torch.backends.cudnn.enabled
    # cuDNN refuses the backward pass of a recurrent layer in evaluation mode.
    if any(isinstance(module, nn.RNNBase) for module in modules_of(model)):
        torch.backends.cudnn.enabled = False
    try:
        with torch.inference_mode(False), torch.enable_grad(), evaluating(model):
            yield
    finally:
        torch.backends.cudnn.enabled = cudnn

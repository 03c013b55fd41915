"""Tell networks apart: by their code and state, and by what they do to a few samples."""

import torch
from torch import Tensor, nn

from advlib.classifier import evaluating, logits_of, placement
from advlib.experiments.fingerprint import fingerprint, tensor_hooks
from advlib.seeds import seeded

PROBE_SAMPLES = 8


def is_plain(model: nn.Module) -> bool:
    """Whether only torch's and advlib's layers make the network, with no hook and no 3-D kernel.

    Its code then says all that it does, and it is safe to lay out channels last and to fuse.
    """
    return all(p.ndim <= 4 and not tensor_hooks(p) for p in model.parameters()) and all(
        type(layer).__module__.startswith(("torch.nn.modules.", "advlib."))
        and not (layer._forward_hooks or layer._forward_pre_hooks)
        and not (layer._backward_hooks or layer._backward_pre_hooks)
        and "forward" not in vars(layer)
        for layer in model.modules()
    )


def identify(model: nn.Module, x: Tensor, *, trainee: bool = False) -> str:
    """Digest a network that is to see ``x``. A ``trainee`` is spent by this, so pass a spare."""
    with evaluating(model):
        if is_plain(model):
            return fingerprint(model)
        # Code does not show the files, environment and compiled parts that a network may use.
        probe = x[torch.linspace(0, len(x) - 1, PROBE_SAMPLES).long()].to(*placement(model, x))
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # so that a sweep's worker and a plain run round alike
        try:
            with seeded(0, "probe", probe.device), torch.enable_grad():
                seen = _respond(model, probe)  # first, as it renews weights that layers compute
                digest = fingerprint(model, seen, follow=type(model).__module__)
                return fingerprint(digest, _learn(model, probe)) if trainee else digest
        finally:
            torch.set_num_threads(threads)


def _respond(model: nn.Module, probe: Tensor) -> list[Tensor | None]:
    probe = probe.detach().requires_grad_()
    logits = logits_of(model(probe.clone()))
    if not logits.requires_grad:
        return [logits]
    return [logits, *torch.autograd.grad(logits.square().sum(), probe, allow_unused=True)]


def _learn(model: nn.Module, probe: Tensor) -> list[Tensor | None]:
    with torch.no_grad():
        for parameter in model.parameters():  # a layer that starts at zero hides those before it
            if parameter.requires_grad:
                parameter.add_(torch.randn_like(parameter), alpha=0.01)
    seen = _respond(model, probe)
    logits = logits_of(model.train()(probe.clone()))
    logits.square().sum().backward()
    return [*seen, logits, *model.buffers(), *(p.grad for p in model.parameters())]

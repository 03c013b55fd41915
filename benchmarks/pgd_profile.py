"""Where advlib's attack spends its time and memory, and what compiling the network would gain."""

from functools import partial

import torch
from cases import timed_in_turns
from timing import now, seconds
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile

from advlib import pgd
from advlib.hardware import tuned_copy


class _Clocked(nn.Module):
    """Adds up the time inside the model's forward passes and input-gradient passes."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.inside = model, [0.0]

    def tick(self, sign: int, _: object = None) -> None:
        self.inside[0] += sign * now()

    def forward(self, x: Tensor) -> Tensor:
        self.tick(-1)
        logits = self.model(x)
        self.tick(+1)
        if logits.requires_grad:
            logits.register_hook(partial(self.tick, -1))
            x.register_hook(partial(self.tick, +1))
        return logits


def share_outside(
    model: nn.Module, x: Tensor, y: Tensor, norm: str, eps: float, steps: int
) -> float:
    clocked = _Clocked(model)
    total = seconds(partial(pgd, clocked, x, y, eps, norm=norm, targeted=True, steps=steps))
    return round(1 - clocked.inside[0] / total, 4)


def working_megabytes(model: nn.Module, x: Tensor, y: Tensor, steps: int) -> float:
    """The peak of what one call allocates, less its result."""
    attack = partial(pgd, model, x, y, 1.0, steps=steps, batch_size=32)
    if x.is_cuda:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        attack()
        peak = torch.cuda.max_memory_allocated() - before
    else:
        with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as trace:
            attack()
        events = [e for e in trace.profiler.kineto_results.events() if e.name() == "[memory]"]
        changes = [event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())]
        peak = int(torch.tensor(changes).cumsum(0).max())
    return round((peak - x.nbytes) / 1e6, 3)


def compile_trial(
    model: nn.Module, x: Tensor, y: Tensor, eps: float, repeats: int
) -> dict[str, object]:
    eager = tuned_copy(model, torch.float32)
    models = {"eager": eager, "compiled": torch.compile(eager, dynamic=False)}
    jobs = {name: partial(pgd, m, x, y, eps, targeted=True, steps=10) for name, m in models.items()}
    first_call = {name: seconds(job) for name, job in jobs.items()}
    return {
        "compile_seconds": round(first_call["compiled"] - first_call["eager"], 1),
        **timed_in_turns(jobs, repeats),
    }

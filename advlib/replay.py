"""Replay a step as a CUDA graph, since a GPU ends small kernels faster than Python starts them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class Replayed:
    """``step``, recorded once for each shape of its arguments. Each call runs it exactly once.

    It must start the same kernels every time, and read no values. What it returns holds only until
    the next call.
    """

    def __init__(self, step: Callable[..., Any], device: torch.device) -> None:
        self.step, self.device = step, device
        self.stream, self.pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self.warm: set[object] = set()
        self.recorded: dict[object, tuple[torch.cuda.CUDAGraph, list[Tensor], Any]] = {}

    def __call__(self, *arguments: Tensor) -> Any:
        shapes = tuple(argument.shape for argument in arguments)
        with torch.cuda.device(self.device):
            if shapes not in self.warm:
                self.warm.add(shapes)
                return self._warm_up(arguments)
            if shapes not in self.recorded:
                graph, slots = torch.cuda.CUDAGraph(), [a.clone() for a in arguments]
                with torch.cuda.graph(graph, self.pool, self.stream, "thread_local"):
                    self.recorded[shapes] = graph, slots, self.step(*slots)
            graph, slots, result = self.recorded[shapes]
            for slot, argument in zip(slots, arguments, strict=True):
                slot.copy_(argument)
            graph.replay()
            return result

    def _warm_up(self, arguments: tuple[Tensor, ...]) -> Any:
        """Libraries set themselves up in a stream's first call, which cannot be recorded."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            result = self.step(*arguments)
        torch.cuda.current_stream().wait_stream(self.stream)
        return result

"""Replay a training step as one CUDA graph. On small images a GPU otherwise waits for kernel launches."""

import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from vox2d.progress import log

Step = Callable[..., Tensor]


class GraphedStep:
    """Call it with the same step each time, and with tensors of the same shapes.

    The first two steps run as they are. One makes the optimiser's state, and the other shows whether the
    step waits for a value from the GPU, which a graph cannot do. If it does, all run as they are.
    """

    def __init__(self) -> None:
        self._calls, self._waits = 0, False
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, step: Step, *inputs: Tensor) -> Tensor:
        """The result holds until the next call."""
        self._calls += 1
        if self._calls == 1:
            return _on_capture_stream(step, inputs)
        if self._calls == 2:
            result, self._waits = _watched(step, inputs)
            if self._waits:
                log.info("This model's step waits for the GPU, so it is not replayed as a CUDA graph")
            return result
        if self._waits:
            return step(*inputs)
        if self._graph is None:
            self._graph, self._inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
            stream = _capture_stream(inputs[0].device)
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._result = step(*self._inputs)
        for own, tensor in zip(self._inputs, inputs, strict=True):
            own.copy_(tensor)
        self._graph.replay()
        return self._result

    def close(self) -> None:
        """Call this before the next capture. A graph that ends later frees a workspace that both use."""
        self._graph = None


def _watched(step: Step, inputs: tuple[Tensor, ...]) -> tuple[Tensor, bool]:
    """A step's result, and whether it waited for the GPU."""
    with warnings.catch_warnings(record=True, action="always") as raised:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            result = _on_capture_stream(step, inputs)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return result, any("called a synchronizing" in str(one.message) for one in raised or [])


def _on_capture_stream(step: Step, inputs: tuple[Tensor, ...]) -> Tensor:
    usual, own = torch.cuda.current_stream(), _capture_stream(inputs[0].device)
    own.wait_stream(usual)
    with torch.cuda.stream(own):
        result = step(*inputs)
    usual.wait_stream(own)
    return result


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all models, since each stream takes a workspace."""
    return torch.cuda.Stream(device)

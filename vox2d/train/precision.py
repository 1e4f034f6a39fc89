"""Where training computes in 16 bits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def half_type(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    abilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if abilities.get("avx512_bf16") or abilities.get("amx_bf16") else None


@contextmanager
def mixed_precision(device: torch.device, half: torch.dtype | None) -> Iterator[None]:
    guard = _NarrowMapsInFloat32() if half and device.type == "cpu" else nullcontext()
    with torch.autocast(device.type, half, enabled=half is not None), guard:
        yield


class _NarrowMapsInFloat32(TorchFunctionMode):
    """On a map that is narrower than the kernel, a CPU's bfloat16 convolution reads and writes stray memory.

    The weights' gradients are then wrong, and nothing is raised (PyTorch 2.14).
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in (torch.conv2d, torch.conv3d) and _is_narrow(*args, **kwargs):
            args = [value.float() if isinstance(value, Tensor) else value for value in args]
            with torch.autocast("cpu", enabled=False):
                return func(*args, **kwargs)
        return func(*args, **kwargs)


def _is_narrow(input: Tensor, weight: Tensor, *_: Any, **__: Any) -> bool:
    return any(side < kernel for side, kernel in zip(input.shape[2:], weight.shape[2:], strict=True))

"""The workers of one training: all ranks of torch.distributed, or this process alone."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, distributed


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def share[T](items: T) -> T:
    """This worker's part of an array, along its last axis. It may be empty."""
    return items[..., rank() :: size()]  # type: ignore[index]


def gather[T](value: T) -> list[T]:
    """Every worker's value, on every worker."""
    if size() == 1:
        return [value]
    values: list[Any] = [None] * size()
    distributed.all_gather_object(values, value)
    return values


def average(tensors: Iterable[Tensor]) -> None:
    """Replace each tensor by its mean over the workers."""
    if size() > 1:
        for tensor in tensors:
            distributed.all_reduce(total := tensor.contiguous().clone())
            tensor.copy_(total / size())

"""Float32 loops for x86 CPUs, behind `pointwise.pointwise` and the transforms of `fourier`.

A Fourier network's matrices are narrow and its activations are large. Torch then spends half its time moving
activations through memory and preparing products. These loops take a few dozen points through a whole run of
operations while they are in cache. Numba compiles them on first use and keeps the result on disk.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from itertools import compress
from typing import Any, Literal

import torch
from torch import Tensor


def is_eager(like: Tensor) -> bool:
    """Return whether operations on this tensor simply run, and are not recorded or transformed."""
    return (
        not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()
        and type(like) is Tensor
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
    )


def suits(values: Tensor) -> bool:
    """Return whether the loops can work on this tensor."""
    return is_eager(values) and values.is_cpu and values.dtype == torch.float32 and _is_supported()


def pull_back(
    plain: Callable[..., tuple[Tensor, ...]],
    inputs: Sequence[Tensor | None],
    needed: Sequence[bool],
    gradients: Sequence[Tensor | None],
) -> list[Tensor | None]:
    """Return the needed inputs' gradients through a loop's plain definition, so that they have gradients too."""
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        # An alias has no other consumers, so no other path of the graph adds to its gradient.
        inputs = [
            tensor.view_as(tensor).requires_grad_() if tensor is not None and need else tensor
            for tensor, need in zip(inputs, needed, strict=True)
        ]
        outputs = plain(*inputs)
        total = sum(
            (output * gradient).sum()
            for output, gradient in zip(outputs, gradients, strict=True)
            if gradient is not None
        )
    wanted = list(compress(inputs, needed))
    found = iter(torch.autograd.grad(total, wanted, create_graph=differentiable, allow_unused=True))
    return [next(found) if need else None for need in needed]


@cache
def loops(kind: Literal["pointwise", "spectral"]) -> Any:
    """Return a module of loops, which is not imported sooner because Numba is slow to load."""
    return import_module(f"litepde.models.cpu.{kind}_loops")


@cache
def _is_supported() -> bool:
    has_openmp = hasattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel")
    return has_openmp and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")

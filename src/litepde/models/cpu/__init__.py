"""Float32 loops for x86 CPUs under Linux, which compute the same as the networks' plain torch definitions.

`fourier`, `convolution` and `hybrid` hold each network's loops. They share a vector type (`lanes`), the core of a
matrix product (`block`), `gelu`, `compiling` and `threads`. This module says when the loops apply, without importing
Numba. It compiles them on first use and keeps the result on disk. Setting NUMBA_DISABLE_JIT=1 turns them off.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from itertools import compress
from typing import Any, Literal

import torch
from torch import Tensor, nn


def is_eager(like: Tensor) -> bool:
    """Return whether operations on this tensor simply run, and are not recorded or transformed."""
    return (
        not torch.compiler.is_compiling()
        and type(like) is Tensor
        and not torch._C._is_tracing()
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
        and torch._C._has_storage(like)
    )


def suits(values: Tensor, *others: Tensor | None) -> bool:
    """Return whether the loops can work on these tensors, whose memory they read directly."""
    return (
        is_eager(values)
        and all(
            tensor is None
            or (type(tensor) in (Tensor, nn.Parameter) and tensor.is_cpu and tensor.dtype == torch.float32)
            for tensor in (values, *others)
        )
        and _is_supported()
    )


@cache
def loops(
    kind: Literal[
        "fourier.pointwise", "fourier.spectral", "convolution.operation", "hybrid.operation", "hybrid.stacks"
    ],
) -> Any:
    """Return a module of loops, which is not imported sooner because Numba is slow to load."""
    return import_module(f"litepde.models.cpu.{kind}")


def plain_gradients(
    plain: Callable[..., tuple[Tensor, ...]],
    inputs: Sequence[Any],
    needed: Sequence[bool],
    gradients: Sequence[Any],
) -> list[Tensor | None]:
    """Return the needed inputs' gradients by way of a plain definition, which autograd can differentiate."""
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        # An alias has no other consumers, so no other path of the graph adds to its gradient.
        inputs = [
            tensor.view_as(tensor).requires_grad_() if need else tensor
            for tensor, need in zip(inputs, needed, strict=True)
        ]
        outputs = plain(*inputs)
    used = [gradient is not None and output.requires_grad for output, gradient in zip(outputs, gradients, strict=True)]
    found = iter(
        torch.autograd.grad(
            list(compress(outputs, used)),
            list(compress(inputs, needed)),
            list(compress(gradients, used)),
            create_graph=differentiable,
            allow_unused=True,
        )
    )
    return [next(found) if need else None for need in needed]


@cache
def _is_supported() -> bool:
    return (
        sys.platform == "linux"
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and hasattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel")
        and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"
    )

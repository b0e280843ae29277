"""Complex variables are two real channels inside litepde, and complex again outside.

These functions take NumPy arrays or torch tensors, and keep gradients.
"""

from typing import Any

import numpy as np

from litepde.data.schema import Variable


def outer(variables: tuple[Variable, ...]) -> tuple[Variable, ...]:
    """Return one variable for each that users see."""
    return tuple(variable for variable in variables if variable.part != "imag")


def _stack(parts: list[Any], axis: int) -> Any:
    if isinstance(parts[0], np.ndarray | np.generic):
        return np.stack(parts, axis)
    import torch

    return torch.stack(parts, axis)


def to_outer[Array](values: Array, variables: tuple[Variable, ...], *, axis: int) -> Array:
    """Join the real and imaginary channels along `axis`. If any variable is complex, the result is."""
    if not any(variable.part for variable in variables):
        return values
    channels: Any = values
    at = [channels[(slice(None),) * axis + (i,)] for i in range(len(variables))]
    joined = [
        at[i] + 1j * at[i + 1] if variable.part else at[i] + 0j
        for i, variable in enumerate(variables)
        if variable.part != "imag"
    ]
    return _stack(joined, axis)


def to_inner[Array](values: Array, variables: tuple[Variable, ...], *, axis: int) -> Array:
    """Undo `to_outer`. Values must be complex if any variable is."""
    if not any(variable.part for variable in variables):
        return values
    joined: Any = values
    positions = np.cumsum([variable.part != "imag" for variable in variables]) - 1
    at = [joined[(slice(None),) * axis + (int(i),)] for i in positions]
    return _stack([x.imag if v.part == "imag" else x.real for x, v in zip(at, variables, strict=True)], axis)

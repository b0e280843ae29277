"""Scoring any step function by the same rules as litepde's own models."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from litepde.data.channels import to_inner, to_outer
from litepde.data.matching import open_like
from litepde.data.opening import open_dataset
from litepde.data.schema import Schema
from litepde.data.statistics import measure
from litepde.errors import ModelError
from litepde.evaluation.baselines import Reference
from litepde.evaluation.scores import Scores
from litepde.evaluation.scoring import check_counts, score


class _Function:
    """A user's step function, made to look like a Stepper."""

    writes = 1

    def __init__(self, step: Callable[..., Any], schema: Schema, history: int, tensors: bool) -> None:
        self.step, self.schema, self.tensors = step, schema, tensors
        self.reads = 0 if schema.steady else history
        self.weight = next(step.parameters(), None) if isinstance(step, nn.Module) else None
        self.device = torch.device("cpu") if self.weight is None else self.weight.device
        names = inspect.signature(step.forward if isinstance(step, nn.Module) else step).parameters
        self.wants = [name for name in ("static", "parameters", "forcing") if name in names]

    def state_type(self, given: torch.dtype, /) -> torch.dtype:
        return given

    def _outside(self, values: Tensor) -> Any:
        # A copy, since the function may well work in place.
        if self.weight is not None and not values.is_complex():
            return values.to(self.weight.real.dtype, copy=True)
        return values.clone() if self.tensors else values.numpy().copy()

    def __call__(self, frames: Tensor, static: Tensor, parameters: Tensor, forcing: Tensor, /) -> Tensor:
        schema = self.schema
        known = {
            "static": to_outer(static, schema.static, axis=1),
            "parameters": parameters,
            "forcing": forcing,
        }
        state = to_outer(frames, schema.fields, axis=2)
        first = state if self.reads > 1 else state[:, 0] if self.reads else known["static"]
        result = self.step(self._outside(first), **{name: self._outside(known[name]) for name in self.wants})
        new = result if isinstance(result, Tensor) else torch.from_numpy(np.array(result))
        wanted = (len(state), *state.shape[2:])
        if new.shape not in (wanted, (wanted[0], 1, *wanted[1:])):
            raise ModelError(
                f"Given {tuple(first.shape)}, the step function returned {tuple(new.shape)}. It must return the "
                f"next frame, (batch, field, *grid) = {wanted}."
            )
        new = new.reshape(wanted).to(self.device, state.dtype)
        return to_inner(new, schema.fields, axis=1)[:, None]


def evaluate(
    step: Callable[..., Any],
    data: Any,
    *,
    history: int = 1,
    train: Any = None,
    protocol: str = "standard",
    horizon: int | None = None,
    given: int | None = None,
    **reading: Any,
) -> Scores:
    """Score a step function, such as a solver or a network trained elsewhere, as litepde scores its own.

    Args:
        step: Takes a frame (batch, field, *grid) and returns the next, in physical units. With a longer
            history it takes (batch, history, field, *grid); for a steady problem, the input fields. It is
            also passed `static`, `parameters` and `forcing` if it has arguments of those names. It gets
            tensors if it is a `torch.nn.Module` or the data is a tensor, and NumPy arrays otherwise.
        data: Anything that `open_dataset` reads.
        history: How many recent frames it takes.
        train: The training data, for the mean baseline and the variance floor. Default: `data` itself.
        protocol: `standard`, `well` or `spus`.
        horizon: Score this many steps from each of many starts, instead of whole trajectories.
        given: True frames at the start of each rollout, if not the protocol's number.
        **reading: Options of `open_dataset`.
    """
    if not callable(step):
        raise ModelError(f"A {type(step).__name__} is no step function. For a fitted model, call model.evaluate.")
    check_counts(history=history)
    opened = open_dataset(data, **reading)
    known = opened if train is None else open_like(opened.schema, train)
    reference = Reference(measure(known), known.schema.axes, "data mean" if train is None else "training mean")
    function = _Function(step, opened.schema, history, isinstance(step, nn.Module) or isinstance(data, Tensor))
    modes = [(module, module.training) for module in step.modules()] if isinstance(step, nn.Module) else []
    try:
        for module, _ in modes:
            module.training = False
        return score(function, opened, reference, protocol=protocol, horizon=horizon, given=given)
    finally:
        for module, training in modes:
            module.training = training

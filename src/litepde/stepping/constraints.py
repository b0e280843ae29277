"""Keeping a conserved mean, a positive field and fixed edges by construction."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from litepde.data.schema import Axis, labels
from litepde.errors import OptionError, choices
from litepde.stepping.blueprint import Blueprint

STEEPEST_FALL = 1e-3
"""A positive value keeps at least this share of itself in a step, so that it stays positive."""


def _check(blueprint: Blueprint) -> None:
    schema, constraints = blueprint.data, blueprint.model.constraints
    if schema.steady:
        raise OptionError("A steady problem has no given state to keep anything of. Remove model.constraints.")
    known = labels(schema.fields)
    for name in (*constraints.conserved, *constraints.positive, *(edge.field for edge in constraints.fixed)):
        if name not in known:
            raise OptionError(f"model.constraints names {name!r}, which is no field. {choices(name, known)}")
    for edge in constraints.fixed:
        if edge.axis >= len(schema.axes) or schema.axes[edge.axis].periodic:
            raise OptionError(f"model.constraints fixes an edge of axis {edge.axis}, and the data has no such edge.")


def _same_edge(trained: Axis, other: Axis, index: int) -> bool:
    """On a coarser or finer grid, the outermost cell may lie further in, where the field does change."""
    if trained.size == other.size or not (trained.located and other.located):
        return trained.size == other.size
    return abs(trained.coordinates[index] - other.coordinates[index]) < 0.01 * trained.spacing()[index]


class Keeper(nn.Module):
    """Corrects new frames so that they keep the plan's constraints, all at once.

    Attributes:
        free: Whether each cell may change, if some may not.
        positive: Which fields are, if any.
        conserved: Likewise.
        weights: Each cell's share of the domain.
    """

    free: Tensor | None
    positive: Tensor | None
    conserved: Tensor | None
    weights: Tensor

    def __init__(self, blueprint: Blueprint, axes: Sequence[Axis], masked: bool) -> None:
        super().__init__()
        _check(blueprint)
        schema, constraints = blueprint.data.model_copy(update={"axes": tuple(axes)}), blueprint.model.constraints
        fields, self.masked, self.cell = labels(schema.fields), masked, [1] * len(axes)
        free = torch.ones(len(fields), *schema.grid, dtype=torch.bool)
        for edge in constraints.fixed:
            index = 0 if edge.side == "first" else -1
            if _same_edge(blueprint.data.axes[edge.axis], axes[edge.axis], index):
                free[fields.index(edge.field)].select(edge.axis, index).fill_(False)
        self.register_buffer("free", free if constraints.fixed else None, False)
        for kind in ("positive", "conserved"):
            chosen = torch.tensor([field in getattr(constraints, kind) for field in fields]).view(-1, *self.cell)
            self.register_buffer(kind, chosen if chosen.any() else None, False)
        self.rescales = bool(set(constraints.positive) & set(constraints.conserved))
        weights = torch.from_numpy(schema.weights()).flatten()
        self.register_buffer("weights", weights if blueprint.wide else weights.float(), False)

    def _mean(self, values: Tensor) -> Tensor:
        means = (values.nan_to_num(0.0) if self.masked else values).flatten(3) @ self.weights.to(values.dtype)
        return means.view(-1, *means.shape[1:], *self.cell)

    def forward(self, new: Float[Tensor, "batch time field *grid"], old: Tensor) -> Tensor:
        if self.free is not None:
            new = torch.where(self.free, new, old)
        if self.conserved is not None:
            excess = self._mean(new - old) * self.conserved
            if self.masked or self.free is not None:
                movable = (~old.isnan() if self.free is None else self.free & ~old.isnan()).to(new.dtype)
                excess = movable * excess / self._mean(movable).clamp(min=1e-12)
            new = new - excess
        return new if self.positive is None else self._lifted(new, old, self.positive)

    def _lifted(self, new: Tensor, old: Tensor, positive: Tensor) -> Tensor:
        """Raise values to their floor. A conserved field pays for that from what the other cells have to spare."""
        floor = torch.minimum(old, STEEPEST_FALL * old)
        lifted = torch.where(positive & (new < floor), floor, new)
        if self.rescales and self.conserved is not None:
            spare = (lifted - floor) * (positive & self.conserved)
            spare = spare.nan_to_num(0.0) if self.masked else spare
            spare = spare if self.free is None else spare * self.free
            lifted = lifted - spare * (self._mean(lifted - new) / self._mean(spare).clamp(min=1e-30))
        # In training the gradient passes the floor, or a cell below it could never learn to rise.
        return new + (lifted - new).detach() if self.training else lifted

"""Putting a network that was made for some channels to work on others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from litepde.data.schema import labels
from litepde.data.statistics import Scale
from litepde.data.windows import Conditions
from litepde.plan import Hybrid, UNet
from litepde.stepping.blueprint import Blueprint, Slots
from litepde.stepping.building import Factory, build, build_network, without_adapters
from litepde.stepping.likening import LEAST_EXPLAINED, Likeness, liken
from litepde.stepping.stepper import Stepper


@dataclass(frozen=True)
class Routing:
    """Which of the known channels each of the new ones takes the place of."""

    inputs: dict[str, str]
    outputs: dict[str, str]


def _route(new: Sequence[str], known: Sequence[str], movable: Sequence[str], spare: Sequence[str]) -> dict[str, str]:
    """Match by name, then put the `movable` channels that are left into `spare` places that are free."""
    routes = {label: label for label in new if label in known}
    free = [label for label in spare if label in known and label not in routes]
    return routes | dict(zip((label for label in movable if label not in routes), free, strict=False))


def route(blueprint: Blueprint, known: Slots) -> Routing:
    own, gridded = blueprint.own_slots(), [label for label in known.inputs if label not in known.uniform]
    outputs = _route(own.outputs, known.outputs, own.outputs, known.outputs)
    if blueprint.data.steady:
        movable = labels(blueprint.data.static + blueprint.data.parameters)
        return Routing(_route(own.inputs, known.inputs, movable, gridded), outputs)
    # A field enters where it leaves, at every lag, so that the network steps it as it stepped that one.
    lags = ["", *(f"@-{lag}" for lag in range(1, blueprint.history))]
    inputs = {label: label for label in own.inputs if label in known.inputs}
    inputs |= {
        field + lag: place + lag
        for field, place in outputs.items()
        for lag in lags
        if field + lag in own.inputs and place + lag in known.inputs
    }
    if not any(field in inputs for field in own.outputs):  # The base was a steady model.
        inputs |= _route(own.outputs, known.inputs, own.outputs, gridded)
    return Routing(inputs, outputs)


def _selection(routes: dict[str, str], new: Sequence[str], known: Sequence[str]) -> Float[Tensor, "new known"]:
    return torch.tensor([[float(routes.get(label) == place) for place in known] for label in new])


@torch.no_grad()
def _connect(stepper: Stepper, known: Slots, base: Stepper | None = None) -> Routing:
    """Start the adapters so that routed channels pass straight through, or through `base`'s adapters.

    An input without a place starts with no effect, so it does not disturb what the network knows. An
    output without one starts as a random mixture of order one.
    """
    own, routing = stepper.blueprint.own_slots(), route(stepper.blueprint, known)
    if stepper.before is None or stepper.after is None:
        return routing
    before = _selection(routing.inputs, own.inputs, known.inputs).T
    after = _selection(routing.outputs, own.outputs, known.outputs)
    homeless = ~after.any(1)
    after[homeless] = torch.randn(int(homeless.sum()), len(known.outputs)) / len(known.outputs) ** 0.5
    nn.init.zeros_(stepper.before.bias)
    nn.init.zeros_(stepper.after.bias)
    if base is not None and base.before is not None and base.after is not None:
        stepper.before.bias.copy_(base.before.bias)
        stepper.after.bias.copy_(after @ base.after.bias.cpu())
        before, after = base.before.weight.cpu() @ before, after @ base.after.weight.cpu()
    stepper.before.weight.copy_(before)
    stepper.after.weight.copy_(after)
    return routing


def common_slots(blueprints: Sequence[Blueprint]) -> list[Blueprint]:
    """Give several datasets one network, with a channel for every name that any of them has."""
    if len(blueprints) == 1:
        return list(blueprints)
    owns = [blueprint.own_slots() for blueprint in blueprints]
    gridded = {label for own in owns for label in own.inputs if label not in own.uniform}
    slots = Slots(
        inputs=tuple(dict.fromkeys(label for own in owns for label in own.inputs)),
        outputs=tuple(dict.fromkeys(label for own in owns for label in own.outputs)),
        grid=tuple(map(max, *(own.grid for own in owns))),
        uniform=tuple(sorted({label for own in owns for label in own.uniform} - gridded)),
    )
    return [blueprint.model_copy(update={"slots": slots}) for blueprint in blueprints]


def from_scratch(blueprints: Sequence[Blueprint], factory: Factory | None) -> list[Stepper]:
    steppers = build(common_slots(blueprints), factory)
    for stepper in steppers:
        _connect(stepper, stepper.blueprint.network_slots())
    return steppers


def _alike(new: Scale, old: Scale) -> bool:
    """Whether the old statistics still bring the new data to order one."""
    same_kind = (new.constant, new.logarithmic) == (old.constant, old.logarithmic)
    near = bool(old.spread) and abs(new.mean - old.mean) <= 2 * old.spread and new.spread <= 3 * old.spread
    return same_kind and near and (not old.change or old.change / 3 <= new.change <= 3 * old.change)


def _describe_routes(routing: Routing, own: Slots) -> list[str]:
    lines = []
    for side, routes, channels in (("in", routing.inputs, own.inputs), ("out", routing.outputs, own.outputs)):
        fates = [
            f"{label} (new)"
            if label not in routes
            else f"{label} (straight through)"
            if routes[label] == label
            else f"{label} (in place of {routes[label]})"
            for label in channels
        ]
        lines += [f"  {side}: {', '.join(fates)}"]
    return lines


def _describe_likeness(likeness: Likeness) -> list[str]:
    feeds = ", ".join(f"{'-' * (sign < 0)}{field} as {place}" for place, (field, sign) in likeness.feeds.items())
    weak = ", which is too little to build on" * (likeness.explained < LEAST_EXPLAINED)
    return [
        f"  They start from those of {likeness.dataset}, with {feeds}.",
        f"  That predicts {max(likeness.explained, 0):.0%} of a step's change before any training{weak}.",
    ]


def adapt(
    bases: Mapping[str, Stepper],
    blueprint: Blueprint,
    factory: Factory | None,
    examples: Callable[[], tuple[Tensor, Conditions]] | None = None,
) -> tuple[Stepper, str]:
    """Return a Stepper for new data around a copy of a trained network, and say what was kept.

    A base that was fitted to one dataset also lends its adapters, and its normalisation of the channels
    whose size has not changed much, so that on the same physics fine-tuning starts where it ended. Of a base
    with several, `examples`, a few windows of the new data, choose the one that lends its adapters.
    """
    first, *others = bases.values()
    base, slots, wanted = None if others else first, first.blueprint.network_slots(), blueprint.model
    old = base.blueprint.scales if base and base.blueprint.data.steady == blueprint.data.steady else {}
    kept = {
        label: old[label].model_copy(update=scale.model_dump(include={"masked", "masked_with_inputs", "low", "high"}))
        for label, scale in blueprint.scales.items()
        if label in old and _alike(scale, old[label])
    }
    absorbs = not wanted.adapters and isinstance(wanted.network, Hybrid | UNet)
    model = wanted.model_copy(update={"network": first.blueprint.model.network}) if absorbs else wanted
    blueprint = blueprint.model_copy(update={"slots": slots, "scales": blueprint.scales | kept, "model": model})
    stepper = Stepper(blueprint, build_network(blueprint, factory))
    stepper.network.load_state_dict(first.network.state_dict())
    routing = _connect(stepper, base.blueprint.own_slots() if base else slots, base)

    weights = sum(p.numel() for p in stepper.network.parameters())
    lines = [f"Kept from the base model: all {weights:,} network weights"]
    lines[0] += f", and the normalisation of {', '.join(kept)}." if kept else "."
    if stepper.before is None:
        lines += ["New: nothing."]
    else:
        new = "first and last layers for these channels" if absorbs else "1×1 adapters before and after the network"
        lines += [f"New: {new}."]
        if others and examples and absorbs and stepper.reads and model.predict == "change":
            lines += _describe_likeness(liken(stepper, bases, *examples()))
        else:
            lines += _describe_routes(routing, blueprint.own_slots())
    return without_adapters(stepper, wanted) if absorbs else stepper, "\n".join(lines)

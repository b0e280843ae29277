"""Building Steppers and their networks. Only this file knows how each family is made."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from math import prod
from typing import Any, cast

import torch
from torch import Tensor, nn

from litepde import models
from litepde.data.limits import check_values
from litepde.errors import ModelError, OptionError
from litepde.models.spus import SIZES
from litepde.plan import Custom, Fourier, Hybrid, Model, Transduction, UNet
from litepde.stepping.blueprint import Blueprint
from litepde.stepping.stepper import Stepper

Factory = Callable[..., nn.Module]
"""The user's own architecture: called with the numbers of input and output channels."""

PADDING = 0.25
"""The share by which a Fourier transform is lengthened along an axis that is not periodic."""
ROUGHNESS = 4
"""`rough_weights` is never this many times too high."""


def import_factory(model: str | Factory) -> Factory:
    """Return the factory that the caller passed, or named as `package.module:factory`."""
    if callable(model):
        return model
    module, _, name = model.partition(":")
    try:
        factory = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise OptionError(
            f"--model {model} cannot be imported: {error}. Write it as package.module:factory, with the module "
            "installed or in the current folder."
        ) from error
    if not callable(factory):
        raise OptionError(f"--model {model} is a {type(factory).__name__}. Name a function or a class.")
    return cast(Factory, factory)


def _call_factory(factory: Factory, channels: tuple[int, int], facts: Mapping[str, Any]) -> nn.Module:
    advice = "Give a function or class that takes (in_channels, out_channels) and returns a torch.nn.Module."
    if isinstance(factory, nn.Module):
        raise ModelError(f"The model is a network that is already built. {advice}")
    signature = inspect.signature(factory)
    keywords = {name: value for name, value in facts.items() if name in signature.parameters}
    named = dict(zip(("in_channels", "out_channels"), channels, strict=True))
    if named.keys() <= signature.parameters.keys():
        arguments, keywords = (), keywords | named
    else:
        arguments = channels
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise ModelError(f"The model's factory cannot be called: {error}. {advice}") from None
    network = factory(*arguments, **keywords)
    if not isinstance(network, nn.Module):
        raise ModelError(f"The model's factory returned a {type(network).__name__}. {advice}")
    weights = list(network.parameters())
    if any(map(nn.parameter.is_lazy, weights)):
        raise ModelError(f"The model has lazy layers, whose sizes are not yet known. {advice}")
    return network


def build_network(blueprint: Blueprint, factory: Factory | None = None) -> nn.Module:
    slots = blueprint.network_slots()
    channels = len(slots.inputs), len(slots.outputs)
    periodic = tuple(axis.periodic for axis in blueprint.data.axes)
    match spec := blueprint.model.network:
        case Hybrid():
            grid = [axis.size for axis in blueprint.working_axes(blueprint.data.axes)]
            uniform = [i for i, label in enumerate(slots.inputs) if label in slots.uniform]
            sizes = spec.model_dump(exclude={"family"})
            return models.Hybrid(*channels, grid, periodic=periodic, uniform=uniform, **sizes)
        case Fourier():
            settings: dict[str, Any] = spec.model_dump(include={"modes", "width", "layers"})
            settings |= {"rank": None if spec.dense else spec.rank, "trained_grid": slots.grid}
            if spec.follow_boundaries:
                settings["padding"] = tuple(0.0 if wraps else PADDING for wraps in periodic)
                settings["coordinates"] = tuple(not wraps for wraps in periodic)
            if spec.space_time:
                return models.SpaceTimeFNO(*channels, window=blueprint.history, layout=spec.space_time, **settings)
            return models.LiteFNO(*channels, **settings)
        case UNet():
            return models.SPUS(
                channels[0],
                out_fields=channels[1],
                size=spec.size,
                width=spec.width,
                dimensions=len(periodic),
                periodic=periodic if spec.follow_boundaries else False,
                batch_norm=spec.batch_norm,
            )
        case Custom():
            if factory is None:
                raise ModelError(
                    f"This model is built on your own network ({spec.name}), and a saved file is never allowed "
                    "to name code to run. Pass its factory: --model package.module:factory, or model=factory."
                )
            facts = {"dimensions": len(periodic), "grid": slots.grid, "periodic": periodic}
            return _call_factory(factory, channels, facts)


def rough_weights(blueprint: Blueprint) -> int:
    """Return about how many weights the network has, without building it. For a user's own, that is unknown."""
    slots = blueprint.network_slots()
    channels = len(slots.inputs) - len(slots.uniform) + len(slots.outputs)
    match network := blueprint.model.network:
        case Hybrid(width=width, patch=patch):
            block = network.hidden * 2 ** (len(patch) + 1) * width + network.rank * (width + network.modes)
            return network.depth * block + 3 * channels * width * prod(patch)
        case Fourier(width=width):
            modes = (*network.modes, blueprint.history if network.space_time else 1)
            spectral = width**2 * prod(modes) if network.dense else network.rank * (2 * width + sum(modes))
            return 2 * network.layers * (spectral + width**2) + 4 * width**2 + width * channels
        case UNet():
            widths, depth = SIZES[network.size]
            return 2000 * depth * 3 ** len(blueprint.data.axes) * (network.width or widths[0]) ** 2
        case Custom():
            return 0


def build(blueprints: Sequence[Blueprint], factory: Factory | None = None) -> list[Stepper]:
    """Return a Stepper for each blueprint, all with the same freshly drawn network weights."""
    first, *others = blueprints
    steppers = [Stepper(first, build_network(first, factory))]
    for blueprint in others:
        steppers.append(Stepper(blueprint, build_network(blueprint, factory)))
        share([steppers[0], steppers[-1]])  # Sharing at once keeps a single spare copy in memory.
    network = steppers[0].network
    if blueprints[0].model.predict == "change" and isinstance(blueprints[0].model.network, Fourier | UNet):
        for parameter in network.get_submodule("head").parameters():
            nn.init.zeros_(parameter)  # Training then starts from persistence.
    return steppers


def rebuild(blueprints: Sequence[Blueprint], weights: Mapping[str, Tensor], factory: Factory | None) -> list[Stepper]:
    """Return the Steppers of a saved model. One that claims more than its file holds is refused before it is built."""
    stored = sum(values.numel() for values in weights.values())
    for blueprint in blueprints:
        check_values("one frame of the saved model", blueprint.data.grid)
        if (claimed := rough_weights(blueprint)) > ROUGHNESS * stored:
            raise ModelError(
                f"The saved model describes a network of about {claimed:,} weights, and holds {stored:,}. Copy it "
                "again, or fit anew."
            )
    with torch.random.fork_rng([]):
        steppers = build(blueprints, factory)
    restore(steppers, weights)
    return steppers


def share(steppers: list[Stepper]) -> list[Stepper]:
    """Tie the networks' weights to the first one's. The networks may still differ in their boundaries."""
    weights = steppers[0].network.state_dict(keep_vars=True)
    for stepper in steppers[1:]:
        stepper.network.load_state_dict(weights, assign=True)
    return steppers


def move(steppers: list[Stepper], device: torch.device) -> list[Stepper]:
    return share([stepper.to(device) for stepper in steppers])


def transduce(stepper: Stepper, transduction: Transduction) -> Stepper:
    """Return the space-time Stepper that starts from this spatial one."""
    model = stepper.blueprint.model
    network = model.network.model_copy(update={"space_time": transduction.method})
    model = model.model_copy(update={"network": network, "history": transduction.window})
    spatial = cast(models.LiteFNO, stepper.network)
    other = Stepper(
        stepper.blueprint.model_copy(update={"model": model}),
        spatial.transduce(transduction.window, method=transduction.method),
    )
    other.before, other.after = stepper.before, stepper.after
    other.fix_mask(stepper.fixed_mask)
    return other.to(stepper.device)


def without_adapters(stepper: Stepper, model: Model) -> Stepper:
    """Return the Stepper whose hybrid or SPUS network, made for the data's own channels, does what this one does."""
    blueprint = stepper.blueprint.model_copy(update={"slots": None, "model": model})
    own, network = blueprint.own_slots(), cast(models.Hybrid, build_network(blueprint))

    def identity(channels: int) -> nn.Linear:
        layer = nn.Linear(channels, channels)
        nn.init.eye_(layer.weight)
        nn.init.zeros_(layer.bias)
        return layer

    before, after = stepper.before or identity(len(own.inputs)), stepper.after or identity(len(own.outputs))
    network.absorb(before, cast(models.Hybrid, stepper.network), after)
    return Stepper(blueprint, network)


def weights_of(steppers: Sequence[Stepper]) -> dict[str, Tensor]:
    """Name the live weights: the shared network's once, and each Stepper's adapters."""
    modules = {"network": steppers[0].network}
    for number, stepper in enumerate(steppers):
        if stepper.before is not None and stepper.after is not None:
            modules |= {f"before.{number}": stepper.before, f"after.{number}": stepper.after}
    return {
        f"{prefix}.{name}": value
        for prefix, module in modules.items()
        for name, value in module.state_dict(keep_vars=True).items()
        if isinstance(value, Tensor)
    }


def snapshot(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copy weights to the CPU, laid out as safetensors wants them."""
    return {
        name: value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, value in weights.items()
    }


@torch.no_grad()
def restore(steppers: Sequence[Stepper], weights: Mapping[str, Tensor]) -> None:
    live = weights_of(steppers)
    shapes = [{name: value.shape for name, value in group.items()} for group in (live, weights)]
    if unlike := sorted({name for name, _ in shapes[0].items() ^ shapes[1].items()}):
        raise ModelError(
            f"The saved weights do not fit the network, starting with {unlike[0]}. If it is your own network, "
            "pass the factory that it was trained with."
        )
    for name, value in live.items():
        value.copy_(weights[name])

"""Finding, among the datasets that a network was pretrained on, the one whose physics is most like new data's.

Names cannot say that a water depth behaves like a density, so the network is tried on a few steps of the data.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from litepde.data.schema import labels
from litepde.data.windows import Conditions
from litepde.stepping.stepper import Stepper

MOST_TRIES = 30
"""Ways to feed one kind of dataset's fields, after the first guess."""
CLEAR_GAIN = 0.01
"""The share of the change that another way must explain in addition."""
LEAST_EXPLAINED = 0.4
"""Below this share the network's answers mislead more than they help, and training starts from persistence."""

Feeds = dict[str, tuple[str, int]]
"""For fields of the base, the new field that is given in its place, and its sign."""


class Likeness(NamedTuple):
    dataset: str
    feeds: Feeds
    explained: float
    """The share of the squared change in a step that the network predicts before any training."""
    before: Float[Tensor, "slot input"]
    after: Float[Tensor, "field slot"]


def _first_guess(new: Stepper, base: Stepper) -> Feeds:
    """Match by name, then components of vectors by their axis, and then the rest in order."""

    def directions(stepper: Stepper) -> dict[str, tuple[int, ...]]:
        schema = stepper.blueprint.data
        numbers = {axis.name: number for number, axis in enumerate(schema.axes)}
        return {field.label: tuple(numbers.get(name, -1) for name in field.along) for field in schema.fields}

    ours, theirs = directions(new), directions(base)
    places = {field: field for field in ours if field in theirs}
    for strict in (True, False):
        for field in (field for field in ours if field not in places.values()):
            free = (place for place in theirs if place not in places and (theirs[place] == ours[field] or not strict))
            if place := next(free, None):
                places[place] = field
    return {place: (field, 1) for place, field in places.items()}


def _variations(feeds: Feeds, place: str, fields: list[str]) -> Iterator[Feeds]:
    """Yield the feeds that differ at one place: by its sign, by an exchange, or by another field there."""
    if own := feeds.get(place):
        yield feeds | {place: (own[0], -own[1])}
        yield from (feeds | {place: fed, other: own} for other, fed in feeds.items() if other > place and fed != own)
    yield from (feeds | {place: (field, 1)} for field in fields if not own or field != own[0])


class _Probe:
    """A few steps of the new data, as the network reads and should answer them."""

    def __init__(self, stepper: Stepper, frames: Tensor, conditions: Conditions) -> None:
        self.stepper, self.inputs = stepper, stepper.blueprint.own_slots().inputs
        frames, conditions = frames.to(stepper.dtype), conditions.to(frames.device, stepper.dtype)
        if (holes := stepper.known_holes(conditions.static)) is not None:
            frames = frames.masked_fill(holes, torch.nan)
        self.channels = stepper.channels(frames[:, :-1], *conditions)[:, 0].movedim(1, -1)
        change = ((frames[:, -1] - frames[:, -2]) / stepper.fields.change).float().nan_to_num(0.0, 0.0, 0.0)
        self.change = stepper.inward(change).movedim(1, -1).flatten(0, -2).double()

    def __call__(self, dataset: str, base: Stepper, feeds: Feeds) -> Likeness:
        theirs, fields = base.blueprint.own_slots(), labels(self.stepper.blueprint.data.fields)
        selection = torch.zeros(len(theirs.inputs), len(self.inputs))
        for row, label in enumerate(theirs.inputs):
            place, at, lag = label.partition("@-")
            name, sign = feeds.get(place, (place, int(place not in theirs.outputs and place not in fields)))
            if name + at + lag in self.inputs:
                selection[row, self.inputs.index(name + at + lag)] = sign
        slots = base.blueprint.network_slots()
        first, last = base.before, base.after
        before = selection if first is None else first.weight.cpu() @ selection
        after = torch.eye(len(slots.outputs)) if last is None else last.weight.cpu()
        given = nn.functional.linear(self.channels, before, _bias(base))
        answers = self.stepper.network(given.movedim(-1, 1).contiguous()).movedim(1, -1).flatten(0, -2) @ after.T
        answers = answers.double().nan_to_num(0.0, 0.0, 0.0)
        # A ridge keeps nearly equal answers, such as pressure and energy, from cancelling with large weights.
        squares = answers.T @ answers + 1e-3 * len(answers) * torch.eye(answers.shape[1])
        readout = torch.linalg.solve(squares, answers.T @ self.change)
        left = (self.change - answers @ readout).square().sum() / self.change.square().sum().clamp(min=1e-30)
        return Likeness(dataset, feeds, 1 - left.item(), before, readout.T.float() @ after)


def _bias(base: Stepper) -> Tensor | None:
    """Return what tells the network which of its datasets it is stepping."""
    return None if base.before is None else base.before.bias.cpu()


def _improved(probe: _Probe, best: Likeness, base: Stepper) -> Likeness:
    fields, tries = labels(probe.stepper.blueprint.data.fields), 0
    for place in labels(base.blueprint.data.fields):
        for feeds in _variations(best.feeds, place, fields):
            if (tries := tries + 1) > MOST_TRIES:
                return best
            if (other := probe(best.dataset, base, feeds)).explained > best.explained + CLEAR_GAIN:
                best = other
    return best


@torch.no_grad()
def liken(stepper: Stepper, bases: Mapping[str, Stepper], frames: Tensor, conditions: Conditions) -> Likeness:
    """Set the adapters of a Stepper on the CPU as they best predict the last of these frames from the others."""
    probe, kinds = _Probe(stepper, frames, conditions), {}
    for name, base in bases.items():
        kinds.setdefault(frozenset(labels(base.blueprint.data.fields)), []).append(name)
    stepper.eval()
    found = []
    for names in kinds.values():
        guesses = (probe(name, bases[name], _first_guess(stepper, bases[name])) for name in names)
        guess = max(guesses, key=lambda each: each.explained)
        found.append(better := _improved(probe, guess, bases[guess.dataset]))
        if better is not guess:
            found += [probe(name, bases[name], better.feeds) for name in names if name != guess.dataset]
    best = max(found, key=lambda each: each.explained)
    if stepper.before is not None and stepper.after is not None:
        bias = _bias(bases[best.dataset])
        stepper.before.weight.copy_(best.before)
        stepper.before.bias.copy_(torch.tensor(0) if bias is None else bias)
        stepper.after.weight.copy_(best.after * (best.explained >= LEAST_EXPLAINED))
        stepper.after.bias.zero_()
    return best

"""`Plan`: everything that decides a training run, as a typed document that users can edit."""

import re
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import Field, ValidationError, model_validator

from litepde.data.schema import Record
from litepde.errors import OptionError

Count = Annotated[int, Field(gt=0, le=10**12, strict=True)]
Size = Annotated[int, Field(gt=0, le=2**16, strict=True)]
Depth = Annotated[int, Field(gt=0, le=256, strict=True)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]
Lanes = Annotated[int, Field(ge=0, le=4096, multiple_of=16, strict=True)]
AxisNumber = Annotated[int, Field(ge=0, le=2, strict=True)]
Layout = Literal["exact", "published"]


class Hybrid(Record):
    """Local blocks on patches, joined by low-rank spectral mixing."""

    family: Literal["hybrid"] = "hybrid"
    patch: tuple[Annotated[Size, Field(le=64)], ...] = Field(default=(4, 4), min_length=1, max_length=3)
    """Cells along each side of a patch."""
    width: Annotated[Lanes, Field(gt=0)] = 64
    hidden: Annotated[Lanes, Field(gt=0)] = 32
    depth: Depth = 6
    rank: Lanes = 16
    """Spectral channels. With none, the network is local."""
    modes: Depth = 9
    harmonics: tuple[Annotated[int, Field(ge=0, le=256, strict=True)], ...] = Field(default=(), max_length=3)
    """For each axis, how many waves tell a patch where it is."""


class Fourier(Record):
    """LiteFNO's network."""

    family: Literal["fourier"] = "fourier"
    width: Annotated[Size, Field(ge=2)] = 64
    rank: Size = 32
    layers: Depth = 8
    modes: tuple[Size, ...] = Field(default=(32, 16), min_length=1, max_length=3)
    """Stored modes per axis: both signs on every axis but the last."""
    dense: bool = False
    """Full spectral weights instead of `rank` factors."""
    space_time: Layout | None = None
    """Transform over the frames of the history too, instead of stacking them as channels."""
    follow_boundaries: bool = True
    """Pad the transform on axes that are not periodic, and give coordinates only on those."""


class UNet(Record):
    """SPUS's network."""

    family: Literal["spus"] = "spus"
    size: Literal["9m", "36m", "76m"] = "36m"
    width: Annotated[Size, Field(le=256)] | None = None
    """Channels in the first level, if not those of `size`."""
    batch_norm: bool = False
    follow_boundaries: bool = True
    """Wrap round periodic axes, instead of padding every axis with zeros."""


class Custom(Record):
    """The user's own network. The name is a reminder, and is never imported."""

    family: Literal["custom"] = "custom"
    name: str = ""


Network = Annotated[Hybrid | Fourier | UNet | Custom, Field(discriminator="family")]


class Edge(Record):
    """The cells of one field at one end of an axis."""

    field: str
    axis: AxisNumber
    side: Literal["first", "last"]


class Constraints(Record):
    """What every step keeps by construction. Each takes its value from the given state."""

    conserved: tuple[str, ...] = ()
    """Fields whose mean does not change."""
    positive: tuple[str, ...] = ()
    """Fields that do not cross zero from above."""
    fixed: tuple[Edge, ...] = ()
    """Edges whose values do not change."""

    def __bool__(self) -> bool:
        return bool(self.conserved or self.positive or self.fixed)


class Model(Record):
    """A network, and how it is wired to the data."""

    network: Network
    history: Depth = 1
    """How many recent frames it reads."""
    predict: Literal["change", "state"] = "change"
    conditioning: bool = True
    """Give it the static fields, parameters, forcing, masks and uneven spacing."""
    position: bool = False
    """Tell it where each cell is, also along periodic axes."""
    calendar: bool = False
    """Tell it the time of year and of day, where dated data resolves them."""
    constraints: Constraints = Constraints()
    adapters: bool = True
    """In fine-tuning, put 1×1 layers round a network that was made for other channels. Otherwise a hybrid or SPUS
    network gets first and last layers for the data's own channels."""


class Transduction(Record):
    """Turn the spatial Fourier network into the space-time one."""

    window: Annotated[Depth, Field(ge=2)] = 3
    method: Layout = "exact"


class Symmetry(Record):
    """A reflection that the physics obeys. Components of vectors turn with it."""

    axes: tuple[AxisNumber, ...] = Field(min_length=1, max_length=2)
    """One axis to reverse, or two to exchange. Together, those make rotations."""
    negate: tuple[str, ...] = ()
    """Other variables that change sign, such as a vorticity."""


class Stage(Record):
    """One stretch of training, with a fresh optimiser."""

    share: Positive = 1.0
    """Its part of the length, relative to the other stages' shares."""
    most_steps: Count | None = None
    """Under a budget, end sooner if this many steps take less time."""
    transduce: Transduction | None = None
    unroll: Depth = 1
    """How many steps the model takes on its own output before the loss is averaged."""
    batch: Size = 16
    mixed: bool = True
    """In pretraining, draw each batch from all datasets. Taking them in turn needs fewer passes."""
    loss: Literal["vrmse", "mse", "relative_l2"] = "vrmse"
    whole_window: bool = False
    """Train a space-time network on every frame of its output, not only on the new one."""
    optimiser: Literal["adamw", "soap"] = "adamw"
    learning_rate: Positive = 1e-3
    schedule: Literal["cosine", "linear", "halving", "constant"] = "cosine"
    final_rate: Annotated[Amount, Field(le=1)] = 0.0
    """The share of the learning rate at which the cosine and linear schedules end."""
    halvings: Depth = 4
    """For the halving schedule: how often the rate is halved, at even intervals."""
    warmup: Annotated[Amount, Field(lt=1)] = 0.0
    """The share of the stage over which the rate first rises."""
    weight_decay: Amount = 0.0
    clip: Positive | None = None
    """The largest norm of a gradient."""
    noise: Amount = 0.0
    """Noise on the given frames, relative to each field's change per step."""
    error_noise: Amount = 0.0
    """More such noise, relative to the model's own recent error in one step."""
    damping: Amount = 0.0
    """The weight of a penalty on growth beyond the data, which applies only while long rollouts run away."""
    favour_start: bool = False
    """Draw early windows more often, since their errors last through a whole rollout."""
    shifts: tuple[AxisNumber, ...] = ()
    """Periodic axes along which each batch is moved at random. In pretraining, only datasets that wrap there are."""
    symmetries: tuple[Symmetry, ...] = ()
    """Each is applied to half of the batches."""
    drift: Amount = 0.0
    """Move each window along its series' trend, by about this many times the rise over the training frames."""
    cold_starts: Literal["none", "first", "anywhere"] = "none"
    """Where a model with history also learns to start from one frame."""


class Length(Record):
    """How long to train, all stages together. At most one key is set."""

    budget: Positive | None = None
    """Seconds."""
    steps: Count | None = None
    epochs: Count | None = None

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        if len(self.model_dump(exclude_none=True)) > 1:
            raise ValueError("give only one of budget, steps and epochs")
        return self

    def __bool__(self) -> bool:
        return bool(self.budget or self.steps or self.epochs)

    def __str__(self) -> str:
        if self.budget:
            return f"{self.budget:g} s"
        return f"{self.steps} steps" if self.steps else f"{self.epochs} epochs"


class Reduction(Record):
    """How the training data is cut down. The test data never is."""

    trajectories: Count | None = None
    sample: bool = False
    """Draw those trajectories at random, instead of taking the first ones."""
    frames: Count | None = None
    """Keep this many frames from the start of each."""
    grid: tuple[Count, ...] | None = Field(default=None, min_length=1, max_length=3)
    """Average down to this grid."""
    coarsen: Size | None = None
    """Or average down by this factor."""


class Validation(Record):
    """How the checkpoint is chosen."""

    count: Size = 16
    """How often to validate in the whole run, besides at the end of each stage."""
    rollouts: Count | None = None
    """The most rollouts in one validation, for each dataset."""
    horizon: Count | None = None
    """The most steps in each."""


class Plan(Record):
    """A model, the stages that train it, and for how long."""

    seed: Annotated[int, Field(ge=0, lt=2**63, strict=True)] = 0
    precision: Literal["float32", "bfloat16"] = "float32"
    """Inside the network, in training."""
    length: Length = Length()
    data: Reduction = Reduction()
    model: Model
    validation: Validation = Validation()
    stages: tuple[Stage, ...] = Field(min_length=1)
    reasons: tuple[str, ...] = ()
    """Why the planner chose these settings. They change nothing."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        network = self.model.network
        space_time = isinstance(network, Fourier) and network.space_time
        if space_time and self.model.history < 2:
            raise ValueError("a space-time network needs model.history of 2 or more")
        transductions = sum(stage.transduce is not None for stage in self.stages)
        spatial = isinstance(network, Fourier) and not space_time and self.model.history == 1
        if transductions > spatial:
            raise ValueError("only a spatial Fourier network with a history of 1 can be transduced, and once")
        return self

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(exclude_none=True))


def validated[T: Record](kind: type[T], values: dict[str, Any], where: str) -> T:
    """Build a part of a plan from the user's values, or say which of them are wrong."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = [fault for fault in error.errors() if fault["type"] != "too_short" or not fault["input"]]
        raise OptionError(f"{where}: " + "; ".join(map(_explain, faults)) + ".") from None


def _explain(fault: Any) -> str:
    key = ".".join(str(part) for part in fault["loc"] if part not in ("hybrid", "fourier", "spus", "custom"))
    if fault["type"] == "extra_forbidden":
        return f"unknown key {key}: remove it, or check its spelling against the plan.toml of a fitted model"
    if fault["type"] == "union_tag_not_found":
        return f'{key} needs family = "hybrid", "fourier", "spus" or "custom"'
    message = fault["msg"].removeprefix("Value error, ")
    found = "" if isinstance(fault["input"], dict) else f", not {fault['input']!r}"
    return f"{key}: {message}{found}" if key else message


def seconds(duration: str | float) -> float:
    """Read a duration such as `90`, `90s`, `10min` or `1h30min`."""
    if not isinstance(duration, str):
        return duration
    part = r"(\d+\.?\d*|\.\d+)\s*(?:(d)(?:ays?)?|(h)(?:ours?|rs?)?|(m)(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?|$)\s*"
    text = duration.strip().lower()
    if not re.fullmatch(f"(?:{part})+", text):
        raise OptionError(f"--budget {duration!r} is not a duration. Write it like 90s, 10min or 1h30min.")
    return sum(
        float(number) * (86400 if days else 3600 if hours else 60 if minutes else 1)
        for number, days, hours, minutes in re.findall(part, text)
    )

"""`Request`: what the user asked of training, checked before any data is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from hashlib import sha256
from numbers import Integral
from pathlib import Path
from typing import Any

from pydantic import ByteSize, TypeAdapter, ValidationError

from litepde.data.opening import open_dataset
from litepde.errors import OptionError, check_keywords, choices
from litepde.evaluation.scoring import check_counts
from litepde.plan import Length, Model, Plan, Reduction, seconds, validated
from litepde.planning.documents import read_plan, read_recipe
from litepde.stepping.building import Factory, import_factory
from litepde.stepping.devices import choose_device
from litepde.stepping.stepper import Stepper
from litepde.surrogate.folder import check_folder
from litepde.surrogate.surrogate import Location, Surrogate, load
from litepde.training.board import check_installed
from litepde.training.state import CHECKPOINT

MODELS = ("auto", "hybrid", "fno-s", "litefno", "fno-st", "fno-st-full", "spus-9m", "spus-36m", "spus-76m")


def given(**values: Any) -> dict[str, Any]:
    """Keep the options that are set, with NumPy's integers as Python's."""
    return {k: int(v) if isinstance(v, Integral) else v for k, v in values.items() if v is not None}


@dataclass(frozen=True)
class Request:
    """The options of `fit`, which describes them."""

    out: Location | None = None
    model: str | Factory = "auto"
    budget: str | float | None = None
    steps: int | None = None
    epochs: int | None = None
    recipe: str | None = None
    plan: Plan | Location | None = None
    base: Surrogate | Location | None = None
    history: int | None = None
    trajectories: int | None = None
    train_frames: int | None = None
    coarsen: int | None = None
    resume: bool = False
    overwrite: bool = False
    seed: int | None = None
    device: str | None = None
    memory: str | int = "1GB"
    tensorboard: bool = False
    quiet: bool = False
    reading: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = ("steps", "epochs", "history", "trajectories", "train_frames", "coarsen")
        check_counts(**{name: getattr(self, name) for name in names})
        if self.recipe and self.plan:
            raise OptionError("--recipe and --plan each give all the settings. Pass only one of them.")
        if self.seed is not None and not (isinstance(self.seed, Integral) and 0 <= self.seed < 2**63):
            raise OptionError(f"--seed must be a whole number, 0 or more, not {self.seed!r}.")
        if self.name not in (*MODELS, "custom"):
            known = (*MODELS, "package.module:factory")
            raise OptionError(f"There is no model {self.model!r}. {choices(self.name, known)}")
        check_keywords(self.reading, open_dataset, [option.name for option in fields(self) if option.name != "reading"])
        if self.resume and (self.overwrite or self.out is None):
            raise OptionError("--resume carries on with the run in --out, so it needs --out and no --overwrite.")
        if self.tensorboard:
            check_installed()
            if self.out is None:
                raise OptionError("--tensorboard writes into the model's folder, so it needs --out.")
        choose_device(self.device)
        _ = self.room, self.length, self.written, self.folder, self.bases

    @property
    def room(self) -> int:
        """The bytes of data that may be kept in memory."""
        try:
            return TypeAdapter(ByteSize).validate_python(self.memory)
        except ValidationError:
            raise OptionError(f"--memory {self.memory!r} is not a size. Write it like 500MB or 16GB.") from None

    @cached_property
    def folder(self) -> Path | None:
        return None if self.out is None else check_folder(self.out, replace=self.overwrite or self.resume)

    @cached_property
    def bases(self) -> dict[str, Stepper]:
        """The Steppers of the model to fine-tune, by dataset. A run that is being resumed has no more need of them."""
        if self.base is None or (self.resume and self.folder and (self.folder / CHECKPOINT).exists()):
            return {}
        base = self.base if isinstance(self.base, Surrogate) else load(self.base, model=self.factory, device="cpu")
        return {member.name: member.stepper for member in base.members}

    @property
    def base_model(self) -> Model | None:
        return next((stepper.blueprint.model for stepper in self.bases.values()), None)

    def starts_afresh(self, datasets: int) -> bool:
        """Say whether a base of several datasets is fitted to one, about which it then settles nothing."""
        return len(self.bases) > 1 and datasets == 1

    @property
    def first_seed(self) -> int:
        """The seed that a new plan will have."""
        return int(self.seed) if self.seed is not None else self.written.seed if self.written else 0

    @cached_property
    def factory(self) -> Factory | None:
        own = callable(self.model) or ":" in str(self.model)
        return import_factory(self.model) if own else None

    @property
    def name(self) -> str:
        return "custom" if self.factory is not None else str(self.model).lower()

    @cached_property
    def length(self) -> Length:
        budget = None if self.budget is None else seconds(self.budget)
        values = given(budget=budget, steps=self.steps, epochs=self.epochs)
        return validated(Length, values, "In the length of training")

    @cached_property
    def written(self) -> Plan | None:
        """The recipe or plan that was named, if any."""
        if self.recipe:
            return read_recipe(self.recipe)
        if isinstance(self.plan, dict):
            return validated(Plan, self.plan, "In the plan")
        return self.plan if self.plan is None or isinstance(self.plan, Plan) else read_plan(self.plan)

    @property
    def reduction(self) -> Reduction:
        values = self.written.data.model_dump() if self.written else {}
        values |= {"grid": None} if self.coarsen else {}
        values |= given(trajectories=self.trajectories, frames=self.train_frames, coarsen=self.coarsen)
        return validated(Reduction, values, "In the options")

    @property
    def shaping(self) -> dict[str, str]:
        """The options given that shape a run, which `--resume` may repeat or leave out but not change."""
        plan = self.plan and self.written and sha256(self.written.to_toml().encode()).hexdigest()[:16]
        model, base = None if self.name == "auto" else self.name, None if self.base is None else "given"
        values = given(model=model, recipe=self.recipe, plan=plan, base=base, history=self.history)
        values |= given(trajectories=self.trajectories, train_frames=self.train_frames, coarsen=self.coarsen)
        return {name: str(value) for name, value in values.items()}

    def conflicts(self, saved: Plan, shaping: Mapping[str, str]) -> list[str]:
        """Name the options that disagree with a run that is being resumed."""
        changed = [name for name, value in self.shaping.items() if shaping.get(name) != value]
        spared = ["plan"] * (self.written == saved) + ["model"] * (saved.model.network.family == self.name)
        names = [f"--{name.replace('_', '-').replace('base', 'from')}" for name in changed if name not in spared]
        names += ["--seed"] * (self.seed not in (None, saved.seed))
        if self.length and self.length != saved.length:
            names += [f"the length ({saved.length} then, {self.length} now)"]
        return names

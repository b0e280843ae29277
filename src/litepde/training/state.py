"""The state of a training run, and its checkpoint: one file, so that it is always whole."""

from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from litepde.errors import ModelError
from litepde.files import atomic
from litepde.plan import Plan
from litepde.stepping.blueprint import Blueprint
from litepde.stepping.building import Factory, move, rebuild, snapshot, weights_of
from litepde.stepping.stepper import Stepper

CHECKPOINT = "checkpoint.safetensors"


class Progress(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")

    stage: int = 0
    began: float | None = None
    """When this stage began, in seconds of the run. None until it has."""
    step: int = 0
    """Optimiser steps in this stage."""
    steps: int = 0
    seconds: float = 0.0
    validations: int = 0
    best_error: float = inf
    logs: int = 0
    log: list[dict[str, Any]] = []


@dataclass
class Run:
    plan: Plan
    steppers: list[Stepper]
    fingerprints: list[str]
    options: dict[str, str]
    """What the user asked for, to compare with a request to resume."""
    progress: Progress = field(default_factory=Progress)
    best: dict[str, Tensor] = field(default_factory=dict)
    """The weights with the lowest validation error so far."""
    moments: dict[str, Tensor] = field(default_factory=dict)
    """The optimiser's state."""
    pretrained: bool = False
    """The first weights come from a trained model, so they compete with the later ones."""

    @property
    def finished(self) -> bool:
        return self.progress.stage == len(self.plan.stages)


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")

    plan: Plan
    blueprints: list[Blueprint]
    fingerprints: list[str]
    options: dict[str, str]
    progress: Progress


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise ModelError(f"{path} is missing or damaged ({error}). Copy the folder again, or fit anew.") from error


def group(tensors: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    return {key.removeprefix(f"{name}/"): value for key, value in tensors.items() if key.startswith(f"{name}/")}


def grouped(**groups: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{name}/{key}": value for name, tensors in groups.items() for key, value in tensors.items()}


def save_checkpoint(run: Run, folder: Path) -> None:
    blueprints = [stepper.blueprint for stepper in run.steppers]
    header = _Header(
        plan=run.plan, blueprints=blueprints, fingerprints=run.fingerprints, options=run.options, progress=run.progress
    )
    tensors = grouped(weights=snapshot(weights_of(run.steppers)), best=run.best, moments=snapshot(run.moments))
    with atomic(folder / CHECKPOINT) as partial:
        partial.write_bytes(save(tensors, {"run": header.model_dump_json()}))


def load_checkpoint(folder: Path, factory: Factory | None) -> Run:
    tensors, metadata = read_tensors(folder / CHECKPOINT)
    try:
        header = _Header.model_validate_json(metadata.get("run", ""))
    except ValidationError:
        raise ModelError(
            f"{folder / CHECKPOINT} is no checkpoint of this version of litepde. Start again with --overwrite."
        ) from None
    steppers = move(rebuild(header.blueprints, group(tensors, "weights"), factory), torch.device("cpu"))
    return Run(
        header.plan,
        steppers,
        header.fingerprints,
        header.options,
        header.progress,
        group(tensors, "best"),
        group(tensors, "moments"),
    )

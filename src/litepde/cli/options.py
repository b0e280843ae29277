"""Options that several commands share. Their docstrings are the help."""

import sys
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from litepde.errors import OptionError


def keywords(*groups: object) -> dict[str, Any]:
    """Return the options that are set, as keywords of the Python calls."""
    values = {name: value for group in groups if group for name, value in vars(group).items() if value is not None}
    if ":" in values.get("model", ""):
        sys.path.append("")  # As under `python -m`, the user's own module may be in the current folder.
    return values


def assignments(pairs: list[str] | None) -> dict[str, float]:
    """Read `--set NAME=VALUE`, which may be repeated or hold several with commas between."""
    values = {}
    for pair in (part for text in pairs or () for part in text.split(",")):
        name, _, number = pair.rpartition("=")
        try:
            values[name.strip()] = float(number)
        except ValueError:
            name = ""
        if not name:
            raise OptionError(f"--set takes NAME=NUMBER, such as Re=500, not {pair!r}.")
    return values


@Parameter(name="*", group="Reading the data")
@dataclass
class Reading:
    axes: str | None = None
    """The axes of a bare array in order, such as trajectory,time,x,y."""
    fields: str | None = None
    """The variables to predict, such as u,v."""
    static: str | None = None
    """Fields that are given and never change."""
    parameters: str | None = None
    """Numbers that are given for each trajectory."""
    forcing: str | None = None
    """Fields or numbers that vary in time and are given at every step."""
    periodic: str | None = None
    """The periodic axes, such as x,y, or none."""
    mask: str | None = None
    """A variable that is non-zero in the cells to leave out."""
    inputs: str | None = None
    """For a steady problem: the variables to map from."""
    targets: str | None = None
    """For a steady problem: the variables to map to."""
    frames: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """Use only these frames, as START:STOP:STEP."""
    coarsen: int | None = None
    """Average the grid down by this factor. `fit` still scores on the full grid."""
    files: str | None = None
    """What each of several files holds: trajectories, frames, or spans of time."""
    table: str | None = None
    """A CSV file of parameters with a row for each run, or none. Default: one found in the folder."""
    split: str | None = None
    """Use only this part of the data's own split: train, valid or test."""
    grid: str | None = None
    """For VTK and OpenFOAM: the cells to sample the mesh at, such as 64x48."""


@Parameter(name="*", group="Training")
@dataclass
class Training:
    model: str | None = None
    """auto (the default), hybrid, fno-s, litefno, fno-st, fno-st-full, spus-9m, spus-36m, spus-76m, or your own
    package.module:factory."""
    budget: str | None = None
    """How long to take, such as 90s or 10min."""
    steps: int | None = None
    """Or a number of optimiser steps. Such a run repeats exactly."""
    epochs: int | None = None
    """Or a number of passes over the data."""
    recipe: str | None = None
    """A paper's settings, such as litefno-gs or spus-finetune."""
    plan: str | None = None
    """An edited plan.toml."""
    base: Annotated[str | None, Parameter(name="--from")] = None
    """The folder of a model to fine-tune, or `pretrained` for the model that comes with litepde (2D data)."""
    history: int | None = None
    """How many recent frames the model reads."""
    trajectories: int | None = None
    """Train on only the first so many trajectories."""
    train_frames: int | None = None
    """Train on only the first so many frames of each."""
    resume: bool = False
    """Carry on with the interrupted run in --out."""
    overwrite: bool = False
    """Replace the model in --out."""
    seed: int | None = None
    """Default: 0."""
    device: str | None = None
    """Such as cpu or cuda:1. Default: the best present."""
    memory: str | None = None
    """Data up to this size is kept in memory, and larger data is streamed. Default: 1GB."""
    tensorboard: bool = False
    """Also write the training curves for TensorBoard, in --out."""
    quiet: bool = False
    """Print nothing but errors."""


@Parameter(name="*", group="Loading the model")
@dataclass
class Loading:
    model: str | None = None
    """package.module:factory, if the model was built on your own network."""
    dataset: str | None = None
    """For a model pretrained on several datasets, the one whose normalisation to use."""
    device: str | None = None
    """Such as cpu or cuda:1. Default: the best present."""

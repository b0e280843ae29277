"""A model's folder: safetensors and plain text, and all that prediction needs."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field
from safetensors import SafetensorError
from safetensors.torch import load, save

from litepde.data.schema import Record, labels
from litepde.data.statistics import Scale, Statistics
from litepde.errors import LitePDEError, ModelError, OutputError
from litepde.evaluation.bands import KINDS, LEVELS, Bands
from litepde.evaluation.scores import Scores
from litepde.files import atomic, to_json
from litepde.plan import Count, Plan
from litepde.stepping.blueprint import Blueprint
from litepde.stepping.building import Factory, rebuild, snapshot, weights_of
from litepde.stepping.stepper import Stepper
from litepde.training.state import CHECKPOINT, group, grouped

FORMAT = 1
BOARD = "tensorboard"
METADATA, WEIGHTS, PLAN, SPLIT, LOG, SCORES, BANDS, FINDINGS, PAGE = FILES = (
    "model.json",
    "weights.safetensors",
    "plan.toml",
    "split.json",
    "log.jsonl",
    "scores.json",
    "bands.safetensors",
    "report.json",
    "report.html",
)
LARGEST_TEXT, LARGEST_TENSORS, MOST_DATASETS = 2**29, 2**36, 4096
"""The bytes in each file of a folder, and the datasets of a pretrained model."""
_PACKED = Path(__file__).parents[1] / "pretrained"
SHIPPED = {
    "pretrained": _PACKED / "hybrid",
    "pretrained:hybrid": _PACKED / "hybrid",
    "pretrained:spus": _PACKED / "spus",
}
"""The names that always mean the models which come with litepde."""


@dataclass
class Member:
    """The network as fitted to one dataset. Only a pretrained model has several."""

    name: str
    stepper: Stepper
    statistics: Statistics
    horizon: int | None
    fingerprint: str
    marks: tuple[str, ...]
    """Hashes by which the training trajectories are recognised."""
    split: dict[str, Any] = field(default_factory=dict)
    scores: Scores | None = None
    bands: Bands | None = None
    findings: dict[str, Any] | None = None
    """What the report shows of the test data, as plain JSON."""


@dataclass
class Contents:
    members: list[Member]
    plan: Plan
    log: list[dict[str, Any]]
    options: dict[str, str]


class _SavedMember(Record):
    name: str
    blueprint: Blueprint
    statistics: dict[str, Scale]
    horizon: Count | None
    fingerprint: str
    marks: tuple[str, ...]


class _Metadata(Record):
    format: int
    weights_sha256: str
    plan: Plan
    """As it was run. plan.toml is the copy that users may edit."""
    options: dict[str, str]
    members: tuple[_SavedMember, ...] = Field(min_length=1, max_length=MOST_DATASETS)


def _check_entries(folder: Path, paths: Iterable[Path]) -> None:
    """A folder may come from anyone, so its files must be plain ones of a sane size, and lie inside it."""
    for path in paths:
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
            raise ModelError(
                f"{path} is a link that leads out of the model's folder. If you trust it, make a copy with the files "
                "themselves, as `cp -rL` does."
            )
        if path.exists() and not path.is_dir():
            limit = LARGEST_TENSORS if path.suffix == ".safetensors" else LARGEST_TEXT
            if not path.is_file() or (path.parent == folder and path.stat().st_size > limit):
                raise ModelError(f"{path} is no plain file of up to {limit:,} bytes, so it is no part of a model.")


def check_folder(path: str | os.PathLike[str], *, replace: bool) -> Path:
    """Return the path of a model folder about to be written, refusing to replace anything unasked."""
    folder = Path(path).expanduser()
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is a file, and a model is a folder. Choose another name.")
    _check_entries(folder, [*(folder / name for name in (*FILES, CHECKPOINT, BOARD)), *(folder / BOARD).glob("*")])
    names = {entry.name for entry in folder.glob("*") if not entry.name.startswith(".")}
    if names - {*FILES, BOARD} and not names & {WEIGHTS, CHECKPOINT}:
        raise OutputError(f"{folder} exists already, with files that are no model's. Choose another name.")
    if names and not replace:
        carry_on = "--resume to carry on with its unfinished run, or " if CHECKPOINT in names else ""
        raise OutputError(f"{folder} exists already. Choose another name, or pass {carry_on}--overwrite to replace it.")
    return folder


def _write(folder: Path, contents: dict[str, bytes]) -> None:
    """Write all files before renaming any, the first one last, so that a full disk changes nothing."""
    with ExitStack() as stack:
        for name, content in contents.items():
            stack.enter_context(atomic(folder / name)).write_bytes(content)


def _log(log: Sequence[dict[str, Any]]) -> bytes:
    return "".join(f"{to_json(entry)}\n" for entry in log).encode()


def _per_member(values: Sequence[Any]) -> bytes:
    return to_json(values[0] if len(values) == 1 else values).encode()


def _bands(members: Sequence[Member]) -> bytes:
    tensors = {}
    for number, bands in enumerate(member.bands for member in members):
        if bands is not None:
            values = {name: getattr(bands, name) for name in ("grid", "given", "counts", "table", "held_out")}
            values |= {"kind": KINDS.index(bands.kind), "levels": LEVELS}
            tensors |= {f"{number}.{name}": torch.tensor(value) for name, value in values.items()}
    return save(tensors)


def _read_bands(tensors: dict[str, torch.Tensor], number: int, fields: list[str]) -> Bands | None:
    saved = {key.partition(".")[2]: value.numpy() for key, value in tensors.items() if key.startswith(f"{number}.")}
    if not saved:
        return None
    shape = (len(LEVELS), len(saved["counts"]), len(fields))
    if not np.array_equal(saved["levels"], LEVELS) or (saved["table"].shape, saved["held_out"].shape) != (
        shape,
        shape[1:],
    ):
        raise ValueError(f"{BANDS} does not belong with {METADATA}")
    kind, grid = KINDS[int(saved["kind"])], tuple(saved["grid"].tolist())
    return Bands(tuple(fields), grid, kind, int(saved["given"]), saved["counts"], saved["table"], saved["held_out"])


def _measurements(members: Sequence[Member]) -> dict[str, bytes]:
    """Return the files that hold what was found on the test data."""
    return {
        SPLIT: _per_member([member.split for member in members]),
        SCORES: _per_member([member.scores and member.scores.to_dict() for member in members]),
        BANDS: _bands(members),
        FINDINGS: _per_member([member.findings for member in members]),
    }


def write_log(folder: Path, log: Sequence[dict[str, Any]]) -> None:
    _write(folder, {LOG: _log(log)})


def write_scores(folder: Path, members: Sequence[Member]) -> None:
    """Write the scores, the bands and the report's findings."""
    _write(folder, _measurements(members))


def write_folder(folder: Path, contents: Contents, *, half: bool = False) -> None:
    """With `half`, the weights are rounded to float16, and the baselines' maps to float32."""
    members = contents.members
    maps = {
        f"{number}.{name}": torch.tensor(values)
        for number, member in enumerate(members)
        for name in ("mean", "seasons", "holes")
        if (values := getattr(member.statistics, name)) is not None
    }
    learned = snapshot(weights_of([member.stepper for member in members]))
    if half:
        learned = {name: values.half() for name, values in learned.items()}
        maps = {name: values.float() if values.is_floating_point() else values for name, values in maps.items()}
    weights = save(grouped(weights=learned, maps=snapshot(maps)))
    saved = [
        _SavedMember(
            name=member.name,
            blueprint=member.stepper.blueprint,
            statistics=member.statistics.scales,
            horizon=member.horizon,
            fingerprint=member.fingerprint,
            marks=member.marks,
        )
        for member in members
    ]
    digest = hashlib.sha256(weights).hexdigest()
    metadata = _Metadata(
        format=FORMAT, weights_sha256=digest, plan=contents.plan, options=contents.options, members=tuple(saved)
    )
    _write(
        folder,
        {
            METADATA: metadata.model_dump_json(indent=1).encode(),
            WEIGHTS: weights,
            PLAN: contents.plan.to_toml().encode(),
            LOG: _log(contents.log),
            **_measurements(members),
        },
    )
    (folder / PAGE).unlink(missing_ok=True)  # An older model's page must not outlive it.


def _read_metadata(folder: Path) -> _Metadata:
    if not (folder / METADATA).is_file():
        if (folder / CHECKPOINT).is_file():
            raise ModelError(f"{folder} holds an unfinished run. Finish it: the same `fit`, with --resume.")
        found = f"it has no {METADATA}" if folder.is_dir() else "there is no such folder"
        raise ModelError(f"{folder} is not a model: {found}. Give the folder that `litepde fit --out` wrote.")
    values = json.loads((folder / METADATA).read_bytes())
    if values["format"] > FORMAT:
        raise ModelError(f"{folder} has format {values['format']}, from a newer litepde. Upgrade litepde.")
    return _Metadata.model_validate(values)


def _records(path: Path, count: int) -> list[Any]:
    """Read a file with an entry for each member. Prediction can do without it."""
    if not path.is_file():
        return [None] * count
    values = json.loads(path.read_bytes())
    return [values] if count == 1 else values


def _read(folder: Path, factory: Factory | None) -> Contents:
    if folder not in SHIPPED.values():  # An installer may link to a package's files.
        _check_entries(folder, [folder / name for name in FILES if name not in (PLAN, PAGE)])
    metadata = _read_metadata(folder)
    content = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(content).hexdigest() != metadata.weights_sha256:
        raise ValueError(f"{WEIGHTS} is not the file that was saved with {METADATA}")
    tensors, count = load(content), len(metadata.members)
    maps = {name: values.numpy() for name, values in group(tensors, "maps").items()}
    blueprints = [saved.blueprint for saved in metadata.members]
    if any(maps[f"{i}.mean"].shape[1:] != blueprint.data.grid for i, blueprint in enumerate(blueprints)):
        raise ValueError(f"the grid in {METADATA} is not that in {WEIGHTS}")
    steppers = rebuild(blueprints, group(tensors, "weights"), factory)
    splits, scores, findings = (_records(folder / name, count) for name in (SPLIT, SCORES, FINDINGS))
    widths = load((folder / BANDS).read_bytes()) if (folder / BANDS).is_file() else {}
    members = []
    for i, saved in enumerate(metadata.members):
        statistics = Statistics(saved.statistics, maps[f"{i}.mean"], maps.get(f"{i}.seasons"), maps.get(f"{i}.holes"))
        facts = (saved.horizon, saved.fingerprint, saved.marks, splits[i] or {})
        steppers[i].fix_mask(statistics.holes)
        bands = _read_bands(widths, i, labels(saved.blueprint.data.fields))
        measured = (scores[i] and Scores.from_dict(scores[i]), bands, findings[i])
        members.append(Member(saved.name, steppers[i], statistics, *facts, *measured))
    log = (folder / LOG).read_bytes().splitlines() if (folder / LOG).is_file() else []
    return Contents(members, metadata.plan, [json.loads(line) for line in log], metadata.options)


def model_folder(path: str | os.PathLike[str]) -> Path:
    return SHIPPED[path] if isinstance(path, str) and path in SHIPPED else Path(path).expanduser()


def read_folder(path: str | os.PathLike[str], factory: Factory | None) -> Contents:
    folder = model_folder(path)
    try:
        return _read(folder, factory)
    except LitePDEError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise ModelError(f"The model in {folder} is damaged ({cause}). Copy it again, or fit anew.") from error

"""The commands, each a thin wrapper over a Python call."""

import sys
from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

import litepde
from litepde import display
from litepde.cli.options import Loading, Reading, Training, assignments, keywords
from litepde.errors import OptionError
from litepde.files import to_json

Paths = Annotated[list[str], Parameter(name="DATA", required=True)]


def _one_or_several(paths: list[str] | None) -> str | list[str] | None:
    return paths[0] if paths and len(paths) == 1 else paths


def demo(*, out: str = "litepde-demo", budget: str = "90s", overwrite: bool = False) -> None:
    """Simulate Gray-Scott, fit it, print the scores and draw the result: about two minutes.

    Args:
        out: The folder for the data, the model and the picture.
        budget: How long to train.
        overwrite: Replace an earlier demo in that folder.
    """
    from litepde.demo import run_demo

    run_demo(out, budget=budget, overwrite=overwrite)


def inspect(data: Paths, /, *, json: bool = False, reading: Reading | None = None) -> None:
    """Show how data is read, and what is wrong with it.

    Args:
        data: One or more files, which form one dataset.
        json: Print JSON.
    """
    from litepde.data.describing import describe, examine, summary

    dataset = examine(litepde.open_dataset(_one_or_several(data), **keywords(reading)))
    display.show(to_json(summary(dataset), indent=1) if json else describe(dataset))


def fit(
    data: Paths,
    /,
    *,
    out: str,
    valid: list[str] | None = None,
    test: list[str] | None = None,
    training: Training | None = None,
    reading: Reading | None = None,
) -> None:
    """Fit a surrogate, and score it on held-out data.

    Args:
        data: One or more files, which form one dataset.
        out: The folder to save the model in.
        valid: The data that chooses the checkpoint. Default: part of DATA.
        test: The data for the scores. Default: part of DATA.
    """
    held_out: dict[str, Any] = {"valid": _one_or_several(valid), "test": _one_or_several(test)}
    if litepde.fit(_one_or_several(data), out=out, **keywords(training, reading) | held_out).interrupted:
        sys.exit(130)


def pretrain(data: Paths, /, *, out: str, training: Training | None = None, reading: Reading | None = None) -> None:
    """Train one network on several datasets, for `fit --from`.

    Args:
        data: The datasets, one path each.
        out: The folder to save the model in.
    """
    if litepde.pretrain(data, out=out, **keywords(training, reading)).interrupted:
        sys.exit(130)


def evaluate(
    folder: Annotated[str, Parameter(name="MODEL")],
    data: Paths,
    /,
    *,
    json: bool = False,
    compare: list[str] | None = None,
    protocol: str = "standard",
    horizon: int | None = None,
    given: int | None = None,
    time_factor: int = 1,
    rename: str | None = None,
    date: str | None = None,
    quiet: bool = False,
    loading: Loading | None = None,
    reading: Reading | None = None,
) -> None:
    """Score a model's rollouts against true data, beside the baselines.

    Args:
        folder: The model's folder.
        data: One or more files, which form one dataset.
        json: Print JSON, with the error of every rollout, step and field.
        compare: Another model's folder, to score in the same table. May be repeated.
        protocol: standard, or a benchmark's own rules: well or spus.
        horizon: Score this many steps from each of many starts.
        given: True frames at the start of each rollout.
        time_factor: The frames are this many times closer than the model's (space-time networks only).
        rename: NAME_IN_FILE=NAME, for variables that the model knows by another name.
        date: That of the first frame, for undated data and a model that is told the time of year or of day.
        quiet: Print no notes.
    """
    if compare:
        score = partial(litepde.compare, [folder, *compare], **keywords(loading))
    else:
        score = litepde.load(folder, **keywords(loading)).evaluate
    scores = score(
        _one_or_several(data),
        protocol=protocol,
        horizon=horizon,
        given=given,
        time_factor=time_factor,
        rename=rename,
        date=date,
        quiet=quiet,
        **keywords(reading),
    )
    display.show(to_json(scores.to_dict()) if json else scores)


def predict(
    folder: Annotated[str, Parameter(name="MODEL")],
    data: Paths,
    /,
    *,
    out: str,
    steps: int | None = None,
    start: int | None = None,
    set: list[str] | None = None,
    coverage: float | None = None,
    time_factor: int = 1,
    rename: str | None = None,
    date: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    loading: Loading | None = None,
    reading: Reading | None = None,
) -> None:
    """Roll a model forward from the data's last frame, or solve a steady problem.

    Args:
        folder: The model's folder.
        data: The starting frames, or a steady problem's inputs.
        out: The file to write: .nc, .h5, .npy, .npz, .mat or .pt, or .gif for an animation.
        steps: How many frames to predict. Default: 1.
        start: The frame to start from, counted from 0. Default: the last.
        set: NAME=VALUE: a parameter's value, in place of the data's. May be repeated.
        coverage: Also write NAME_lower and NAME_upper: error bands that hold this share of cells, such as 0.9.
        time_factor: Take and write frames this many times closer in time (space-time networks only).
        rename: NAME_IN_FILE=NAME, for variables that the model knows by another name.
        date: That of the first frame, for undated data and a model that is told the time of year or of day.
        overwrite: Replace --out if it exists.
        quiet: Print nothing but errors and warnings.
    """
    litepde.load(folder, **keywords(loading)).predict(
        _one_or_several(data),
        steps,
        start=start,
        out=out,
        overwrite=overwrite,
        set=assignments(set),
        coverage=coverage,
        time_factor=time_factor,
        quiet=quiet,
        rename=rename,
        date=date,
        **keywords(reading),
    )
    display.say(f"Wrote {out}.", quiet=quiet)


def calibrate(
    folder: Annotated[str, Parameter(name="MODEL")],
    data: Paths,
    /,
    *,
    out: str,
    horizon: int | None = None,
    given: int | None = None,
    rename: str | None = None,
    date: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    loading: Loading | None = None,
    reading: Reading | None = None,
) -> None:
    """Measure a model's error bands anew, on data that it has not seen.

    Args:
        folder: The model's folder.
        data: One or more files, which form one dataset.
        out: The folder to save the calibrated model in. With --overwrite it may be MODEL, whose plan stays.
        horizon: Cut the trajectories into separate stretches of this many steps.
        given: True frames at the start of each rollout.
        rename: NAME_IN_FILE=NAME, for variables that the model knows by another name.
        date: That of the first frame, for undated data and a model that is told the time of year or of day.
        overwrite: Replace the model in --out.
        quiet: Print nothing but errors.
    """
    from litepde.surrogate.folder import check_folder, model_folder, write_scores
    from litepde.surrogate.reporting import write_page

    target = check_folder(out, replace=overwrite)
    in_place = target.resolve() == model_folder(folder).resolve()
    if loading and loading.dataset and in_place:
        raise OptionError("With --dataset only that part of the model is saved. Give another folder in --out.")
    model = litepde.load(folder, **keywords(loading))
    options = {"horizon": horizon, "given": given, "rename": rename, "date": date, "quiet": quiet}
    bands = model.calibrate(_one_or_several(data), **options, **keywords(reading))
    if in_place:
        write_scores(target, model.members)
        write_page(target, model)
    else:
        model.save(target, overwrite=overwrite)
    if not quiet:
        display.show(bands)
    display.say(f"Saved the model in {out}.", quiet=quiet)

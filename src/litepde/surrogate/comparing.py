"""Scoring several models on the same rollouts."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from litepde.errors import DataError
from litepde.evaluation.comparison import Comparison
from litepde.evaluation.scores import Scores
from litepde.stepping.building import Factory
from litepde.surrogate.surrogate import Location, Surrogate, load

Model = Surrogate | Location
Models = Model | Sequence[Model] | Mapping[str, Model]


def _named(models: Models, first: int = 1) -> list[tuple[str, Model]]:
    if isinstance(models, Mapping):
        return [(str(name), model) for name, model in models.items()]
    listed = [models] if isinstance(models, Surrogate | str | os.PathLike) else models
    return [(f"model {i}" if isinstance(m, Surrogate) else os.fspath(m), m) for i, m in enumerate(listed, first)]


def _distinct(named: Sequence[tuple[str, Model]]) -> dict[str, Model]:
    names = [name for name, _ in named]
    return {name if names.count(name) == 1 else f"{name} ({i})": model for i, (name, model) in enumerate(named, 1)}


def compare(
    models: Models,
    data: Any,
    *,
    model: str | Factory | None = None,
    dataset: str | None = None,
    device: str | None = None,
    **options: Any,
) -> Comparison:
    """Score several models on the same rollouts of the same data, for one table.

    Args:
        models: Models or their folders, as a list, or as a mapping from the names to show.
        data: Anything that `open_dataset` reads.
        model: As for `load`, for the folders that need it.
        dataset: As for `load`, for the models that were pretrained on several.
        device: As for `load`.
        **options: As for `Surrogate.evaluate`.
    """

    def opened(one: Model) -> Surrogate:
        if isinstance(one, Surrogate):
            return one
        whole = load(one, model=model, device=device)
        return load(one, model=model, dataset=dataset, device=device) if dataset and len(whole.members) > 1 else whole

    def scored(name: str, **changes: Any) -> Scores:
        try:
            return surrogates[name].evaluate(data, **options | changes)
        except DataError as error:
            raise DataError(f"{name}: {error}") from error

    surrogates = {name: opened(one) for name, one in _distinct(_named(models)).items()}
    scores = {name: scored(name) for name in surrogates}
    if len({(one.given, *one.errors.shape[:2]) for one in scores.values()}) > 1:
        # Models fitted to long series bring horizons and histories of their own, and all must take the same.
        horizon = options.get("horizon") or min(one.errors.shape[1] for one in scores.values())
        given = max(one.given for one in scores.values())
        scores = {name: scored(name, horizon=horizon, given=given, quiet=True) for name in surrogates}
    return Comparison(scores)


def beside(first: Surrogate, others: Models, data: Any, **options: Any) -> Comparison:
    """Do `first.evaluate(data, compare=others)`."""
    return compare(_distinct([("this model", first), *_named(others, 2)]), data, **options)

"""Rolling a model out against true frames."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from litepde.data.dataset import Dataset
from litepde.data.schema import Schema, labels
from litepde.data.statistics import Scale, scales_of
from litepde.data.windows import stacked
from litepde.errors import DataError, OptionError
from litepde.evaluation.baselines import Baselines, Reference
from litepde.evaluation.metrics import VARIANCE_FLOOR, Errors, Truth
from litepde.evaluation.protocols import (
    PROTOCOLS,
    Protocol,
    from_first_frame,
    from_many_frames,
    protocol_named,
)
from litepde.evaluation.scores import Scores, leading
from litepde.stepping.rollout import Chunk, Start, Steps, stream
from litepde.stepping.team import ALONE, Team


def check_counts(**options: object) -> None:
    """Refuse any of these options that is given and is not a whole number above zero."""
    for name, value in options.items():
        if value is not None and (not isinstance(value, Integral) or int(value) < 1):
            raise OptionError(f"--{name.replace('_', '-')} must be a whole number, 1 or more, not {value!r}.")


def scored_fields(schema: Schema, scales: dict[str, Scale]) -> list[int]:
    scored = [i for i, scale in enumerate(scales_of(scales, schema.fields)) if not scale.constant]
    if not scored:
        raise DataError(
            f"No field ever changes ({', '.join(labels(schema.fields))}), so there is nothing to learn or score. "
            "Check with `litepde inspect` that the right axis is taken for time."
        )
    return scored


def _collect(
    stepper: Steps,
    schema: Schema,
    starts: Sequence[Start],
    scales: dict[str, Scale],
    protocol: Protocol,
    team: Team,
    measure: Callable[[Truth, Tensor, Chunk], Mapping[str, Errors]],
) -> dict[str, np.ndarray]:
    """Return each of `measure`'s results as (start, step, scored field), NaN past a rollout's end."""
    weights = torch.from_numpy(schema.weights() if protocol.weighted else np.ones(schema.grid))
    variances = [scale.spread**2 for scale in scales_of(scales, schema.fields)]
    floor = VARIANCE_FLOOR * torch.tensor(variances, dtype=torch.float64)
    scored = scored_fields(schema, scales)
    own = starts[team.portion(len(starts))]
    shape = (len(own), max(start.steps for start in starts), len(scored))
    results = defaultdict[str, np.ndarray](lambda: np.full(shape, np.nan))
    for chunk in stream(stepper, schema, own):
        count, first = chunk.frames.shape[1], chunk.starts[0].given + chunk.done
        truth = Truth(stacked([s.trajectory.frames(first, first + count) for s in chunk.starts]), weights, floor)
        where = np.s_[chunk.first : chunk.first + len(chunk.starts), chunk.done : chunk.done + count]
        for name, values in measure(truth, chunk.frames.cpu(), chunk).items():
            results[name][where] = values[..., scored].numpy()
    shares = [share for share in team.gather(dict(results)) if share]
    return {name: np.concatenate([share[name] for share in shares]) for name in shares[0]}


def errors_of(
    stepper: Steps,
    schema: Schema,
    starts: Sequence[Start],
    scales: dict[str, Scale],
    protocol: Protocol = PROTOCOLS["standard"],
    team: Team = ALONE,
) -> np.ndarray:
    """Return the headline metric alone, as (start, step, scored field)."""

    def measure(truth: Truth, frames: Tensor, chunk: Chunk) -> dict[str, Errors]:
        return {protocol.metric: protocol.headline(truth, frames)}

    return _collect(stepper, schema, starts, scales, protocol, team, measure)[protocol.metric]


def starts_of(
    data: Dataset, history: int, *, protocol: str = "standard", horizon: int | None = None, given: int | None = None
) -> list[Start]:
    """Return the rollouts that `score` makes for a model that reads `history` frames, in the order of its errors."""
    rules = protocol_named(protocol)
    if horizon and protocol == "standard" and not data.schema.steady:
        return from_many_frames(data, horizon, given=given, history=history)
    return from_first_frame(data, given=given or rules.given, steps=horizon or rules.steps)


def score(
    stepper: Steps,
    data: Dataset,
    reference: Reference,
    *,
    protocol: str = "standard",
    horizon: int | None = None,
    given: int | None = None,
    rivals: Mapping[str, Steps] | None = None,
    covered: Callable[[Truth, Tensor, Chunk], Errors] | None = None,
    team: Team = ALONE,
) -> Scores:
    """Score rollouts over the data by every metric of the protocol, beside the baselines and any `rivals`.

    `covered` gives the share of cells inside the error bands, and NaN for steps that have none.
    """
    check_counts(horizon=horizon, given=given)
    rules, schema, scales = protocol_named(protocol), data.schema, reference.statistics.scales
    starts = starts_of(data, stepper.reads, protocol=protocol, horizon=horizon, given=given)
    given, baselines = starts[0].given, Baselines(reference, schema)

    def measure(truth: Truth, frames: Tensor, chunk: Chunk) -> dict[str, Errors]:
        forecasts = {f"/{name}": rules.headline(truth, values) for name, values in baselines(chunk).items()}
        inside = {"covered": covered(truth, frames, chunk)} if covered else {}
        return rules.metrics(truth, frames) | forecasts | inside | {"floored": truth.variance < truth.floor}

    results = _collect(stepper, schema, starts, scales, rules, team, measure)
    results |= {f"/{name}": errors_of(r, schema, starts, scales, rules) for name, r in (rivals or {}).items()}
    floored, errors = results.pop("floored"), results[rules.metric]
    inside = results.pop("covered", errors[:, :0])
    banded = leading((~np.isnan(inside[..., 0])).sum(0) > 0)
    windows = {}
    if rules.one_step and given:
        every = from_many_frames(data, 1, given=given, most=None)
        windows["one_step"] = float(errors_of(stepper, schema, every, scales, rules).mean())
    for name, steps in rules.windows.items():
        # A window is scored on the rollouts that reach its end, so that its name stays true.
        if steps.stop <= errors.shape[1]:
            windows[name] = float(errors[~np.isnan(errors[:, steps.stop - 1, 0]), steps].mean())
    means = {name: np.nanmean(values, 0) for name, values in results.items()}
    return Scores(
        protocol=protocol,
        metric=rules.metric,
        fields=tuple(schema.fields[i].label for i in scored_fields(schema, scales)),
        errors=errors,
        metrics={name: values for name, values in means.items() if name[0] != "/"},
        baselines={name[1:]: values for name, values in means.items() if name[0] == "/"},
        windows=windows,
        given=given,
        floored_frames=int(np.nansum(floored)) if protocol == "standard" else 0,
        coverage=np.nanmean(inside[:, :banded], 0) if banded else None,
    )

"""Protocols: which rollouts are made, and by which metrics they are scored."""

from collections.abc import Callable
from dataclasses import dataclass, field

from litepde.data.blocks import spread_over
from litepde.data.dataset import Dataset
from litepde.errors import DataError, OptionError, choices
from litepde.evaluation.metrics import Errors, Frames, Truth
from litepde.stepping.rollout import Start

MOST_STARTS = 64
"""How many starts a horizon adds, over all trajectories."""


@dataclass(frozen=True)
class Protocol:
    metric: str
    headline: Callable[[Truth, Frames], Errors]
    metrics: Callable[[Truth, Frames], dict[str, Errors]]
    weighted: bool = False
    """Weight cells by their size. The benchmarks do not."""
    given: int = 1
    steps: int | None = None
    one_step: bool = False
    """Also score a single step from every window of true frames."""
    windows: dict[str, slice] = field(default_factory=dict)


PROTOCOLS = {
    "standard": Protocol("vrmse", Truth.vrmse, Truth.standard_metrics, weighted=True),
    "well": Protocol(
        "vrmse",
        Truth.well_vrmse,
        Truth.well_metrics,
        given=4,
        steps=30,
        one_step=True,
        windows={"6:12": slice(5, 12), "13:30": slice(12, 30)},
    ),
    "spus": Protocol("mse", Truth.mse, Truth.standard_metrics),
}


def protocol_named(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise OptionError(f"There is no protocol {name!r}. {choices(name, PROTOCOLS)}")
    return PROTOCOLS[name]


def _long_enough(data: Dataset, given: int) -> None:
    if short := [trajectory for trajectory in data if len(trajectory) <= given]:
        raise DataError(
            f"{short[0]} has {len(short[0])} frame(s), and {given} are given to the model, which leaves none to "
            "score. Give longer trajectories, or use `litepde predict` if there is no truth to compare with."
        )


def from_first_frame(data: Dataset, *, given: int = 1, steps: int | None = None) -> list[Start]:
    """Return one rollout per trajectory, to its end or for `steps` at most."""
    if data.schema.steady:
        return [Start(trajectory, 0, 1) for trajectory in data]
    _long_enough(data, given)
    return [Start(t, given, min(len(t) - given, steps or len(t))) for t in data]


def from_many_frames(
    data: Dataset, horizon: int, *, given: int | None = None, history: int = 1, most: int | None = MOST_STARTS
) -> list[Start]:
    """Return rollouts of `horizon` steps from evenly spaced starts. By default each is given a whole `history`."""
    given = given or max(1, min(history, min(data.lengths) - 1))
    _long_enough(data, given)
    starts = []
    for trajectory in data:
        steps = min(horizon, len(trajectory) - given)
        count = len(trajectory) - given - steps + 1
        for offset in range(count) if most is None else spread_over(count, most // len(data)):
            starts.append(Start(trajectory.cut(slice(offset, None)), given, steps))
    return starts

"""A model's error bands: which data may calibrate them, and which predictions they apply to."""

from collections import Counter
from dataclasses import replace

from litepde.data.dataset import Dataset
from litepde.data.splits import VALID_MARKS, possible_marks
from litepde.errors import DataError, OptionError
from litepde.evaluation.bands import RECALIBRATE, Bands, calibrate
from litepde.evaluation.scores import ByStep
from litepde.evaluation.scoring import scored_fields
from litepde.stepping.team import ALONE, Team
from litepde.surrogate.folder import Member

SEEN = "test_seen"
"""In the record of the split: how many test trajectories were recognised from training or validation."""
UNCALIBRATED = f"This model has no error bands. Calibrate them on data that it has not seen {RECALIBRATE}."


def unseen(member: Member, data: Dataset) -> Dataset:
    """Leave out the trajectories that are recognised from training, or from choosing the checkpoint."""
    parts = [Counter(member.marks), Counter(member.split.get(VALID_MARKS, ()))]
    # A beginning that several training trajectories share, such as rest, tells none of them apart.
    used = {known for part in parts for known in part if parts[0][known] < 2}
    return data.holding(trajectory for trajectory in data if used.isdisjoint(possible_marks(trajectory)))


def knows_all_seen(member: Member) -> bool:
    """Of large data, only a sample of the trajectories is remembered."""
    remembered = {"train": member.marks, "valid": member.split.get(VALID_MARKS, ())}
    return all(len(known) >= len(member.split.get(part, ())) for part, known in remembered.items())


def calibrate_member(
    member: Member, data: Dataset, horizon: int | None, given: int | None = None, team: Team = ALONE
) -> Bands:
    return calibrate(member.stepper.at(data.schema.axes), data, horizon=horizon, given=given, team=team)


def calibrate_on_test(member: Member, test: Dataset, team: Team) -> None:
    """Give a newly fitted and scored member its bands, and its scores their cross-validated coverage."""
    data = unseen(member, test)
    member.split[SEEN] = len(test) - len(data)
    if not data or (member.split[SEEN] and not knows_all_seen(member)):
        return
    bands = member.bands = calibrate_member(member, data, member.horizon, team=team)
    if member.scores and bands.reach():
        scored = scored_fields(data.schema, member.statistics.scales)
        member.scores = replace(member.scores, coverage=bands.held_out[: bands.reach(), scored])


def bands_for(member: Member, grid: tuple[int, ...], given: int, time_factor: int = 1) -> Bands | None:
    """Return the member's bands, if there is a 90% one for such predictions."""
    bands = member.bands
    return (
        bands if bands and bands.grid == grid and given >= bands.given and time_factor == 1 and bands.reach() else None
    )


def widths_for(
    member: Member, grid: tuple[int, ...], given: int, time_factor: int, coverage: float, steps: int
) -> ByStep:
    """Return the half-widths to put round a prediction, or say why there are none."""
    if (bands := member.bands) is None:
        raise DataError(UNCALIBRATED)
    if time_factor != 1:
        raise OptionError("The bands were calibrated at the model's own time step, so they exclude --time-factor.")
    if bands.grid != grid:
        ours, theirs = ("×".join(map(str, sizes)) for sizes in (bands.grid, grid))
        raise DataError(
            f"The bands were calibrated on a grid of {ours}, and errors differ on one of {theirs}. Predict on that "
            f"grid, or calibrate on this one {RECALIBRATE}."
        )
    if given < bands.given:
        raise DataError(
            f"The bands were calibrated from {bands.given} given frames, and errors are larger from {given}. Give "
            f"{bands.given}, or calibrate with --given {given} {RECALIBRATE}."
        )
    return bands.widths(coverage, steps)

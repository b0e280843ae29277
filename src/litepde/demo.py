"""`litepde demo`: the whole job on data that it simulates itself."""

from pathlib import Path

from litepde import display
from litepde.data.blocks import spread_over
from litepde.data.opening import open_dataset
from litepde.files import check_output
from litepde.fitting import fit
from litepde.plan import seconds
from litepde.problems.simulation import simulate
from litepde.report.pictures import draw_comparison
from litepde.surrogate.folder import PAGE, check_folder

SPIN_UP = 15


def run_demo(out: str, *, budget: str, overwrite: bool) -> None:
    folder = Path(out).expanduser()
    picture = check_output(folder / "comparison.png", overwrite=overwrite)
    check_folder(folder / "model", replace=overwrite)
    duration = seconds(budget)

    file = folder / "gray-scott.h5"
    simulate(
        "gray-scott", out=file, trajectories=48, frames=36, time_step=20, set={"regime": "maze"}, overwrite=overwrite
    )
    # In the first frames the random bumps collapse, and the least error changes which of them survive.
    display.say(f"Leaving out the first {SPIN_UP} frames, before the pattern starts to grow.")
    data = open_dataset(file, frames=f"{SPIN_UP}:")
    model = fit(data, out=folder / "model", budget=duration, overwrite=overwrite)
    if model.interrupted:
        raise KeyboardInterrupt

    truth = data[model.members[0].split["test"][0]["trajectory"]].to_numpy()
    predicted = model.rollout(truth[:, :1], steps=truth.shape[1] - 1)
    shown = spread_over(predicted.shape[1], 5)
    draw_comparison(
        picture,
        truth[0, 1:, -1][shown],
        predicted[0, :, -1][shown],
        columns=[f"step {step + 1}" for step in shown],
        field=data.schema.fields[-1].name,
        title="Gray-Scott: a held-out run, rolled out from one frame",
    )
    display.show(f"\nThe simulation beside the surrogate: {picture}")
    display.show(f"How far it can be trusted: {folder / 'model' / PAGE}")
    display.show(f"Next, try: litepde predict {folder / 'model'} {file} --steps 20 --out {folder / 'future.nc'}")

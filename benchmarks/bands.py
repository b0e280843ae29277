"""What the 90% bands hold on new trajectories, how often those give a range warning, and what watching costs.

    python benchmarks/bands.py [--trajectories 400] [--steps 300] [--model auto]

Each problem is simulated with three seeds. One set is fitted with the default split, so a tenth of it calibrates.
Another is rolled out from its first frames, and its cells inside the band are counted here. They are counted
again after the model is calibrated on the whole of the third.
"""

import argparse
import warnings

import torch
from timing import race

import litepde
from litepde.data.windows import read_conditions
from litepde.evaluation.ranges import Watch

PROBLEMS = {
    "burgers": {"dimensions": 1, "grid": 64, "parameters": {"viscosity": (0.01, 0.04)}},
    "kuramoto-sivashinsky": {"dimensions": 1, "grid": 64},
    "gray-scott": {"dimensions": 1, "grid": 64},
}
FRAMES = 11


def held(model, data):
    """Return the share of cells inside the band, and its least and most over fields and steps."""
    _, lower, upper = model.predict(data, FRAMES - 1, start=0, coverage=0.9)
    truth = data.to_numpy()[:, 1:]
    shares = ((lower <= truth) & (truth <= upper)).mean((0, *range(3, truth.ndim)))
    return f"{shares.mean():.1%} ({shares.min():.1%} to {shares.max():.1%})"


def warns(model, trajectory):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", litepde.RangeWarning)
        model.predict(trajectory, FRAMES - 1, start=0)
    return bool(caught)


def watching_share(model, data):
    """Return the time that the range checks take, over that of a whole rollout of one trajectory."""
    u, conditions = torch.from_numpy(data[0].to_numpy()), read_conditions(data.trajectories[:1], 0, 1)
    parameters = dict(zip((v.name for v in model.schema.parameters), conditions.parameters.T, strict=True))

    def watch():
        watcher = Watch(model.stepper, len(data))
        watcher.start(u[:, :1], conditions)
        watcher.prediction(u[:, 1:])

    times = race({"watch": watch, "all": lambda: model.rollout(u[:, :1], FRAMES - 1, parameters=parameters)}, seconds=0)
    return times["watch"] / times["all"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trajectories", type=int, default=400)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--model", default="auto")
    options = parser.parse_args()
    print("| Problem | Held, as fitted | Held, after `calibrate` | Rollouts that warn | Time in range checks |")
    print("|---|---|---|---|---|")
    for name, settings in PROBLEMS.items():
        old, new, more = (
            litepde.simulate(name, trajectories=options.trajectories, frames=FRAMES, seed=seed, quiet=True, **settings)
            for seed in range(3)
        )
        model = litepde.fit(old, model=options.model, steps=options.steps, quiet=True)
        as_fitted, warned = held(model, new), sum(warns(model, new[i]) for i in range(len(new)))
        model.calibrate(more)
        cost = watching_share(model, new)
        print(f"| {name} | {as_fitted} | {held(model, new)} | {warned} of {len(new)} | {cost:.1%} |")


if __name__ == "__main__":
    main()

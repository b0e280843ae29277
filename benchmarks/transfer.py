"""What the shipped weights gain on unseen physics, against training from scratch for the same time.

    python benchmarks/transfer.py FOLDER [--models hybrid spus] [--rivals scratch auto] [--problems NAME ...]

FOLDER keeps the data and every finished run, so the command resumes. Each model takes about an hour on one core.
Three problems need other people's solvers: pip install '.[solver-peers]'.
"""

import argparse
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean

import torch
import unseen
from keeping import kept, table
from timing import hardware
from tuning import at_rate, plan_of, tune

COUNTS = (8, 32)
STEP = 3
"""The factor between the learning rates that are tried."""


def at_best_rate(run, plan, first):
    """Walk from this power of STEP times the plan's rate, until the rates on both sides are worse."""

    @cache
    def mse(power):
        return run(f"rate{power:+}", plan=at_rate(plan, STEP**power))["mse"]

    best = first
    while (better := min((best, best - 1, best + 1), key=mse)) != best:
        best = better
    return mse(best)


def against_auto(run, model):
    """The two commands between which a user chooses."""
    return run(model, "default", base=f"pretrained:{model}")["mse"], run("auto", "default")["mse"]


def against_scratch(run, model):
    """One plan, with the shipped weights and with random ones, each at its best rate."""
    tuned = partial(run, model, base=f"pretrained:{model}")
    plan = plan_of(tuned("default"))
    return at_best_rate(tuned, plan, 0), at_best_rate(partial(run, f"{model}-scratch"), plan, 1)


RIVALS = {"scratch": against_scratch, "auto": against_auto}


def runner(name, count, options):
    train, valid, test = unseen.load(name, options.folder)

    def run(kind, label, **settings):
        path = options.folder / "transfer" / f"{name}-{count}-{kind}-{label}-{options.seconds:g}s.json"
        return kept(path, partial(tune, (train[:count], valid, test), options.seconds, **settings))

    return run


def report(model, rival, options):
    pairs = {name: [RIVALS[rival](runner(name, n, options), model) for n in COUNTS] for name in options.problems}
    rows = [
        [name, *(cell for ours, theirs in each for cell in (f"{ours:.2g}", f"{theirs:.2g}", f"{theirs / ours:.2f}×"))]
        for name, each in pairs.items()
    ]
    means = [geometric_mean(theirs / ours for ours, theirs in column) for column in zip(*pairs.values(), strict=True)]
    rows += [[f"All: {geometric_mean(means):.2f}×", *(cell for mean in means for cell in ("", "", f"{mean:.2f}×"))]]
    table(["Problem", *(cell for n in COUNTS for cell in (f"{n}: pretrained {model}", rival, "Gain"))], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=["hybrid", "spus"], default=["hybrid", "spus"])
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--problems", nargs="+", choices=unseen.PROBLEMS, default=list(unseen.PROBLEMS))
    parser.add_argument("--seconds", type=float, default=30, help="for each fit")
    options = parser.parse_args()
    print(hardware(), f"{torch.get_num_threads()} thread(s)", flush=True)
    for model in options.models:
        for rival in options.rivals:
            report(model, rival, options)


if __name__ == "__main__":
    main()

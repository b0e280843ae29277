"""What the shipped weights gain on unseen physics, against training from scratch for the same time.

    python benchmarks/transfer.py FOLDER [--models hybrid spus] [--problems NAME ...] [--seconds 30]

FOLDER keeps the data and every finished run, so the command resumes. Each model takes about an hour. Three problems
need other people's solvers: pip install '.[solver-peers]'.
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


def compare(model, name, count, options):
    """Return the errors when fine-tuned and from scratch at their best rates, then those of the two plain commands."""
    train, valid, test = unseen.load(name, options.folder)

    def run(kind, label, **settings):
        path = options.folder / "transfer" / f"{name}-{count}-{kind}-{label}-{options.seconds:g}s.json"
        return kept(path, partial(tune, (train[:count], valid, test), options.seconds, **settings))

    tuned = partial(run, model, base=f"pretrained:{model}")
    default = tuned("default")
    return (
        at_best_rate(tuned, plan_of(default), 0),
        at_best_rate(partial(run, f"{model}-scratch"), plan_of(default), 1),
        default["mse"],
        run("auto", "default")["mse"],
    )


def report(model, options):
    rows, gains = [], {count: [] for count in COUNTS}
    for name in options.problems:
        for count in COUNTS:
            tuned, scratch, default, auto = compare(model, name, count, options)
            gains[count].append((scratch / tuned, auto / default))
            same, plain = (f"{gain:.2f}×" for gain in gains[count][-1])
            rows.append([name, count, f"{tuned:.2g}", f"{scratch:.2g}", same, f"{default:.2g}", f"{auto:.2g}", plain])
    for label, pairs in (*gains.items(), ("all", [pair for each in gains.values() for pair in each])):
        same, plain = (f"{geometric_mean(column):.2f}×" for column in zip(*pairs, strict=True))
        rows.append(["Geometric mean", label, "", "", same, "", "", plain])
    header = ["Fine-tuned", "From scratch", "Gain", f"`--from pretrained:{model}`", "`auto`", "Gain"]
    table(["Problem", "Trajectories", *header], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=["hybrid", "spus"], default=["hybrid", "spus"])
    parser.add_argument("--problems", nargs="+", choices=unseen.PROBLEMS, default=list(unseen.PROBLEMS))
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    print(hardware(), f"{torch.get_num_threads()} thread(s)", flush=True)
    for model in options.models:
        report(model, options)


if __name__ == "__main__":
    main()

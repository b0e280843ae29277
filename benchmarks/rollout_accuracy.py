"""Rollout error for the same training time: `litepde.fit` with no options beside neuraloperator and a U-Net.

    python benchmarks/rollout_accuracy.py FOLDER [--parts PART ...] [--problems NAME ...] [--seeds 3]

FOLDER keeps the data, the models and every finished run, so the command resumes. All of it takes about two and a
half hours, with nothing else running. Two problems need exponax: pip install '.[peers,solver-peers]'.
"""

import argparse
from functools import partial
from statistics import fmean, geometric_mean

import suite
import torch
from ablation import VARIANTS, ablate
from contest import SECONDS, Contest, conditions_of
from keeping import table
from opponents import Opponent
from timing import hardware, keep_freed_memory, race

import litepde

SHORT = (1, 2, 5, 10, 20)
"""The budgets, in seconds, among which the first to match an opponent is sought."""
LONG = 600


def accuracy(contest, options):
    seeds, rows, ratios = range(options.seeds), [], {}
    # Ours run first, since the opponents change how this process allocates memory.
    ours = {name: [contest.ours(name, seed)["vrmse"] for seed in seeds] for name in options.problems}
    for name, errors in ours.items():
        fno = fmean(contest.opponent("fno", name, seed)["vrmse"] for seed in seeds)
        unet = fmean(contest.opponent("unet", name, seed)["vrmse"] for seed in range(options.unet_seeds or len(seeds)))
        ratios[name] = fno / fmean(errors), unet / fmean(errors)
        spread = f"{fmean(errors):.2g} ({min(errors):.2g} to {max(errors):.2g})"
        label = f"{name}{' (set aside)' * suite.PROBLEMS[name].set_aside}"
        rows.append([label, spread, f"{fno:.2g}", f"{unet:.2g}", *(f"{ratio:.1f}×" for ratio in ratios[name])])
    for label, kinds in (("tuned on", {False}), ("set aside", {True}), ("all", {False, True})):
        if some := [pair for name, pair in ratios.items() if suite.PROBLEMS[name].set_aside in kinds]:
            means = (f"{geometric_mean(column):.1f}×" for column in zip(*some, strict=True))
            rows.append([f"Geometric mean, {label}", "", "", "", *means])
    table(["Problem", "litepde", "neuraloperator", "U-Net", "neuraloperator ÷ ours", "U-Net ÷ ours"], rows)


def stability(contest, options):
    rows = []
    for name in options.problems:
        runs = [contest.ours(name, seed) for seed in range(options.seeds)]
        spreads = " to ".join(f"{pick(run['spread'] for run in runs):.2f}" for pick in (min, max))
        rows.append([name, f"{max(run['peak'] for run in runs):.2f}", spreads * suite.PROBLEMS[name].sustained])
    table(["Problem", "Largest departure ÷ the solver's", "Late spread ÷ the solver's"], rows)


def budgets(contest, options):
    def time_to_match(kind, name):
        target = contest.opponent(kind, name, 0)["vrmse"]
        matching = (s for s in (*SHORT, SECONDS) if contest.ours(name, seconds=s)["vrmse"] <= target)
        return next((f"{seconds} s" for seconds in matching), "never")

    rows = []
    for name in options.problems:
        lengths = [10, SECONDS, *[LONG] * (name in options.long)]
        errors = [f"{contest.ours(name, seconds=seconds)['vrmse']:.2g}" for seconds in lengths]
        rows.append([name, *[*errors, ""][:3], time_to_match("fno", name), time_to_match("unet", name)])
    table(["Problem", "10 s", "60 s", "10 min", "Matches neuraloperator in", "Matches the U-Net in"], rows)


def speed(contest, options):
    keep_freed_memory()
    rows, steps, cores = [], 50, torch.get_num_threads()
    for name in options.problems:
        data, model = contest.data(name), litepde.load(contest.ours(name)["model"])
        settings, start = contest.settings("fno", name), data.test[:1]
        network = Opponent("fno", data.test, history=suite.PROBLEMS[name].history, **settings).network.eval()
        works = {
            "ours": partial(model.rollout, start.to_numpy()[:, :1], steps, **conditions_of(model, start)),
            "theirs": partial(network, torch.randn(1, network.in_channels, *data.train.schema.grid)),
        }
        races = []
        for threads in sorted({1, cores}):
            torch.set_num_threads(threads)
            with torch.inference_mode():
                races.append(race(works, seconds=1.5))
        ours, theirs = (1e3 * min(times[side] for times in races) for side in works)
        rows.append([name, f"{ours / steps:.2f}", f"{theirs:.2f}", f"{theirs * steps / ours:.1f}×"])
    table(["Problem", "litepde, ms", "neuraloperator, ms", "Speed-up"], rows)


def ablation(contest, options):
    names = options.problems
    results, rows = [ablate(contest, name) for name in names], []
    for label in VARIANTS:
        pairs = [(whole, variants.get(label)) for whole, variants in results]
        ratios = [variant and variant["vrmse"] / whole["vrmse"] for whole, variant in pairs]
        cells = [
            f"{ratio:.2g}×{'†' * (not run['peak'] <= 3)}" if run else ""
            for ratio, (_, run) in zip(ratios, pairs, strict=True)
        ]
        if any(ratios):
            rows.append([label, *cells, f"{geometric_mean(filter(None, ratios)):.2g}×"])
    table(["Without", *names, "Geometric mean"], rows)


PARTS = {part.__name__: part for part in (accuracy, stability, budgets, speed, ablation)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--problems", nargs="+", choices=suite.PROBLEMS, default=list(suite.PROBLEMS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--unet-seeds", type=int, help="default: as many as --seeds")
    parser.add_argument(
        "--long",
        nargs="*",
        default=list(suite.PROBLEMS),
        metavar="NAME",
        help="the problems fitted for 10 min; default: all",
    )
    options = parser.parse_args()
    print(hardware())
    contest = Contest(options.folder)
    for part in options.parts:
        PARTS[part](contest, options)


if __name__ == "__main__":
    main()

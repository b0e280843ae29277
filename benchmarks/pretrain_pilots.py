"""Short pretraining runs that differ in one choice each, judged by fine-tuning on families that they left out.

    python benchmarks/pretrain_pilots.py FOLDER [--pilots NAME ...]

FOLDER keeps the data and every finished run, so the command resumes. It takes about 20 minutes on one core.
"""

import argparse
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean

import mixture
from keeping import kept, table
from tuning import at_rate, plan_of, tune

import litepde
from litepde.planning.documents import read_plan

PRETRAINING, TUNING = 100, 12
"""Seconds."""
BROAD = mixture.PAPER | mixture.OTHER_STEPS | mixture.OTHER_PHYSICS
PILOTS = {
    "paper": {"names": mixture.PAPER},
    "time-steps": {"names": mixture.PAPER | mixture.OTHER_STEPS},
    "broad": {},
    "own-slots": {"slots": {}},
    "state": {"predict": "state"},
    "spus": {"backbone": "spus"},
}
TARGETS = {"euler-quadrants": {"grid": "64x48"}, "gray-scott": {"time_step": 10}, "fns-kf": {}}


@cache
def target(family, folder):
    if not (path := folder / "pilots" / f"{family}.h5").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        litepde.simulate(family, out=path, trajectories=18, frames=21, seed=7, quiet=True, **TARGETS[family])
    data = litepde.open_dataset(path)
    return data[10:], data[8:10], data[:8]


def pretrained(out, folder, names=BROAD, slots=mixture.SLOTS, predict="change", backbone="hybrid"):
    """The shipped plans, with a hybrid network and batches that suit so short a run."""
    plan = read_plan(Path(__file__).with_name(f"pretrain-{backbone}.toml")).model_dump()
    plan["model"]["predict"], plan["validation"] = predict, {"count": 1, "horizon": 5}
    plan["stages"] = [plan["stages"][0] | {"batch": 4, "learning_rate": 0.005, "warmup": 0.02}]
    if backbone == "hybrid":
        plan["model"]["network"] |= {"width": 64, "hidden": 48}
    datasets = {name: mixture.load(name, folder, slots)[:70] for name in names}
    litepde.pretrain(datasets, plan=litepde.Plan(**plan), budget=PRETRAINING, out=out, resume=True, quiet=True)
    return out


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pilots", nargs="+", choices=PILOTS, default=list(PILOTS))
    options = parser.parse_args()
    folder, rows = options.folder, []

    def run(name, family, **settings):
        path = folder / "pilots" / f"{name}-{family}.json"
        return kept(path, partial(tune, target(family, folder), TUNING, **settings))

    for name in options.pilots:
        base = folder / "pilots" / name
        if not (base / "scores.json").exists():
            pretrained(base, folder, **PILOTS[name])
        rows.append([name, *(run(name, family, base=base) for family in TARGETS)])
        if name in ("broad", "spus"):
            plans = (at_rate(plan_of(result), 3) for result in rows[-1][1:])
            scratch = [run(f"{name}-scratch", family, plan=plan) for family, plan in zip(TARGETS, plans, strict=True)]
            rows.append([f"{name}, from scratch", *scratch])
    errors = {name: [result["mse"] for result in results] for name, *results in rows}
    rows = [[name, *(f"{mse:.2g}" for mse in (*each, geometric_mean(each)))] for name, each in errors.items()]
    table(["Pilot", *TARGETS, "Geometric mean"], rows)


if __name__ == "__main__":
    main()

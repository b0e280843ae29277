"""Make the weights that litepde ships: simulate the mixture, pretrain by the committed plan, and pack the model.

    python benchmarks/pretrain.py FOLDER [--models hybrid spus] [--budget 15min]

FOLDER keeps the data (7 GB) and the checkpoints, so the command resumes. It needs 12 GB of memory.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import mixture

import litepde
from litepde.surrogate.folder import SHIPPED, Contents, write_folder


def pack(model, out):
    """Keep what fine-tuning needs, and the scores."""
    members = [replace(member, split={}, marks=(), bands=None, findings=None) for member in model.members]
    out.mkdir(parents=True, exist_ok=True)
    write_folder(out, Contents(members, model.plan, model.log, model.options), half=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=["hybrid", "spus"], default=["hybrid", "spus"])
    parser.add_argument("--budget", help="for each model, in place of the plan's number of steps")
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(mixture.simulated, folder=options.folder), mixture.MIXTURE))
    datasets = {name: mixture.load(name, options.folder) for name in mixture.MIXTURE}
    for name in options.models:
        plan = Path(__file__).with_name(f"pretrain-{name}.toml")
        out = options.folder / name
        model = litepde.pretrain(datasets, plan=plan, budget=options.budget, out=out, resume=True, memory="30GB")
        pack(model, SHIPPED[f"pretrained:{name}"])


if __name__ == "__main__":
    main()

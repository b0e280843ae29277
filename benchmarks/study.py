"""What the two papers' commands share: their options, their data, and fits that resume."""

import argparse
import sys
from pathlib import Path

from claims import CLOSE, Page, Trial
from timing import hardware

import litepde
from litepde.surrogate.folder import METADATA
from litepde.training.state import CHECKPOINT

PARTS = ("train", "valid", "test")


def read_options(description, scales, published):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="keeps the data, the models and every finished run")
    parser.add_argument("--data", type=Path, help=f"the folder with {published}'s datasets")
    parser.add_argument("--scale", choices=scales, help="default: paper with --data, and otherwise small")
    parser.add_argument("--seeds", type=int, default=3, help="for close comparisons")
    parser.add_argument("--out", type=Path, help="the folder for the page and its plots. Default: FOLDER")
    options = parser.parse_args()
    options.scale = options.scale or ("paper" if options.data else "small")
    if options.scale == "paper" and not options.data:
        parser.error("the paper's scale needs --data")
    return options


def seconds_of(model):
    return model.log[-1]["seconds"]


class Study:
    def __init__(self, name, options):
        self.name, self.options, self.trials = name, options, {}
        self.folder = options.folder / f"{name}-{options.scale}-{'published' if options.data else 'simulated'}"

    def published(self, name, **reading):
        """Open the file or folder of this name in --data."""
        for path in (self.options.data / name, self.options.data / f"{name}.nc"):
            if path.exists():
                return litepde.open_dataset(path, **reading)
        sys.exit(f"{self.options.data} has no folder {name}, and no file {name}.nc.")

    def simulated(self, name, family, **settings):
        if not (path := self.folder / "data" / f"{name}.h5").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            litepde.simulate(family, out=path, quiet=True, **settings)
        return litepde.open_dataset(path)

    def fit(self, name, data, call=litepde.fit, **options):
        """Return the model of this name, training it as far as it is unfinished."""
        out = self.folder / "models" / name
        if (out / METADATA).exists() and not (out / CHECKPOINT).exists():
            return litepde.load(out)  # To resume, all the data would be read and checked again.
        model = call(data, out=out, resume=True, quiet=True, memory="8GB", **options)
        if model.interrupted:
            raise KeyboardInterrupt
        return model

    def trial(self, name, run):
        return self.trials.setdefault(name, Trial(self.folder / "results" / name, run, self.options.seeds))

    def page(self, title):
        options = self.options
        data = "the published data" if options.data else "litepde's simulators' data"
        preface = (
            f"Written by `benchmarks/paper_{self.name}.py` at the {options.scale} scale, on {data} ({hardware()}). "
            "[The set-up, and what to make of it](README.md).\n\n"
            f"Evidence counts comparisons, and gives the geometric mean of their ratios: above 1 favours the claim. "
            f"Figures within {CLOSE}× of their rival's were run with {options.seeds} seeds; * marks such a median."
        )
        return Page((options.out or options.folder) / f"{self.name}.md", title, preface)


def divided(data, valid, test):
    """Return the training, validation and test data: the data's own parts, or so many from its end."""
    own = [data.holding(run for run in data if run.split == part) for part in PARTS]
    return own if all(own) else [data[: -valid - test], data[-valid - test : -test], data[-test:]]


def changed(plan, *, network, stage, **others):
    """Return a plan with other settings for its network and for all its stages."""
    values = plan.model_dump(exclude_unset=True) | others
    values["model"]["network"] |= network
    return litepde.Plan(**values | {"stages": [each | stage for each in values["stages"]]})

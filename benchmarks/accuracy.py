"""Held-out error for the same training time: `litepde.fit` beside neuraloperator's FNO.

    python benchmarks/accuracy.py FOLDER [--problems darcy burgers] [--seconds 60]

FOLDER holds neuraloperator's own sample files darcy_train_16.pt, darcy_test_16.pt and burgers_train_16.pt.
Both sides get the same training, validation and test data, and are scored by `litepde.evaluate`'s rules.
The peer has what a skilled user would add: normalisation, prediction of the change, the score as its loss,
warm-up and cosine decay, clipping, and its best checkpoint by validation, with that time not counted.
Its figure is the best of its settings, chosen on the test data.
"""

import argparse
import copy
import math
import time
from pathlib import Path

import torch
from neuralop.models import FNO

import litepde

SETTINGS = {
    "darcy": [
        {"width": 32, "modes": 12, "batch": 8, "rate": 5e-3, "decay": 0.01, "padding": 0.125},
        {"width": 32, "modes": 16, "batch": 16, "rate": 1e-2, "decay": 0.01},
    ],
    "burgers": [
        {"width": 32, "modes": 16, "batch": 64, "rate": 5e-3, "decay": 1e-4},
        {"width": 16, "modes": 16, "batch": 64, "rate": 1e-2, "decay": 1e-4},
    ],
}


def darcy(folder):
    known, test = (torch.load(folder / f"darcy_{part}_16.pt", weights_only=True) for part in ("train", "test"))
    train, valid = ({name: known[name][rows] for name in "xy"} for rows in (slice(900), slice(900, None)))
    return [litepde.open_dataset(part, inputs="x", targets="y") for part in (train, valid, test)]


def burgers(folder):
    data = litepde.open_dataset(folder / "burgers_train_16.pt")
    return data[:640], data[640:720], data[720:]


def train_peer(train, valid, seconds, *, width, modes, batch, rate, decay, padding=None):
    """Return the peer's step function and its number of optimiser steps."""
    torch.manual_seed(0)
    windows, steady = litepde.Windows(train), train.schema.steady
    items = next(iter(torch.utils.data.DataLoader(windows, len(windows))))
    given, target = (items["static"] if steady else items["frames"][:, 0]).float(), items["target"][:, 0].float()
    mean, spread, level = given.mean(), given.std(), target.mean()
    scale = target.std() if steady else (target - given).std()
    network = FNO((modes,) * len(train.schema.axes), 1, 1, width, domain_padding=padding)
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=decay)
    space = tuple(range(2, target.ndim))

    def step(values):
        values = torch.as_tensor(values).float()
        return (level if steady else values) + scale * network((values - mean) / spread)

    spent, steps, checks, best = 0.0, 0, 0, (math.inf, None)
    while checks < 16:
        started, done = time.perf_counter(), min(1, spent / seconds)
        optimiser.param_groups[0]["lr"] = rate * min(1, 0.02 + done / 0.04) * (1 + math.cos(math.pi * done)) / 2
        rows = torch.randint(len(given), (batch,))
        loss = ((step(given[rows]) - target[rows]).square().mean(space) / target[rows].var(space)).sqrt().mean()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        spent, steps = spent + time.perf_counter() - started, steps + 1
        if 16 * spent / seconds >= checks + 1:
            checks, error = checks + 1, litepde.evaluate(step, valid).vrmse
            if error < best[0]:
                best = error, copy.deepcopy(network.state_dict())
    network.load_state_dict(best[1])
    return step, steps


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--problems", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    for name in options.problems:
        train, valid, test = {"darcy": darcy, "burgers": burgers}[name](options.folder)
        peers = []
        for settings in SETTINGS[name]:
            step, steps = train_peer(train, valid, options.seconds, **settings)
            peers.append(litepde.evaluate(step, test, train=train).vrmse)
            print(f"{name}: neuraloperator {settings}: VRMSE {peers[-1]:.4g} after {steps} steps", flush=True)
        started = time.perf_counter()
        model = litepde.fit(train, valid=valid, test=test, budget=options.seconds, quiet=True)
        print(
            f"{name}: litepde: VRMSE {model.scores.vrmse:.4g} after {model.log[-1]['step']} steps, returning in "
            f"{time.perf_counter() - started:.1f} s; best peer / litepde = {min(peers) / model.scores.vrmse:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""Held-out error on neuraloperator's own sample data: `litepde.fit` beside neuraloperator's FNO.

    python benchmarks/accuracy.py FOLDER [--problems darcy burgers] [--seconds 60]

FOLDER holds darcy_train_16.pt, darcy_test_16.pt and burgers_train_16.pt.
Both sides get the same training, validation and test data, and are scored by `litepde.evaluate`'s rules.
The peer is trained as in opponents.py. Its figure is the best of its settings, chosen on the test data.
"""

import argparse
import time
from pathlib import Path

import torch
from opponents import train_opponent

import litepde

SETTINGS = {
    "darcy": [
        {"width": 32, "modes": 12, "batch": 8, "rate": 5e-3, "decay": 0.01},
        {"width": 32, "modes": 16, "batch": 16, "rate": 1e-2, "decay": 0.01, "padding": 0},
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
            peer, steps = train_opponent("fno", train, valid, settings, seconds=options.seconds)
            peers.append(peer.score(test))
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

"""LiteFNO's networks beside the same networks in neuraloperator: training, inference and peak memory.

    python benchmarks/fno_speed.py [CASE ...] [--untuned]

Each side first finds its fastest precision, micro-batch and implementation, and then the two take turns.
"""

import argparse
from dataclasses import dataclass
from typing import NamedTuple

import torch
from neuralop.models import FNO
from timing import fastest, hardware, keep_freed_memory, peak_memory, race

from litepde.models import LiteFNO, SpaceTimeFNO
from litepde.models.precision import has_fast_bf16

FIELDS = 2


@dataclass(frozen=True)
class Case:
    grid: tuple[int, ...] = (64, 64)
    modes: tuple[int, ...] = (32, 16)
    width: int = 64
    rank: int = 32
    layers: int = 8
    batch: int = 16
    window: int | None = None


CASES = {
    "spatial-64": Case(),
    "spatial-128": Case(width=128),
    "space-time-64": Case(window=3),
    "space-time-128": Case(width=128, window=3),
    "large-2d": Case(grid=(128, 128), batch=4),
    "long-1d": Case(grid=(1024,), modes=(64,)),
    "3d": Case(grid=(32, 32, 32), modes=(16, 16, 8), width=32, batch=4),
    "small-1d": Case(grid=(16,), modes=(8,), width=32, layers=4, batch=32),
    "small-2d": Case(grid=(16, 16), modes=(16, 8), width=32, layers=4, batch=32),
}


class Contender(NamedTuple):
    """A network, a batch in its layout, and the settings to run it with."""

    name: str
    network: torch.nn.Module
    batch: torch.Tensor
    bf16: bool = False
    micro_batch: int = 1

    def call(self, values):
        with torch.autocast(values.device.type, torch.bfloat16, enabled=self.bf16):
            return self.network(values)

    def infer(self):
        with torch.inference_mode():
            self.call(self.batch[:1])

    def accumulate(self, values):
        for piece in values.split(self.micro_batch):
            ((self.call(piece).float() - piece).square().sum() / values.numel()).backward()

    def training_step(self):
        optimizer = torch.optim.AdamW(self.network.parameters(), lr=1e-5)

        def step():
            optimizer.zero_grad()
            self.accumulate(self.batch)
            optimizer.step()

        return step

    def describe(self, *, training):
        micro_batch = f", micro-batch {self.micro_batch}" if training else ""
        return f"{self.name}, {'bf16' if self.bf16 else 'float32'}{micro_batch}"


def litepde_networks(case):
    settings = {"modes": case.modes, "width": case.width, "rank": case.rank, "layers": case.layers}
    if case.window is None:
        network, frames = LiteFNO(FIELDS, FIELDS, **settings), ()
    else:
        network, frames = SpaceTimeFNO(FIELDS, FIELDS, window=case.window, **settings), (case.window,)
    return [Contender("litepde", network, torch.randn(case.batch, *frames, FIELDS, *case.grid))]


def peer_networks(case):
    """Return both of neuraloperator's implementations, and with time both places for it. Defaults come first."""
    *others, last = case.modes
    layouts = {"": ((*others, 2 * last - 2), case.grid)}
    if case.window is not None:
        layouts = {
            ", time last": ((*others, 2 * last, case.window), (*case.grid, case.window)),
            ", time first": ((case.window, *others, 2 * last - 2), (case.window, *case.grid)),
        }
    settings = {"n_layers": case.layers, "factorization": "cp", "rank": case.rank}
    return [
        Contender(
            f"neuraloperator {implementation}{layout}",
            FNO(modes, FIELDS, FIELDS, case.width, implementation=implementation, **settings),
            torch.randn(case.batch, FIELDS, *grid),
        )
        for implementation in ("factorized", "reconstructed")
        for layout, (modes, grid) in layouts.items()
    ]


def in_each_precision(networks):
    precisions = (False, True) if has_fast_bf16(networks[0].batch.device) else (False,)
    return [network._replace(bf16=bf16) for network in networks for bf16 in precisions]


def tune(contenders, *, memory=None):
    """Return the fastest contender for inference, and the fastest for training within `memory` bytes."""
    times = race({index: contender.infer for index, contender in enumerate(contenders)}, seconds=0, rounds=1)
    # What is three times slower than the best at inference does not win at training.
    contenders = [contenders[index] for index in times if times[index] < 3 * min(times.values())]
    inference = fastest({index: contender.infer for index, contender in enumerate(contenders)}, rounds=3)

    trials = []
    for contender in contenders:
        best, size = float("inf"), 1
        while size <= len(contender.batch):
            trial = contender._replace(micro_batch=size)

            def work(trial=trial):
                trial.accumulate(trial.batch[: trial.micro_batch])

            seconds = race({size: work}, seconds=0, rounds=1)[size] / size
            if size > 1 and memory is not None and peak_memory(work) > memory:
                break
            trials.append((seconds, trial))
            if seconds > 1.1 * best:
                break
            best, size = min(best, seconds), 2 * size
    return contenders[inference], min(trials, key=lambda trial: trial[0])[1]


def training_memory(contender):
    return peak_memory(lambda: contender.accumulate(contender.batch[: contender.micro_batch]))


def compare(name, *, tuned, seconds):
    case = CASES[name]
    peers, networks = peer_networks(case), litepde_networks(case)
    if tuned:
        their_inference, their_training = tune(in_each_precision(peers))
        our_inference, our_training = tune(in_each_precision(networks), memory=training_memory(their_training))
    else:
        their_inference = their_training = peers[0]._replace(micro_batch=case.batch)
        our_inference = our_training = networks[0]._replace(micro_batch=case.batch)

    for training, sides in (
        (True, (their_training, our_training)),
        (False, (their_inference, our_inference)),
    ):
        works = {side.name: side.training_step() if training else side.infer for side in sides}
        theirs, ours = race(works, seconds=seconds).values()
        megabytes = [(training_memory(side) if training else peak_memory(side.infer)) / 1e6 for side in sides]
        print(
            f"| {name} | {f'training, batch {case.batch}' if training else 'inference'} "
            f"| {theirs * 1e3:,.1f} | {ours * 1e3:,.1f} | {theirs / ours:.2f} "
            f"| {megabytes[0]:.3g} | {megabytes[1]:.3g} "
            f"| {'; '.join(side.describe(training=training) for side in sides)} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--untuned", action="store_true", help="both as they come: float32, whole batches")
    parser.add_argument("--seconds", type=float, default=3.0, help="the least time for each race")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown cases {sorted(unknown)}; choose from {', '.join(CASES)}")
    if not options.untuned:
        keep_freed_memory()
    torch.manual_seed(0)
    print(f"{hardware()}\n")
    print("| Case | Task | Theirs, ms | Ours, ms | Ratio | Theirs, MB | Ours, MB | Settings |")
    print("|---|---|--:|--:|--:|--:|--:|---|")
    for name in options.cases or CASES:
        compare(name, tuned=not options.untuned, seconds=options.seconds)


if __name__ == "__main__":
    main()

"""Race SPUS against the same layers in plain float32 PyTorch."""

import argparse
import sys
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import torch
from timing import hardware, peak_memory, race

from litepde.models.precision import has_fast_bf16
from litepde.models.spus import SPUS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from plain_unet import plain_copy


class Case(NamedTuple):
    size: str
    grid: tuple[int, ...]
    training_batch: int = 10
    periodic: bool = False


CASES = {
    "paper": Case("36m", (128, 128)),
    "small": Case("9m", (64, 64)),
    "odd-periodic": Case("9m", (75, 50), periodic=True),
    "tiny": Case("9m", (16, 16)),
    "1d": Case("9m", (256,)),
    "3d": Case("9m", (32, 32, 32), training_batch=1),
}


def training(network, x, *, bf16=False, fused=False):
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-4, fused=fused)
    target = x.roll(1, -1)

    def step():
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            y = network(x)
        torch.nn.functional.mse_loss(y.float(), target).backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


def inference(network, x, *, bf16=False, fused=False):
    def step():
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            network(x)

    return step


def memory(work):
    """Return torch's peak plus NumPy's, in MB. SPUS draws on both, and this is at least their joint peak."""
    tracemalloc.start()
    work()
    outside_torch = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak_memory(work) + outside_torch) / 1e6


def compare(name, task, options):
    case = CASES[name]
    torch.manual_seed(0)
    network = SPUS(size=case.size, dimensions=len(case.grid), periodic=case.periodic)
    plain = plain_copy(network, size=case.size)
    x = torch.randn(case.training_batch if task is training else 1, 5, *case.grid)
    with torch.no_grad():
        torch.testing.assert_close(network(x[:1]), plain(x[:1]), atol=1e-4, rtol=0)

    contenders = {"plain": task(plain, x), "float32": task(network, x, fused=True)}
    if has_fast_bf16(x.device):
        contenders["bf16"] = task(network, x, fused=True, bf16=True)
    seconds = race(contenders, seconds=options.seconds, rounds=options.rounds)
    for label, work in contenders.items():
        speed = f"{seconds[label] * 1e3:9.1f} ms {seconds['plain'] / seconds[label]:6.2f}×"
        peak = "" if options.skip_memory else f"{memory(work):8.1f} MB"
        print(f"{name:13}{task.__name__:10}{label:8}{speed}{peak}", flush=True)


def main():
    tasks = {"training": training, "inference": inference}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--case", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--task", nargs="+", choices=tasks, default=list(tasks))
    parser.add_argument("--rounds", type=int, default=3, help="least turns for each contender")
    parser.add_argument("--seconds", type=float, default=5.0, help="least length of each race")
    parser.add_argument("--skip-memory", action="store_true")
    options = parser.parse_args()
    print(hardware())
    for name in options.case:
        for task in options.task:
            compare(name, tasks[task], options)


if __name__ == "__main__":
    main()

"""Check the networks and `fit` on a GPU, and time LiteFNO there beside neuraloperator.

    python benchmarks/device.py [--device cuda] [--small] [--parts agreement fit speed]

The exit status is 1 if the device disagrees with the CPU, if fitting does not learn, or if one of our networks fails
to run. Timings allow TF32, and bf16 where that is faster. The checks do not.
"""

import argparse
import copy
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from fno_speed import CASES, in_each_precision, litepde_networks, peer_networks, tune
from timing import hardware, race

import litepde
from litepde.models import SPUS, LiteFNO, SpaceTimeFNO
from litepde.stepping.devices import choose_device

TOLERANCE = 1e-4
COMPILE_MODES = {"eager": None, "compiled": "default", "compiled, CUDA graphs": "reduce-overhead"}


def allow_tf32(allowed):
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def outcome(network, values, *, gradients):
    """Return the output and, if asked, the gradients for the input and for all weights, in float64 on the CPU."""
    weight = next(network.parameters())
    values = values.to(weight, copy=True).requires_grad_(gradients)
    with torch.set_grad_enabled(gradients):
        found = [network(values)]
    if gradients:
        for_values, *for_weights = torch.autograd.grad(found[0].square().sum(), [values, *network.parameters()])
        found += [for_values, torch.cat([gradient.flatten() for gradient in for_weights])]
    return [tensor.detach().cpu().double() for tensor in found]


def agreement(device, *, small):
    """Compare float32 on the device with float64 on the CPU, relative to the largest value."""
    grids, batches = ((16, 32), (1, 3)) if small else ((64, 128, 256), (1, 3, 8))
    size = {"width": 16, "layers": 2} if small else {}
    networks = [
        (LiteFNO(2, 2, **size), (2,)),
        (SpaceTimeFNO(2, 2, window=3, **size), (3, 2)),
        (SPUS(5, size="9m" if small else "36m"), (5,)),
    ]
    print("| Network | Cells | Batch | Compared | Difference | |\n|---|--:|--:|---|--:|---|")
    passed = True
    for network, leading in networks:
        exact, placed = copy.deepcopy(network).double(), network.to(device)
        for cells in grids:
            for batch in batches:
                # On larger grids, the reference's gradients would take tens of gigabytes.
                gradients, values = cells == grids[0], torch.randn(batch, *leading, cells, cells)
                found, expected = (outcome(side, values, gradients=gradients) for side in (placed, exact))
                errors = [
                    (one - other).abs().max() / other.abs().max() for one, other in zip(found, expected, strict=True)
                ]
                error = torch.stack(errors).max().item()
                passed &= (agrees := error <= TOLERANCE)
                print(
                    f"| {type(network).__name__} | {cells}² | {batch} | output{', gradients' if gradients else ''} "
                    f"| {error:.1e} | {'agrees' if agrees else 'DISAGREES'} |",
                    flush=True,
                )
    return passed


def fit(device, *, small):
    """Fit on the device. The model must beat the baselines, and score alike once it is loaded on the CPU."""
    data = litepde.simulate("burgers", trajectories=32, grid=(64,) if small else (64, 64), frames=12, quiet=True)
    test = data[-4:]
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "model"
        model = litepde.fit(data[:-4], test=test, out=out, model="fno-s", steps=300, device=str(device), quiet=True)
        on_cpu = litepde.load(out, device="cpu").evaluate(test).vrmse
    scores = model.scores
    passed = scores.skill > 0 and abs(scores.vrmse - on_cpu) <= 0.01 * on_cpu
    print(f"Fit: VRMSE {scores.vrmse:.4g}, and {on_cpu:.4g} on the CPU. {scores.verdict}{'' if passed else ' FAILED'}")
    return passed


def runs(contender, work):
    """Return whether a setting works. Not all do: CUDA has no FFT in bf16, for one."""
    try:
        for _ in range(3):  # CUDA graphs are recorded only after a call that warms up.
            work()
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        print(f"{contender.describe(training=False)} does not run: {type(error).__name__}: {cause}", file=sys.stderr)
        return False
    return True


def timed_call(contender, mode, *, training):
    """Return a training step or a prediction for a copy of the contender, or None if that does not run."""
    network = copy.deepcopy(contender.network)
    if mode is not None:
        network = torch.compile(network, mode=mode, dynamic=False)
    # A CUDA graph overwrites its last gradients, so they cannot be summed over micro-batches.
    contender = contender._replace(network=network, micro_batch=len(contender.batch))
    step = contender.training_step() if training else contender.infer

    def work():
        torch.compiler.cudagraph_mark_step_begin()
        step()

    return work if runs(contender, work) else None


def fastest_settings(networks, device):
    placed = [side._replace(network=side.network.to(device), batch=side.batch.to(device)) for side in networks]
    return tune([side for side in in_each_precision(placed) if runs(side, side.infer)])


def speed(device, *, small, cases, seconds):
    """Race the two libraries in each mode, and then each one's best mode."""
    allow_tf32(True)
    modes = {name: mode for name, mode in COMPILE_MODES.items() if device.type == "cuda" or mode != "reduce-overhead"}
    print("| Case | Task | Mode | Theirs, ms | Ours, ms | Ratio | Settings |\n|---|---|---|--:|--:|--:|---|")
    passed = True
    for name in cases or (["small-1d"] if small else ["spatial-64", "spatial-128", "space-time-64"]):
        tuned = [fastest_settings(networks(CASES[name]), device) for networks in (peer_networks, litepde_networks)]
        for training in (True, False):
            torch.compiler.reset()  # Or earlier cases would use up the compiler's limit on variants of a function.
            sides = [for_training if training else for_inference for for_inference, for_training in tuned]
            works = {
                (label, index): work
                for label, mode in modes.items()
                for index, side in enumerate(sides)
                if (work := timed_call(side, mode, training=training))
            }
            passed &= all((label, 1) in works for label in modes)
            times = race(works, seconds=seconds)
            rows = {label: [times.get((label, index), torch.inf) for index in (0, 1)] for label in modes}
            rows["best of each"] = [min(column) for column in zip(*rows.values(), strict=True)]
            task = f"training, batch {CASES[name].batch}" if training else "inference"
            settings = "; ".join(side.describe(training=False) for side in sides)
            for label, pair in rows.items():
                figures = [f"{time * 1e3:,.2f}" if time < torch.inf else "fails" for time in pair]
                ratio = f"{pair[0] / pair[1]:.2f}" if max(pair) < torch.inf else ""
                print(f"| {name} | {task} | {label} | {' | '.join(figures)} | {ratio} | {settings} |", flush=True)
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="reduced sizes, which are the default on a CPU")
    parser.add_argument("--parts", nargs="+", choices=["agreement", "fit", "speed"], help="default: all")
    parser.add_argument("--cases", nargs="+", choices=CASES, help="what to time")
    parser.add_argument("--seconds", type=float, default=5.0, help="the least time for each race")
    options = parser.parse_args()
    try:
        device = choose_device(options.device)
    except litepde.LitePDEError as error:
        parser.error(str(error))
    if device.type not in ("cuda", "cpu"):
        parser.error("--device must be a CUDA device or cpu, whose work the timer knows how to wait for")
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        print(f"{torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda}")
    print(hardware())

    parts = {"agreement": agreement, "fit": fit, "speed": partial(speed, cases=options.cases, seconds=options.seconds)}
    failed = []
    for name in options.parts or parts:
        print()
        torch.manual_seed(0)
        allow_tf32(False)
        if not parts[name](device, small=options.small or device.type == "cpu"):
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()

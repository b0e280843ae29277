"""Sizing a network, a batch and a run from the data and the length.

Costs are counted. Only under a budget is the machine timed, so a length in steps always gives the same plan.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, prod, sqrt

from litepde.models.patches import halo, stencil
from litepde.models.spus import SIZES
from litepde.plan import Fourier, Hybrid, Length, Model, Stage, UNet, Validation

OPERATIONS_PER_SECOND = {"cpu": 5e10, "mps": 5e11, "cuda": 5e12}
"""What training roughly reaches on two cores, or on one accelerator."""
HYBRID_OPERATIONS_PER_SECOND = {"cpu": 2e11, "mps": 5e11, "cuda": 5e12}
STEP_OVERHEAD = 3e-3
"""Seconds that a step takes however small it is."""
USUAL_SECONDS, LONGEST_SECONDS = 120, 300
PASSES = 200
"""Over the data, when no length is given."""
LADDER = ((16, 3), (24, 3), (32, 3), (32, 4), (48, 4), (64, 4), (64, 6), (96, 6), (128, 6), (128, 8))
"""Widths and depths, from the cheapest."""
UNET_PRODUCTS = {"9m": 850, "36m": 850, "76m": 1850}
"""Multiply-adds per cell of a 2D grid, over the square of the first width."""
FEWEST_WEIGHTS = 20_000
VALIDATION_SHARE = 0.05


@dataclass(frozen=True)
class Workload:
    grid: tuple[int, ...]
    windows: int
    device: str
    processes: int
    inputs: int
    """Gridded channels that the network reads."""
    outputs: int
    measured: float | None = None
    """The hybrid network's operations per second on this machine."""

    @property
    def devices(self) -> int:
        """Processes on a CPU share its cores, so they count as one."""
        return 1 if self.device == "cpu" else self.processes

    @property
    def cells(self) -> int:
        return prod(self.grid)

    def patch_grid(self, patch: Sequence[int]) -> list[int]:
        return [-(-size // side) for size, side in zip(self.grid, patch, strict=False)]

    def patches(self, network: Hybrid) -> int:
        return prod(self.patch_grid(network.patch))

    def weights(self, network: Hybrid) -> int:
        """Each is also one multiply-add per patch."""
        patch, width, hidden, rank = network.patch, network.width, network.hidden, network.rank
        read = self.inputs * prod(side + 2 * extra for side, extra in zip(patch, halo(patch), strict=True))
        block = (prod(map(len, stencil(len(patch), 0))) * width + rank) * 2 * hidden + (rank + hidden) * width
        return read * width + network.depth * block + (2 * len(patch) + 1) * width * self.outputs * prod(patch)

    def step_seconds(self, model: Model, batch: int) -> float:
        match network := model.network:
            case Hybrid():
                # The optimiser's rotations cost about as much as five more patches for each channel.
                patches = self.patches(network) * batch / self.devices + 5 * network.width
                speed = self.measured or HYBRID_OPERATIONS_PER_SECOND[self.device]
                return 0.7 * STEP_OVERHEAD + 6 * self.weights(network) * patches / speed
            case Fourier():
                width, rank = network.width, network.width if network.dense else network.rank
                layer = 2 * width**2 + 2 * width * rank + 4 * rank * network.modes[-1] + 40 * width
                products = (network.layers * layer + 4 * width**2) * (model.history if network.space_time else 1)
            case UNet():
                width = network.width or SIZES[network.size][0][0]
                products = UNET_PRODUCTS[network.size] * width**2 * (4, 1, 0.8)[len(self.grid) - 1] / 2
            case _:
                products = 3e4
        return STEP_OVERHEAD + 6 * products * self.cells * batch / OPERATIONS_PER_SECOND[self.device] / self.devices

    def steps(self, length: Length, model: Model, batch: int) -> int:
        """Return about how many steps a run of this length takes."""
        if length.budget:
            return max(1, round(length.budget / self.step_seconds(model, batch)))
        return length.steps or (length.epochs or 1) * -(-self.windows // batch)


def choose_batch(work: Workload) -> int:
    """Small batches give more steps for the same arithmetic, until a step's overhead dominates."""
    cells = 2**11 if work.device == "cpu" else 2**17
    each = max(2, min(64, round(cells / work.cells)))
    return min(max(each * work.devices, work.processes), work.windows)


def choose_fourier(work: Workload, length: Length) -> Fourier:
    """Return the largest network whose step is short enough, with about no more weights than there is data.

    A longer run is spent half on more steps and half on larger ones: 15 ms each for a minute's run.
    """
    seconds = length.budget or max(USUAL_SECONDS, 0.02 * (length.steps or 0))
    allowed, batch = 0.015 * sqrt(seconds / 60), choose_batch(work)
    most = (64, 16, 8)[len(work.grid) - 1]
    halves = [min(size // 2 + 1, most) for size in work.grid]
    modes = (*(min(2 * half, size) for half, size in zip(halves[:-1], work.grid, strict=False)), halves[-1])
    networks = [Fourier(width=width, rank=min(width, 64), layers=layers, modes=modes) for width, layers in LADDER]
    affordable = [
        network
        for network in networks
        if work.step_seconds(Model(network=network), batch) <= allowed
        and 6 * network.layers * network.width**2 <= max(FEWEST_WEIGHTS, work.windows * work.cells)
    ]
    return affordable[-1] if affordable else networks[0]


def choose_length(work: Workload, model: Model, batch: int, most_steps: int | None = None) -> Length:
    """Return some passes over the data, kept between some seconds' and some minutes' worth of steps."""
    seconds = work.step_seconds(model, batch)
    steps = min(max(PASSES * work.windows / batch, 15 / seconds), LONGEST_SECONDS / seconds, most_steps or inf)
    return Length(steps=max(300, int(float(f"{steps:.2g}"))))


def choose_validation(steps: int, stage: Stage, lengths: Sequence[int]) -> Validation:
    """Validate often enough to catch overfitting, on as many rollouts as a small share of the time buys."""
    count = min(16, max(1, steps // 50))
    frames = 3 * VALIDATION_SHARE * steps * stage.batch / count  # A forward pass is a third of a training one.
    longest = max(1, max(lengths) - 1)
    horizon = min(longest, max(32, round(frames / 4)))
    rollouts = max(4 if longest > 1 else 32, round(frames / horizon))
    return Validation(count=count, rollouts=rollouts, horizon=horizon)

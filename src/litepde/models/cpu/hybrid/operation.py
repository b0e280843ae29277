"""The hybrid network's loops as an operation on tensors."""

from collections.abc import Mapping
from math import prod
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn.functional import pad

from litepde.models import cpu
from litepde.models.cpu.hybrid import passes
from litepde.models.cpu.hybrid.call import CALL, SPARE, TABLES, TILE, WEIGHTS
from litepde.models.cpu.lanes import LANES
from litepde.models.cpu.threads import run

if TYPE_CHECKING:
    from litepde.models.hybrid import Hybrid, Weights

PRODUCTS_PER_THREAD = 2**21
"""Less work than this does not repay the waiting for another thread."""


def _whole(count: int) -> int:
    return -(-count // LANES) * LANES


class _Sizes:
    """The arguments that are the same in every call of one network."""

    def __init__(self, network: "Hybrid") -> None:
        patches, (depth, hidden, width), rank = network.patches, network.shrink.shape, network.down.shape[2]
        lines = [(size, 2 * modes) for size, modes in zip(patches.grid, patches.modes, strict=True)]
        self.shapes = torch.tensor(
            [
                (size, prod(patches.grid[i + 1 :]), rows, sum(map(prod, lines[:i])))
                for i, (size, rows) in enumerate(lines)
            ]
        )
        self.weights = [getattr(network, name).shape for name in WEIGHTS]
        self.count = sum(map(prod, self.weights))
        count, reads = patches.sources.shape
        longest = max(network.stem.shape[0], network.expand.shape[1], network.head.shape[0], 2 * hidden)
        self.coefficients = max(count // size * rows * rank for size, rows in lines)
        self.call = dict.fromkeys(CALL.names or (), 0) | {
            "patches": count,
            "given": prod(network.given),
            "wanted": prod(network.wanted),
            "reads": reads,
            "marked": patches.marks.shape[1],
            "writes": patches.writes,
            "taps": patches.neighbours.shape[2],
            "crossed": patches.cross.shape[1],
            "width": width,
            "hidden": hidden,
            "rank": rank,
            "depth": depth,
            "axes": len(lines),
            "modes": network.factors.shape[2],
            "shapes": self.shapes.data_ptr(),
            "room": 2 * max(TILE * _whole(longest + SPARE), *(rows * rank for _, rows in lines)),
        }

    def threads(self, batch: int) -> int:
        patches = batch * self.call["patches"]
        return max(1, min(torch.get_num_threads(), patches // 32, patches * self.count // PRODUCTS_PER_THREAD))


_known: "WeakKeyDictionary[Hybrid, _Sizes]" = WeakKeyDictionary()


def _carve(call: dict[str, int], counts: Mapping[str, int], memory: Tensor | None = None) -> Tensor:
    """Give the call a part of one block of floats for each name, and return the block."""
    memory = torch.empty(sum(counts.values()) + LANES * len(counts), dtype=torch.float32) if memory is None else memory
    address = memory.data_ptr()
    for name, count in counts.items():
        call[name], address = address, address + 4 * _whole(count)
    return memory


def _call(
    network: "Hybrid", x: Tensor, weights: tuple[Tensor, ...], keep: bool
) -> tuple[dict[str, int], dict[str, int]]:
    """Return the arguments that both passes share, and the floats that the first hands to the second."""
    sizes, tables = _known[network], network.patches._buffers
    call = sizes.call | {name: tensor.data_ptr() for name, tensor in zip(WEIGHTS, weights, strict=True)}
    call |= {name: tables[name].data_ptr() for name in TABLES}  # pyright: ignore[reportOptionalMemberAccess]
    batch, slots = x.shape[0], call["depth"] if keep else 2
    call |= {"batch": batch, "x": x.data_ptr(), "slots": slots, "per_axis": batch * sizes.coefficients}
    patches = batch * call["patches"]
    counts = {
        "state": patches * call["width"],
        "values": patches * call["writes"],
        "bounded": slots * patches * call["width"],
        "scales": slots * patches,
        "mixed": slots * patches * call["rank"],
        "coefficients": slots * call["axes"] * call["per_axis"],
    }
    return call, counts | ({"totals": slots * patches * 2 * call["hidden"]} if keep else {})


def _forward(network: "Hybrid", x: Tensor, weights: tuple[Tensor, ...], *, keep: bool) -> tuple[Tensor, Tensor]:
    call, counts = _call(network, x, weights, keep)
    threads, y = _known[network].threads(x.shape[0]), x.new_empty(x.shape[0], *network.wanted)
    kept, scratch = _carve(call, counts), x.new_empty(threads * call["room"])
    call["y"], call["scratch"] = y.data_ptr(), scratch.data_ptr()
    run(passes.forward, threads, list(call.values()))
    return y, kept


def _backward(
    network: "Hybrid", x: Tensor, weights: "Weights", kept: Tensor, for_y: Tensor, *, needs_x: bool
) -> list[Tensor | None]:
    sizes, (call, counts) = _known[network], _call(network, x, weights, True)
    _carve(call, counts, kept)
    threads, patches, reads = sizes.threads(x.shape[0]), x.shape[0] * call["patches"], call["reads"]
    matrices = {
        "down": weights.down,
        "expand": weights.expand[:, :-1],
        "shrink": weights.shrink,
        "head": weights.head[:-1],
    }
    if needs_x:
        matrices["stem"] = pad(weights.stem[:reads], (0, 0, 0, _whole(reads) - reads))
    tensors = {f"{name}_transposed": matrix.mT.contiguous() for name, matrix in matrices.items()}
    sums = x.new_empty(threads, sizes.count)[0].split([weight.numel() for weight in weights])
    tensors |= {f"for_{name}": part for name, part in zip(WEIGHTS, sums, strict=True)}
    tensors |= {"y": for_y.contiguous()} | ({"for_x": torch.zeros_like(x)} if needs_x else {})
    call |= {name: tensor.data_ptr() for name, tensor in tensors.items()} | {
        "weights": sizes.count,
        "last": call["state"],
    }
    work = {
        "state": patches * call["width"],
        "values": patches * call["writes"],
        "for_rows": patches * max(max(call["taps"], call["crossed"]) * call["width"], _whole(reads)),
        "for_mixed": patches * call["rank"],
        "for_bounded": patches * call["width"],
        "scratch": threads * call["room"],
    }
    _memory = _carve(call, work)
    run(passes.backward, threads, list(call.values()))
    return [tensors.get("for_x"), *(part.view_as(weight) for part, weight in zip(sums, weights, strict=True))]


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, network: "Hybrid", kind: type, x: Tensor, *weights: Tensor) -> Tensor:
        y, kept = _forward(network, x, weights, keep=True)
        ctx.network, ctx.kind = network, kind
        ctx.save_for_backward(kept, x, *weights)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (kept, x, *weights), network, needed = ctx.saved_tensors, ctx.network, ctx.needs_input_grad[2:]
        if not torch.is_grad_enabled() and cpu.suits(gradients[0]):
            return None, None, *_backward(network, x, ctx.kind(*weights), kept, gradients[0], needs_x=needed[0])

        def plain(x: Tensor, *weights: Tensor) -> tuple[Tensor]:
            return (network.plain(x, ctx.kind(*weights)),)

        return None, None, *cpu.plain_gradients(plain, [x, *weights], needed, gradients)


def apply(network: "Hybrid", x: Tensor, weights: "Weights") -> Tensor:
    if (sizes := _known.get(network)) is None:
        sizes = _known[network] = _Sizes(network)
    # The loops check no bounds, so weights that someone has swapped for ill-fitting ones are left to torch.
    if not all(
        weight.shape == shape and weight.is_contiguous() for weight, shape in zip(weights, sizes.weights, strict=True)
    ):
        return network.plain(x, weights)
    if torch.is_grad_enabled():
        return _Fused.apply(network, type(weights), x.contiguous(), *weights)
    return _forward(network, x.contiguous(), weights, keep=False)[0]

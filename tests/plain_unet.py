"""SPUS's layers in stock PyTorch modules: what the tests and the speed benchmark compare with."""

import torch
from torch import nn
from torch.nn.functional import gelu, pad

LAYOUTS = {"9m": (16, 2), "36m": (32, 2), "76m": (32, 5)}


def wrapped(x, periodic):
    if not any(periodic):
        return x
    return pad(x, [int(wraps) for wraps in reversed(periodic) for _ in range(2)], mode="circular")


class Padded(nn.Module):
    def __init__(self, a, b, periodic, stride=1, bias=True):
        super().__init__()
        self.periodic = periodic
        padding = [int(not wraps) for wraps in periodic]
        self.layer = getattr(nn, f"Conv{len(periodic)}d")(a, b, 3, stride, padding, bias=bias)

    def forward(self, x):
        return self.layer(wrapped(x, self.periodic))


class Doubling(nn.Module):
    def __init__(self, width, periodic):
        super().__init__()
        self.periodic = periodic
        self.layer = getattr(nn, f"ConvTranspose{len(periodic)}d")(width, width, 4, 2, 1)

    def forward(self, x, grid):
        x = self.layer(wrapped(x, self.periodic))
        for axis, (wraps, length) in enumerate(zip(self.periodic, grid, strict=True)):
            if x.shape[axis + 2] != length:
                x = x.narrow(axis + 2, 2 * wraps, length)
        return x


class Residual(nn.Module):
    def __init__(self, a, b, periodic, batch_norm):
        super().__init__()
        norm = getattr(nn, f"BatchNorm{len(periodic)}d") if batch_norm else nn.Identity
        self.norm1, self.conv1 = norm(a), Padded(a, b, periodic, bias=not batch_norm)
        self.norm2, self.conv2 = norm(b), Padded(b, b, periodic)
        self.shortcut = nn.Identity() if a == b else getattr(nn, f"Conv{len(periodic)}d")(a, b, 1)

    def forward(self, x):
        h = self.conv1(gelu(self.norm1(x)))
        return self.conv2(gelu(self.norm2(h))) + self.shortcut(x)


class PlainUNet(nn.Module):
    def __init__(self, fields=5, *, size="36m", out_fields=None, periodic=(False, False), batch_norm=False):
        super().__init__()
        w, n = LAYOUTS[size]

        def blocks(*pairs):
            return [Residual(a * w, b * w, periodic, batch_norm) for a, b in pairs]

        def halving(a):
            return Padded(a * w, a * w, periodic, stride=2)

        self.stem = Padded(fields, w, periodic)
        self.down = nn.ModuleList(
            [
                *[*blocks(*[(1, 1)] * n), halving(1)],
                *[*blocks((1, 2), *[(2, 2)] * (n - 1)), halving(2)],
                *[*blocks((2, 4), *[(4, 4)] * (n - 1)), halving(4)],
                *blocks((4, 16), *[(16, 16)] * (n - 1)),
            ]
        )
        self.middle = nn.Sequential(*blocks((16, 16), (16, 16)))
        self.up = nn.ModuleList(
            [
                *[*blocks(*[(16 + 16, 16)] * n, (16 + 4, 4)), Doubling(4 * w, periodic)],
                *[*blocks(*[(4 + 4, 4)] * n, (4 + 2, 2)), Doubling(2 * w, periodic)],
                *[*blocks(*[(2 + 2, 2)] * n, (2 + 1, 1)), Doubling(w, periodic)],
                *blocks(*[(1 + 1, 1)] * (n + 1)),
            ]
        )
        self.head = Padded(w, out_fields or fields, periodic)

    def forward(self, x):
        skips = [self.stem(x)]
        for layer in self.down:
            skips.append(layer(skips[-1]))
        x = self.middle(skips[-1])
        for layer in self.up:
            doubles = isinstance(layer, Doubling)
            x = layer(x, skips[-1].shape[2:]) if doubles else layer(torch.cat([x, skips.pop()], 1))
        return self.head(gelu(x))


def plain_copy(network, **options):
    """Return the plain network with copies of `network`'s weights, matched by their order."""
    with torch.device("meta"):
        plain = PlainUNet(network.fields, out_fields=network.out_fields, periodic=network.periodic, **options)
    weights = [value.clone(memory_format=torch.contiguous_format) for value in network.state_dict().values()]
    plain.load_state_dict(dict(zip(plain.state_dict(), weights, strict=True)), assign=True)
    return plain

"""The Fourier networks written plainly: float64, FFTs, explicit zero padding and dense complex weights."""

import copy

import torch
from torch.nn.functional import gelu, linear


def dense_weights(weights, layer):
    """Return one layer's spectral weights from a network's named tensors, as complex (*modes, in, out)."""
    if f"spectral.layers.{layer}" in weights:
        return torch.complex(*weights[f"spectral.layers.{layer}"].unbind(-2))

    def factor(name):
        return torch.complex(*weights[f"spectral.{name}"][layer].unbind(-2))

    terms = factor("scale") * factor("inputs")[:, None] * factor("outputs")[None]
    for name in sorted((name for name in weights if name.startswith("spectral.axes.")), reverse=True):
        along = factor(name.removeprefix("spectral."))
        terms = along.reshape(len(along), *[1] * (terms.ndim - 1), -1) * terms
    return terms.sum(-1)


def spectral_convolution(values, weight, *, half, padding, trained_grid):
    """Convolve (batch, *grid, channel). Padding must come to whole cells."""
    grid = values.shape[1:-1]
    order = [axis for axis in range(len(grid)) if axis != half] + [half]
    periods = [round(size * (1 + share)) for size, share in zip(grid, padding, strict=True)]
    transform = {"s": [periods[axis] for axis in order], "dim": [axis + 1 for axis in order]}
    spectrum = torch.fft.rfftn(values, **transform)

    for axis, period in enumerate(periods):
        frequencies = torch.fft.rfftfreq if axis == half else torch.fft.fftfreq
        trained = round(trained_grid[axis] * (1 + padding[axis]))
        present, allowed = ((frequencies(size) * size).round().int().tolist() for size in (period, trained))
        modes = weight.shape[axis]
        stored = list(range(modes)) if axis == half else list(range(-(modes // 2), (modes + 1) // 2))
        planes = [
            weight.select(axis, stored.index(k)) if k in stored and k in allowed else 0 * weight.select(axis, 0)
            for k in present
        ]
        weight = torch.stack(planes, dim=axis)

    result = torch.fft.irfftn(torch.einsum("b...i,...io->b...o", spectrum, weight), **transform)
    return result[(slice(None), *(slice(size) for size in grid))]


def reference(network, values, *, window=None, layout="exact", padding=0.0, coordinates=True, trained_grid=None):
    """Apply a float64 network's parameters, and nothing else of it. With `window` it is a space-time one."""
    weights = dict(network.named_parameters())
    channel_axis = 1 if window is None else 2
    space = values.shape[channel_axis + 1 :]
    padding = padding if isinstance(padding, tuple) else (padding,) * len(space)
    coordinates = coordinates if isinstance(coordinates, tuple) else (coordinates,) * len(space)
    trained_grid = trained_grid or space
    if window is not None:
        padding, coordinates, trained_grid = (0, *padding), (True, *coordinates), (window, *trained_grid)
    half = 0 if layout == "published" else len(padding) - 1

    def apply(name, values):
        return linear(values, weights[f"{name}.weight"], weights[f"{name}.bias"])

    values = values.movedim(channel_axis, -1)
    lines = [torch.arange(size, dtype=torch.float64) / size for size in values.shape[1:-1]]
    position = torch.stack(torch.meshgrid(*lines, indexing="ij"), dim=-1) * torch.tensor(coordinates)
    values = torch.cat([values, position.expand(len(values), *position.shape)], dim=-1)
    values = apply("lift", gelu(apply("stem", values)))
    layers = sum(name.endswith(".gate") for name in weights)
    for index in range(layers):
        name = f"layers.{index}"
        outer = gelu if index < layers - 1 else torch.clone
        spectral = spectral_convolution(
            values, dense_weights(weights, index), half=half, padding=padding, trained_grid=trained_grid
        )
        hidden = outer(spectral + apply(f"{name}.skip", values))
        hidden = apply(f"{name}.widen", gelu(apply(f"{name}.narrow", hidden)))
        values = outer(hidden + weights[f"{name}.gate"] * values)
    return apply("head", gelu(apply("project", values))).movedim(-1, channel_axis)


def distance(found, expected):
    """Return the relative L2 error."""
    return (found - expected).norm() / expected.norm()


def assert_matches_reference(network, values, **options):
    """Check a float32 network, and its float64 copy: the output, and the gradients of input and parameters."""
    double = copy.deepcopy(network).double()

    def results(call, owner, values):
        output = call(values.requires_grad_())
        weights = torch.arange(output.numel()).double().cos().view_as(output) + 0.5
        return [output, *torch.autograd.grad((output * weights).sum(), [values, *owner.parameters()])]

    expected = results(lambda values: reference(double, values, **options), double, values.double())
    for owner, tolerance in ((network, 5e-5), (double, 1e-11)):
        found = results(owner, owner, values.detach().to(owner.head.weight.dtype))
        for pair in zip(found, expected, strict=True):
            assert distance(*pair) < tolerance

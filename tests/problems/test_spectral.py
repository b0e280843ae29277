"""The periodic spectral families against exact solutions and a peer."""

import numpy as np
import pytest
from simulated import frame, order, set_up

from litepde import simulate
from litepde.problems.solvers.exponential import march, weights
from litepde.problems.solvers.fourier import Fourier

TAU = 2 * np.pi


def solve(name, shape, start, duration, *, real=np.float32, **parameters):
    """Evolve `start(*coordinates)`, a list of the state's fields. Return the coordinates and the result."""
    family, grid, run = set_up(name, shape, warmup=0, **parameters)
    basis = family.basis(grid) if real is np.float32 else Fourier(grid, real=real)
    state = basis.project(np.stack([np.broadcast_to(field, shape) for field in start(*grid.points)]))
    return grid.points, frame(family.evolve(state[None], basis, [run], duration))[0]


@pytest.mark.parametrize("rate", [0, 1e-9, -0.2, -1.0, 1.5, -8.0])
def test_the_stepper_is_fourth_order_on_the_logistic_equation(rate):
    def error(steps):
        state = np.array([0.5])
        march(state, lambda u: -(u**2), np.stack(weights(np.array([float(rate)]), 1 / steps)), steps)
        growth = np.expm1(rate) / rate if rate else 1
        return abs(state[0] - np.exp(rate) / (2 + growth))

    assert error(32) < 1e-7
    assert order(error(16), error(32)) > 3.7


@pytest.mark.parametrize(("viscosity", "spectral"), [(0.01, 0), (0, 0.05)])
def test_taylor_green_decays_by_ordinary_viscosity_alone(viscosity, spectral):
    (x, y), velocity = solve(
        "ns-pwc",
        (32, 24),
        lambda x, y: [2 * TAU * np.sin(TAU * x) * np.sin(TAU * y)],
        0.5,
        viscosity=viscosity,
        spectral_viscosity=spectral,
    )
    exact = np.stack([np.sin(TAU * x) * np.cos(TAU * y), -np.cos(TAU * x) * np.sin(TAU * y)])
    np.testing.assert_allclose(velocity, exact * np.exp(-2 * TAU**2 * viscosity * 0.5), atol=1e-5)


def test_spectral_viscosity_damps_a_short_wave_at_the_published_rate():
    (_, y), (u, _) = solve("ns-pwc", (64, 64), lambda x, y: [np.sin(16 * TAU * y)], 0.1)
    decay = np.exp(-0.05 / 64 * (16 * TAU) ** 2 * 0.1)
    assert np.abs(u * 16 * TAU - decay * np.cos(16 * TAU * y)).max() < 1e-4


def test_kolmogorov_flow_spins_up_from_rest():
    data = simulate("fns-kf", trajectories=1, grid=16, set={"vorticity": 0, "viscosity": 0.01}, quiet=True)
    x, y = np.meshgrid(*(axis.coordinates for axis in data.schema.axes), indexing="ij")
    force, rate = 0.1 * np.sin(TAU * (x + y)), 2 * TAU**2 * 0.01
    (trajectory,) = data
    np.testing.assert_allclose(trajectory.static()[0], force, atol=1e-7)
    np.testing.assert_allclose(trajectory.frames()[20], -np.expm1(-rate) / rate * np.stack([force, -force]), atol=1e-6)


def test_vorticity_is_carried_with_the_flow():
    """For ω = sin X + sin 2Y, the advection -v·∇ω is (3/2) cos X cos 2Y."""
    (x, y), (u, _) = solve("ns-pwc", (32, 32), lambda x, y: [np.sin(TAU * x) + np.sin(2 * TAU * y)], 0.01)
    gained = u - np.cos(2 * TAU * y) / (2 * TAU)
    exact = -0.01 * 1.5 * np.cos(TAU * x) * np.sin(2 * TAU * y) * 2 / (5 * TAU)
    assert np.abs(gained - exact).max() < 0.02 * np.abs(exact).max()


def test_inviscid_flow_keeps_its_energy_and_has_no_divergence():
    u = simulate("ns-pwc", trajectories=1, grid=32, set={"spectral_viscosity": 0, "courant": 0.25}, quiet=True)
    velocity = u.to_numpy()[0].astype(float)
    energy = np.square(velocity).mean(axis=(1, 2, 3))
    assert energy == pytest.approx(energy[0], rel=1e-4)
    assert np.std(velocity[-1] - velocity[0]) > 0.3 * np.std(velocity[0])
    k, (along_x, along_y) = np.fft.fftfreq(32, 1 / 32), np.fft.fft2(velocity[-1], norm="forward")
    assert np.abs(k[:, None] * along_x + k * along_y).max() < 1e-6


def test_a_shear_layer_grows_at_michalkes_rate():
    thickness = 0.4446 / (4 * TAU)

    def start(x, y):
        layers = [np.cosh((y - middle) / thickness) ** -2 for middle in (0.25, 0.75)]
        return [(layers[1] - layers[0]) / thickness * (1 + 1e-6 * np.cos(4 * TAU * x))]

    early, late = (
        solve("ns-sl", (16, 192), start, time * thickness, real=np.float64, spectral_viscosity=0)[1][1].std()
        for time in (30, 45)
    )
    assert np.log(late / early) / 15 == pytest.approx(0.1897, rel=0.01)


@pytest.mark.parametrize("shape", [(64,), (48, 40), (24, 27, 25)])
def test_burgers_follows_the_cole_hopf_solution(shape):
    speeds = dict(zip(("c_x", "c_y", "c_z"), (0.5, 0.9, 0.7)[: len(shape)], strict=False))
    # Along a diagonal the equation is the 1D one, with the speeds and the viscosities added up.
    viscosity, speed = 0.1 * len(shape), sum(speeds.values())

    def exact(time, *points):
        decay, phase = np.exp(-viscosity * np.pi**2 * time), np.pi * sum(points)
        return 2 * viscosity * np.pi * decay * np.sin(phase) / (2.5 + decay * np.cos(phase)) / speed

    points, (u,) = solve("burgers", shape, lambda *x: [exact(0, *x)], 0.3, viscosity=0.1, **speeds)
    assert np.abs(u - exact(0.3, *points)).max() < 1e-4


def test_the_burgers_front_reaches_basdevants_slope():
    (x,), (u,) = solve("burgers", (4096,), lambda x: [-np.sin(np.pi * x)], 0.5105, viscosity=0.01 / np.pi, c_x=1)
    assert (np.diff(u) / np.diff(x)).min() == pytest.approx(-152.005, rel=1e-3)


@pytest.mark.parametrize("shape", [(64,), (32, 32), (16, 16, 16)])
def test_gray_scott_keeps_its_uniform_steady_state(shape):
    feed, loss = 0.098, 0.098 + 0.057
    b = (feed + np.sqrt(feed**2 - 4 * feed * loss**2)) / (2 * loss)
    _, fields = solve("gray-scott", shape, lambda *x: [loss / b + 0.01, b], 600, regime="bubbles", length=0.25)
    assert np.abs(fields[0] - loss / b).max() < 1e-4
    assert np.abs(fields[1] - b).max() < 1e-4


def test_gray_scott_returns_to_bare_feed_at_the_exact_rates():
    (x, _), (a, b) = solve(
        "gray-scott",
        (32, 32),
        lambda x, y: [1 + 0.01 * np.cos(4 * TAU * x), 1e-5 * np.cos(4 * TAU * x)],
        20,
        F=0.03,
        k=0.06,
    )
    wave, squared = np.cos(4 * TAU * x), (4 * TAU) ** 2
    assert np.abs((a - 1) / 0.01 - wave * np.exp(-20 * (0.03 + 2e-5 * squared))).max() < 1e-3
    assert np.abs(b / 1e-5 - wave * np.exp(-20 * (0.09 + 1e-5 * squared))).max() < 1e-3


def test_kuramoto_sivashinsky_waves_grow_at_the_linear_rate():
    k = 7 * TAU / 64
    (x,), (u,) = solve("kuramoto-sivashinsky", (128,), lambda x: [1e-5 * np.sin(k * x)], 5, viscosity=1.2)
    assert np.abs(u / 1e-5 - np.sin(k * x) * np.exp(5 * (k**2 - 1.2 * k**4))).max() < 1e-3


@pytest.mark.parametrize("shape", [(8, 128), (8, 8, 128)])
def test_the_slope_of_a_flame_front_obeys_the_equation_on_a_line(shape):
    k = 3 * TAU / 32
    _, (slope,) = solve("kuramoto-sivashinsky", (128,), lambda x: [np.cos(k * x)], 8, length=32)
    _, (height,) = solve("kuramoto-sivashinsky", shape, lambda *x: [np.sin(k * x[-1]) / k], 8, length=32)
    derivative = np.fft.irfft(1j * TAU / 32 * np.arange(65) * np.fft.rfft(height))
    assert np.abs(derivative - slope).max() < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kuramoto-sivashinsky", "gray-scott"])
def test_trajectories_agree_with_exponax(name):
    exponax = pytest.importorskip("exponax")
    if name == "gray-scott":
        options, duration = {"regime": "spots"}, 100
        stepper = exponax.stepper.reaction.GrayScott(
            2, 1.0, 64, 0.5, feed_rate=0.03, kill_rate=0.062, order=4, dealiasing_fraction=32.5 / 32
        )
    else:
        options, duration = {}, 10
        stepper = exponax.stepper.KuramotoSivashinskyConservative(1, 64.0, 128, 0.05, order=4)
    start, end = simulate(name, trajectories=1, frames=2, time_step=duration, set=options, quiet=True).to_numpy()[0]
    assert np.std(end - np.asarray(exponax.RepeatedStepper(stepper, 200)(start))) < 1e-3 * np.std(end)

"""Boundaries inferred from values."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from litepde import open_dataset, simulate

PERIODIC, WALLS, OPEN = ("periodic", "periodic"), ("wall", "wall"), ("open", "open")
TIME = np.linspace(0, 1, 21)[:, None]


def axis_of(*fields, **options):
    return open_dataset(np.stack(np.broadcast_arrays(*fields), axis=1)[None], **options).schema.axes[0]


def centres(size):
    return (np.arange(size) + 0.5) / size


def series(basis, seed, modes=3):
    rng = np.random.default_rng(seed)
    return sum(rng.normal() / k * basis(k, rng.uniform(0, 6) + rng.uniform(2, 6) * TIME) for k in range(1, modes + 1))


@pytest.mark.parametrize("size", [16, 64, 512])
@pytest.mark.parametrize("seed", range(6))
def test_random_smooth_fields(size, seed):
    x, nodes = centres(size), np.linspace(0, 1, size)

    def travelling(points):
        return series(lambda k, phase: np.sin(2 * np.pi * k * points + phase), seed)

    periodic, repeated = axis_of(travelling(x)), axis_of(travelling(nodes))
    assert (periodic.periodic, periodic.repeats_end) == (True, False)
    assert (repeated.periodic, repeated.repeats_end) == (True, True)
    assert axis_of(1e-6 * travelling(x) + 1e-3).periodic
    assert axis_of(travelling(0.6 * x)).boundaries == OPEN
    assert axis_of(series(lambda k, phase: np.sin(2 * np.pi * k * nodes) * np.cos(phase), seed)).boundaries == WALLS
    # Cell centres between walls at zero: values nearly match across the wrap, and slopes do not.
    assert not axis_of(np.sin(np.pi * x) * (2 + np.cos(TIME + seed))).periodic
    # Between insulated walls slopes match, and values do not.
    insulated = np.cos(np.pi * x) * np.exp(-TIME) + 0.3 * series(lambda k, p: np.cos(np.pi * k * x) * np.cos(p), seed)
    assert not axis_of(insulated).periodic
    assert not axis_of(travelling(x), insulated).periodic


@pytest.mark.parametrize("size", [16, 128])
def test_shocks_that_start_on_the_wrap_and_cross_it(size):
    x = centres(size)
    assert axis_of((x - 1.3 * TIME) % 1).periodic
    assert axis_of(((x - 1.3 * TIME) % 1 < 0.5) * 1.0).periodic
    assert not axis_of((x < 0.5 + 0.8 * TIME) * (1 + TIME)).periodic


def test_a_pulse_tells_only_once_it_reaches_the_edge():
    x = centres(128)
    assert axis_of(np.exp(-400 * ((x - 0.55 * TIME) % 1 - 0.5) ** 2)).periodic
    assert not axis_of(np.exp(-400 * (x - 0.55 * TIME - 0.5) ** 2)).periodic
    quiet = np.exp(-400 * (x - 0.1 * TIME - 0.5) ** 2)
    assert axis_of(quiet).boundaries == WALLS
    assert axis_of(quiet, np.sin(2 * np.pi * x - 5 * TIME), np.ones(128)).periodic


def test_a_symmetric_field_on_cell_centres_has_no_repeated_end():
    centred, nodes = (axis_of(np.cos(2 * np.pi * x) * np.exp(-TIME)) for x in (centres(32), np.linspace(0, 1, 32)))
    assert (centred.periodic, centred.repeats_end, nodes.periodic, nodes.repeats_end) == (True, False, True, True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("width", [1, 3])
def test_rough_noisy_and_masked_fields_in_two_dimensions(seed, width):
    rng = np.random.default_rng(seed)
    field = gaussian_filter(rng.normal(size=(2, 10, 1, 32, 64)), (0, 1, 0, width, width), mode="wrap")[..., :24]
    field = field / field.std() + 0.1 * rng.normal(size=field.shape)
    field[..., :6, 3:12] = np.nan
    assert [axis.periodic for axis in open_dataset(field).schema.axes] == [True, False]


def test_white_noise_is_not_called_periodic():
    data = open_dataset(np.random.default_rng(0).normal(size=(4, 10, 1, 16, 16)))
    assert not any(axis.periodic for axis in data.schema.axes)
    assert any("--periodic" in note for note in data.notes)


def test_one_wall_and_the_users_word():
    inflow = np.sin(3 * np.linspace(0, 1, 32)) * (1 + TIME)
    assert axis_of(inflow).boundaries == ("wall", "open")
    assert axis_of(inflow, periodic="X").boundaries == PERIODIC
    assert axis_of(np.sin(2 * np.pi * centres(32) - TIME), periodic="none").boundaries == OPEN


@pytest.mark.parametrize(("family", "periodic"), [("euler-quadrants", True), ("acoustic-scattering", False)])
def test_short_runs_that_start_with_a_jump_at_the_wrap_or_barely_reach_a_wall(family, periodic):
    chosen = {"boundary": "periodic"} if periodic else {}
    values = simulate(family, trajectories=6, frames=10, grid=32, parameters=chosen, quiet=True).to_numpy()
    assert [axis.periodic for axis in open_dataset(values).schema.axes] == [periodic] * 2

"""Rayleigh-Bénard convection against the classical results for no-slip walls."""

from itertools import islice

import numpy as np
import pytest
from simulated import frame, set_up

ONE_PAIR_OF_ROLLS = 2 * np.pi / 3.117


def frames(shape, time_step, **parameters):
    family, grid, run = set_up("rayleigh-benard", shape, length=ONE_PAIR_OF_ROLLS, **parameters)
    return grid, (fields[0] for fields in family.solve(grid, [run], time_step))


def nusselt(fields, rayleigh, prandtl):
    buoyancy, _, _, v = fields
    return 1 + np.sqrt(rayleigh * prandtl) * np.mean(v * buoyancy)


@pytest.mark.parametrize("prandtl", [0.5, 7])
def test_convection_sets_in_at_the_critical_rayleigh_number(prandtl):
    def growth(rayleigh):
        _, states = frames((8, 16), 30, Rayleigh=rayleigh, Prandtl=prandtl, noise=1e-6, courant=2)
        early, late = (fields[3].std() for fields in islice(states, 2, 4))
        return np.log(late / early)

    below, above = growth(1700), growth(1715)
    assert below < 0 < above
    assert 1700 + 15 * below / (below - above) == pytest.approx(1707.76, abs=0.1)


def test_below_onset_heat_is_only_conducted():
    grid, states = frames((8, 16), 100, Rayleigh=1000, Prandtl=1, stratification=0.4)
    buoyancy, pressure, *_ = fields = frame(states)
    y = grid.points[1]
    assert nusselt(fields, 1000, 1) == pytest.approx(1, abs=1e-6)
    assert np.abs(buoyancy - (1 - y)).max() < 1e-5
    assert np.ptp(pressure - (y - y**2 / 2)) < 1e-5


def test_steady_rolls_carry_clever_and_busses_heat_and_balance_momentum():
    grid, states = frames((24, 48), 80, Rayleigh=1e4, Prandtl=0.71, noise=0.01)
    buoyancy, pressure, u, v = fields = frame(states)
    assert nusselt(fields, 1e4, 0.71) == pytest.approx(2.66, abs=0.01)

    def along(field):
        return np.fft.irfft(3.117j * np.arange(13)[:, None] * np.fft.rfft(field, axis=0), axis=0)

    def up(field):
        return np.gradient(field, grid.spacing[1], axis=1, edge_order=2)

    assert (along(u) + up(v))[:, 2:-2].std() < 0.01 * along(u).std()
    for speed, push in ((u, -along(pressure)), (v, buoyancy - up(pressure))):
        friction = np.sqrt(0.71 / 1e4) * (along(along(speed)) + up(up(speed)))
        residual = u * along(speed) + v * up(speed) - push - friction
        assert residual[:, 2:-2].std() < 0.02 * push.std()

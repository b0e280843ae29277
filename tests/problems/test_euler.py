"""The finite-volume Euler solvers against exact solutions and a peer."""

import numpy as np
import pytest
from simulated import frame, order, set_up

from litepde import simulate
from litepde.problems.families.airfoil import Mesh, steady_flow, surfaces
from litepde.problems.families.compressible import conserved
from litepde.problems.grid import OPEN, PERIODIC, WALLS, Grid
from litepde.problems.solvers import euler


def solve(gas, grid, duration, gamma=1.4):
    """Return the density, the two velocities and the pressure."""
    state = frame(euler.evolve(conserved(gas, grid, gamma), grid, gamma=gamma, time_step=duration))
    density, u, v = state[0], *state[1:3] / state[0]
    return density, u, v, (gamma - 1) * (state[3] - density * (u**2 + v**2) / 2)


def tube(left, right, duration, *, axis=0, sides=OPEN, cells=400):
    """Solve a shock tube along one axis. Return the positions, density, velocity and pressure."""
    grid = Grid(np.roll((cells, 4), axis).tolist(), ((0, 1),) * 2, tuple((sides, PERIODIC)[:: 1 - 2 * axis]))
    x = grid.points[axis]
    density, speed, pressure = (np.where(x < 0.5, a, b) for a, b in zip(left, right, strict=True))
    result = solve((density, speed * (axis == 0), speed * (axis == 1), pressure), grid, duration)
    return x.ravel(), *(result[field].take(0, 1 - axis) for field in (0, 1 + axis, 3))


@pytest.mark.parametrize("axis", [0, 1])
def test_sod_tube_has_the_exact_states_and_wave_positions(axis):
    x, density, speed, pressure = tube((1, 0, 1), (0.125, 0, 0.1), 0.2, axis=axis)
    sound = np.sqrt(1.4)
    fan = (5 / 6 - (x - 0.5) / (1.2 * sound)).clip(0) ** 5
    exact = np.select([x < 0.26336, x < 0.48595, x < 0.68549, x < 0.85043], [1, fan, 0.426319, 0.265574], 0.125)
    assert np.abs(density - exact).mean() < 1.5e-3
    star = (x > 0.52) & (x < 0.83)
    assert pressure[star] == pytest.approx(0.303130, rel=3e-3)
    assert speed[star] == pytest.approx(0.927453, rel=3e-3)
    assert x[np.argmax(density < (0.265574 + 0.125) / 2)] == pytest.approx(0.85043, abs=1 / 400)
    assert x[np.argmax(density < (0.426319 + 0.265574) / 2)] == pytest.approx(0.68549, abs=1 / 400)


def test_the_isentropic_vortex_returns_with_second_order_error():
    def error(cells):
        grid = Grid.cube((cells, cells), -5, 5)
        x, y = grid.points
        bell = 5 / (2 * np.pi) * np.exp((1 - x**2 - y**2) / 2)
        temperature = 1 - bell**2 / 7
        density = solve((temperature**2.5, 1 - y * bell, 1 + x * bell, temperature**3.5), grid, 10)[0]
        return np.abs(density - temperature**2.5).mean(), density.min()

    (coarse, _), (fine, least) = error(64), error(128)
    assert fine < 1.5e-4
    assert order(coarse, fine) > 1.9
    assert least == pytest.approx(0.493807, abs=4e-3)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_wall_stops_a_stream_with_the_exact_shock(axis):
    x, density, speed, pressure = tube((1, 1, 1), (1, 1, 1), 0.3, axis=axis, sides=("open", "wall"))
    # The piston problem: the shock's speed relative to the stream follows from the jump conditions.
    shock = 0.6 + np.sqrt(0.6**2 + 1.4)
    behind = (x > 1 - 0.3 * (shock - 1) + 0.03) & (x < 0.95)
    assert pressure[behind] == pytest.approx(1 + shock, rel=5e-3)
    assert density[behind] == pytest.approx(shock / (shock - 1), rel=5e-3)
    assert speed[behind] == pytest.approx(0, abs=5e-3)
    assert speed[x < 0.6] == pytest.approx(1)


def test_a_shock_leaves_by_an_open_side():
    x, _, speed, pressure = tube((1, 0, 1), (0.125, 0, 0.1), 0.4)
    assert pressure[x > 0.6] == pytest.approx(0.303130, rel=0.05)
    assert speed[x > 0.6] == pytest.approx(0.927453, rel=0.05)


@pytest.mark.parametrize(
    ("left", "right", "duration"),
    [((1, -20, 0.4), (1, 20, 0.4), 0.02), ((2, 0, 1e9), (1e-3, 0, 1), 5e-6), ((1, 50, 1e-4), (1, -50, 1e-4), 0.01)],
    ids=["vacuum", "leblanc", "cold collision"],
)
def test_extreme_tubes_stay_positive_and_conserve_mass(left, right, duration):
    _, density, _, pressure = tube(left, right, duration, sides=PERIODIC, cells=200)
    assert density.min() > 0
    assert pressure.min() > 0
    assert density.mean() == pytest.approx((left[0] + right[0]) / 2, rel=1e-13)


@pytest.mark.parametrize(("sides", "kept"), [(PERIODIC, [0, 1, 2, 3]), (WALLS, [0, 3])])
@pytest.mark.parametrize("speed", [1, 30])
def test_a_closed_box_conserves_to_round_off(sides, kept, speed):
    family, _, run = set_up("ce-crp", (40, 24), speed=speed)
    grid = Grid.cube((40, 24), 0, 1, sides)
    start = conserved(family.start(grid, run), grid, 1.4)
    end = frame(euler.evolve(start, grid, gamma=1.4, time_step=0.3 / speed))
    assert np.abs(end - start).mean() > 0.1
    assert end.mean(axis=(1, 2))[kept] == pytest.approx(start.mean(axis=(1, 2))[kept], rel=1e-12)


@pytest.mark.parametrize("gamma", [1.13, 1.76])
def test_sound_travels_at_the_speed_that_gamma_sets(gamma):
    grid = Grid.cube((128, 4), 0, 1)
    wave = 1e-5 * np.sin(2 * np.pi * grid.points[0])
    pressure = solve((1 + wave, np.sqrt(gamma) * wave, 0, 1 + gamma * wave), grid, 0.5, gamma)[3]
    exact = 1e-5 * gamma * np.sin(2 * np.pi * (grid.points[0] - 0.5 * np.sqrt(gamma)))
    assert np.abs(pressure - 1 - exact).max() < 1e-7


def test_stored_fields_obey_the_equation_of_state_after_averaging_down():
    data = simulate("euler-quadrants", trajectories=3, grid=16, frames=3, refine=2, quiet=True)
    for trajectory in data:
        energy, density, pressure, *momentum = trajectory.frames().swapaxes(0, 1)
        kinetic = np.square(momentum).sum(axis=0) / (2 * density)
        np.testing.assert_allclose(pressure, (trajectory.parameters()[0] - 1) * (energy - kinetic), rtol=1e-4)


@pytest.mark.slow
def test_shocks_agree_with_pyro(tmp_path, monkeypatch):
    pyro = pytest.importorskip("pyro")
    monkeypatch.chdir(tmp_path)
    family, grid, run = set_up("ce-rp", (48, 48))
    start = conserved(family.start(grid, run), grid, 1.4)

    def initialise(data, _):
        for name, values in zip(("density", "x-momentum", "y-momentum", "energy"), start, strict=True):
            data.get_var(name).v()[:] = values

    peer = pyro.Pyro("compressible")
    peer.add_problem("given", initialise)
    sides = {f"mesh.{side}boundary": "periodic" for side in ("xl", "xr", "yl", "yr")}
    peer.initialize_problem("given", inputs_dict={"driver.tmax": 0.2, "mesh.nx": 48, "mesh.ny": 48, **sides})
    peer.run_sim()
    theirs = np.array(peer.get_var("density").v())
    ours = frame(euler.evolve(start, grid, gamma=1.4, time_step=0.2))[0]
    assert np.abs(ours - theirs).mean() < 0.08 * np.abs(theirs - start[0]).mean()


def forces(mesh, flow, run):
    """Return the drag and lift coefficients."""
    wall = mesh.nodes[:, 0]
    force = np.sum(-1j * (np.roll(wall, -1) - wall) * flow[:, 0, 3])
    force *= np.exp(-1j * np.radians(run.values["incidence"])) / (0.7 * run.values["mach"] ** 2)
    return force.real, force.imag


def test_the_airfoil_has_the_stagnation_density_and_a_shock_on_its_upper_side():
    _, _, run = set_up("se-af", (64, 64), bumps=0)
    mesh, flow = steady_flow(run)
    density, u, v, pressure = np.moveaxis(flow, -1, 0)
    assert density.max() == pytest.approx((1 + 0.2 * 0.729**2) ** 2.5, rel=0.01)
    # Total enthalpy is the same everywhere, even behind a shock.
    enthalpy = 3.5 * pressure / density + (u**2 + v**2) / 2
    assert np.abs(enthalpy / (3.5 + 0.7 * 0.729**2) - 1).mean() < 1e-3
    supersonic = mesh.nodes[:, 0][(np.hypot(u, v) > np.sqrt(1.4 * pressure / density))[:, 0]]
    assert (supersonic.imag > 0).all()
    assert 0.55 < supersonic.real.max() < 0.7


def test_a_subsonic_airfoil_has_no_drag_and_the_lift_slope_of_theory():
    runs = [set_up("se-af", (64, 64), bumps=0, mach=0.4, incidence=angle)[2] for angle in (-1, 1)]
    drag, lift = np.transpose([forces(*steady_flow(run), run) for run in runs])
    assert np.abs(drag).max() < 4e-3
    # Thin-airfoil theory, with Joukowski's correction for thickness and Prandtl and Glauert's for Mach number.
    slope = 2 * np.pi * (1 + 0.77 * 0.121) / np.sqrt(1 - 0.4**2)
    assert (lift[1] - lift[0]) / np.radians(2) == pytest.approx(slope, rel=0.04)


def test_the_unperturbed_airfoil_has_the_thickness_and_camber_of_the_rae_2822():
    chord = np.linspace(0, 1, 501)
    lower, upper = surfaces(chord, set_up("se-af", (64, 64), bumps=0)[2])
    assert (upper - lower).max() == pytest.approx(0.121, abs=1e-3)
    assert (upper + lower).max() / 2 == pytest.approx(0.013, abs=1e-3)


def test_sampling_the_airfoil_mesh_recovers_a_known_field():
    family, grid, run = set_up("se-af", (96, 80))
    mesh, (x, y) = Mesh.around(run, 512), grid.points
    edges = (mesh.nodes + np.roll(mesh.nodes, -1, axis=0)) / 2
    centres = (edges[:, 1:] + edges[:, :-1]) / 2
    error = mesh.sample(centres.real + 2 * centres.imag, x + 1j * y) - (x + 2 * y)
    assert np.abs(error[family.static_fields(grid, run)[0] == 0]).max() < 0.01

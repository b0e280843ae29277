"""What `auto` finds out about data whose physics is known."""

import numpy as np
import pytest
import xarray as xr
from scipy.linalg import expm
from toys import hybrid_plan, labelled, waves

import litepde
from litepde.data.statistics import measure
from litepde.plan import Edge, Symmetry
from litepde.planning.evidence import Evidence
from litepde.planning.laws import find_constraints


class Planned(Exception):
    pass


@pytest.fixture
def plan_for(monkeypatch):
    """Plan a run, trials included, and stop before it trains."""

    def stop(run):
        raise Planned(run.plan)

    def plan(data, steps=3000, **options):
        monkeypatch.setattr("litepde.fitting.describe_plan", stop)
        with pytest.raises(Planned) as caught:
            litepde.fit(data, steps=steps, quiet=True, **options)
        return caught.value.args[0]

    return plan


def evolve(step, count=24, frames=12, size=64, modes=6, seed=0):
    """Apply a function of (coefficients, wavenumbers, time) to random smooth periodic lines."""
    random, k = np.random.default_rng(seed), np.arange(size // 2 + 1)
    start = (random.normal(size=(count, 1, 1, len(k), 2)) @ [1, 1j]) * ((k > 0) & (k <= modes))
    return (size * np.fft.irfft(step(start, k, np.arange(frames)[:, None, None]), size)).astype(np.float32)


def evidence(u, **reading):
    data = litepde.open_dataset(u, **reading)
    return Evidence(data, measure(data))


def laws(u):
    data = litepde.open_dataset(u)
    return find_constraints([data], measure(data).scales)[0]


def heat_between_walls(count, frames=6, size=24):
    """Diffusion between two walls that are held at different temperatures in each run."""
    random, x = np.random.default_rng(0), np.linspace(0, 1, size)
    ends, amplitudes = random.uniform(1, 2, (2, count, 1, 1, 1)), random.uniform(-1, 1, (count, 1, 1, 1))
    decay = np.exp(-0.3 * np.arange(frames))[:, None, None]
    return ends[0] * (1 - x) + ends[1] * x + amplitudes * decay * np.sin(np.pi * x)


def test_diffusion_is_mirrored_and_needs_one_frame(plan_for):
    plan = plan_for(evolve(lambda start, k, t: start * np.exp(-0.004 * k**2 * t)))
    first, last = plan.stages
    assert (plan.model.network.family, plan.model.history) == ("hybrid", 1)
    assert first.symmetries == (Symmetry(axes=(0,)),)
    assert (first.shifts, last.symmetries) == ((0,), ())
    assert last.unroll > 1
    assert any("reversing" in reason for reason in plan.reasons)


def test_a_drift_to_one_side_is_not_mirrored(plan_for):
    plan = plan_for(evolve(lambda start, k, t: start * np.exp((-0.004 * k**2 - 0.004j * k) * t)))
    assert plan.stages[0].symmetries == ()


def test_a_velocity_changes_sign_in_the_mirror(plan_for):
    options = {"trajectories": 24, "frames": 12, "grid": (64,), "time_step": 0.5, "quiet": True}
    u = litepde.simulate("kuramoto-sivashinsky", **options).to_numpy()
    slope = np.gradient(u, axis=-1)
    odd = [bool(plan_for(labelled(values), periodic="x").stages[0].symmetries[0].negate) for values in (u, slope)]
    assert sorted(odd) == [False, True]


def test_a_wave_without_its_velocity_needs_two_frames(plan_for):
    assert plan_for(evolve(lambda start, k, t: start * np.cos(0.15 * k * t), frames=20)).model.history == 2


def test_so_does_one_that_starts_in_motion(plan_for):
    def wave(phase, seed):
        return evolve(lambda start, k, t: start * np.cos(0.08 * k * t + phase), frames=20, seed=seed)

    assert plan_for(wave(0, 0) + wave(np.pi / 2, 1)).model.history == 2


def test_spectral_mixing_stays_only_where_information_travels_far(plan_for):
    """A trial cannot learn the far reaction in time, and that is no evidence that it is local."""

    def reacting(distance):
        frames = [evolve(lambda start, k, t: start / 8 + 0 * t, frames=1, size=128, modes=14)]
        for _ in range(11):
            frames.append(frames[-1] + 0.2 * np.sin(3 * np.roll(frames[-1], distance, -1)))
        return np.concatenate(frames, 1)

    assert [plan_for(reacting(distance)).model.network.rank > 0 for distance in (1, 60)] == [False, True]
    assert plan_for(evolve(lambda start, k, t: start * np.exp(-2j * k * t), size=128, modes=14)).model.network.rank


def test_smoother_data_gets_larger_patches_and_longer_runs_larger_networks(plan_for):
    rough, smooth = (evolve(lambda start, k, t: start * np.exp(-0.1j * k * t), size=512, modes=m) for m in (200, 8))
    assert plan_for(rough, 5).model.network.patch < plan_for(smooth, 5).model.network.patch
    short, long = (plan_for(waves(64, 21, (48, 48)), steps, history=1).model.network for steps in (5, 50_000))
    assert short.width * short.hidden < long.width * long.hidden


def test_bandwidth_is_the_share_of_wavenumbers_that_change():
    (share,) = evidence(evolve(lambda start, k, t: start * np.exp(-0.1j * k * t), modes=8)).bandwidths()
    assert share == pytest.approx(9 / 33)


def test_position_matters_only_along_the_forced_axis():
    u = waves(32, 6, (16, 24))
    assert evidence(u).harmonics() == [0, 0]
    forced = u + 0.2 * np.arange(6).reshape(-1, 1, 1, 1) * np.cos(3 * 2 * np.pi * np.arange(24) / 24)
    assert evidence(forced).harmonics() == [0, 3]


def through_a_medium(contrast, count=40):
    """Smooth lines with no mean, carried at a speed that varies along a ring."""
    x, k = 2 * np.pi * np.arange(64) / 64, np.arange(33)
    slope = np.fft.irfft(1j * k[:, None] * np.fft.rfft(np.eye(64), axis=0), axis=0)
    step = expm(-0.08 * (1 + contrast * np.sin(x))[:, None] * slope)
    start = evolve(lambda start, k, t: start + 0 * t, count=count, frames=1, modes=4)
    return np.concatenate([start @ np.linalg.matrix_power(step.T, t) for t in range(12)], 1).astype(np.float32)


@pytest.mark.parametrize(("contrast", "steps", "matters"), [(0.7, 5, True), (0.08, 3000, True), (0, 3000, False)])
def test_a_medium_that_varies_is_noticed(plan_for, contrast, steps, matters):
    plan = plan_for(through_a_medium(contrast), steps)
    assert (plan.model.network.harmonics[0] > 0, not plan.stages[0].shifts) == (matters, matters)


def test_a_shape_that_only_a_parameter_scales_is_learned():
    x, load = 2 * np.pi * np.arange(48) / 48, np.linspace(-1, 1, 80)[np.random.default_rng(0).permutation(80)]
    data = xr.Dataset({"w": (("sample", "x"), np.outer(load, np.sin(x) + np.cos(3 * x))), "load": ("sample", load)})
    assert litepde.fit(data, inputs="load", targets="w", steps=200, quiet=True).scores.vrmse < 0.2


def test_fine_tuning_does_not_shift_a_fixed_forcing(plan_for):
    u = waves(24, grid=(32,))
    forced = u + 0.3 * np.arange(8).reshape(-1, 1, 1) * np.cos(2 * np.pi * np.arange(32) / 32)
    base = litepde.fit(u, plan=hybrid_plan(predict="state"), steps=2, quiet=True)
    plan = plan_for(forced, base=base)
    assert (plan.stages[0].shifts, plan.model.position, plan.model.predict) == ((), True, "state")


def test_a_reused_plan_says_what_the_new_data_breaks_and_not_its_old_reasons():
    plan = litepde.fit(labelled(waves()), steps=2, quiet=True).plan
    growing = labelled(waves() + 0.3 * np.arange(8).reshape(-1, 1, 1))
    assert litepde.fit(labelled(waves(seed=1)), plan=plan, quiet=True).plan.reasons == ()
    (reason,) = litepde.fit(growing, plan=plan, quiet=True).plan.reasons
    assert "conserves the mean of u, and this data does not" in reason


def test_a_start_that_fades_fast_differs():
    moving, fading = (evolve(lambda start, k, t, r=r: start * np.exp((r * k - 0.1j) * k * t)) for r in (0, -0.05))
    assert [evidence(u).start_differs() for u in (moving, fading)] == [False, True]


def test_constraints_need_eight_differing_trajectories():
    u = labelled(waves(8, fields=2) + np.array([0, 0.01]).reshape(2, 1) * np.arange(8).reshape(8, 1, 1), "ab")
    assert laws(u).conserved == ("a",)
    assert not laws(u.isel(trajectory=slice(7)))
    assert not laws(u.isel(trajectory=[0] * 8))


def test_walls_and_positive_fields_are_found():
    u = heat_between_walls(8)
    found = laws(labelled(u - u.min()))
    assert found.fixed == tuple(Edge(field="u", axis=0, side=side) for side in ("first", "last"))
    assert (found.positive, found.conserved) == (("u",), ())
    assert laws(labelled(u - u.min() - 0.01)).positive == ()


def test_an_edge_that_nothing_has_reached_is_no_wall():
    x, centres = np.linspace(-1, 1, 96), np.linspace(-0.1, 0.1, 8).reshape(8, 1, 1, 1)
    pulses = np.exp(-(((x - centres - 0.02 * np.arange(5).reshape(5, 1, 1)) / 0.1) ** 2))
    data = litepde.open_dataset(labelled(pulses), periodic="none")
    found = find_constraints([data], measure(data).scales)[0]
    assert not found.fixed and not found.conserved


def test_the_saved_plan_reruns_to_the_same_model(tmp_path, capsys):
    u = waves(12, grid=(15, 8))
    first = litepde.fit(u, steps=12, out=tmp_path / "first")
    printed = " ".join("".join(capsys.readouterr()).split())
    assert first.plan.reasons and all(reason in printed for reason in first.plan.reasons)
    again = litepde.fit(u, plan=tmp_path / "first" / "plan.toml", quiet=True)
    assert np.array_equal(first.rollout(u[:, :1], 2), again.rollout(u[:, :1], 2))


@pytest.mark.parametrize("size", [24, 40, 61])
def test_the_default_model_answers_on_other_grids(size):
    model = litepde.fit(waves(24, grid=(37,)), steps=300, quiet=True)
    other = waves(4, grid=(size,), seed=1)
    assert model.scores.vrmse < 0.03
    assert np.std(model.rollout(other[:, :1], 7) - other[:, 1:]) < 0.03 * np.std(other)


def test_a_steady_problem_is_planned():
    source = evolve(lambda start, k, t: start + 0 * t, count=120, frames=1)[:, 0]
    k = np.arange(33).clip(1)
    solution = np.fft.irfft(np.fft.rfft(source) / k**2).astype(np.float32)
    model = litepde.fit({"x": source, "y": solution}, inputs="x", targets="y", steps=400, quiet=True)
    assert model.plan.model.network.rank and model.scores.vrmse < 0.05

import numpy as np
import pytest
import torch
from toys import quick_fit, small_plan, waves

import litepde
from litepde import LitePDEError
from litepde.data import blocks
from litepde.data.splits import split
from litepde.data.statistics import measure


@pytest.mark.parametrize(("level", "size"), [(101325, 5), (5e-6, 1e-6), (1e40, 1e38)])
def test_streamed_statistics_match_float64(level, size, monkeypatch):
    monkeypatch.setattr(blocks, "CHUNK_VALUES", 50)
    u = (level + size * waves().astype(float)).astype(np.float32 if level < 1e30 else np.float64)
    (scale,), exact = measure(litepde.open_dataset(u)).scales.values(), u.astype(float)
    assert scale.mean == pytest.approx(exact.mean(), abs=1e-9 * size)
    assert scale.spread == pytest.approx(exact.std(), rel=1e-9)
    assert scale.change == pytest.approx(np.sqrt((np.diff(exact, axis=1) ** 2).mean()), rel=1e-6)


def test_any_scale_trains_as_well_as_order_one():
    u = waves(24)
    plan = small_plan(stages=[{"learning_rate": 0.005}])  # At a higher rate, rounding soon sends the runs apart.
    plain = quick_fit(u, 120, plan=plan).scores
    assert plain.skill > 0.8
    for level, size, kind in ((101325, 5, np.float32), (5e-6, 1e-6, np.float32), (1e40, 1e38, np.float64)):
        scores = quick_fit((level + size * u.astype(float)).astype(kind), 120, plan=plan, periodic="x").scores
        assert scores.vrmse < 1.2 * plain.vrmse


def test_a_constant_field_is_carried_through_and_not_scored():
    u = waves(fields=3)
    u[:, :, 1], u[:, :, 2] = 7.3, u[:, :1, 2]
    model = quick_fit(u, fields="u,flat,frozen")
    future = model.rollout(u[:, :1], 7)
    assert np.isfinite(future).all()
    assert np.array_equal(future[:, :, 1:], u[:, 1:, 1:])
    assert model.scores.fields == ("u",)


def test_test_data_takes_no_part_in_the_statistics_or_the_weights():
    u = waves()
    model = quick_fit(u, periodic="x")
    u[model.members[0].split["test"][0]["trajectory"]] *= 50
    other = quick_fit(u, periodic="x")
    assert other.members[0].statistics.scales == model.members[0].statistics.scales
    assert np.array_equal(other.rollout(u[:1, :1], 3), model.rollout(u[:1, :1], 3))
    assert other.scores.vrmse != model.scores.vrmse


@pytest.mark.parametrize(("count", "frames"), [(1, 6), (1, 100), (2, 9), (3, 2), (4, 30), (4, 60), (5, 30), (57, 2)])
def test_every_frame_is_in_exactly_one_split(count, frames):
    parts = split(litepde.open_dataset(waves(count, frames)))
    sets = [[(t.index, frame) for t in part for frame in t.span] for part in (parts.train, parts.valid, parts.test)]
    assert sorted(sets[0] + sets[1] + sets[2]) == list(np.ndindex(count, frames))
    assert min(parts.train.lengths + parts.valid.lengths + parts.test.lengths) >= 2
    if parts.by_time:
        assert max(sets[0])[1] < min(sets[1])[1] <= max(sets[1])[1] < min(sets[2])[1]
    else:
        assert {*parts.train.lengths, *parts.valid.lengths, *parts.test.lengths} == {frames}


def test_too_little_data_is_refused():
    with pytest.raises(LitePDEError, match="--valid and --test"):
        quick_fit(waves(2, 4))


@pytest.mark.parametrize("pad_start", [False, True])
def test_windows_are_the_same_from_memory_and_from_disk(pad_start, tmp_path):
    u, wind = waves(3, 6), np.arange(18.0).reshape(3, 6)
    np.save(tmp_path / "u.npy", u)
    data = litepde.open_dataset(tmp_path / "u.npy", forcing={"wind": wind})
    times = [np.arange(start, start + 5).clip(0) for start in range(-2 * pad_start, 2)]
    for source in (data, blocks.hold(data)):
        windows = litepde.Windows(source, history=3, steps=2, pad_start=pad_start)
        batch = next(iter(torch.utils.data.DataLoader(windows, batch_size=100)))
        expected = np.array([trajectory[at] for trajectory in u for at in times])
        assert np.array_equal(torch.cat([batch["frames"], batch["target"]], 1), expected)
        assert np.array_equal(batch["forcing"].flatten(1), [row[at] for row in wind for at in times])

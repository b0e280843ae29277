import numpy as np
import pytest
import xarray as xr
from matplotlib import colormaps
from PIL import Image, ImageSequence
from reports import amplifier
from toys import labelled, quick_fit, waves

from litepde.cli import main


def frames_of(path):
    with Image.open(path) as gif:
        return np.array([np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)], int)


def test_an_animation_shows_each_step_upright_on_one_scale(tmp_path):
    """A patch at high x and y flips its sign and shrinks at every step."""
    start = np.zeros((1, 1, 1, 16, 12), np.float32)
    start[..., 12:, 8:] = 1
    amplifier(waves(grid=(16, 12)), -0.5).predict(start, 3, out=tmp_path / "x.gif", quiet=True)
    frames = frames_of(tmp_path / "x.gif")
    assert len(frames) == 3
    for frame, value in zip(frames, (-0.5, 0.25, -0.125), strict=True):
        colour = colormaps["RdBu_r"](0.5 + value, bytes=True)[:3]
        rows, columns = np.nonzero(np.abs(frame - colour).max(-1) < 10)
        assert len(rows) > 2000
        assert np.median(rows) < frame.shape[0] / 2
        assert np.median(columns) > frame.shape[1] / 2


@pytest.mark.parametrize("grid", [(16,), (8, 9, 10)])
def test_the_command_animates_the_first_trajectory_whatever_the_names(grid, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    u = waves(4, 3, grid, 2)
    np.savez("runs.npz", **{"$a_{$": u[:, :, :1], "\x1b水": u[:, :, 1:]})
    quick_fit("runs.npz", 1, len(grid), out="model")
    main(["predict", "model", "runs.npz", "--steps", "2", "--out", "x.gif"])
    assert len(frames_of("x.gif")) == 2
    assert "first trajectory of 4" in capsys.readouterr().err


def test_a_steady_problem_gets_a_frame_for_each_sample(tmp_path):
    u = waves(40, 2)
    data = xr.Dataset({"a": (("sample", "x"), u[:, 0, 0]), "b": (("sample", "x"), u[:, 1, 0])})
    quick_fit(data, inputs="a", targets="b").predict(data.isel(sample=slice(5)), out=tmp_path / "x.gif", quiet=True)
    assert len(frames_of(tmp_path / "x.gif")) == 5


def test_a_long_rollout_is_thinned(tmp_path, monkeypatch):
    monkeypatch.setattr("litepde.report.animation.MOST_FRAMES", 4)
    data = labelled(waves())
    amplifier(data, 0.99).predict(data, 50, out=tmp_path / "x.gif", quiet=True)
    assert len(frames_of(tmp_path / "x.gif")) == 4

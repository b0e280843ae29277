"""Exported files in stock ONNX Runtime, against Python. Exports are slow, so each has several jobs."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from exported import Exported, assert_close, assert_rolls_out_alike
from toys import hybrid_plan, labelled, quick_fit, small_plan, stencil, waves

import litepde
from litepde import LitePDEError
from litepde.cli import main

GRID = (9, 13)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Two fields of very different sizes, exported from the command line."""
    folder = tmp_path_factory.mktemp("plain")
    u = waves(6, 4, GRID, 2) * np.float32([[[40]], [[1e-6]]]) + np.float32([[[300]], [[5e-6]]])
    data = labelled(u, names=("temperature", 'ozone "<b>'), step=0.25)
    data["temperature"].attrs["units"], data["time"].attrs["units"] = "K", "s"
    model = quick_fit(data, 10, 2, out=folder / "model", periodic="x")
    main(["export", str(folder / "model"), "--out", str(folder / "plain.onnx")])
    return model, folder / "plain.onnx", u


def test_a_plain_model_maps_one_state_to_the_next_in_physical_units(plain):
    model, path, u = plain
    session = assert_rolls_out_alike(model, path, u[:, :1]).session
    ports = [(port.name, port.shape, port.type) for port in (*session.get_inputs(), *session.get_outputs())]
    assert ports == [(name, ["batch", 2, *GRID], "tensor(float)") for name in ("state", "next_state")]


def test_the_file_says_what_goes_in_and_reproduces_its_reference_pair(plain):
    model, path, _ = plain
    exported = Exported(path)
    wanted = {
        "fields": ["temperature", 'ozone "<b>'],
        "units": ["K", None],
        "axes": ["batch", "field", "x", "y"],
        "grid": list(GRID),
        "time_step": 0.25,
        "time_units": "s",
    }
    assert {key: exported.facts[key] for key in wanted} == wanted
    assert exported.facts["coordinates"][1] == pytest.approx(2 * np.pi * np.arange(13) / 13)
    state, after = (
        np.array(exported.texts[f"reference.{name}"].split(), np.float32).reshape(1, 1, 2, *GRID)
        for name in ("state", "next_state")
    )
    assert np.array_equal(model.rollout(state, 1), after)
    assert_close(exported.rollout(state, 1), after)


def test_the_file_is_standard_onnx_and_tells_nothing_of_the_machine(plain):
    _, path, _ = plain
    graph = onnx.load(path)
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} == {""}
    assert sorted(each.name for each in path.parent.iterdir()) == ["model", "plain.onnx"]
    assert os.fsencode(Path(litepde.__file__).parent) not in path.read_bytes()


def test_your_own_network_with_history_an_obstacle_parameters_and_forcing(tmp_path):
    u, solid = waves(6, 12, GRID), (normal(6, *GRID) > 1).astype(np.float32)
    given = {
        "static": {"solid": solid, "depth": normal(6, *GRID)},
        "parameters": {"Re": np.geomspace(10, 1e4, 6), "angle": normal(6)},
        "forcing": {"wind": normal(6, 12, *GRID), "inlet": normal(6, 12)},
    }
    model = quick_fit(u, plan=small_plan(2, history=2), model=stencil, mask="solid", **given)
    path = model.export(tmp_path / "own.onnx", reference=False)
    exported = assert_rolls_out_alike(model, path, u[:, :2], **given)
    assert np.array_equal(np.isnan(exported.rollout(u[:, :2], 1, **given)[:, 0, 0]), solid > 0)
    assert exported.facts["inputs"]["forcing"]["times"] == [-1, 0, 1]
    assert exported.texts.keys() == exported.facts.keys()


@pytest.mark.slow
def test_the_space_time_network_at_twice_the_frame_rate_on_another_grid(tmp_path):
    plan = small_plan(2, network={"space_time": "exact"}, history=3)
    model = quick_fit(labelled(waves(6, 8, (8, 10))), 10, plan=plan, forcing={"inlet": normal(6, 8)})
    path = model.export(tmp_path / "fine.onnx", grid="9x13", time_factor=2)
    frames, forcing = waves(6, 6, GRID, step=0.5), {"inlet": normal(6, 16)}
    assert assert_rolls_out_alike(model, path, frames, time_factor=2, forcing=forcing).facts["time_step"] == 0.5


@pytest.mark.slow
def test_dense_weights_on_a_complex_field_with_a_fixed_mask(tmp_path):
    u = waves(6, 6, (15,), 2)
    u[..., 4:6] = np.nan
    plan = small_plan(network={"space_time": "published", "dense": True}, history=3, predict="state")
    model = quick_fit(u[:, :, :1] + 1j * u[:, :, 1:], plan=plan)
    exported = Exported(model.export(tmp_path / "dense.onnx"))
    assert [name.rpartition(".")[2] for name in exported.facts["fields"]] == ["real", "imag"]
    for frames in (u[:1, :3], u[:5, :3]):
        expected = model.rollout(frames[:, :, :1] + 1j * frames[:, :, 1:], 10)
        found = exported.rollout(np.nan_to_num(frames, nan=-999), 10)
        assert_close(found, np.concatenate([expected.real, expected.imag], 2))


@pytest.mark.slow
def test_spus_behind_adapters_and_resampled_to_another_grid(tmp_path):
    network = {"family": "spus", "size": "9m", "batch_norm": True}
    plan = litepde.Plan.model_validate(
        {"model": {"network": network}, "stages": [{"batch": 2, "learning_rate": 0.003}]}
    )
    base = quick_fit(waves(3, 2, (9, 10)), 2, plan=plan, periodic="x")
    model = litepde.fit(waves(3, 2, (9, 10), 2), base=base, steps=2, periodic="x", quiet=True)
    assert model.stepper.before is not None
    assert_rolls_out_alike(model, model.export(tmp_path / "spus.onnx", grid=GRID), waves(5, 1, GRID, 2))


@pytest.mark.slow
def test_a_steady_model_keeps_each_samples_mask(tmp_path):
    u = waves(12, 2, GRID)
    u[np.broadcast_to(normal(12, 1, 1, *GRID) > 1, u.shape)] = np.nan
    data = labelled(u).isel(time=0, drop=True).assign(y_of_u=(("trajectory", "x", "y"), u[:, 1, 0]))
    model = quick_fit(data, 10, 2, inputs="u", targets="y_of_u")
    exported = Exported(model.export(tmp_path / "steady.onnx"))
    assert (list(exported.facts["inputs"]), list(exported.facts["outputs"])) == (["static"], ["solution"])
    for inputs in (u[:1, 0], u[:5, 0]):
        assert_close(exported(static=inputs)[:, None], model.predict(inputs)[:, None])
    assert np.array_equal(np.isnan(exported(static=u[:, 0])), np.isnan(u[:, 1]))


@pytest.mark.slow
def test_a_state_that_float32_would_blur_is_float64_in_three_dimensions(tmp_path):
    u = 101325 + 0.01 * waves(6, 3, (9, 8, 11)).astype(np.float64)
    model = quick_fit(u, 10, 3)
    assert assert_rolls_out_alike(model, model.export(tmp_path / "wide.onnx"), u[:, :1]).dtype == np.float64


class Quirky(torch.nn.Conv1d):
    quirk = staticmethod(lambda y: y)

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels, 1)

    def forward(self, x):
        return self.quirk(super().forward(x))


@pytest.mark.parametrize(
    ("quirk", "message"),
    [
        (lambda y: y + 0.01 * torch.compiler.is_exporting(), "disagrees with the original: u is off by"),
        (lambda y: y if y.sum() > 0 else -y, "cannot be exported .* may not branch"),
        (lambda y: y.reshape(len(y), 1, -1), r"cannot .* not len\(x\)"),
    ],
    ids=["another answer", "a branch", "a fixed batch"],
)
def test_a_file_that_would_be_wrong_is_refused_and_replaces_nothing(quirk, message, tmp_path, capfd):
    model = quick_fit(labelled(waves()), 1, model=Quirky)
    model.stepper.network.quirk = quirk
    (path := tmp_path / "flow.onnx").write_text("the last good one")
    with pytest.raises(LitePDEError, match=message):
        model.export(path, overwrite=True, quiet=True)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["the last good one"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("plain.onnx", {}, "--overwrite"),
        ("flow.pt", {}, "flow.onnx"),
        ("plain.onnx/flow.onnx", {}, "Could not write"),
        ("flow.onnx", {"grid": "8x8x8"}, "2 axes"),
        ("flow.onnx", {"time_factor": 2}, "space-time"),
        ("flow.onnx", {"precision": "float16"}, "float32"),
        ("flow.onnx", {"grids": 32}, "Did you mean 'grid'"),
    ],
)
def test_a_mistaken_option_says_what_to_do(plain, name, options, message):
    model, path, _ = plain
    with pytest.raises(LitePDEError, match=message):
        model.export(path.parent / name, **options)


def test_a_model_of_several_datasets_must_be_told_which(tmp_path):
    base = litepde.pretrain([waves(), 5 * waves(seed=1)], plan=small_plan(), steps=2, quiet=True)
    with pytest.raises(LitePDEError, match="--dataset"):
        base.export(tmp_path / "base.onnx")


def test_a_missing_extra_names_the_command_that_installs_it(plain, monkeypatch, capsys):
    _, path, _ = plain
    for name in ("writing", "checking", "metadata"):
        monkeypatch.delitem(sys.modules, f"litepde.stepping.export.{name}")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SystemExit, match="2"):
        main(["export", str(path.parent / "model"), "--out", str(path.parent / "other.onnx")])
    assert "pip install '.[export]'" in capsys.readouterr().err


def test_telemetry_is_off_before_onnx_runtime_can_load():
    code = "import os, litepde.stepping.export; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "1\n"


@pytest.mark.parametrize("grid", [GRID, pytest.param((15,), marks=pytest.mark.slow)])
def test_the_default_network_with_history_and_every_constraint(grid, tmp_path):
    u, edge = np.exp(waves(6, 6, grid, 2)), {"field": "b", "axis": len(grid) - 1, "side": "last"}
    u = np.concatenate([u, np.full_like(u[:, :, :1], 3)], 2)
    constraints = {"conserved": ["a"], "positive": ["a", "b"], "fixed": [edge]}
    plan, given = hybrid_plan(len(grid), history=2, constraints=constraints), {"parameters": {"angle": normal(6)}}
    model = quick_fit(labelled(u, "abc"), 20, plan=plan, periodic="x" if len(grid) == 2 else "none", **given)
    found = assert_rolls_out_alike(model, model.export(tmp_path / "auto.onnx"), u[:, :2], **given).rollout(
        u[:, :2], 10, **given
    )
    assert found.min() > 0
    assert np.array_equal(found[:, -1, 1, ..., -1], u[:, 1, 1, ..., -1])

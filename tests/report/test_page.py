import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from reports import amplifier, curves_of, drawn_in, text_of
from toys import labelled, quick_fit, small_plan, waves

import litepde
from litepde.cli import main
from litepde.report.sheets import MASKED, NOT_FINITE, SHADES


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def decaying(count=12, frames=12, factor=0.9, seed=0, **options):
    start = waves(count, 1, seed=seed, **options).astype(float)
    return start * factor ** np.arange(frames).reshape(-1, *[1] * (start.ndim - 2))


def values_of(panel):
    return panel.colours.low + (panel.shades + 0.5) / SHADES * (panel.colours.high - panel.colours.low)


def test_the_verdict_counts_the_steps_below_the_tolerance():
    """Against a decay by 0.9, a gain of g is wrong by (g / 0.9)ⁿ - 1 after n steps."""
    model, new = amplifier(labelled(decaying(), step=0.5), 0.918), labelled(decaying(seed=1), step=0.5)
    text = text_of(model.report("a.html", new))
    assert "The error stays below 10% for 4 steps (2 time units), of the 11 tested." in text
    assert "No baseline stays below 10%" in text
    assert "surrogate 0 1 4 all 11 all 11 persistence 0 0 0 2 6" in text
    text = text_of(model.report("b.html", new, tolerance=0.25))
    assert "below 25% for all 11 steps" in text
    assert "(persistence) stays below 25% for 2 steps" in text
    curves, steps = curves_of(drawn_in("a.html", "errors")[0]), np.arange(1, 12)
    assert curves["surrogate"].x == pytest.approx(0.5 * steps)
    assert curves["surrogate"].y == pytest.approx(100 * (1.02**steps - 1), rel=1e-3)
    assert curves["persistence"].y == pytest.approx(100 * (0.9**-steps - 1))


def test_a_model_that_amplifies_is_flagged_with_the_step_at_which_it_leaves_the_training_range():
    u = decaying(factor=1.0, frames=1).repeat(12, 1) * np.cos(0.1 * np.arange(12))[:, None, None]
    model, new = amplifier(u, 1.5), 0.2 * u[:6]
    scale = model.members[0].statistics.scales["u"]
    margin, rolled = (
        (scale.high - scale.low) * 5 / len(model.members[0].marks),
        new[:, :1] * 1.5 ** np.arange(1, 12)[:, None, None],
    )
    step = 1 + ((rolled < scale.low - margin) | (rolled > scale.high + margin)).any((0, 2, 3)).argmax()
    assert 3 < step < 9
    text = text_of(model.report("page.html", new))
    assert f"u leaves the range of the training data at step {step}, while the truth is inside it" in text
    assert "No skill" in text
    curves = curves_of(drawn_in("page.html", "errors")[0])
    assert curves["leaves the training range"].x[0] == step
    assert (curves["surrogate"].y > curves["persistence"].y).all()
    assert "leaves the range" not in text_of(amplifier(u, 1.0).report("calm.html", new))
    assert "at step 1, as the truth does" in text_of(amplifier(u, 1.0).report("far.html", 9 * u))


def test_the_pictures_are_the_median_and_the_worst_rollout_upright_and_on_one_scale():
    rates = np.array([0.8, 0.6, 0.99, 0.9, 0.7]).reshape(-1, 1, 1, 1, 1)
    u = waves(5, 1, (12, 9), seed=1) * rates ** np.arange(4).reshape(-1, 1, 1, 1)
    new = labelled(u).isel(y=slice(None, None, -1))
    amplifier(labelled(decaying(grid=(12, 9))).isel(y=slice(None, None, -1)), 1.0).report("page.html", new)
    (sheet,) = drawn_in("page.html", "pictures")
    for row, number in zip(sheet.rows, (0, 1), strict=True):
        assert row.captions[0].startswith(f"Trajectory {number} ")
        truth, predicted, error = row.panels
        upright, shade = u[number, :, 0].swapaxes(1, 2)[:, ::-1], truth.colours.high / SHADES * 1.01
        assert (truth.across.label, truth.up.label) == ("x", "y")
        assert truth.colours == predicted.colours
        assert truth.colours.signed
        assert values_of(truth) == pytest.approx(upright, abs=shade)
        assert values_of(predicted) == pytest.approx(upright[[0, 0, 0, 0]], abs=shade)
        assert values_of(error) == pytest.approx(upright[0] - upright, abs=shade)


def test_names_and_units_label_the_axes_and_a_positive_field_gets_no_diverging_map():
    data = labelled(101325 + 5 * decaying(), ("p",))
    data["p"].attrs["units"], data["x"].attrs["units"], data["time"].attrs["units"] = "Pa", "m", "s"
    quick_fit(data, out="model")
    truth, _, error, _ = drawn_in("model/report.html", "pictures")[0].rows[0].panels
    assert (truth.across.label, truth.up.label, truth.colours.label) == ("x (m)", "lead time (s)", "p (Pa)")
    assert (truth.colours.signed, error.colours.signed) == (False, True)
    spectrum = drawn_in("model/report.html", "spectra")[0]
    assert (spectrum.across.label, spectrum.up.label) == ("wavenumber (cycles per m)", "variance (Pa²)")
    assert "mean of p (Pa)" in text_of("model/report.html")
    assert "p²" not in text_of("model/report.html")


@pytest.mark.parametrize(("grid", "wave", "cycles"), [((32,), (3,), 3), ((16, 16), (3, 4), 5)])
def test_a_wave_puts_its_variance_at_its_own_wavenumber(grid, wave, cycles):
    points = np.stack(np.meshgrid(*(2 * np.pi * np.arange(n) / n for n in grid), indexing="ij"), -1)
    phases = np.add.outer(np.arange(8.0), 0.3 * np.arange(4)).reshape(8, 4, 1, *[1] * len(grid))
    data = labelled(2 * np.sin(points @ wave + phases))
    amplifier(data, 0.5, periodic=",".join("xy"[: len(grid)])).report("page.html", data, quiet=True)
    for panel, steps in zip(drawn_in("page.html", "spectra"), (1, 3), strict=True):
        truth, predicted = curves_of(panel)["truth"], curves_of(panel)["surrogate"]
        assert truth.x[truth.y.argmax()] == pytest.approx(cycles / (2 * np.pi))
        assert (truth.y.max(), truth.y.sum(), predicted.y.sum()) == pytest.approx((2, 2, 2 / 4**steps), rel=1e-4)


def test_drift_is_measured_for_what_the_truth_conserves():
    u = waves(fields=2, diffusivity=0).astype(float)
    u[:, :, 1] += 0.2 * np.arange(8)[:, None]
    data = labelled(u, ("kept", "fed"))
    model = amplifier(data, 1.0, bias=0.01)
    model.report("page.html", data, quiet=True)
    panels = {panel.title: curves_of(panel) for panel in drawn_in("page.html", "drift")}
    assert list(panels) == [
        "Mean of kept: conserved in the truth",
        "Mean of fed: not conserved in the truth",
        "Mean of kept²: conserved in the truth",
    ]
    kept, fed, _ = panels.values()
    spread = model.members[0].statistics.scales["kept"].spread
    assert kept["surrogate"].y == pytest.approx(0.01 * spread * np.arange(8), rel=1e-3)
    assert kept["truth"].y.max() < 1e-6
    assert fed["truth"].y == pytest.approx(0.2 * np.arange(8), abs=1e-6)


def test_masked_cells_and_a_prediction_that_breaks_down_are_told_apart():
    u = decaying(grid=(10, 8)).astype(np.float32)
    u[..., 2, 3] = np.nan
    model = amplifier(u, 1.0)
    model.stepper.network.weight.fill_(np.nan)
    text = text_of(model.report("page.html", u, quiet=True))
    assert "No skill: the prediction is not finite at step 1" in text
    assert not re.search(r"\b(nan|inf)%", text)
    truth, predicted, _ = drawn_in("page.html", "pictures")[0].rows[0].panels
    assert np.argwhere(truth.shades[-1] == MASKED).tolist() == [[4, 2]]
    assert np.array_equal(predicted.shades[-1], np.where(truth.shades[-1] == MASKED, MASKED, NOT_FINITE))


def test_fit_writes_the_page_and_it_can_be_written_again_without_the_data(tmp_path, capsys):
    Path("private").mkdir()
    labelled(waves(100, 4), ["<b>u"]).to_netcdf("private/runs.nc")
    model = litepde.fit(tmp_path / "private/runs.nc", steps=5, out="flow", quiet=True)
    text = text_of("flow/report.html")
    worst = model.members[0].split["test"][model.scores.errors.mean((1, 2)).argmax()]["trajectory"]
    assert f"Trajectory {worst} of runs.nc" in drawn_in("flow/report.html", "pictures")[0].rows[1].captions[0]
    assert "the mean of <b>u is conserved" in text
    assert "80 training, 10 validation, 10 test trajectories" in text
    measured = curves_of(drawn_in("flow/report.html", "bands")[0])["measured"]
    assert measured.y == pytest.approx(100 * model.bands.held_out[:, 0])
    loss, validation = drawn_in("flow/report.html", "training")
    assert loss.curves[0].y.tolist() == [entry["loss"] for entry in model.log if "loss" in entry]
    assert validation.curves[0].y[-1] == pytest.approx(100 * model.log[-1]["validation"])

    main(["report", "flow", str(tmp_path / "private/runs.nc")])
    assert "trained or validated on part of this data (90 or more of 100 trajectories)" in text_of("flow-report.html")
    assert "private" not in Path("flow-report.html").read_text(encoding="utf-8")

    shutil.rmtree("private")
    first = Path("flow/report.html").read_bytes()
    main(["report", "flow", "--tolerance", "0.77"])
    assert "77%" in text_of("flow/report.html")
    main(["report", "flow"])
    assert Path("flow/report.html").read_bytes() == first
    litepde.load("flow").save("copy/flow")
    assert Path("copy/flow/report.html").read_bytes() == first
    assert capsys.readouterr().out == ""


def test_a_rollout_from_the_end_of_a_series_is_named_by_its_frame_in_the_file():
    u = decaying(1, 200, 0.99)
    quick_fit(u, out="model", frames="10::2")
    for row in drawn_in("model/report.html", "pictures")[0].rows:
        frame = int(re.search(r"from frame (\d+)", row.captions[0])[1])
        assert curves_of(row.panels[-1])["truth"].y[:2] == pytest.approx(u[0, [frame, frame + 2], 0])


def test_a_folder_without_findings_still_gets_a_page():
    old = litepde.load(Path(__file__).parents[1] / "fitting/format-1/model")
    assert "keeps no pictures" in text_of(old.report("old.html"))
    assert curves_of(drawn_in("old.html", "errors")[0])["surrogate"].y == pytest.approx([53.57, 106.26, 155.09], 1e-3)
    quick_fit(waves(), out="model")
    findings = json.loads(Path("model/report.json").read_text())
    findings["sheets"][0]["rows"][0]["panels"][0]["shades"]["zlib"] = "AAAA"
    Path("model/report.json").write_text(json.dumps(findings))
    assert "keeps no pictures" in text_of(litepde.load("model").report("damaged.html"))
    Path("model/scores.json").unlink()
    assert "has not been scored" in text_of(litepde.load("model").report("unscored.html"))


def test_a_pretrained_model_has_a_chapter_for_each_dataset():
    datasets = {"one": waves(), "two": waves(fields=2)}
    model = litepde.pretrain(datasets, steps=2, plan=small_plan(), out="base", quiet=True)
    assert text_of("base/report.html").count("Truth, surrogate and error") == 2
    assert text_of(model.report("two.html", waves(fields=2, seed=1))).count("Truth, surrogate and error") == 1


@pytest.mark.parametrize(("grid", "frames", "fields"), [((192, 192), 24, 3), ((1024,), 300, 4), ((64, 64), 12, 14)])
def test_large_data_that_does_not_compress_makes_a_page_under_ten_megabytes(grid, frames, fields):
    u = np.random.default_rng(0).random((3, frames, fields, *grid), np.float32)
    axes = ",".join(["trajectory", "time", "field", *"xy"[: len(grid)]])
    model = amplifier(u[:, :2], 0.9, axes=axes)
    assert 1e6 < model.report("page.html", u[:2], quiet=True).stat().st_size < 8e6
    assert drawn_in("page.html", "pictures")[0].stops[-1] == f"after {frames - 1} steps"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("report nowhere", "not a model"),
        ("report model absent.npy", "absent.npy"),
        ("report model u.npy --out taken.html", "--overwrite"),
        ("report model --out u.npy --overwrite", ".html"),
        ("report model --tolerance 0", "--tolerance"),
        ("report model --tolerance nan", "--tolerance"),
        ("report model --horizon 3", "without data"),
        ("report model u.npy --given 0", "--given"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(line, message, tmp_path, capsys):
    np.save("u.npy", waves())
    quick_fit("u.npy", 1, out="model")
    Path("taken.html").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_notebooks_show_names_as_text():
    data = labelled(waves(fields=2), ("<script>", "$a_{"))
    model = quick_fit(data)
    comparison = litepde.compare({"<i>": model, "b": model}, data, quiet=True)
    for thing in (model, model.scores, litepde.open_dataset(data), comparison):
        Path("cell.html").write_text(markup := thing._repr_html_(), encoding="utf-8")
        assert set(re.findall(r"<(\w+)", markup)) == {"div", "p", "table", "tr", "th", "td"}
        assert "<script>" in text_of("cell.html")
        assert "$a_{" in text_of("cell.html")
    assert model.scores.verdict in model._repr_html_()
    assert f"{model.scores.vrmse:.4g}" in model.scores._repr_html_()

import json

import numpy as np
import pytest
from reports import amplifier
from toys import labelled, quick_fit, waves

import litepde
from litepde.cli import main
from litepde.errors import LitePDEError


def test_models_are_ranked_by_their_known_errors():
    u = waves(frames=1).astype(float) * 0.9 ** np.arange(5)[:, None, None]
    far, near = amplifier(u, 0.99), amplifier(u, 0.918)
    comparison = far.evaluate(u, compare={"near": near}, quiet=True)
    assert comparison.ranking == ["near", "this model"]
    rows = [line.rsplit(maxsplit=4) for line in str(comparison).splitlines()[2:-1]]
    assert [row[0] for row in rows] == ["near", "this model", "(persistence)", "(training mean)"]
    for row, ratio in zip(rows, (1.02, 1.1, 1 / 0.9), strict=False):
        errors = ratio ** np.arange(1, 5) - 1
        assert [float(cell) for cell in row[1:]] == pytest.approx([errors.mean(), *errors[[0, 2, 3]]], rel=1e-3)


def test_the_command_compares_folders(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("new.npy", waves(seed=1))
    models = {name: quick_fit(waves(), steps, out=name) for name, steps in (("short", 1), ("long", 40))}
    main(["evaluate", "short", "new.npy", "--compare", "long", "--compare", "short", "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert printed["ranking"] == ["long", "short (1)", "short (3)"]
    assert printed["models"]["long"]["vrmse"] == models["long"].evaluate("new.npy").vrmse
    main(["evaluate", "short", "new.npy", "--compare", "long"])
    assert "Lowest error: long." in capsys.readouterr().out


def test_models_with_horizons_of_their_own_are_scored_on_the_same_rollouts():
    series = waves(1, 120, diffusivity=0)
    models = [quick_fit(series[:, :60], 1), quick_fit(series, 1), quick_fit(waves(), 1)]
    comparison = litepde.compare(models, series, quiet=True)
    assert {scores.errors.shape[1] for scores in comparison.values()} == {models[0].members[0].horizon}


def test_what_cannot_be_compared_is_refused():
    data = labelled(waves())
    model, other = quick_fit(data, 1), quick_fit(labelled(waves(fields=2), ("p", "q")), 1)
    with pytest.raises(LitePDEError, match=r"^model 2: "):
        model.evaluate(data, compare=other, quiet=True)
    with pytest.raises(LitePDEError, match="not of the same rollouts"):
        litepde.Comparison({"a": model.scores, "b": model.evaluate(data, quiet=True)})
    with pytest.raises(LitePDEError, match="nothing to compare"):
        litepde.compare([], data)

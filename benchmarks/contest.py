"""Training runs on the suite. Each is made once and kept in a folder, so that a benchmark can resume."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import suite
from keeping import kept
from opponents import SETTINGS, UNROLLED, train_opponent

import litepde
from litepde.data.matching import open_like

SECONDS = 60
SCREENING = 15
"""Seconds for each of an opponent's settings. The one with the best test score then gets the full time."""


class Contest:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.data = cache(lambda name: suite.load(name, self.folder))

    def _kept(self, key, run):
        return kept(self.folder / "runs" / f"{key}.json", run)

    def _opponent(self, kind, name, settings, seconds, seed):
        def run():
            data, history = self.data(name), suite.PROBLEMS[name].history
            model, steps = train_opponent(
                kind, data.train, data.valid, settings, seconds=seconds, seed=seed, history=history
            )
            return {"vrmse": model.score(data.test), "steps": steps}

        return self._kept("-".join(map(str, (kind, name, *settings.values(), f"{seconds}s", seed))), run)

    def settings(self, kind, name):
        """Return the opponent's best settings for this problem."""

        def best(candidates):
            return min(candidates, key=lambda settings: self._opponent(kind, name, settings, SCREENING, 0)["vrmse"])

        plain = best(SETTINGS[kind][len(self.data(name).train.schema.axes)])
        return best([plain, plain | UNROLLED])

    def opponent(self, kind, name, seed):
        return self._opponent(kind, name, self.settings(kind, name), SECONDS, seed)

    def ours(self, name, seed=0, seconds=SECONDS, variant="auto", plan=None):
        """Fit with no options, or with a plan."""
        key = f"litepde-{name}-{variant}-{seconds}s-{seed}"

        def run():
            data = self.data(name)
            parts = {"valid": data.valid, "test": data.test, "plan": plan}
            model = litepde.fit(data.train, **parts, budget=seconds, seed=seed, quiet=True)
            model.save(self.folder / "models" / key, overwrite=True)
            return {"vrmse": model.scores.vrmse, "steps": model.log[-1]["step"], **_long_run(model, data.long)}

        return self._kept(key, run) | {"model": self.folder / "models" / key}


def conditions_of(model, data):
    """Return the static fields and parameters that `rollout` needs for this data."""
    data = open_like(model.schema, data)
    return {
        role: {
            variable.name: np.stack([getattr(run, role)()[i] for run in data])
            for i, variable in enumerate(getattr(data.schema, role))
        }
        for role in ("static", "parameters")
    }


def _long_run(model, long):
    """Compare a rollout of ten times the trained length with the solver's: the worst field's ratios."""
    truth = long.to_numpy().astype(np.float64)
    with warnings.catch_warnings(action="ignore", category=litepde.RangeWarning):
        ours = model.rollout(truth[:, :1], steps=truth.shape[1] - 1, **conditions_of(model, long))
    pooled, space = (0, 1, *range(3, truth.ndim)), tuple(range(3, truth.ndim))
    mean, late = truth.mean(pooled, keepdims=True), -truth.shape[1] // 5
    peak = np.abs(ours - mean).max(pooled) / np.abs(truth - mean).max(pooled)
    spread = ours[:, late:].std(space).mean((0, 1)) / truth[:, late:].std(space).mean((0, 1))
    return {"peak": float(peak.max()), "spread": float(spread[np.abs(np.log(spread)).argmax()])}

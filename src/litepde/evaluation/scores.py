"""`Scores`: what an evaluation found, as arrays, as JSON and as a table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from litepde.data.blocks import spread_over
from litepde.display import counted, notebook, table

CLEAR_GAIN = 0.9
"""Skill is claimed when the error is below this share of the best baseline's."""
NOMINAL_COVERAGE = 0.9
"""Of the error bands whose coverage is scored."""

ByStep = Float[np.ndarray, "step field"]


def leading(flags: Bool[np.ndarray, " step"]) -> int:
    """Count the flags before the first false one."""
    return int(flags.cumprod().sum())


@dataclass(frozen=True, repr=False, eq=False)
class Scores:
    """Errors of a model's rollouts, beside those of the baselines.

    Attributes:
        protocol: `standard`, `well` or `spus`.
        metric: The name of the headline metric.
        fields: The scored fields.
        errors: The headline metric for each rollout, step and field. NaN past the end of a shorter one.
        metrics: Every metric by step and field, averaged over rollouts.
        baselines: Each baseline's headline metric, likewise.
        windows: The protocol's own figures, such as The Well's `one_step`, `6:12` and `13:30`.
        given: True frames that each rollout began with. 0 for a steady problem.
        floored_frames: How many scored frames of a field were too flat to divide by their own variance.
        coverage: The share of cells inside the model's 90% error bands, for the steps that have bands.
    """

    protocol: str
    metric: str
    fields: tuple[str, ...]
    errors: Float[np.ndarray, "rollout step field"]
    metrics: dict[str, ByStep]
    baselines: dict[str, ByStep]
    windows: dict[str, float] = field(default_factory=dict)
    given: int = 1
    floored_frames: int = 0
    coverage: ByStep | None = None

    def _by_field(self, values: ByStep) -> Float[np.ndarray, " field"]:
        return np.average(values, 0, (~np.isnan(self.errors[..., 0])).sum(0))

    def by_step(self, name: str | None = None) -> ByStep:
        """Return a metric, or a baseline's score, by its name. Default: the headline."""
        return (self.metrics | self.baselines)[name or self.metric]

    def by_field(self, name: str | None = None) -> dict[str, float]:
        """Return `mean` for each field apart."""
        return dict(zip(self.fields, self._by_field(self.by_step(name)).tolist(), strict=True))

    def steps_below(self, tolerance: float, name: str | None = None) -> int:
        """Return for how many steps from the start the error, averaged over rollouts and fields, stays below this."""
        return leading(self.by_step(name).mean(1) < tolerance)

    def mean(self, name: str | None = None) -> float:
        """Return a metric, or a baseline's score, over all rollouts, steps and fields. Default: the headline."""
        return float(self._by_field(self.by_step(name)).mean())

    @property
    def vrmse(self) -> float:
        return self.mean("vrmse")

    @property
    def best_baseline(self) -> str:
        return min(self.baselines, key=self.mean)

    @property
    def skill(self) -> float:
        """1 - error / the best baseline's error. 1 is perfect; 0 or less means that the model adds nothing."""
        ours, best = self.mean(), self.mean(self.best_baseline)
        if ours == best:
            return 0.0
        return 1 - ours / best if best else -np.inf

    @property
    def verdict(self) -> str:
        best = f"the best baseline ({self.best_baseline})"
        if not np.isfinite(self.mean()):
            step = int(np.isinf(self.metrics[self.metric]).any(1).argmax()) + 1
            return f"No skill: the prediction is not finite at step {step}."
        if self.skill == 1:
            return "The prediction is exact."
        if self.skill > 1 - CLEAR_GAIN:
            return f"The error is {1 / (1 - self.skill):.3g} times lower than that of {best}."
        if self.skill >= 0:
            return f"Little or no skill: the error is about that of {best}."
        return f"No skill: the error is higher than that of {best}."

    @property
    def reduction(self) -> str:
        """How the headline was reduced to one number."""
        rollouts, steps, _ = self.errors.shape
        if not self.given:
            return f"{self.metric.upper()}, mean over {counted(rollouts, 'sample')} and the fields"
        runs = (
            f"{counted(rollouts, 'rollout')} of {'up to ' * bool(np.isnan(self.errors).any())}{counted(steps, 'step')}"
        )
        start = "one given frame" if self.given == 1 else f"{self.given} given frames"
        return f"{self.metric.upper()}, mean over {runs} from {start}, and the fields"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints. `None` marks steps past the end of a rollout."""

        def summary(name: str, values: ByStep) -> dict[str, Any]:
            return {
                "mean": self.mean(name),
                "by_field": self.by_field(name),
                "by_step": dict(zip(self.fields, values.T.tolist(), strict=True)),
            }

        bands = {}
        if self.coverage is not None:
            by_step = dict(zip(self.fields, self.coverage.T.tolist(), strict=True))
            bands = {"coverage": {"nominal": NOMINAL_COVERAGE, "by_step": by_step}}
        return {
            "protocol": self.protocol,
            "metric": self.metric,
            self.metric: self.mean(),
            "reduction": self.reduction,
            "verdict": self.verdict,
            "best_baseline": self.best_baseline,
            "skill": self.skill,
            "windows": self.windows,
            "given": self.given,
            "floored_frames": self.floored_frames,
            "fields": list(self.fields),
            "baselines": {name: summary(name, values) for name, values in self.baselines.items()},
            "metrics": {name: summary(name, values) for name, values in self.metrics.items()},
            **bands,
            "errors": np.where(np.isnan(self.errors), np.array(None), self.errors).tolist(),
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Scores":
        def array(entry: dict[str, Any]) -> ByStep:
            return np.array([*entry["by_step"].values()]).T

        def arrays(group: str) -> dict[str, ByStep]:
            return {name: array(entry) for name, entry in saved[group].items()}

        return cls(
            fields=tuple(saved["fields"]),
            errors=np.array(saved["errors"], float),
            metrics=arrays("metrics"),
            baselines=arrays("baselines"),
            coverage=array(saved["coverage"]) if "coverage" in saved else None,
            **{key: saved[key] for key in ("protocol", "metric", "windows", "given", "floored_frames")},
        )

    def cells(self, model: str = "model") -> list[list[str]]:
        """Return the table as text, with a column for the model and for each baseline."""
        columns = {model: self.metrics[self.metric]} | self.baselines
        by_field = [self._by_field(values) for values in columns.values()]
        rows = [("overall", [values.mean() for values in by_field])]
        if len(self.fields) > 1:
            rows += [(f"  {name}", [values[i] for values in by_field]) for i, name in enumerate(self.fields)]
        if (steps := self.errors.shape[1]) > 1:
            rows += [(f"  step {i + 1}", [v[i].mean() for v in columns.values()]) for i in spread_over(steps, 4)]
        return [["", *columns], *([name, *(f"{value:.4g}" for value in values)] for name, values in rows)]

    def footnotes(self, per_line: int | None = None) -> list[str]:
        """Return the lines under the table: the protocol's own figures, and the other metrics."""
        others = [f"{name} {self.mean(name):.3g}" for name in self.metrics if name != self.metric]
        size = per_line or len(self.metrics)
        lines = [", ".join(f"{name} {value:.4g}" for name, value in self.windows.items())] if self.windows else []
        lines += [("      " if i else "Also: ") + ", ".join(others[i : i + size]) for i in range(0, len(others), size)]
        if self.floored_frames:
            lines += [f"{self.floored_frames} nearly flat frames were scored against the variance floor."]
        return lines + [self.band_note] * bool(self.band_note)

    @property
    def band_note(self) -> str:
        """What the error bands covered, in a sentence. Empty without bands."""
        if self.coverage is None:
            return ""
        shares = [
            f"{self.coverage[i].mean():.0%}{' of cells' * (not i)}{f' at step {i + 1}' * bool(self.given)}"
            for i in spread_over(len(self.coverage), 3)
        ]
        return f"The {NOMINAL_COVERAGE:.0%} bands hold {', '.join(shares)}."

    def __repr__(self) -> str:
        return "\n".join([f"{self.reduction}:", table(self.cells(), numbers=True), *self.footnotes(4), self.verdict])

    def _repr_html_(self) -> str:
        return notebook(f"{self.reduction}:", self.cells(), [*self.footnotes(), self.verdict], numbers=True)

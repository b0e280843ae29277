"""`Comparison`: several models' scores on the same data, in one table."""

from collections.abc import Iterator, Mapping
from typing import Any

from litepde.data.blocks import spread_over
from litepde.display import notebook, table
from litepde.errors import OptionError
from litepde.evaluation.scores import Scores


class Comparison(Mapping[str, Scores]):
    """Scores by the name of their model. The baselines in its table are those of the first.

    Args:
        scores: From `model.evaluate` or `litepde.evaluate`, on the same data and by the same rules.
    """

    def __init__(self, scores: Mapping[str, Scores]) -> None:
        self._scores = {str(name): one for name, one in scores.items()}
        if not scores:
            raise OptionError("There is nothing to compare. Give one model or more.")
        if len({(one.protocol, one.given, one.errors.shape[:2]) for one in scores.values()}) > 1:
            found = "; ".join(f"{name}: {one.reduction}" for name, one in scores.items())
            raise OptionError(
                f"These scores are not of the same rollouts ({found}). Score every model on the same data, with the "
                "same --protocol, --horizon and --given."
            )

    def __getitem__(self, name: str) -> Scores:
        return self._scores[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)

    @property
    def _first(self) -> Scores:
        return next(iter(self.values()))

    @property
    def ranking(self) -> list[str]:
        """The names, from the lowest error to the highest."""
        return sorted(self, key=lambda name: self[name].mean())

    @property
    def best(self) -> str:
        return self.ranking[0]

    @property
    def verdict(self) -> str:
        if len({frozenset(one.fields) for one in self.values()}) > 1:
            return "The models do not name the same fields, so compare their overall errors with care."
        return f"Lowest error: {self.best}. {self[self.best].verdict}"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--compare --json` prints."""
        models = {name: one.to_dict() for name, one in self.items()}
        return {"best": self.best, "ranking": self.ranking, "verdict": self.verdict, "models": models}

    def _cells(self) -> list[list[str]]:
        first = self._first
        fields = list(dict.fromkeys(field for one in self.values() for field in one.fields))
        fields = fields if len(fields) > 1 else []
        steps = spread_over(first.errors.shape[1], 3) if first.errors.shape[1] > 1 else []

        def row(label: str, scores: Scores, baseline: str | None = None) -> list[str]:
            by_field, by_step = scores.by_field(baseline), scores.by_step(baseline).mean(1)
            windows = [None if baseline else scores.windows[name] for name in first.windows]
            values = [scores.mean(baseline), *map(by_field.get, fields), *by_step[steps], *windows]
            return [label, *("-" if value is None else f"{value:.4g}" for value in values)]

        return [
            ["", "overall", *fields, *(f"step {step + 1}" for step in steps), *first.windows],
            *(row(name, self[name]) for name in self.ranking),
            *(row(f"({name})", first, name) for name in sorted(first.baselines, key=first.mean)),
        ]

    def __repr__(self) -> str:
        return f"{self._first.reduction}:\n{table(self._cells(), numbers=True)}\n{self.verdict}"

    def _repr_html_(self) -> str:
        return notebook(f"{self._first.reduction}:", self._cells(), [self.verdict], numbers=True)

"""Judging a paper's claims: comparisons that are repeated when they are close, and the page that reports them."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
from keeping import kept, markdown
from matplotlib.figure import Figure

from litepde.evaluation.scores import CLEAR_GAIN

CLOSE = 1.3
"""Two figures within this factor are each measured with further seeds."""
HOLDS, FAILS, UNTOLD, UNTESTED = "Holds", "Does not hold", "Cannot be told at this scale", "Untested"


class Trial:
    """One set-up. `run` takes a seed and returns figures by name, which are kept in a file for each seed."""

    def __init__(self, path, run, most_seeds):
        self.path, self.run, self.most_seeds, self.seeds = path, run, most_seeds, 1

    def _result(self, seed):
        return kept(self.path / f"{seed}.json", partial(self.run, seed))

    def values(self, name):
        return np.nan_to_num([self._result(seed)[name] for seed in range(self.seeds)], nan=np.inf, posinf=np.inf)

    def has_skill(self, name):
        """Say whether a figure is clearly below that of persistence and of the mean, where it has such a baseline."""
        return self.median(name) < CLEAR_GAIN * self._result(0).get(f"{name}, baseline", np.inf)

    def median(self, name):
        return np.median(self.values(name), 0)

    def cell(self, name):
        return f"{self.median(name):.3g}{'*' * (self.seeds > 1)}"


class Outcome(NamedTuple):
    sign: int
    """1 if the favoured figure is clearly the lower, -1 if it is clearly the higher, and otherwise 0."""
    ratio: float


def contest(favoured, rival, name):
    """Compare one figure of two trials. With several seeds, each of one side's must be below all of the other's.

    Which of two models without skill is the worse tells nothing.
    """
    telling = favoured.has_skill(name) or rival.has_skill(name)
    ours, theirs = favoured.values(name)[0], rival.values(name)[0]
    if telling and ours <= CLOSE * theirs and theirs <= CLOSE * ours:
        favoured.seeds, rival.seeds = favoured.most_seeds, rival.most_seeds
    ours, theirs = favoured.values(name), rival.values(name)
    sign = int(ours.max() < theirs.min()) - int(theirs.max() < ours.min())
    return Outcome(sign * int(telling), np.median(theirs) / np.median(ours))


def geometric_mean(values):
    return np.exp(np.mean(np.log(list(values))))


def tallied(signs):
    """Return the verdict on findings that are each for (1), against (-1) or unclear (0), and their count."""
    counts = Counter(signs)
    verdict = HOLDS if 2 * counts[1] > len(signs) else FAILS if 2 * counts[-1] >= len(signs) else UNTOLD
    return verdict, f"{counts[1]} for, {counts[-1]} against, {counts[0]} unclear"


def judged(contests):
    """Return the verdict on (favoured, rival, figure) triples, and its evidence."""
    outcomes = [contest(*each) for each in contests]
    verdict, count = tallied([outcome.sign for outcome in outcomes])
    return verdict, f"{count}; {geometric_mean(outcome.ratio for outcome in outcomes):.2f}×"


def within(trial, name, passes):
    """Return the sign of a test on one trial's own figures. Without skill in the figure `name`, it tells nothing."""
    return (1 if passes else -1) * int(trial.has_skill(name))


class Page:
    """A Markdown page of results, with its plots beside it.

    Claims and sections are functions. A later claim may add seeds to an earlier one's trials, so all of them are
    called until that stops.
    """

    def __init__(self, path, title, preface):
        self.path, self.title, self.preface, self.claims, self.sections = path, title, preface, [], []

    def claim(self, text, judge):
        self.claims.append((text, judge))

    def section(self, title, note, header, rows):
        self.sections.append(lambda: f"## {title}\n\n{note}\n\n{markdown(header, rows())}")

    def plot(self, name, caption, panels, labels):
        """`panels` returns {title: {label: errors by step}}."""

        def draw():
            found, path = panels(), self.path.with_name(f"{self.path.stem}-{name}.png")
            columns = min(4, len(found))
            rows = -(-len(found) // columns)
            figure = Figure((2.8 * columns, 2.4 * rows + 1), layout="constrained")
            for number, (title, curves) in enumerate(found.items(), 1):
                axes = figure.add_subplot(rows, columns, number, title=title, yscale="log")
                for label, errors in curves.items():
                    axes.plot(np.arange(len(errors)) + 1, errors, label=label)
            figure.supxlabel(labels[0])
            figure.supylabel(labels[1])
            figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
            figure.savefig(path, dpi=80)
            return f"![{caption}]({path.name})"

        self.sections.append(draw)

    def write(self):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        earlier, verdicts = None, []
        while verdicts != earlier:
            earlier, verdicts = verdicts, [[text, *judge()] for text, judge in self.claims]
        parts = [f"# {self.title}", self.preface, markdown(["Claim", "Verdict", "Evidence"], verdicts, "---")]
        self.path.write_text("\n\n".join([*parts, *(section() for section in self.sections)]) + "\n", "utf-8")
        print(f"Wrote {self.path}")

"""The data, models and scores behind paper_litefno.py."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from study import changed, divided, seconds_of

import litepde
from litepde.evaluation.protocols import PROTOCOLS


class Problem(NamedTuple):
    folder: str
    """In The Well."""
    family: str | None = None
    settings: dict | None = None
    """For our simulator. Frames are as far apart as The Well's, except in convection."""


QUADRANTS = {"time_step": 0.015, "frames": 41, "parameters": {"pieces": 3}}
"""Half as many pieces along a side as The Well has, for a training grid half as fine as the paper's."""
PROBLEMS = {
    "EMQ-O": Problem("euler_multi_quadrants_openBC", "euler-quadrants", QUADRANTS),
    "EMQ-P": Problem("euler_multi_quadrants_periodicBC"),
    "AS-SD": Problem("acoustic_scattering_discontinuous", "acoustic-scattering", {"time_step": 0.02, "frames": 61}),
    "AM": Problem("active_matter"),
    "GS": Problem("gray_scott_reaction_diffusion", "gray-scott", {"time_step": 10, "frames": 61}),
    "RB": Problem("rayleigh_benard", "rayleigh-benard", {"frames": 41, "trajectories": 42}),
    "TRL-2D": Problem("turbulent_radiative_layer_2D"),
    "VI": Problem("viscoelastic_instability"),
}
LITEFNO, PUBLISHED, DEFAULT = "LiteFNO", "LiteFNO, published transduction", "litepde's default"
FROM_SCRATCH = {
    "FNO-S": {"model": "fno-s"},
    "FNO-S, stacked": {"model": "fno-s", "history": 3},
    "FNO-ST": {"model": "fno-st"},
    "FNO-ST (FULL)": {"model": "fno-st-full"},
}
TRANSDUCED = {LITEFNO: "exact", PUBLISHED: "published"}
MODELS = (*FROM_SCRATCH, *TRANSDUCED, DEFAULT)
STRIDE = 4
"""For super-resolution in time, training takes every fourth of the first 100 frames."""


@dataclass(frozen=True)
class Scale:
    counts: tuple[int, int] = (100, 1000)
    """Little and much data, in trajectories. Much is the usual."""
    frames: tuple[int, ...] = (20, 30, 40, 50)
    """The lengths of training trajectories that Figure 3 compares."""
    held_out: tuple[int, int] = (4, 8)
    """Trajectories for validation and for the scores, where the data has no split of its own."""
    coarsen: int = 1
    """Beyond the recipe's grid, or for simulated data beyond its own."""
    network: dict = field(default_factory=dict)
    stage: dict = field(default_factory=dict)
    transduced: dict = field(default_factory=dict)
    """Further settings for the stage after transduction."""
    validation: dict | None = None
    steps: int | None = None
    """In place of 500 epochs."""


SMALL = Scale(
    counts=(6, 60),
    frames=(40,),
    coarsen=2,
    network={"width": 32, "rank": 16, "layers": 4, "modes": (24, 12)},
    stage={"batch": 4, "learning_rate": 0.01, "warmup": 0.02, "clip": 1.0},
    transduced={"learning_rate": 0.003},
    validation={"count": 4, "horizon": 12},
    steps=1200,
)
SMOKE = {"counts": (1, 2), "held_out": (1, 1), "network": {"width": 4, "rank": 2, "layers": 1, "modes": (4, 2)}}
SCALES = {"paper": Scale(), "small": SMALL, "smoke": replace(SMALL, **SMOKE, steps=5)}


def over_steps(scores, spans):
    """Return the error over each span of steps, and that of the better of persistence and the mean."""
    simple = [errors for name, errors in scores.baselines.items() if name != "interpolated rollout"]
    figures = {name: scores.by_step()[span].mean() for name, span in spans.items()}
    return figures | {f"{name}, baseline": min(each[span].mean() for each in simple) for name, span in spans.items()}


def recipe_of(problem):
    return litepde.read_recipe(f"litefno-{problem.lower()}")


def plan_for(scale, problem, method=None):
    """Return the recipe's first stage or, for a method of transduction, its second. Either has its own length."""
    recipe = recipe_of(problem)
    stage, shares = recipe.stages[method is not None], [stage.share for stage in recipe.stages]
    length = {"epochs": round(recipe.length.epochs * stage.share / sum(shares))}
    if scale.steps:
        length = {"steps": round(scale.steps * stage.share / shares[0])}
    settings = scale.stage
    if method:
        settings = settings | scale.transduced | {"transduce": stage.transduce.model_dump() | {"method": method}}
    others = {"stages": [stage.model_dump()], "length": length, "data": {}}
    others |= {"validation": scale.validation} if scale.validation else {}
    return changed(recipe, network=scale.network, stage=settings, **others)


class Training(NamedTuple):
    """What a model learns from."""

    problem: str
    count: int
    frames: int
    stride: int = 1

    def __str__(self):
        return f"{self.problem}/{self.count}x{self.frames}x{self.stride}"


class Trials:
    def __init__(self, study, scale):
        self.study, self.scale, self.parts = study, scale, cache(self._parts)
        self.problems = [name for name, problem in PROBLEMS.items() if study.options.data or problem.family]

    def _parts(self, name):
        problem, scale = PROBLEMS[name], self.scale
        if self.study.options.data:
            return divided(self.study.published(problem.folder), *scale.held_out)
        settings = {"trajectories": scale.counts[1] + sum(scale.held_out)} | problem.settings
        return divided(self.study.simulated(name, problem.family, **settings), *scale.held_out)

    def coarsening(self, problem):
        to_recipe = self.parts(problem)[0].schema.grid[0] // recipe_of(problem).data.grid[0]
        return self.scale.coarsen * (max(1, to_recipe) if self.study.options.data else 1)

    def refinements(self, problem):
        """Return how many times finer than in training the test data can be. An uneven grid has one resolution."""
        most = self.coarsening(problem) if all(axis.even for axis in self.parts(problem)[2].schema.axes) else 1
        return [factor for factor in (1, 2, 4, 8, 16) if most % factor == 0]

    def _test(self, problem, refinement=None, frames=None):
        coarsen = self.coarsening(problem) // (refinement or self.refinements(problem)[-1])
        return litepde.open_dataset(self.parts(problem)[2], coarsen=coarsen, frames=frames)

    def usual(self, problem):
        return Training(problem, self.scale.counts[1], recipe_of(problem).data.frames)

    def fitted(self, training, name, seed):
        """Return the model, and the seconds that it took from random weights."""
        problem, earlier = training.problem, 0
        reading = {"frames": slice(0, training.frames, training.stride), "coarsen": self.coarsening(problem)}
        train, valid, test = (litepde.open_dataset(part, **reading) for part in self.parts(problem))
        # The Well's files are grouped by parameter, so the first trajectories would miss most values.
        train = train[sorted(np.random.default_rng(0).permutation(len(train))[: training.count])]
        if name == DEFAULT:
            options = {"budget": self.fitted(training, LITEFNO, 0)[1]}
        elif name in TRANSDUCED:
            base, earlier = self.fitted(training, "FNO-S", seed)
            options = {"base": base, "plan": plan_for(self.scale, problem, TRANSDUCED[name])}
        else:
            options = FROM_SCRATCH[name] | {"plan": plan_for(self.scale, problem)}
        model = self.study.fit(f"{training}/{name}-{seed}", train, valid=valid, test=test[:1], seed=seed, **options)
        return model, earlier + seconds_of(model)

    def _trial(self, training, name, scoring, score):
        return self.study.trial(f"{training}/{name}/{scoring}", lambda seed: score(*self.fitted(training, name, seed)))

    def well(self, problem, name):
        """Tables 6 and 7, and Figure 9: The Well's protocol, at the data's full resolution."""

        def score(model, seconds):
            scores = model.evaluate(self._test(problem), protocol="well", quiet=True)
            windows = PROTOCOLS["well"].windows
            return {
                **over_steps(scores, {name: span for name, span in windows.items() if name in scores.windows}),
                **scores.windows,
                "by_step": scores.by_step().mean(1).tolist(),
                "seconds": seconds,
                "weights": sum(weight.numel() for weight in model.stepper.parameters()),
                "start": next(entry["validation"] for entry in model.log if "validation" in entry),
            }

        return self._trial(self.usual(problem), name, "well", score)

    def by_data(self, name, count, frames):
        """Figure 3: frames 10 to 40 of EMQ-O, from those before."""

        def score(model, _):
            scores = model.evaluate(self._test("EMQ-O", frames=":40"), given=10, quiet=True)
            return over_steps(scores, {f"10:{end}": slice(end - 10) for end in (20, 30, 40)})

        return self._trial(Training("EMQ-O", count, frames), name, "from-10", score)

    def finer(self, problem, name):
        """Table 8: the time of frames 20 to 40, with frames and cells closer together than in training."""

        def score(model, _):
            figures = {}
            for rate in (1, 2, 4) if name != DEFAULT else (1,):
                for refinement in self.refinements(problem):
                    test = self._test(problem, refinement, slice(0, 41, STRIDE // rate))
                    scores = model.evaluate(test, given=20 * rate // STRIDE + 1, time_factor=rate, quiet=True)
                    figures |= over_steps(scores, {f"{rate}, {refinement}": slice(None)})
                    if rate > 1:
                        figures[f"{rate}, {refinement}, interpolated"] = scores.mean("interpolated rollout")
            return figures

        return self._trial(Training(problem, self.scale.counts[1], 100, STRIDE), name, "finer", score)

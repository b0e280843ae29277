"""Test the SPUS paper's claims, and write a page of verdicts, tables and plots.

    python benchmarks/paper_spus.py FOLDER [--data PDEGYM] [--out docs/papers]

It resumes. On simulated data it takes about two hours of one core. With --data it runs the paper's networks and
recipe, which needs a GPU for weeks. Burgers is no part of PDEgym, and is always simulated.
"""

from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise

import numpy as np
from claims import UNTESTED, judged, tallied, within
from study import Study, changed, divided, read_options, seconds_of

import litepde

PRETRAINING = ("CE-RP", "CE-CRP", "CE-KH", "CE-Gauss")
TASKS = ("CE-RPUI", "CE-RM", "NS-PwC", "FNS-KF", "NS-SL", "SE-AF", "Wave-Gauss")
BURGERS = ("Burgers, 99 steps", "Burgers, finer grid")
BY_SIZE = ("CE-RM", "NS-SL", "FNS-KF")
BY_COUNT = tuple(task for task in TASKS if task != "SE-AF")
SIZES = ("9m", "36m", "76m")
LINEAR = (0.7, 1.4)
"""The powers of the lead time that count as about linear."""


@dataclass(frozen=True)
class Scale:
    counts: tuple[int, int, int] = (32, 128, 256)
    """Trajectories for fine-tuning. The middle one is the usual."""
    held_out: tuple[int, int] = (16, 64)
    """Trajectories for validation and for the scores, where the data has no split of its own."""
    grid: int = 128
    burgers: tuple[int, int] = (64, 256)
    widths: dict[str, int] = field(default_factory=dict)
    stage: dict[str, float] = field(default_factory=dict)
    pretraining_steps: int | None = None
    steps_per_trajectory: int | None = None
    """In place of the recipe's epochs. As with those, a larger set is trained on for longer."""


SMALL = Scale(
    counts=(4, 16, 32),
    held_out=(4, 16),
    grid=32,
    burgers=(32, 64),
    widths={"9m": 4, "36m": 8, "76m": 8},
    stage={"learning_rate": 2e-3, "warmup": 0.03, "clip": 1.0, "mixed": False},
    pretraining_steps=6000,
    steps_per_trajectory=40,
)
SMOKE = {"counts": (1, 2, 3), "held_out": (1, 1), "burgers": (8, 16), "widths": dict.fromkeys(SIZES, 1)}
SCALES = {
    "paper": Scale(),
    "small": SMALL,
    "smoke": replace(SMALL, **SMOKE, pretraining_steps=2, steps_per_trajectory=1),
}
PRETRAINING_TRAJECTORIES = 160


def plan_for(scale, recipe, size):
    network = {"size": size} | ({"width": scale.widths[size]} if scale.widths else {})
    return changed(litepde.read_recipe(recipe), network=network, stage=scale.stage)


class Spus:
    def __init__(self, study, scale):
        self.study, self.scale, self.data = study, scale, cache(self._data)

    def _data(self, name):
        study, scale = self.study, self.scale
        count = PRETRAINING_TRAJECTORIES if name in PRETRAINING else scale.counts[-1] + sum(scale.held_out)
        common = {"trajectories": count, "seed": (*PRETRAINING, *TASKS, *BURGERS).index(name)}
        if name in BURGERS:
            grid, frames = (scale.burgers[0], 100) if name == BURGERS[0] else (scale.burgers[1], 21)
            return study.simulated(name, "burgers", grid=grid, frames=frames, **common)
        if study.options.data:
            # The paper leaves out NS-PwC's tracer.
            return study.published(name, fields="velocity" if name == "NS-PwC" else None)
        return study.simulated(name, name.lower(), grid=scale.grid, refine=2, **common)

    def base(self, size):
        plan, datasets = plan_for(self.scale, "spus-pretrain", size), {name: self.data(name) for name in PRETRAINING}
        return self.study.fit(f"base-{size}", datasets, litepde.pretrain, plan=plan, steps=self.scale.pretraining_steps)

    def trial(self, task, arm="pretrained", size="36m", count=None):
        """`arm` is pretrained, scratch, or default: litepde's own model, given the time that fine-tuning took."""
        scale, count = self.scale, count or self.scale.counts[1]
        name = f"{task}/{arm}-{size}-{count}"

        def run(seed):
            train, valid, test = divided(self.data(task), *scale.held_out)
            if arm == "default":
                options = {"budget": float(self.trial(task, count=count).values("seconds")[0])}
            else:
                steps = scale.steps_per_trajectory and scale.steps_per_trajectory * count
                options = {"plan": plan_for(scale, "spus-finetune", size), "steps": steps}
                options["base"] = self.base(size) if arm == "pretrained" else None
            parts = {"valid": valid, "test": test[:2], "trajectories": count}
            model = self.study.fit(f"{name}-{seed}", train, seed=seed, **parts, **options)
            scores = model.evaluate(test, protocol="spus", quiet=True)
            return {
                "mse": scores.mean(),
                "mse, baseline": scores.mean(scores.best_baseline),
                "seconds": seconds_of(model),
                "weights": sum(weight.numel() for weight in model.stepper.network.parameters()),
                "by_step": scores.by_step().mean(1).tolist(),
            }

        return self.study.trial(name, run)


def power_of(trial):
    """Return the power of the lead time that the MSE follows."""
    errors = trial.median("by_step")
    return np.polyfit(np.log(np.arange(len(errors)) + 1), np.log(errors), 1)[0] if np.isfinite(errors).all() else np.inf


def add_claims(page, trial, counts):
    def against_scratch(tasks):
        return lambda: judged((trial(task), trial(task, "scratch"), "mse") for task in tasks)

    def falling(tasks, option, values):
        return lambda: judged(
            (trial(task, **{option: more}), trial(task, **{option: less}), "mse")
            for task in tasks
            for less, more in pairwise(values)
        )

    def linear():
        powers = {task: power_of(trial(task)) for task in BY_COUNT}
        signs = [within(trial(task), "mse", LINEAR[0] <= power <= LINEAR[1]) for task, power in powers.items()]
        verdict, count = tallied(signs)
        return verdict, f"{count}. Powers: {', '.join(f'{task} {power:.1f}' for task, power in powers.items())}"

    page.claim("Pretraining beats training from scratch (Table 1; 2.1×)", against_scratch(TASKS))
    page.claim("Error falls with model size (Table 2)", falling(BY_SIZE, "size", SIZES))
    page.claim("Error falls with more trajectories (Table 4)", falling(BY_COUNT, "count", counts))
    page.claim("Error grows about linearly with lead time", linear)
    page.claim("Pretraining helps over 99 steps of Burgers (2.3×)", against_scratch(BURGERS[:1]))
    page.claim("Pretraining helps on a finer grid than its own (1.4×)", against_scratch(BURGERS[1:]))
    page.claim("SPUS beats or matches DPOT and Poseidon", lambda: (UNTESTED, "Neither was run"))
    page.claim(
        "Ours: litepde's default model beats fine-tuned SPUS in equal time",
        lambda: judged((trial(task, "default"), trial(task), "mse") for task in TASKS + BURGERS),
    )


def add_tables(page, trial, counts):
    arms = {"Pretrained": "pretrained", "From scratch": "scratch", "litepde's default": "default"}

    by_count = [*(("pretrained", count) for count in counts), *(("default", count) for count in counts[:2])]

    def main_row(task):
        tuned, scratch, default = (trial(task, arm) for arm in arms.values())
        gain = f"{scratch.median('mse') / tuned.median('mse'):.2f}×"
        errors = [
            tuned.cell("mse"),
            scratch.cell("mse"),
            gain,
            default.cell("mse"),
            f"{tuned.median('mse, baseline'):.3g}",
        ]
        return [task, *errors, f"{tuned.median('seconds'):.0f}"]

    def curves():
        stepping = (task for task in TASKS + BURGERS if task != "SE-AF")
        return {task: {name: trial(task, arm).median("by_step") for name, arm in arms.items()} for task in stepping}

    def by_size():
        weights = ["Weights", *(f"{trial(BY_SIZE[0], size=size).median('weights'):,.0f}" for size in SIZES)]
        return [*([task, *(trial(task, size=size).cell("mse") for size in SIZES)] for task in BY_SIZE), weights]

    page.section(
        "Pretrained against from scratch (Table 1, and Burgers)",
        f"MSE over whole rollouts, after fitting to {counts[1]} trajectories. The default model has the time of the "
        "fine-tuning, and no pretraining. The baseline is the better of persistence and the mean.",
        ["Task", "Pretrained", "From scratch", "Gain", "litepde's default", "Baseline", "Seconds"],
        lambda: map(main_row, TASKS + BURGERS),
    )
    page.plot("lead-time", "MSE against lead time on each task", curves, ("Step", "MSE"))
    page.section(
        "Model size (Table 2)",
        "MSE after fine-tuning. The sizes have the paper's names, whatever their widths here.",
        ["Task", *(size.upper() for size in SIZES)],
        by_size,
    )
    page.section(
        "Fine-tuning set size (Table 4)",
        "MSE by the number of trajectories. As in the paper, the epochs are equal, so a larger set has more steps.",
        ["Task", *(f"{'SPUS' if arm == 'pretrained' else 'Default'}, {count}" for arm, count in by_count)],
        lambda: ([task, *(trial(task, arm, count=n).cell("mse") for arm, n in by_count)] for task in BY_COUNT),
    )


def main():
    options = read_options(__doc__, SCALES, "PDEgym")
    study, scale = Study("spus", options), SCALES[options.scale]
    spus, page = Spus(study, scale), study.page("The SPUS paper's claims")
    for name in PRETRAINING + TASKS:  # A missing dataset must not wait for pretraining to be found.
        spus.data(name)
    add_claims(page, spus.trial, scale.counts)
    add_tables(page, spus.trial, scale.counts)
    page.write()


if __name__ == "__main__":
    main()

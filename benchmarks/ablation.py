"""The default plan with one ingredient taken out at a time."""

from functools import partial

import litepde

SECONDS = 10


def _stages(**changes):
    return lambda plan: plan | {"stages": [stage | changes for stage in plan["stages"]]}


def _model(**changes):
    return lambda plan: plan | {"model": plan["model"] | changes}


def _network(plan, **changes):
    return _model(network=plan["model"]["network"] | changes)(plan)


def _adamw(plan):
    return plan | {"stages": [stage | {"optimiser": "adamw", "clip": 1.0} for stage in plan["stages"]]}


VARIANTS = {
    "patches": lambda plan: _network(plan, patch=(1,) * len(plan["model"]["network"]["patch"])),
    "spectral mixing": partial(_network, rank=0),
    "SOAP (AdamW instead)": _adamw,
    "noise": _stages(error_noise=0.0),
    "damping": _stages(damping=0.0),
    "unrolling": _stages(unroll=1),
    "shifts and symmetries": _stages(shifts=(), symmetries=()),
    "favouring the start": _stages(favour_start=False),
    "constraints": _model(constraints={"conserved": (), "positive": (), "fixed": ()}),
    "the second frame": _model(history=1),
}


def ablate(contest, name):
    """Return the whole plan's result, and each variant's where it changes the plan."""
    plan = litepde.load(contest.ours(name, seconds=SECONDS)["model"]).plan.model_dump()

    def run(label, edited):
        return contest.ours(name, seconds=SECONDS, variant=label.split(" (")[0].replace(" ", "-"), plan=edited)

    changed = {label: edited for label, change in VARIANTS.items() if (edited := change(plan)) != plan}
    return run("whole", plan), {label: run(f"without {label}", edited) for label, edited in changed.items()}

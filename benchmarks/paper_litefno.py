"""Test the LiteFNO paper's claims, and write a page of verdicts, tables and plots.

    python benchmarks/paper_litefno.py FOLDER [--data THE_WELL] [--out docs/papers]

It resumes. On simulated data it takes about two hours of one core. With --data it runs the paper's networks and
recipes on all eight datasets, which needs a GPU for weeks.
"""

from itertools import product, starmap

import torch
from claims import FAILS, HOLDS, UNTESTED, geometric_mean, judged, tallied, within
from litefno_trials import DEFAULT, FROM_SCRATCH, LITEFNO, MODELS, PUBLISHED, SCALES, Trials, recipe_of
from study import Study, read_options

from litepde.models import SpaceTimeFNO

FIGURES = {"one_step": "One step", "6:12": "6:12", "13:30": "13:30"}
VARIANTS = ("FNO-S", "FNO-ST", "FNO-ST (FULL)")
FINER = ("EMQ-O", "AS-SD", "GS")
SPANS = ("10:20", "10:30", "10:40")
KEPT = {2: 1.27, 4: 1.34, 8: 1.4}
"""The most that the error grows on a grid so many times finer in the paper's own Table 8."""


def figures_of(trials, problem):
    """Return the figures that the trajectories are long enough for, after the four given frames."""
    steps = max(trials.parts(problem)[2].lengths) - 4
    return [name for name in FIGURES if name == "one_step" or int(name.partition(":")[2]) <= steps]


def fewer_weights():
    """Count the weights of Figure 3's two networks, at the paper's size whatever this run's is."""
    sizes = recipe_of("EMQ-O").model.network.model_dump(include={"width", "rank", "layers", "modes"})
    with torch.device("meta"):
        networks = [SpaceTimeFNO(8, 8, window=3, **sizes | changes) for changes in ({}, {"rank": None})]
    lite, full = (sum(weight.numel() for weight in network.parameters()) for network in networks)
    fewer = round(1 - lite / full, 3)
    return HOLDS if fewer >= 0.999 else FAILS, f"{lite:,} against {full:,} at the paper's size: {fewer:.1%}"


def add_claims(page, trials):
    well, scale = trials.well, trials.scale
    regimes = list(product(scale.counts, scale.frames))

    def beats(rival, favoured=LITEFNO, only=None):
        return lambda: judged(
            (well(problem, favoured), well(problem, rival), figure)
            for problem in trials.problems
            for figure in only or figures_of(trials, problem)
        )

    def lowest_with(count):
        def against_best(frames):
            rivals = [trials.by_data(rival, count, frames) for rival in VARIANTS]
            best = min(rivals, key=lambda rival: rival.median("10:40"))
            return [(trials.by_data(LITEFNO, count, frames), best, span) for span in SPANS]

        return lambda: judged(each for frames in scale.frames for each in against_best(frames))

    def margin():
        def gain(regime):
            others = geometric_mean(trials.by_data(rival, *regime).median("10:20") for rival in VARIANTS)
            return 1 - trials.by_data(LITEFNO, *regime).median("10:20") / others

        signs = [within(trials.by_data(LITEFNO, *regime), "10:20", gain(regime) >= 0.44) for regime in regimes]
        verdict, count = tallied(signs)
        return verdict, f"{count}. Lower by {', '.join(f'{gain(regime):.0%}' for regime in regimes)} over 10:20"

    def in_space():
        signs, growths = [], []
        for problem in FINER:
            trial, factor = trials.finer(problem, LITEFNO), trials.refinements(problem)[-1]
            growth = trial.median(f"1, {factor}") / trial.median("1, 1")
            signs.append(within(trial, "1, 1", growth <= KEPT.get(factor, KEPT[8])))
            growths.append(f"{growth:.2f}× on {problem}")
        verdict, count = tallied(signs)
        return verdict, f"{count}. The error becomes {', '.join(growths)}"

    def in_time():
        pairs = [(trials.finer(problem, LITEFNO), trials.finer(problem, "FNO-ST")) for problem in FINER]
        return judged((*pair, f"{rate}, 1") for pair in pairs for rate in (2, 4))

    page.claim("LiteFNO beats FNO-S (Tables 6, 7)", beats("FNO-S"))
    page.claim("It beats FNO-ST", beats("FNO-ST"))
    page.claim("It beats FNO-ST (FULL)", beats("FNO-ST (FULL)"))
    page.claim("It has 99.9% fewer weights than FNO-ST (FULL)", fewer_weights)
    page.claim("It trains in less time than FNO-ST (Figure 9)", beats("FNO-ST", only=["seconds"]))
    page.claim("It trains in less time than FNO-ST (FULL)", beats("FNO-ST (FULL)", only=["seconds"]))
    page.claim("It has the lowest error with little data (Figure 3)", lowest_with(scale.counts[0]))
    page.claim("It has the lowest error with much data", lowest_with(scale.counts[1]))
    page.claim("Its VRMSE is 44% below the other variants'", margin)
    page.claim("It keeps its error on finer grids (Table 8)", in_space)
    page.claim("It has less error than FNO-ST at finer time steps (Table 8)", in_time)
    page.claim("It beats The Well's own baselines, and CSM", lambda: (UNTESTED, "None was run"))
    page.claim("Ours: it beats FNO-S with three stacked frames", beats("FNO-S, stacked"))
    page.claim("Ours: exact transduction beats the published one", beats(PUBLISHED))
    page.claim("Ours: litepde's default model beats LiteFNO in equal time", beats(LITEFNO, DEFAULT))


def add_tables(page, trials):
    well, scale, problems = trials.well, trials.scale, trials.problems
    columns = [(problem, figure) for problem in problems for figure in figures_of(trials, problem)]
    regimes = list(product(scale.counts, scale.frames, SPANS))

    def well_row(problem, figure):
        baseline = "" if figure == "one_step" else f"{well(problem, LITEFNO).median(f'{figure}, baseline'):.3g}"
        return [f"{problem}: {FIGURES[figure]}", *(well(problem, name).cell(figure) for name in MODELS), baseline]

    def cost(problem, name):
        return f"{well(problem, name).median('weights'):,.0f}; {well(problem, name).median('seconds'):.0f} s"

    def finer_row(problem, rate, refinement):
        key, lite = f"{rate}, {refinement}", trials.finer(problem, LITEFNO)
        others = [lite.cell(f"{key}, interpolated"), ""] if rate > 1 else ["", trials.finer(problem, DEFAULT).cell(key)]
        return [
            problem,
            f"{rate}×",
            f"{refinement}×",
            lite.cell(key),
            trials.finer(problem, "FNO-ST").cell(key),
            *others,
        ]

    page.section(
        "One step and windows (Tables 6, 7)",
        "VRMSE by The Well's protocol at the data's full resolution (if its grid is even), after training on a "
        "coarser grid. The baseline is the better of persistence and the mean.",
        ["", *MODELS, "Baseline"],
        lambda: starmap(well_row, columns),
    )
    page.plot(
        "rollouts",
        "VRMSE against lead time on each dataset",
        lambda: {problem: {name: well(problem, name).median("by_step") for name in MODELS} for problem in problems},
        ("Step", "VRMSE"),
    )
    page.section(
        "Weights and training time (Figure 9)",
        "LiteFNO's time includes that of the FNO-S which it starts from.",
        ["", *MODELS],
        lambda: ([problem, *(cost(problem, name) for name in MODELS)] for problem in problems),
    )
    page.section(
        "Straight after transduction",
        "The validation rollouts' VRMSE before any further training. The exact method's is that of FNO-S.",
        ["", "Exact", "Published"],
        lambda: ([p, *(well(p, name).cell("start") for name in (LITEFNO, PUBLISHED))] for p in problems),
    )
    compared = (*FROM_SCRATCH, LITEFNO, DEFAULT)
    page.section(
        "Little and much data (Figure 3)",
        "VRMSE on EMQ-O, with ten frames given.",
        ["Trajectories × frames", "Predicted", *compared],
        lambda: (
            [f"{count} × {frames}", span, *(trials.by_data(name, count, frames).cell(span) for name in compared)]
            for count, frames, span in regimes
        ),
    )
    page.section(
        "Super-resolution (Table 8)",
        "VRMSE of models that were trained on every fourth frame. The interpolated rollout is LiteFNO's at the trained "
        "rate, with straight lines between its frames.",
        ["", "Time", "Space", LITEFNO, "FNO-ST", "Interpolated rollout", DEFAULT],
        lambda: (finer_row(p, *factors) for p in FINER for factors in product((1, 2, 4), trials.refinements(p))),
    )


def main():
    options = read_options(__doc__, SCALES, "The Well")
    study = Study("litefno", options)
    trials, page = Trials(study, SCALES[options.scale]), study.page("The LiteFNO paper's claims")
    add_claims(page, trials)
    add_tables(page, trials)
    page.write()


if __name__ == "__main__":
    main()

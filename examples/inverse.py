"""Recover what was not observed, by gradient descent through `rollout`: first parameters, then an initial state.

The observations come from the numerical solver, in a run that the model has not seen.
"""

import argparse

import torch

import litepde

RANGES = {"viscosity": (0.02, 0.08), "c_x": (0.5, 1.5)}
TRUTH = {"viscosity": 0.032, "c_x": 1.25}
PROBLEM = {"grid": (64,), "frames": 9, "time_step": 0.04, "quiet": True}


def minimise(misfit, unknown, iterations=40):
    optimiser = torch.optim.LBFGS([unknown.requires_grad_()], max_iter=iterations, line_search_fn="strong_wolfe")

    def closure():
        optimiser.zero_grad()
        loss = misfit(unknown).log()
        loss.backward()
        return loss

    optimiser.step(closure)
    return unknown.detach()


def recover_parameters(model, start, observed):
    """Find the parameters that lead from `start` to the frames that follow it."""
    low, high = torch.tensor(list(RANGES.values())).T

    def named(unknown):
        # The search stays in the range of training, outside which the model knows nothing.
        return dict(zip(RANGES, low + (high - low) * unknown.sigmoid(), strict=True))

    def misfit(unknown):
        return (model.rollout(start, observed.shape[1], parameters=named(unknown)) - observed).square().mean()

    return {name: value.item() for name, value in named(minimise(misfit, torch.zeros(len(RANGES)))).items()}


def recover_start(model, last, steps):
    """Find the state that turns into `last` after so many steps."""

    def misfit(start):
        # Viscosity erases fine detail, so many starts fit. The second term picks a smooth one.
        roughness = (start.roll(1, -1) - 2 * start + start.roll(-1, -1)).square().mean()
        return (model.rollout(start, steps, parameters=TRUTH)[:, -1:] - last).square().mean() + 0.05 * roughness

    return minimise(misfit, last.clone())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1500, help="of training")
    data = litepde.simulate("burgers", trajectories=128, parameters=RANGES, **PROBLEM)
    model = litepde.fit(data, steps=parser.parse_args().steps, quiet=True)
    run = torch.from_numpy(litepde.simulate("burgers", trajectories=1, parameters=TRUTH, seed=1, **PROBLEM).to_numpy())

    for name, value in recover_parameters(model, run[:, :1], run[:, 1:]).items():
        print(f"{name}: found {value:.4f}, true {TRUTH[name]}, first guess {sum(RANGES[name]) / 2}")

    start, last = run[:, :1], run[:, 5:6]
    found, guess = ((state - start).norm() / start.norm() for state in (recover_start(model, last, 5), last))
    print(f"initial state: error {found:.1%}, first guess {guess:.1%}")


if __name__ == "__main__":
    main()

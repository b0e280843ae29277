"""One timed fit to a few trajectories, from a base or from scratch, as the transfer benchmarks compare them."""

import numpy as np

import litepde


def at_rate(plan, factor):
    stages = (stage.model_copy(update={"learning_rate": factor * stage.learning_rate}) for stage in plan.stages)
    return plan.model_copy(update={"stages": tuple(stages)})


def tune(parts, seconds, **options):
    """Return the plan, and the test rollouts' MSE. Each field counts in units of its own variance."""
    train, valid, test = parts
    model = litepde.fit(train, valid=valid, test=test, budget=seconds, quiet=True, **options)
    truth = test.to_numpy().astype(np.float64)
    variances = dict(zip((f.label for f in test.schema.fields), truth.var((0, 1, 3, 4)), strict=True))
    mse = np.mean([error / variances[field] for field, error in model.scores.by_field("mse").items()])
    return {"mse": float(mse), "steps": model.log[-1]["step"], "plan": model.plan.model_dump(mode="json")}


def plan_of(result):
    return litepde.Plan.model_validate(result["plan"])

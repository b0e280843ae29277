"""Shifts and symmetries, against fields whose images are known in closed form."""

import numpy as np
import pytest
import torch
from toys import hybrid_plan, labelled, quick_fit, waves

import litepde
from litepde.data.schema import Axis, Schema, Variable
from litepde.data.windows import Conditions
from litepde.plan import Stage, Symmetry
from litepde.stepping.team import Team
from litepde.training.augmenting import Augmenter, Reflection
from litepde.training.batches import Batches

POINTS = np.linspace(-1, 1, 6)
SCHEMA = Schema(
    axes=tuple(Axis(name=name, coordinates=tuple(POINTS)) for name in "xy"),
    fields=(Variable(name="p"), Variable(name="u", along=("x",)), Variable(name="v", along=("y",)), Variable(name="w")),
    static=(Variable(name="depth"),),
    parameters=(Variable(name="spin", gridded=False),),
)


def flow(potential):
    """A potential, its gradient, and that gradient's moment about the origin."""
    x, y = (axis.clone().requires_grad_() for axis in torch.meshgrid(*[torch.tensor(POINTS)] * 2, indexing="ij"))
    p = potential(x, y)
    u, v = torch.autograd.grad(p.sum(), (x, y))
    return torch.stack([p, u, v, x * v - y * u]).detach()[None, None]


def hill(x, y):
    return torch.sin(x + 2 * y + 0.3) + x * y**2


@pytest.mark.parametrize(
    ("axes", "image"),
    [((0,), lambda x, y: hill(-x, y)), ((1,), lambda x, y: hill(x, -y)), ((0, 1), lambda x, y: hill(y, x))],
)
def test_vectors_turn_with_the_grid(axes, image):
    frames, wanted = flow(hill), flow(image)
    conditions = Conditions(frames[:, 0, :1], torch.ones(1, 1), torch.zeros(1, 1, 0, 1, 1))
    moved, conditions = Reflection(SCHEMA, Symmetry(axes=axes, negate=("w", "spin")))(frames, conditions)
    torch.testing.assert_close(moved, wanted)
    torch.testing.assert_close(conditions.static, wanted[:, 0, :1])
    assert conditions.parameters.item() == -1


def test_a_shift_keeps_a_repeated_end_point():
    u = waves()
    closed = np.concatenate([u, u[..., :1]], -1)
    stepper = quick_fit(closed, 1, plan=hybrid_plan()).stepper
    assert stepper.axes[0].repeats_end
    none = Conditions(torch.zeros(12, 0, 17), torch.zeros(12, 0), torch.zeros(12, 8, 0, 1))
    moved = Augmenter(stepper, Stage(shifts=(0,)))(torch.tensor(closed), none, np.random.default_rng(0))[0].numpy()
    assert np.array_equal(moved[..., -1], moved[..., 0])
    assert sum(np.array_equal(moved[..., :-1], np.roll(u, distance, -1)) for distance in range(1, 16)) == 1


def test_favouring_the_start_puts_half_of_the_draws_in_the_first_quarter():
    u = np.arange(17, dtype=np.float32).reshape(1, 17, 1, 1) + 0.1 * waves(40, 17)
    model = quick_fit(u, 1, plan=hybrid_plan())
    stage = Stage(batch=640, favour_start=True)
    (part,) = Batches([litepde.open_dataset(u)], [model.stepper], stage, (0,), Team())[0].parts
    times = part.frames[:, 0].mean((1, 2)).round()
    assert (times < 4).float().mean() == pytest.approx(0.5, abs=0.01) and times.max() == 15


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"shifts": [1]}, "no even, periodic axis"),
        ({"symmetries": [{"axes": [0, 1]}]}, "differ in length or boundaries"),
        ({"symmetries": [{"axes": [2]}]}, "no such axes"),
        ({"symmetries": [{"axes": [0], "negate": ["w"]}]}, "no variable 'w'"),
    ],
)
def test_moves_that_the_grid_does_not_allow_are_refused(stage, message):
    with pytest.raises(litepde.LitePDEError, match=message):
        quick_fit(labelled(waves(grid=(8, 12))), plan=hybrid_plan(2, stages=[stage]), periodic="x")

"""Small tools shared by the tests of the simulators."""

from itertools import islice

import numpy as np

from litepde.problems.registry import find_family


def frame(states, number=1):
    """Return one frame of a solver's endless sequence."""
    return next(islice(states, number, None))


def set_up(name, shape, **parameters):
    """Return a family, its grid and its first run, with nothing refined."""
    family = find_family(name)
    run = family.draw(family.settings(parameters, len(shape)), 0, 0)
    return family, family.domain(shape, run.values), run


def order(coarse_error, fine_error):
    """Return the order of convergence shown by halving the step."""
    return np.log2(coarse_error / fine_error)

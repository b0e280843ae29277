"""Fluxes of an ideal gas across a face.

A gas is a tuple (density, normal velocity, tangential velocity, pressure). Conserved quantities and
their fluxes are (mass, normal momentum, tangential momentum, energy).
"""

from math import sqrt

from litepde.problems.solvers.stencils import inlined, larger, smaller

Four = tuple[float, float, float, float]


@inlined
def to_gas(conserved: Four, gamma: float) -> Four:
    density, along, across, energy = conserved
    volume = 1 / density
    u, v = along * volume, across * volume
    return density, u, v, (gamma - 1) * (energy - 0.5 * (along * u + across * v))


@inlined
def to_conserved(gas: Four, gamma: float) -> Four:
    density, u, v, pressure = gas
    return density, density * u, density * v, pressure * (1 / (gamma - 1)) + 0.5 * density * (u * u + v * v)


@inlined
def sound_speed(gas: Four, gamma: float) -> float:
    return sqrt(gamma * gas[3] / gas[0])


@inlined
def add(base: Four, factor: float, other: Four) -> Four:
    """Return base + factor × other."""
    return (
        base[0] + factor * other[0],
        base[1] + factor * other[1],
        base[2] + factor * other[2],
        base[3] + factor * other[3],
    )


@inlined
def exact_flux(gas: Four, gamma: float) -> Four:
    _, along, across, energy = to_conserved(gas, gamma)
    _, u, _, pressure = gas
    return along, along * u + pressure, across * u, (energy + pressure) * u


@inlined
def hllc_flux(left: Four, right: Four, gamma: float) -> Four:
    """Toro's HLLC flux, which keeps contacts and shear layers sharp. It has no branches, so it vectorises."""
    sound_left, sound_right = sound_speed(left, gamma), sound_speed(right, gamma)
    slowest = smaller(left[1] - sound_left, right[1] - sound_right)
    fastest = larger(left[1] + sound_left, right[1] + sound_right)
    mass_left, mass_right = left[0] * (slowest - left[1]), right[0] * (fastest - right[1])
    contact = (right[3] - left[3] + mass_left * left[1] - mass_right * right[1]) / (mass_left - mass_right)

    from_left = contact >= 0
    gas = left if from_left else right
    outer = slowest if from_left else fastest
    crossed = smaller(slowest, 0.0) if from_left else larger(fastest, 0.0)
    density, u, v, pressure = gas
    conserved = to_conserved(gas, gamma)
    mass, scale = density * (outer - u), 1 / (outer - contact)
    energy = conserved[3] * (outer - u) + (contact - u) * (mass * contact + pressure)
    starred = (mass * scale, mass * scale * contact, mass * scale * v, energy * scale)
    return add(exact_flux(gas, gamma), crossed, add(starred, -1.0, conserved))


@inlined
def rusanov_flux(left: Four, right: Four, gamma: float) -> Four:
    """The diffusive flux that keeps density and pressure positive at Courant numbers up to 1."""
    speed = larger(abs(left[1]) + sound_speed(left, gamma), abs(right[1]) + sound_speed(right, gamma))
    jump = add(to_conserved(right, gamma), -1.0, to_conserved(left, gamma))
    total = add(add(exact_flux(left, gamma), 1.0, exact_flux(right, gamma)), -speed, jump)
    return add(total, -0.5, total)

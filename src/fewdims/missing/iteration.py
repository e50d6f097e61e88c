"""EM with the SQUAREM leaps of Varadhan and Roland, for any working model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from fewdims.machine.arrays import Floats

MOST_STEPS = 1000


class Parameters(Protocol):
    def vector(self) -> Floats:
        """Coordinates in which any point is a valid model."""

    def at(self, vector: Floats) -> Self: ...


P = TypeVar("P", bound=Parameters)


@dataclass(frozen=True)
class Optimum(Generic[P]):
    parameters: P
    objectives: tuple[float, ...]  # of every point that was accepted, ending with this one
    steps: int
    converged: bool


def maximize(step: Callable[[P], tuple[float, P]], start: P, tolerance: float) -> Optimum[P]:
    """Climb to a stationary point. `step` gives the objective at a point, and the EM step from it.

    An EM step gains at least the squared gradient, measured by the information of complete data. The test
    of optimality is that two such steps and a leap along their path together gain at most `tolerance`, or
    that one step gains a small part of it. A fall, which only rounding can cause, fails it.
    """
    point, (objective, first) = start, step(start)
    objectives, steps, reach = [objective], 1, 4.0
    while steps < MOST_STEPS:
        before = objective
        objective, second = step(first)
        objectives.append(objective)
        steps += 1
        # Before any leap has been tried, a short step may only mean that EM is slow.
        if objective - before <= tolerance / (1000 if steps == 2 else 10):
            return Optimum(first, tuple(objectives), steps, objective >= before - tolerance)
        origin, middle = point.vector(), first.vector()
        velocity, bend = middle - origin, second.vector() - 2 * middle + origin
        length = min(reach, math.sqrt(float(velocity @ velocity) / max(float(bend @ bend), 1e-300)))
        landing = None
        if length > 1:
            landing = _settled(step, second.at(origin + 2 * length * velocity + length**2 * bend))
            steps += 2
        if landing is not None and landing[1] >= objective:
            point, objective, first = landing
            reach *= 4 if length == reach else 1
        else:
            point, (objective, first) = second, step(second)
            steps, reach = steps + 1, max(length / 4, 2.0)
        objectives.append(objective)
        if objective - before <= tolerance:
            return Optimum(point, tuple(objectives), steps, objective >= before - tolerance)
    return Optimum(point, tuple(objectives), steps, False)


def _settled(step: Callable[[P], tuple[float, P]], leap: P) -> tuple[P, float, P] | None:
    """One step on from a leap, with its objective and its own step; None if rounding spoils it."""
    try:
        point = step(leap)[1]
        return point, *step(point)
    except np.linalg.LinAlgError:
        return None

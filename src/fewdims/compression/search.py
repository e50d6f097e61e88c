"""The search for the coarsest step whose error stays within a budget."""

import math
from collections.abc import Callable
from typing import TypeVar

from fewdims.errors import FewdimsError

T = TypeVar("T")

FINEST_STEP = 2.0**-44
_COARSEST_STEP = 2.0**16
_PATIENCE = 6  # attempts after which any step within the budget will do


def coarsest_step(
    attempt: Callable[[float], tuple[float, T]], budget: float, step: float, most: float, slack: float
) -> tuple[float, T]:
    """Return a step up to `most` and its result, whose error is below `budget` by no more than `slack`.

    `attempt(step)` gives the error and the result. Secant steps on logarithmic scales find the step; the
    error is only roughly monotonic, so the answer is always one that was tried, and may have more to spare.
    """
    most = min(most, _COARSEST_STEP)
    best: tuple[float, T] | None = None
    too_coarse, slope, attempts = math.inf, 1.4, 0
    last: tuple[float, float] | None = None
    while True:
        error, result = attempt(step)
        attempts += 1
        if error <= budget:
            best = step, result
        else:
            too_coarse = step
        if best and (budget * (1 - slack) <= error <= budget or attempts >= _PATIENCE or step >= most):
            return best
        if step < FINEST_STEP:
            raise FewdimsError("That PSNR is beyond the precision of this data's type. Ask for a lower one.")
        here = math.log(step), math.log(max(error / budget, 1e-3) / (1 - slack / 2))
        if last and here[0] != last[0]:
            slope = min(max((here[1] - last[1]) / (here[0] - last[0]), 0.3), 20)
        last = here
        move = min(max(-here[1] / slope, -1), 1)
        step *= math.exp(min(move, -0.01 * 2 ** (attempts - _PATIENCE)) if attempts >= _PATIENCE else move)
        step = min(step, most)
        if best and not best[0] < step < too_coarse:
            step = math.sqrt(best[0] * too_coarse)

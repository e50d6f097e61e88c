"""How a model came about."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Diagnostics:
    """What ran, why, and how well.

    Attributes
    ----------
    solver, reason : str
        The algorithm that gave the result, and why it ran.
    passes : int
        How often the data was read.
    estimated_error : float
        The largest estimated relative error of a singular value that is not null. Where cells were filled it
        is at least their share of all cells, which is a rough scale and no bound.
    meets_contract : bool
        Whether every component is estimated to be within the accuracy contract. Never where cells were
        filled, since the contract is about complete data.
    notes : tuple of str
        What a reader of the result should know.
    filled_cells : int
        Gaps that were estimated, or filled with the mean.
    converged : bool
        False if that estimate did not pass its test of optimality.
    set_aside : mapping
        For each column that is not a variable, why.
    """

    solver: str
    reason: str
    passes: int
    estimated_error: float
    meets_contract: bool = True
    notes: tuple[str, ...] = ()
    filled_cells: int = 0
    converged: bool = True
    set_aside: Mapping[str, str] = field(default_factory=dict)

"""How far the scores of new rows fall short of the training rows' when there are many columns.

Lee, Zou and Wright (2010), for a few components above noise of equal variance.
"""

from typing import TYPE_CHECKING

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Floats

if TYPE_CHECKING:
    from fewdims.model.model import Model


def shrinkage(model: "Model") -> Floats:
    """Each population eigenvalue over its sample eigenvalue, which is also the ratio of the spreads."""
    count, rows = model.n_components, model.sample_size - model.centered
    noise_columns = np.count_nonzero(model.column_spread) - count
    if count > rows / 2:
        raise FewdimsError(
            f"Shrinkage is estimated from the noise that the components leave, and {count:,} components of "
            f"{model.n_samples:,} rows leave too little. Keep fewer, as with model.truncate(10)."
        )
    if noise_columns <= 0 or model.left_share <= 1e-12:
        return np.ones(count)
    aspect = noise_columns / rows
    noise = model.left_share / noise_columns / (1 - count / rows)
    # A component within the noise is treated as one at its edge.
    seen = np.maximum(model.shares / noise, (1 + np.sqrt(aspect)) ** 2)
    middle = (seen + 1 - aspect) / 2
    return np.asarray((middle + np.sqrt(np.maximum(middle**2 - seen, 0))) / seen)

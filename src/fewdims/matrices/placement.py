"""Moving small arrays between NumPy and the device that holds the data."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Placement:
    """An array API namespace, by name so that it pickles, and one of its devices."""

    namespace: str
    device: Any

    @classmethod
    def of(cls, array: Any) -> "Placement":
        from array_api_compat import array_namespace, device

        return cls(array_namespace(array).__name__, device(array))

    @property
    def xp(self) -> Any:
        return import_module(self.namespace)

    @property
    def on_cpu(self) -> bool:
        return "cpu" in str(self.device).lower()

    def put(self, array: Any, dtype: Any = None) -> Any:
        return self.xp.asarray(np.array(array, dtype=dtype, order="C"), device=self.device)

"""Exact, fast principal component analysis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fewdims.errors import AccuracyWarning, FewdimsError, TooLargeError

if TYPE_CHECKING:
    from fewdims import pp
    from fewdims.analysis import Analysis, analyze
    from fewdims.compression import ImageReduction, compress, reduce_image, restore
    from fewdims.estimator import PCA
    from fewdims.fitting import covariance, fit, from_covariance
    from fewdims.model import Diagnostics, Model, load

__version__ = "0.2.0.dev0"
__all__ = [
    "PCA",
    "AccuracyWarning",
    "Analysis",
    "Diagnostics",
    "FewdimsError",
    "ImageReduction",
    "Model",
    "TooLargeError",
    "analyze",
    "compress",
    "covariance",
    "fit",
    "from_covariance",
    "load",
    "pp",
    "reduce_image",
    "restore",
]

# Each name is imported on first use: scikit-learn alone takes longer to load than most fits take.
_HOMES = {
    "analysis": ("Analysis", "analyze"),
    "compression": ("ImageReduction", "compress", "reduce_image", "restore"),
    "estimator": ("PCA",),
    "fitting": ("covariance", "fit", "from_covariance"),
    "model": ("Diagnostics", "Model", "load"),
}


def __getattr__(name: str) -> Any:
    if name == "pp":
        return import_module("fewdims.pp")
    for home, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"fewdims.{home}"), name)
            return value
    raise AttributeError(f"module 'fewdims' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)

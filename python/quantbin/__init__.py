"""Quantile cuts and compressed bin matrices for gradient-boosted trees.

>>> import numpy as np, quantbin as qb
>>> train = qb.quantize(np.array([[1.0], [2.0], [3.0], [4.0]]), max_bin=2)
>>> train.bins().ravel().tolist()
[0, 0, 1, 1]

The modules `sklearn`, `lightgbm`, `xgboost`, `catboost`, `dask` and `spark` are loaded on first use. Each needs that
package.
"""

from importlib import import_module, metadata
from types import ModuleType

from ._cuts import Cuts, Feature
from ._drift import Drift, compare
from ._errors import DataError, DeviceError, Error, FormatError, IoError, LimitError, UsageError
from ._matrix import QuantizedMatrix, concat, open, quantize
from ._model import Model
from ._reuse import Histogram
from ._sketch import Sketch

__all__ = [
    "Cuts",
    "DataError",
    "DeviceError",
    "Drift",
    "Error",
    "Feature",
    "FormatError",
    "Histogram",
    "IoError",
    "LimitError",
    "Model",
    "QuantizedMatrix",
    "Sketch",
    "UsageError",
    "compare",
    "concat",
    "open",
    "quantize",
]
__version__ = metadata.version("quantbin")

for _name in __all__:  # So that pickles and tracebacks name no private module.
    globals()[_name].__module__ = __name__


def __getattr__(name: str) -> ModuleType:
    if name in ("catboost", "dask", "lightgbm", "sklearn", "spark", "xgboost"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

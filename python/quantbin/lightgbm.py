"""LightGBM datasets with no second binning."""

import functools
import os
import shutil
import tempfile
import weakref
from typing import Any

import lightgbm

from ._matrix import QuantizedMatrix

__all__ = ["dataset", "save_dataset"]


def _save(path: str | os.PathLike[str], matrix: QuantizedMatrix, *, temporary: bool) -> None:
    over_256_bins, renamed, merged = matrix._core.save_lightgbm_dataset(os.fsencode(path), temporary)
    warn = functools.partial(matrix.cuts._warn, stacklevel=4)
    warn(
        over_256_bins,
        "these have over 256 bins in LightGBM, which then takes twice the memory and cannot use a GPU; "
        "for numbers, max_bin=255 avoids that, or 254 in a sparse table",
    )
    warn(renamed, "these names are repeated or have characters that LightGBM refuses, and gained underscores")
    warn(merged, "cuts merge in LightGBM's doubles")


def save_dataset(path: str | os.PathLike[str], matrix: QuantizedMatrix) -> None:
    """Writes LightGBM's own binary file, which `lightgbm.Dataset(path)` loads."""
    _save(path, matrix, temporary=False)


def dataset(matrix: QuantizedMatrix, *, params: dict[str, Any] | None = None) -> lightgbm.Dataset:
    """A constructed `Dataset` with the matrix's bins, labels, weights, groups and base margins.

    A model trained on it scores `matrix.cuts.encode(rows)`. For a validation set, quantize with `ref` and call this
    again. The dataset keeps a temporary file, which LightGBM loads again if its parameters or reference change.

    >>> import quantbin as qb
    >>> dataset(qb.quantize([[1.0], [2.0]], label=[0, 1]), params={"verbose": -1}).num_data()
    2
    """
    folder = tempfile.mkdtemp(prefix="quantbin-")
    path = os.path.join(folder, "dataset.bin")
    result = lightgbm.Dataset(path, params={"feature_pre_filter": False, **(params or {})}, free_raw_data=False)
    weakref.finalize(result, shutil.rmtree, folder, ignore_errors=True)
    _save(path, matrix, temporary=True)
    return result.construct()

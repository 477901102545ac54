"""CatBoost pools with no second binning."""

import os
import tempfile

import catboost

from . import _core
from ._blocks import check_matrix
from ._matrix import QuantizedMatrix

__all__ = ["pool", "save_pool"]


def _save(path: str | os.PathLike[str], matrix: QuantizedMatrix, *, temporary: bool) -> None:
    check_matrix(matrix)
    merged = _core.save_catboost_pool(matrix._core, os.fsencode(path), temporary, matrix.classes or ())
    matrix.cuts._warn_of_merged_bins(merged, "CatBoost")


def save_pool(path: str | os.PathLike[str], matrix: QuantizedMatrix) -> None:
    """Writes CatBoost's own quantized file, which `catboost.Pool(f"quantized://{path}")` loads."""
    _save(path, matrix, temporary=False)


def pool(matrix: QuantizedMatrix) -> catboost.Pool:
    """A quantized `Pool` with the matrix's bins, names, categories, labels, classes, weights, groups and base margins.

    `quantbin.Model(model, matrix.cuts)` scores raw tables. For a validation set, quantize with `ref` and call this
    again.

    >>> import quantbin as qb
    >>> pool(qb.quantize([[1.0], [2.0]], label=[0, 1])).is_quantized()
    True
    """
    with tempfile.TemporaryDirectory(prefix="quantbin-") as folder:
        path = os.path.join(folder, "pool.bin")
        _save(path, matrix, temporary=True)
        return catboost.Pool(f"quantized://{path}")

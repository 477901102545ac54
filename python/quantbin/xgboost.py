"""XGBoost matrices on quantbin's cuts."""

from typing import Any

import numpy as np
import xgboost

from ._cuts import Cuts
from ._errors import UsageError
from ._frames import is_sparse, on_gpu
from ._matrix import Reference, cuts_of
from ._sketch import Sketch

__all__ = ["QuantileDMatrix", "matrix"]


class QuantileDMatrix(xgboost.QuantileDMatrix):
    """XGBoost's own, with its `cuts`. Unless their `max_bin` is 256, training needs it among the parameters."""

    cuts: Cuts


def _encoded(data: Any, cuts: Cuts) -> Any:
    """The table itself where XGBoost reads it as we do, and otherwise a copy."""
    plain = not cuts.categorical and not cuts._core.has_missing_values
    if is_sparse(data):
        if not plain or cuts._core.absent_is_zero:
            raise UsageError(
                "XGBoost takes sparse rows only as numbers whose absent cells are missing; make them dense"
            )
        return data.tocsr()
    is_numbers = on_gpu(data) or (type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "iuf")
    return data if plain and is_numbers else cuts.encode(data, np.float32)


def matrix(
    data: Any,
    label: Any = None,
    *,
    ref: Reference | QuantileDMatrix | None = None,
    max_bin: int | None = None,
    weight: Any = None,
    **arguments: Any,
) -> QuantileDMatrix:
    """A `QuantileDMatrix` of the table, which XGBoost bins under our cuts and does not sketch.

    Args:
        label, weight: Arrays with a value for each row.
        ref: Cuts, a quantized matrix or a path; for a validation set, the training set's result of this function. By
            default, cuts are made.
        max_bin: For those cuts, 256 by default. With `ref` it can only be that of its cuts.
        arguments: Others of `xgboost.QuantileDMatrix`, such as `qid` and `nthread`.

    A model trained on it scores `result.cuts.encode(rows, numpy.float32)`.

    >>> matrix(np.array([[1.0], [2.0]]), [0, 1]).num_row()
    2
    """
    if isinstance(label, str) or isinstance(weight, str):
        raise UsageError("give XGBoost's label and weight as arrays, and a table without them")
    row_weight = None if {"qid", "group"} & arguments.keys() else weight  # A ranking's weights are its groups'.
    if ref is None:
        sketch = Sketch(256 if max_bin is None else max_bin, threads=max(arguments.get("nthread") or 0, 0))
        cuts = sketch.push(data, weight=row_weight).cuts()
    else:
        cuts = cuts_of(ref)
        if max_bin not in (None, cuts.max_bin):
            raise UsageError(f"max_bin is {max_bin!r}, but `ref` brings its own, {cuts.max_bin}; omit it")
    values, anchor_bins, merged = cuts._core.xgboost_anchor()
    cuts._warn(merged, "cuts merge in float32")
    categorical = set(cuts.categorical)
    shared = {
        "max_bin": anchor_bins,
        "feature_types": ["c" if at in categorical else "q" for at in range(len(cuts))],
        "enable_categorical": True,
    }
    anchor = (
        ref if isinstance(ref, QuantileDMatrix) else xgboost.QuantileDMatrix(values.reshape(-1, len(cuts)), **shared)
    )
    result = QuantileDMatrix(_encoded(data, cuts), label, weight=weight, ref=anchor, **shared, **arguments)
    result.cuts = cuts
    return result

"""XGBoost matrices on quantbin's cuts."""

import importlib.util
import re
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from . import _core
from ._cuda import on_gpu
from ._cuts import Cuts
from ._errors import DataError, UsageError
from ._frames import declared_categories, is_sparse
from ._matrix import Reference, cuts_of
from ._roles import refuse_masked
from ._settings import numbers_of
from ._sketch import Sketch

__all__ = ["QuantileDMatrix", "matrix"]

_DEFAULT_MAX_BIN = 256


class QuantileDMatrix(xgboost.QuantileDMatrix):
    """XGBoost's own, with its `cuts`. Unless its `max_bin` is 256, training needs that among the parameters."""

    cuts: Cuts
    _categories: dict[int, Any]
    """The labels of each categorical feature's codes, which a validation set must share."""


def _is_read_as_it_is(data: Any, cuts: Cuts) -> bool:
    """Whether XGBoost, told of one missing value at most, reads the table as we do."""
    core = cuts._core
    if is_sparse(data):
        plain = data.format == "csr" and data.has_canonical_format and data.shape[1] == len(cuts)
    else:
        plain = on_gpu(data) or (type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "iuf")
        plain = plain and not core.made_from_sparse
    return (
        plain
        and len(core.missing) <= 1
        and not any(core.is_categorical(at) or core.time_kind(at) or core.own_missing(at) for at in range(len(cuts)))
    )


def _category_labels(cuts: Cuts, at: int) -> Any:
    """What a booster is to look a frame's categories up in, at the position of each code.

    XGBoost takes text and integers, misreads pandas' text beyond ASCII, and knows nothing of pooling. In those cases
    the labels are of another type than the column's, which makes it refuse such a frame.
    """
    core = cuts._core
    values, codes = core.values(at), core.category_codes(at)
    if isinstance(values, list):
        readable = all(value.isascii() and "\0" not in value for value in values) and not core.is_pooled(at)
        return values if readable and values else np.arange(max(len(values), 1))
    if values.dtype.kind == "i" and len(values) and not core.is_pooled(at) and not core.time_kind(at):
        return np.arange(codes[-1] + 1) if cuts._has_own_codes(at) else values
    return [f"code {code}" for code in range(max(codes, default=0) + 1)]


def _categories_for(data: Any, cuts: Cuts) -> dict[int, Any]:
    """Each categorical feature's labels. XGBoost refuses a frame that declares a category that it lacks, even an unused
    one, or has integers of another width. So a pandas frame's own follow ours, in their type."""
    labels = {at: _category_labels(cuts, at) for at in cuts.categorical}
    of_frame = declared_categories(data)
    for at, ours in labels.items():
        declared = of_frame.get(cuts.names[at] if cuts.names else str(at))
        if declared is None or cuts._core.is_pooled(at):
            continue
        others = declared[~declared.isin(ours)]
        if declared.dtype.kind == "i" and isinstance(ours, np.ndarray):
            narrow = ours.astype(getattr(declared.dtype, "numpy_dtype", declared.dtype))
            if not isinstance(cuts._core.values(at), list) and np.array_equal(narrow, ours):
                labels[at] = np.concatenate([narrow, others.to_numpy(narrow.dtype)])
        elif len(declared) - len(others) == len(ours):
            ordered = declared[declared.get_indexer(ours)].append(others)
            if all(isinstance(label, str) and label.isascii() for label in ordered):
                labels[at] = ordered
    return labels


def _with_categories(rows: NDArray[np.float32], cuts: Cuts, labels: dict[int, Any]) -> Any:
    """Encoded rows as a frame, the only form in which XGBoost takes the names of categories."""
    columns: dict[str, Any] = {str(at): rows[:, at] for at in range(len(cuts))}
    codes = {at: np.nan_to_num(rows[:, at], nan=-1).astype(np.int32) for at in cuts.categorical}
    if importlib.util.find_spec("pandas"):
        import pandas

        for at, own in codes.items():
            columns[str(at)] = pandas.Categorical.from_codes(own, labels[at])
        return pandas.DataFrame(columns, copy=False)
    import pyarrow

    for at, own in codes.items():
        columns[str(at)] = pyarrow.DictionaryArray.from_arrays(own, labels[at], mask=own < 0)
    return pyarrow.table(columns)


def _feature_names(cuts: Cuts, frame: _core.Batch | None) -> list[str] | None:
    """The cuts' own, as far as XGBoost allows. `frame` is the first batch of a table that has categories to name."""
    if cuts.names is None and frame is None:
        return None
    names: dict[str, None] = {}
    for at in range(len(cuts)):
        name = re.sub(r"[\[\]<]", "_", cuts.names[at]) if cuts.names else str(at)
        # A booster would take a column of plain numbers for their codes. Under another name, it refuses that frame.
        if frame and cuts._core.is_categorical(at) and not frame.is_categorical(at) and not cuts._has_own_codes(at):
            name += "_code"
        while name in names:
            name += f"_{at}"
        names[name] = None
    return list(names)


def _encoded(data: Any, cuts: Cuts, labels: dict[int, Any], threads: int) -> tuple[Any, list[str] | None]:
    """The table as XGBoost is to read it, and its features' names."""
    parts, frame = [], None
    names_categories = bool(cuts.categorical) and not isinstance(data, np.ndarray) and not on_gpu(data)
    for batch in cuts._source(data).batches():
        parts.append(cuts._encode(batch, np.float32, threads))
        if names_categories and not batch.is_sparse:
            frame = frame or batch
    names = _feature_names(cuts, frame)
    if len({is_sparse(part) for part in parts}) > 1:
        raise DataError("XGBoost takes a table whose batches are all dense or all sparse")
    if is_sparse(parts[0]):
        import scipy.sparse

        return scipy.sparse.vstack(parts, format="csr"), names
    rows = parts[0] if len(parts) == 1 else np.concatenate(parts)
    has_frames = frame and (importlib.util.find_spec("pandas") or importlib.util.find_spec("pyarrow"))
    return _with_categories(rows, cuts, labels) if has_frames else rows, names


def _has_our_categories(booster: xgboost.Booster, cuts: Cuts) -> bool:
    """False if it was trained on a frame whose categories had other codes. Only PyArrow can show them."""
    if not cuts.categorical or not hasattr(booster, "get_categories") or not importlib.util.find_spec("pyarrow"):
        return True
    known = booster.get_categories(export_to_arrow=True)
    for at, (_, theirs) in enumerate([] if known.empty() else known.to_arrow()):
        if theirs is not None and cuts._core.is_categorical(at):
            ours = list(_category_labels(cuts, at))
            if theirs[: len(ours)].to_pylist() != ours:
                return False
    return True


def _anchor(cuts: Cuts, max_bin: int | None, types: list[str]) -> xgboost.QuantileDMatrix:
    """A small matrix from which XGBoost derives exactly our cuts."""
    values, needed, merged = cuts._core.xgboost_anchor()
    if max_bin in (None, cuts.max_bin):
        # Where a column has more bins than the table's max_bin, the default still lets training go without a parameter.
        max_bin = needed if needed == cuts.max_bin else max(needed, _DEFAULT_MAX_BIN)
    elif max_bin != needed:
        raise UsageError(f"max_bin is {max_bin!r}, but `ref` brings its own, {needed}; omit it")
    sizes = np.diff(cuts._core.offsets)
    # Doubles that differ only beyond a float32's digits are common, and seldom meant to differ.
    lost = [
        at
        for at, left in merged
        if not cuts._core.time_kind(at) and (2 * left < sizes[at] or (np.mod(cuts._core.values(at), 1) == 0).all())
    ]
    fault = "XGBoost reads float32, in which bins of these merge; subtract an offset, or give times a type of time"
    cuts._warn(lost, fault, stacklevel=4)
    return xgboost.QuantileDMatrix(
        values.reshape(-1, len(cuts)), max_bin=max_bin, feature_types=types, enable_categorical=True
    )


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
        arguments: Others of `xgboost.QuantileDMatrix`, such as `qid` and `nthread`. `missing` and the categorical
            `feature_types` apply to the cuts too.

    `quantbin.Model(booster, result.cuts)` scores raw tables.

    >>> matrix(np.array([[1.0], [2.0]]), [0, 1]).num_row()
    2
    """
    if isinstance(label, str) or isinstance(weight, str):
        raise UsageError("give XGBoost's label and weight as arrays, and a table without them")
    for role, value in {"label": label, "weight": weight, **arguments}.items():
        refuse_masked(role, value)
    arguments.pop("enable_categorical", None)  # The table's types say which features are categorical.
    given = arguments.pop("missing", None)
    missing = [value for value in numbers_of("missing", [] if given is None else given) if not np.isnan(value)]
    declared = arguments.pop("feature_types", None)
    categorical = [at for at, kind in enumerate(declared or []) if kind == "c"]
    threads = max(arguments.get("nthread") or 0, 0)
    if ref is None:
        is_ranking = arguments.get("qid") is not None or arguments.get("group") is not None  # Its groups have weights.
        bins = _DEFAULT_MAX_BIN if max_bin is None else max_bin
        sketch = Sketch(bins, categorical=categorical, missing=missing, threads=threads)
        cuts = sketch.push(data, weight=None if is_ranking else weight).cuts()
    else:
        cuts = cuts_of(ref)
        for value in missing:
            cuts = Cuts(cuts._core.with_missing(value))
    if declared is not None and (len(declared) != len(cuts) or categorical != cuts.categorical):
        raise UsageError(f"feature_types must have {len(cuts)} types, with 'c' at the positions {cuts.categorical}")
    types = ["c" if cuts._core.is_categorical(at) else "q" for at in range(len(cuts))]
    if isinstance(ref, QuantileDMatrix):
        if max_bin not in (None, ref.max_bin):
            raise UsageError(f"max_bin is {max_bin!r}, but `ref` brings its own, {ref.max_bin}; omit it")
        anchor, labels = ref, ref._categories
    else:
        anchor, labels = _anchor(cuts, max_bin, types), _categories_for(data, cuts)
    if _is_read_as_it_is(data, cuts):
        rows, names = data, _feature_names(cuts, None)
        arguments["missing"] = next(iter(cuts._core.missing), None)
    else:
        rows, names = _encoded(data, cuts, labels, threads)
    if not isinstance(ref, QuantileDMatrix) and (isinstance(rows, np.ndarray) or is_sparse(rows)):
        cuts._warn_of_recoded_numbers()
    if is_sparse(rows) and cuts._core.absent_is_zero:
        raise UsageError("XGBoost takes an absent cell as missing, but these cuts as zero; make the rows dense")
    names = arguments.pop("feature_names", None) or anchor.feature_names or names
    shared = {"max_bin": anchor.max_bin, "feature_names": names, "feature_types": types, "enable_categorical": True}
    result = QuantileDMatrix(rows, label, weight=weight, ref=anchor, **shared, **arguments)
    result.cuts, result._categories = cuts, labels
    return result

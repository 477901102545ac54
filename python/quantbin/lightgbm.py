"""LightGBM datasets with no second binning."""

import os
import re
import shutil
import tempfile
import weakref
from typing import Any

import lightgbm
import numpy as np

from ._core import parse_scalar
from ._cuts import Cuts
from ._errors import UsageError
from ._matrix import QuantizedMatrix

__all__ = ["dataset", "save_dataset"]

# How LightGBM would have chosen and stored bins, under each of its names. These have no bearing on finished ones.
_MAX_BIN = ("max_bin", "max_bins")
_BINNING = (
    *_MAX_BIN,
    *("min_data_in_bin", "bin_construct_sample_cnt", "subsample_for_bin", "data_random_seed", "data_seed"),
    *("enable_bundle", "is_enable_bundle", "bundle", "is_enable_sparse", "is_sparse", "enable_sparse", "sparse"),
    "feature_pre_filter",
)

_NEEDS_RAW_VALUES = "needs raw values, and a quantized matrix has only bins; train on `cuts.encode(table)` instead"
# What it cannot do with finished bins: each parameter's harmless value, and the reason for refusing another.
_REFUSED = {
    "linear_tree": (False, _NEEDS_RAW_VALUES),
    "linear_trees": (False, _NEEDS_RAW_VALUES),
    "use_missing": (True, "would change the bins; fill the missing cells before quantizing"),
    "zero_as_missing": (False, "would change the bins; quantize with missing=0 instead"),
    "max_bin_by_feature": (False, "would change the bins; quantize with a max_bin in `columns` instead"),
    "forcedbins_filename": (False, "would change the bins; quantize with `cuts` in `columns` instead"),
}


def _is_set(value: Any) -> bool:
    return value.lower() not in ("", "false", "-") if isinstance(value, str) else bool(np.any(value))


def _loading_parameters(params: dict[str, Any], cuts: Cuts) -> dict[str, Any]:
    """Those to load the file with. Raises for any that ask for other bins than the matrix has."""
    for name, (harmless, reason) in _REFUSED.items():
        if params.get(name) is not None and _is_set(params[name]) != harmless:
            raise UsageError(f"LightGBM's {name}={params[name]!r} {reason}")
    for name in _MAX_BIN:
        # 255 is LightGBM's default, which its users write without meaning to limit anything.
        if (asked := int(params.get(name) or 255)) != 255 and asked < cuts.max_bin:
            raise UsageError(f"LightGBM's {name} is {asked}, but the matrix was quantized with max_bin={cuts.max_bin}")
    return {name: value for name, value in params.items() if name not in _BINNING and name not in _REFUSED}


def _stands_for_objects(texts: list[str]) -> bool:
    """Whether these may be the text of intervals, or of ordered numbers that do not rise. A frame has the objects."""
    if all(re.fullmatch(r"[(\[].+, .+[)\]]", text) for text in texts):
        return True
    numbers = [number for text in texts if (number := parse_scalar(text)) is not None]
    return len(numbers) == len(texts) > 1 and (texts != sorted(texts) or numbers == sorted(numbers, reverse=True))


def _categories_by_code(cuts: Cuts, at: int) -> list[Any]:
    """Where numbers are their own codes, that includes those between the feature's."""
    values = cuts._core.values(at)
    if isinstance(values, list):
        return values
    return list(range(int(values[-1]) + 1) if len(values) and cuts._has_own_codes(at) else values.tolist())


def _category_labels(cuts: Cuts, at: int, declared: Any) -> list[Any] | None:
    """A feature's categories at the positions of their codes, or None if a booster could not find a frame's among them.

    `declared` are those of the frame's own column, if the matrix was made from one.
    """
    core = cuts._core
    values, codes = core.values(at), core.category_codes(at)
    # A sparse table's codes can run to millions, which a model would store one by one.
    if core.is_pooled(at) or core.time_kind(at) or (core.made_from_sparse and codes != list(range(len(codes)))):
        return None
    labels = _categories_by_code(cuts, at)
    if declared is None:
        return None if isinstance(values, list) and values and _stands_for_objects(values) else labels
    # pandas tells True from 1, and a booster stores only what JSON holds.
    own = {label: label for label in declared.tolist() if isinstance(label, str | int | float)}
    if len(own) < len(declared) or (own and labels and own.keys().isdisjoint(labels)):
        return None
    return [own.get(label, label) for label in labels]


def _pandas_categories(cuts: Cuts, declared: dict[str, Any]) -> list[list[Any]]:
    """What a booster looks a frame's categories up in.

    LightGBM refuses a frame that has another number of categorical columns. So where it would score a frame wrongly,
    because it knows nothing of a setting, this has one list too many.
    """
    core = cuts._core
    found = [
        _category_labels(cuts, at, declared.get(cuts.names[at] if cuts.names else str(at))) for at in cuts.categorical
    ]
    lists = [labels for labels in found if labels is not None]
    has_missing_codes = any(core.missing) or any(any(core.own_missing(at)) for at in range(len(cuts)))
    return lists if len(lists) == len(found) and not has_missing_codes else [[]] * (len(found) + 1)


def _has_our_categories(booster: lightgbm.Booster, cuts: Cuts) -> bool:
    """False if it was trained on a frame whose categories had other codes."""
    theirs = booster.pandas_categorical or []
    return not any(theirs) or theirs == [_categories_by_code(cuts, at) for at in cuts.categorical]


class _Dataset(lightgbm.Dataset):
    """One that is loaded from our file, and again whenever its parameters or its reference change."""

    def __init__(self, path: str, matrix: QuantizedMatrix, params: dict[str, Any]) -> None:
        cuts = matrix.cuts
        # A Booster that is made directly takes these over its own, where linear trees would crash it.
        fixed = {"feature_pre_filter": False, "linear_tree": False}
        super().__init__(path, params=fixed | _loading_parameters(params, cuts), free_raw_data=False)
        self._cuts = cuts
        self.pandas_categorical = _pandas_categories(cuts, matrix._declared_categories)

    def _update_params(self, params: dict[str, Any] | None) -> Any:
        """Training hands its parameters over here."""
        return super()._update_params(_loading_parameters(params or {}, self._cuts))

    def subset(self, used_indices: Any, params: dict[str, Any] | None = None) -> lightgbm.Dataset:
        part = super().subset(used_indices, params)
        part.free_raw_data = True  # Or it would warn that it cannot slice a path.
        return part

    def _set_predictor(self, predictor: Any) -> Any:
        if predictor is not None:
            raise UsageError(f"init_model {_NEEDS_RAW_VALUES}, or quantize with its raw scores as base_margin")
        return super()._set_predictor(predictor)


def _save(path: str | os.PathLike[str], matrix: QuantizedMatrix, *, temporary: bool) -> None:
    renamed = matrix._core.save_lightgbm_dataset(os.fsencode(path), temporary)[1]
    names = matrix.cuts.names or ()
    # LightGBM turns spaces into underscores itself, so its users expect that much.
    if len({name.replace(" ", "_") for name in names}) < len(names) or any(
        set(names[at]) & set('",:[]{}') for at in renamed
    ):
        fault = "these names are repeated or have characters that LightGBM refuses, and gained underscores"
        matrix.cuts._warn(renamed, fault, stacklevel=4)


def save_dataset(path: str | os.PathLike[str], matrix: QuantizedMatrix) -> None:
    """Writes LightGBM's own binary file, which `lightgbm.Dataset(path)` loads. Score through `quantbin.Model`."""
    _save(path, matrix, temporary=False)


def dataset(matrix: QuantizedMatrix, *, params: dict[str, Any] | None = None) -> lightgbm.Dataset:
    """A constructed `Dataset` with the matrix's bins, names, categories, labels, weights, groups and base margins.

    `quantbin.Model(booster, matrix.cuts)` scores raw tables. For a validation set, quantize with `ref` and call this
    again. The dataset keeps a temporary file.

    >>> import quantbin as qb
    >>> dataset(qb.quantize([[1.0], [2.0]], label=[0, 1]), params={"verbose": -1}).num_data()
    2
    """
    if not isinstance(matrix, QuantizedMatrix):
        raise UsageError(f"matrix is a {type(matrix).__name__}; give the result of quantbin.quantize or quantbin.open")
    folder = tempfile.mkdtemp(prefix="quantbin-")
    path = os.path.join(folder, "dataset.bin")
    result = _Dataset(path, matrix, params or {})
    weakref.finalize(result, shutil.rmtree, folder, ignore_errors=True)
    _save(path, matrix, temporary=True)
    matrix.cuts._warn_of_recoded_numbers(matrix._declared_categories)
    return result.construct()

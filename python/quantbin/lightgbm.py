"""LightGBM datasets with no second binning."""

import contextlib
import math
import os
import re
import tempfile
from typing import Any, TypeAlias

import lightgbm
import numpy as np
from numpy.typing import NDArray

from . import _core
from ._blocks import Blocks, check_matrix
from ._cuts import Cuts
from ._errors import UsageError
from ._lightgbm_loading import LaterParts, from_rows, path_of
from ._matrix import QuantizedMatrix

__all__ = ["dataset", "save_dataset"]

# How LightGBM would have chosen and stored bins, under each of its names. These have no bearing on finished ones.
_MAX_BIN = ("max_bin", "max_bins")
_BINNING = (
    *_MAX_BIN,
    *("min_data_in_bin", "bin_construct_sample_cnt", "subsample_for_bin", "data_random_seed", "data_seed"),
    *("enable_bundle", "is_enable_bundle", "bundle", "is_enable_sparse", "is_sparse", "enable_sparse", "sparse"),
    *("feature_pre_filter", "pre_partition", "is_pre_partition"),
)
_TREE_LEARNER = ("tree_learner", "tree", "tree_type", "tree_learner_type")
_THREADS = ("num_threads", "num_thread", "nthread", "nthreads", "n_jobs")
_VERBOSITY = ("verbosity", "verbose")

_PUSHED_CELLS = 2**15  # The most that are quicker without a file.
_PART_CELLS = 2**23  # The least that are worth a file and a thread of their own.
_MOST_PARTS = 4  # LightGBM takes 16 MiB to load each, which the C library then keeps.

_Trimming: TypeAlias = tuple[list[int], list[int]]
"""The features that a file leaves out, and those whose bin for missing cells it does."""

_DEFAULT_LEAF_ROWS = 20
_LEAF_ROWS = ("min_data_in_leaf", "min_data_per_leaf", "min_data", "min_child_samples", "min_samples_leaf")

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
    if isinstance(value, str):
        return value.lower() not in ("", "false", "-")
    return value if isinstance(value, bool) else bool(np.any(value))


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
    numbers = [number for text in texts if (number := _core.parse_scalar(text)) is not None]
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
    found = [_category_labels(cuts, at, declared.get(cuts._column_name(at))) for at in cuts.categorical]
    lists = [labels for labels in found if labels is not None]
    has_missing_codes = any(core.missing) or any(any(core.own_missing(at)) for at in core.with_own_missing)
    return lists if len(lists) == len(found) and not has_missing_codes else [[]] * (len(found) + 1)


def _has_our_categories(booster: lightgbm.Booster, cuts: Cuts) -> bool:
    """False if it was trained on a frame whose categories had other codes."""
    theirs = booster.pandas_categorical or []
    return not any(theirs) or theirs == [_categories_by_code(cuts, at) for at in cuts.categorical]


def _first_given(params: dict[str, Any], names: tuple[str, ...], default: Any) -> Any:
    return next((params[name] for name in names if params.get(name) is not None), default)


def _count_parts(matrix: QuantizedMatrix, num_threads: int) -> int:
    """The files to load at once. Several take more memory than one, which a matrix in a file may not have to spare."""
    worthwhile = math.prod(matrix.shape) // _PART_CELLS
    if worthwhile < 2 or matrix._core.in_file or matrix._form == "sparse":
        return 1
    threads = num_threads if num_threads > 0 else len(os.sched_getaffinity(0))
    return max(min(worthwhile, threads // 2, _MOST_PARTS), 1)


def _raw_scores(matrix: QuantizedMatrix, predictor: Any) -> NDArray[np.float64]:
    """A leaf is a box. So if it holds the lowest and the highest corner of a row's bins, it holds the row."""
    if not _has_our_categories(predictor, matrix.cuts):
        raise UsageError("init_model has other codes for its categories than the matrix's cuts")
    parts = []
    ends = (Blocks(matrix, np.float64, 2**21, highest=highest) for highest in (False, True))
    for corners in zip(*ends, strict=True):
        lowest, highest = (predictor.predict(rows, raw_score=True) for rows in corners)
        if not np.array_equal(lowest, highest):
            raise UsageError(
                "init_model splits inside the matrix's bins, so it was trained under other cuts; "
                "give its raw scores as base_margin instead"
            )
        parts.append(lowest)
    return np.concatenate(parts)


class _Subset(lightgbm.Dataset):
    _predictor: Any

    def _set_predictor(self, predictor: Any) -> Any:
        if predictor is not self._predictor:
            raise UsageError("a subset of a dataset cannot take another init_model; use the matrix's `take` instead")
        return self


class _Dataset(lightgbm.Dataset):
    """One that is loaded from files of ours, which last only so long.

    That is done again when its reference or its init_model changes, or if it lacks a feature that training could use,
    has columns that a GPU cannot take, or has a layout that other machines might not share.
    """

    _predictor: Any
    init_score: Any
    _handle: Any
    _later_parts: LaterParts | None = None

    def __init__(self, matrix: QuantizedMatrix, params: dict[str, Any]) -> None:
        self._handle = None  # LightGBM frees it even if the parameters are refused.
        # A Booster that is made directly takes these over its own, where linear trees would crash it.
        # Among several machines, LightGBM would load only some of the rows without `pre_partition`.
        fixed = {"feature_pre_filter": False, "linear_tree": False, "pre_partition": True}
        super().__init__("", params=fixed | _loading_parameters(params, matrix.cuts), free_raw_data=False)
        self.pandas_categorical = _pandas_categories(matrix.cuts, matrix._declared_categories)
        self._matrix, self._leaf_rows, self._cpu_only = matrix, _DEFAULT_LEAF_ROWS, True
        self._distributed = False
        self._trimming: _Trimming | None = None
        """None if it is yet to be chosen."""
        self._heed(params)

    def _heed(self, params: dict[str, Any]) -> None:
        """Limits what the dataset may hold or lack. No later parameters lift those limits."""
        leaf_rows = int(_first_given(params, _LEAF_ROWS, _DEFAULT_LEAF_ROWS))
        leaf_rows = max(leaf_rows, 0) if _is_set(_first_given(params, ("feature_pre_filter",), True)) else 0
        on_cpu = str(_first_given(params, ("device_type", "device"), "cpu")).lower() == "cpu"
        distributed = str(_first_given(params, _TREE_LEARNER, "serial")).lower() != "serial"
        lacks_features = leaf_rows < self._leaf_rows and self._trimming and self._trimming[0]
        if lacks_features or (self._cpu_only and not on_cpu) or (distributed and not self._distributed):
            self._trimming = None
            self._free_handle()
        self._leaf_rows = leaf_rows if self._trimming is None else min(leaf_rows, self._leaf_rows)
        self._cpu_only &= on_cpu
        self._distributed |= distributed

    def set_reference(self, reference: lightgbm.Dataset) -> Any:
        """A validation set must have the features of its training set."""
        first = _first_reference(reference)
        if first is not None and first._trimming != self._trimming:
            self._free_handle()
        return super().set_reference(reference)

    def _take(self, renamed: list[int], trimming: _Trimming, has_margins: bool, depth: int) -> None:
        """`depth` counts the calls between this one and `dataset`."""
        if self._trimming is None:
            _warn_of_renamed(self._matrix.cuts, renamed, stacklevel=5 + depth)
        self._trimming = trimming
        if has_margins and self.init_score is None and self._predictor is None:
            self.init_score = self._matrix.base_margin

    def construct_first(self) -> Any:
        """Nothing has been set yet, so a small table can do without LightGBM's own construction, and its file."""
        matrix = self._matrix
        is_small = self._cpu_only and math.prod(matrix.shape) <= _PUSHED_CELLS
        if not is_small or not (rows := _core.lightgbm_rows(matrix._core, self._distributed, self._leaf_rows)):
            return self.construct()
        report, reference, values, fields = rows
        self._take(*report, depth=1)
        heeded = {
            name: value
            for name, value in (self.params or {}).items()
            if name in (*_THREADS, *_VERBOSITY) and value is not None
        }
        self._handle = from_rows(reference, values, matrix.shape[0], fields, heeded)
        self.feature_name = self.get_feature_name()
        return self.set_init_score(self.init_score)

    def construct(self) -> Any:
        if self._handle is not None:
            return self
        first = _first_reference(self.reference)
        num_threads = int(_first_given(self.params or {}, _THREADS, 0))
        parts = _count_parts(self._matrix, num_threads) if self._cpu_only else 1
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(parts)]
            report = _core.write_lightgbm_dataset(
                self._matrix._core,
                [file.fileno() for file in files],
                self._cpu_only,
                self._distributed,
                (self._trimming if first is None else first.construct()._trimming) or self._leaf_rows,
            )
            self._take(*report, depth=2)
            if later := [file for file in files[1:] if os.fstat(file.fileno()).st_size]:
                self._later_parts = stack.enter_context(contextlib.closing(LaterParts(later, num_threads)))
            self.data = path_of(files[0])
            try:
                super().construct()
                self._join_parts()
            except BaseException:
                stack.close()  # No thread is then using the handle, which may lack features.
                self._free_handle()
                raise
            finally:
                self.data, self._later_parts = "", None
        return self

    def _join_parts(self) -> None:
        if (parts := self._later_parts) is not None and self._handle is not None:
            self._later_parts = None
            parts.add_to(self._handle)

    def set_feature_name(self, feature_name: Any) -> Any:
        """This is the first step of LightGBM's load that needs all the features."""
        self._join_parts()
        return super().set_feature_name(feature_name)

    def _update_params(self, params: dict[str, Any] | None) -> Any:
        """Training hands its parameters over here."""
        loading = _loading_parameters(params or {}, self._matrix.cuts)
        self._heed(params or {})
        return super()._update_params(loading)

    def get_feature_name(self) -> Any:
        """LightGBM asks after each load, and its own answer takes a third of the time for a wide sparse table."""
        if self._handle is not None and self.feature_name == "auto" and self._matrix.cuts.names is None:
            return [f"Column_{at}" for at in range(len(self._matrix.cuts))]
        return super().get_feature_name()

    def set_field(self, field_name: str, data: Any) -> Any:
        """LightGBM sets these attributes again after each load, as its other setters rely on."""
        result = super().set_field(field_name, data)
        if field_name in ("label", "weight", "group", "position", "init_score"):
            setattr(self, field_name, data)
        return result

    def subset(self, used_indices: Any, params: dict[str, Any] | None = None) -> lightgbm.Dataset:
        part = super().subset(used_indices, params)
        part.free_raw_data = True  # Or it would warn that it cannot slice a path.
        part.__class__ = _Subset
        return part

    def _set_predictor(self, predictor: Any) -> Any:
        if predictor is not self._predictor:
            self._predictor, self.init_score = predictor, None
            self._free_handle()
        return self

    def _set_init_score_by_predictor(self, predictor: Any, data: Any, used_indices: Any) -> Any:
        try:
            return self.set_init_score(_raw_scores(self._matrix, predictor))
        except BaseException:
            self._set_predictor(None)
            raise


def _first_reference(dataset: Any) -> _Dataset | None:
    """The end of a chain of references, if it is one of ours."""
    while dataset is not None and dataset.reference is not None:
        dataset = dataset.reference
    return dataset if isinstance(dataset, _Dataset) else None


def _warn_of_renamed(cuts: Cuts, renamed: list[int], stacklevel: int) -> None:
    names = cuts.names or ()
    # LightGBM turns spaces into underscores itself, so its users expect that much.
    if len({name.replace(" ", "_") for name in names}) < len(names) or any(
        set(names[at]) & set('",:[]{}') for at in renamed
    ):
        fault = "these names are repeated or have characters that LightGBM refuses, and gained underscores"
        cuts._warn(renamed, fault, stacklevel)


def _check_booster_reads_table(matrix: QuantizedMatrix) -> None:
    """A booster looks categories up only in a pandas frame, and reads an absent cell as zero."""
    cuts, core = matrix.cuts, matrix.cuts._core
    if matrix._form == "sparse" and not (core.made_from_sparse or core.absent_is_zero or 0 in core.missing):
        raise UsageError(
            "the cuts do not say that their table was sparse, so the booster alone would take absent cells as zeros; "
            "pass encoded=True and score through quantbin.Model, or make the cuts from sparse rows"
        )
    if matrix._form == "arrow" and any(isinstance(core.values(at), list) for at in cuts.categorical):
        return  # LightGBM itself refuses its text.
    cuts._check_recoded_numbers(
        matrix._form in ("arrow", "sparse") or core.made_from_sparse, matrix._declared_categories
    )


def save_dataset(path: str | os.PathLike[str], matrix: QuantizedMatrix) -> None:
    """Writes LightGBM's own binary file, which `lightgbm.Dataset(path)` loads. Score through `quantbin.Model`."""
    check_matrix(matrix)
    _warn_of_renamed(matrix.cuts, _core.save_lightgbm_dataset(matrix._core, os.fsencode(path)), stacklevel=4)


def dataset(
    matrix: QuantizedMatrix, *, params: dict[str, Any] | None = None, encoded: bool = False
) -> lightgbm.Dataset:
    """A constructed `Dataset` with the matrix's bins, names, categories, labels, weights, groups and base margins.

    `quantbin.Model(booster, matrix.cuts)` scores raw tables. For a validation set, quantize with `ref` and call this
    again. The dataset keeps the matrix. `init_model` may be a model of the same cuts.

    Args:
        encoded: Says that the booster will be given only encoded rows, as `Model` gives it. Otherwise a Polars, Arrow
            or sparse table is refused if the booster would misread that table's own categories or absent cells.

    >>> import quantbin as qb
    >>> dataset(qb.quantize([[1.0], [2.0]], label=[0, 1]), params={"verbose": -1}).num_data()
    2
    """
    check_matrix(matrix)
    if not encoded:
        _check_booster_reads_table(matrix)
    return _Dataset(matrix, params or {}).construct_first()

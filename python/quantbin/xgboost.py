"""XGBoost matrices on quantbin's cuts."""

import functools
import importlib.util
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
import xgboost
from numpy.typing import NDArray

from . import _core
from ._blocks import Blocks, check_matrix
from ._cuda import on_gpu
from ._cuts import Cuts
from ._errors import DataError, FormatError, UsageError
from ._frames import declared_categories, is_plain_csr, is_sparse
from ._matrix import QuantizedMatrix, Reference, cuts_of, quantize
from ._roles import refuse_masked
from ._settings import device_number, numbers_of
from ._sketch import Sketch
from ._upload import empty, free_bytes, upload

__all__ = ["ExtMemQuantileDMatrix", "QuantileDMatrix", "external_matrix", "matrix"]

_DEFAULT_MAX_BIN = 256
_SMALL_ANCHOR_CELLS = 2**15  # Up to which a `QuantileDMatrix` of one would be mostly calls in XGBoost's Python.
_BLOCK_CELLS = 2**22
_PAGE_CELLS = 2**26  # At a time, where each batch becomes a page or crosses to a GPU.


class _OnCuts:
    cuts: Cuts
    max_bin: int
    _categories: dict[int, Any]
    """The labels of each categorical feature's codes, which a validation set must share."""


_Made = TypeVar("_Made", bound=_OnCuts)


class QuantileDMatrix(xgboost.QuantileDMatrix, _OnCuts):
    """XGBoost's own, with its `cuts`. Unless its `max_bin` is 256, training needs that among the parameters."""


class ExtMemQuantileDMatrix(getattr(xgboost, "ExtMemQuantileDMatrix", xgboost.DMatrix), _OnCuts):  # type: ignore[misc]
    """The same for one whose pages are in a temporary folder, which goes with it."""

    _folder: str | None = None

    def __del__(self) -> None:
        super().__del__()  # XGBoost first removes its own file.
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)


def _is_read_as_it_is(data: Any, cuts: Cuts) -> bool:
    """Whether XGBoost, told of one missing value at most, reads the table as we do."""
    core = cuts._core
    if is_sparse(data):
        plain = is_plain_csr(data) and data.shape[1] == len(cuts)
    else:
        plain = on_gpu(data) or (type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "iuf")
        plain = plain and not core.made_from_sparse
    return plain and len(core.missing) <= 1 and not (core.categorical or core.times or core.with_own_missing)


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


def _categories_for(of_frame: dict[str, Any], cuts: Cuts) -> dict[int, Any]:
    """Each categorical feature's labels. XGBoost refuses a frame that declares a category that it lacks, even an unused
    one, or has integers of another width. So a pandas frame's own follow ours, in their type."""
    labels = {at: _category_labels(cuts, at) for at in cuts.categorical}
    for at, ours in labels.items():
        declared = of_frame.get(cuts._column_name(at))
        if declared is None or cuts._core.is_pooled(at):
            continue
        if any(isinstance(own, bytes) or (isinstance(own, str) and not own.isascii()) for own in declared):
            labels[at] = np.arange(len(ours))  # XGBoost would misread even an unused one, and now refuses the frame.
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


def _can_name_categories(cuts: Cuts) -> bool:
    return bool(cuts.categorical and (importlib.util.find_spec("pandas") or importlib.util.find_spec("pyarrow")))


def _feature_names(cuts: Cuts, misread: Container[int] | None) -> list[str] | None:
    """The cuts' own, as far as XGBoost allows, and None for an array's.

    `misread` are the features of a frame whose cells a booster would take for codes. Under other names, it refuses it.
    """
    if cuts.names is None and misread is None:
        return None
    names: dict[str, None] = {}
    for at in range(len(cuts)):
        name = re.sub(r"[\[\]<]", "_", cuts._column_name(at))
        name += "_code" if at in (misread or ()) else ""
        while name in names:
            name += f"_{at}"
        names[name] = None
    return list(names)


def _encoded(data: Any, cuts: Cuts, labels: dict[int, Any] | None, threads: int) -> tuple[Any, list[str] | None]:
    """The table as XGBoost is to read it, and its features' names. Without `labels`, dense rows are an array."""
    if on_gpu(data):
        out = empty((data.shape[0], len(cuts)), np.float32, cuts._source(data).device)
        return cuts.encode(data, out=out), _feature_names(cuts, None)
    parts, frame = [], None
    names_categories = bool(cuts.categorical) and not isinstance(data, np.ndarray)
    for batch in cuts._source(data).batches():
        parts.append(cuts._encode(batch, np.float32, threads))
        if names_categories and not batch.is_sparse:
            frame = frame or batch
    if len({is_sparse(part) for part in parts}) > 1:
        raise DataError("XGBoost takes a table whose batches are all dense or all sparse")
    if is_sparse(parts[0]):
        return scipy.sparse.vstack(parts, format="csr"), _feature_names(cuts, None)
    rows = parts[0] if len(parts) == 1 else np.concatenate(parts)
    if frame is None:
        return rows, _feature_names(cuts, None)
    if labels is None or not _can_name_categories(cuts):
        return rows, _feature_names(cuts, set(cuts.categorical))
    plain = {at for at in cuts.categorical if not frame.is_categorical(at) and not cuts._has_own_codes(at)}
    return _with_categories(rows, cuts, labels), _feature_names(cuts, plain)


def _check_absent_cells(cuts: Cuts, remedy: str) -> None:
    if cuts._core.absent_is_zero:
        raise UsageError(f"XGBoost takes an absent cell as missing, but these cuts as zero; {remedy}")


def _has_our_categories(booster: xgboost.Booster, cuts: Cuts) -> bool:
    """False if it was trained on a frame whose categories had other codes. Only PyArrow can show them."""
    if not cuts.categorical or not hasattr(booster, "get_categories") or not importlib.util.find_spec("pyarrow"):
        return True
    known = booster.get_categories(export_to_arrow=True)
    for at, (_, theirs) in enumerate([] if known.empty() else known.to_arrow()):
        if theirs is not None and cuts._core.is_categorical(at):
            ours = list(_category_labels(cuts, at))
            stand_ins = list(range(len(ours))) if isinstance(cuts._core.values(at), list) else ours
            if theirs[: len(ours)].to_pylist() not in (ours, stand_ins):
                return False
    return True


@dataclass
class _Bins:
    """What makes XGBoost bin as some cuts do."""

    cuts: Cuts
    ref: Any
    """A matrix with those bins: a training set, or a small one from which XGBoost derives exactly them."""
    max_bin: int
    labels: dict[int, Any]
    types: list[str] | None

    @property
    def arguments(self) -> dict[str, Any]:
        return {"ref": self.ref, "max_bin": self.max_bin, "enable_categorical": True}

    def mark(self, result: _Made) -> _Made:
        result.cuts, result._categories = self.cuts, self.labels
        return result


def _bins_of(cuts: Cuts, ref: object, max_bin: int | None, declared: dict[str, Any], *, lazy: bool = False) -> _Bins:
    """`lazy` lets XGBoost derive them only when it needs them. That must be on the CPU, as a GPU's sketch differs."""
    categorical = set(cuts.categorical)
    types = ["c" if at in categorical else "q" for at in range(len(cuts))] if categorical else None
    if isinstance(ref, _OnCuts):
        if max_bin not in (None, ref.max_bin):
            raise UsageError(f"max_bin is {max_bin!r}, but `ref` brings its own, {ref.max_bin}; omit it")
        return _Bins(cuts, ref, ref.max_bin, ref._categories, types)
    table, needed, merged = _core.xgboost_anchor(cuts._core)
    if max_bin in (None, cuts.max_bin):
        # Where a column has more bins than the table's max_bin, the default still lets training go without a parameter.
        max_bin = needed if needed == cuts.max_bin else max(needed, _DEFAULT_MAX_BIN)
    elif max_bin != needed:
        raise UsageError(f"max_bin is {max_bin!r}, but `ref` brings its own, {needed}; omit it")
    if merged:
        sizes = np.diff(cuts._core.offsets)
        cuts._warn_of_merged_bins(dict(merged), "XGBoost", {at for at, left in merged if 2 * left < sizes[at]})
    values, indices, offsets = table
    shape = len(offsets) - 1, len(cuts)
    anchor: xgboost.DMatrix
    if lazy and shape[0] * shape[1] <= _SMALL_ANCHOR_CELLS:
        rows = np.full(shape, np.nan, np.float32)
        rows[np.repeat(np.arange(shape[0]), np.diff(offsets).astype(np.intp)), indices] = values
        anchor = xgboost.DMatrix(rows, nthread=1, feature_types=types, enable_categorical=True)
    else:
        rows = scipy.sparse.csr_matrix(table, shape)
        # Each of XGBoost's threads has work for every feature, which a few cells in each do not repay.
        threads = 1 if len(values) < 8 * len(cuts) else None
        anchor = xgboost.QuantileDMatrix(
            rows, max_bin=max_bin, nthread=threads, feature_types=types, enable_categorical=True
        )
    return _Bins(cuts, anchor, max_bin, _categories_for(declared, cuts), types)


class _Batches(xgboost.DataIter):
    """Hands XGBoost what `start` gives, in each of its passes."""

    def __init__(self, start: Callable[[], Iterable[Any]], described: dict[str, Any], folder: str | None) -> None:
        super().__init__(cache_prefix=folder and os.path.join(folder, "cache"))
        self._start, self._described = start, described
        self._rest: Iterator[Any] | None = None

    def reset(self) -> None:
        self._rest = None

    def next(self, input_data: Callable[..., None]) -> bool:
        self._rest = self._rest or iter(self._start())
        if (batch := next(self._rest, None)) is not None:
            input_data(data=batch, **self._described)
        return batch is not None


def _row_data(quantized: QuantizedMatrix, given: dict[str, Any]) -> dict[str, Any]:
    """The matrix's own labels and so on, but for those that are given."""
    data: dict[str, Any] = {"label": quantized.label, "weight": quantized.weight, "base_margin": quantized.base_margin}
    if (sizes := quantized.group_sizes) is not None and given.get("qid") is None:
        data["group"] = sizes
        if (weights := quantized.weight) is not None and "weight" not in given:
            data["weight"] = weights[np.cumsum(sizes) - 1]
            if not np.array_equal(np.repeat(weights[np.cumsum(sizes) - 1], sizes), weights):
                raise DataError("XGBoost has one weight for each ranking group, but the rows of one have several")
    return data | given


def _are_encoded_alike(first: Cuts, second: Cuts) -> bool:
    """Equal bins are not enough: cuts that an earlier release stored give their categories other codes."""
    return first._core.same_bins(second._core) and all(
        first._core.category_codes(at) == second._core.category_codes(at) for at in first.categorical
    )


def _from_bins(
    kind: type[_Made],
    quantized: QuantizedMatrix,
    ref: Any,
    max_bin: int | None,
    device: int,
    encoded: bool,
    arguments: dict[str, Any],
) -> _Made:
    cuts = quantized.cuts
    if ref is not None and not _are_encoded_alike(cuts_of(ref), cuts):
        raise UsageError("the matrix has other cuts than `ref`; quantize its table with that `ref`")
    if refused := arguments.keys() & {"missing", "feature_types"}:
        raise UsageError(f"a quantized matrix brings its own {refused.pop()}; omit it")
    if quantized.shape[0] == 0:
        raise DataError("the matrix has no rows")
    may_misread = not encoded and not isinstance(ref, _OnCuts)
    is_sparse_table = cuts._core.made_from_sparse or quantized._form == "sparse"
    if may_misread and is_sparse_table:
        _check_absent_cells(cuts, "pass encoded=True and score through quantbin.Model, or omit `absent`")
    arguments.pop("enable_categorical", None)
    threads = arguments.pop("nthread", None)
    declared = quantized._declared_categories
    in_memory = kind is QuantileDMatrix
    bins = _bins_of(cuts, ref, max_bin, declared, lazy=in_memory and device < 0)
    described = {"feature_names": arguments.pop("feature_names", None), "feature_types": bins.types}
    row_data = _row_data(quantized, {role: values for role, values in arguments.items() if values is not None})
    texts = {at for at in cuts.categorical if isinstance(cuts._core.values(at), list)}
    has_columns = cuts.names or texts or quantized._form in ("pandas", "arrow")
    from_frame = bool(cuts.categorical and has_columns) and not is_sparse_table
    as_frames = from_frame and device < 0 and _can_name_categories(cuts)
    misread = set(cuts.categorical) if from_frame else None
    if as_frames:
        recoded = (at for at in cuts.categorical if at not in texts and not cuts._has_own_codes(at))
        misread = {at for at in recoded if cuts._column_name(at) not in declared}
    if may_misread and not from_frame:
        cuts._check_recoded_numbers(is_sparse_table)
    described["feature_names"] = described["feature_names"] or bins.ref.feature_names or _feature_names(cuts, misread)

    def batches() -> Iterator[Any]:
        for block in Blocks(quantized, np.float32, _BLOCK_CELLS if in_memory and device < 0 else _PAGE_CELLS):
            if as_frames:
                yield _with_categories(block, cuts, bins.labels)
            else:
                yield block if device < 0 or is_sparse(block) else upload(block, device, max(threads or 0, 0))

    result: Any
    if in_memory:
        result = QuantileDMatrix(_Batches(batches, described, None), nthread=threads, **bins.arguments)
    elif (result := _with_our_pages(quantized, bins, described, threads)) is None:
        result = _external(batches, described, bins, threads)
    result.set_info(**row_data)
    made: _Made = bins.mark(result)
    return made


def _external(batches: Callable[[], Iterable[Any]], described: dict[str, Any], bins: _Bins, threads: int | None) -> Any:
    folder = tempfile.mkdtemp(prefix="quantbin-")
    try:
        result = ExtMemQuantileDMatrix(_Batches(batches, described, folder), nthread=threads, **bins.arguments)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    result._folder = folder
    return result


def _cache_file(external: Any) -> Path:
    if len(files := list(Path(external._folder).glob("*.gradient_index.page"))) != 1:
        raise FormatError("XGBoost's cache is not one file")
    return files[0]


def _bin_offsets(bins: _Bins) -> list[int]:
    """XGBoost lists a lower bound before each numeric feature's cuts."""
    starts = bins.ref.get_quantile_cut()[0].tolist()
    return [start - at for at, start in enumerate(starts)]


def _with_our_pages(quantized: QuantizedMatrix, bins: _Bins, described: dict[str, Any], threads: int | None) -> Any:
    """Has XGBoost cache rows that cost it little, and writes our pages over those. None if the matrix does not suit."""
    if bins.types is not None:
        return None
    layout = _bin_offsets(bins), bins.max_bin
    if not (filled := _core.xgboost_placeholders(quantized._core, *layout)):
        return None

    @functools.lru_cache(1)  # XGBoost makes two passes.
    def placeholder(rows: int, columns: int) -> Any:
        """Every fifth row is filled, which shares them out among XGBoost's threads."""
        count = rows // 5 + 1
        index = np.int32 if count * columns < 2**31 else np.int64
        offsets = np.repeat(np.arange(count + 1, dtype=index) * columns, 5)[4 : rows + 5]
        offsets[-1] = count * columns
        indices = np.tile(np.arange(columns, dtype=index), count)
        return scipy.sparse.csr_matrix((np.zeros(len(indices), np.float32), indices, offsets), (rows, len(bins.cuts)))

    def placeholders() -> Iterator[Any]:
        return map(placeholder, Blocks(quantized, np.float32, _PAGE_CELLS).page_rows, filled)

    result = _external(placeholders, described, bins, threads)
    placeholder.cache_clear()
    _core.fill_xgboost_cache(quantized._core, os.fsencode(_cache_file(result)), *layout)
    return result


@functools.cache
def _has_known_cache() -> bool:
    """Whether XGBoost writes the bytes that we do, and reads our pages in place of its own, on small tables."""
    cells = (np.arange(301 * 9).reshape(301, 9) * 37 % 293).astype(np.float32)
    for rows, max_bin in [(cells, 16), (np.where(cells % 7 == 0, np.nan, cells), 300)]:
        quantized = quantize(rows, max_bin=max_bin, threads=1)
        bins = _bins_of(quantized.cuts, None, None, {})
        theirs = _external(functools.partial(list, [rows]), {}, bins, 1)
        try:
            written = _cache_file(theirs).read_bytes()
            _core.fill_xgboost_cache(quantized._core, os.fsencode(_cache_file(theirs)), _bin_offsets(bins), max_bin)
            if _cache_file(theirs).read_bytes() != written:
                return False
            ours = _with_our_pages(quantized, bins, {}, 1)
        except (FormatError, UsageError):
            return False
        public = xgboost.QuantileDMatrix(rows, cells[:, 0], nthread=1, **bins.arguments)
        ours.set_label(cells[:, 0])
        parameters = {"max_bin": max_bin, "max_depth": 3, "nthread": 1}
        if len({bytes(xgboost.train(parameters, own, 1).predict(own)) for own in (ours, public)}) != 1:
            return False
    return True


def external_matrix(
    matrix: QuantizedMatrix,
    *,
    ref: ExtMemQuantileDMatrix | QuantileDMatrix | None = None,
    encoded: bool = False,
    **arguments: Any,
) -> ExtMemQuantileDMatrix:
    """An `ExtMemQuantileDMatrix` for the CPU, whose pages stay in the temporary folder while XGBoost trains.

    A dense numeric matrix's bins go straight into XGBoost's cache. That file is private, so the installed XGBoost is
    first checked on small tables, and refused if it differs. Any other matrix is handed over as `matrix` does it.
    `ref`, `encoded` and the `arguments` are as for that function.
    """
    check_matrix(matrix)
    if not hasattr(xgboost, "ExtMemQuantileDMatrix") or not _has_known_cache():
        raise FormatError(
            f"XGBoost {xgboost.__version__} does not cache pages as quantbin does; use quantbin.xgboost.matrix instead"
        )
    return _from_bins(ExtMemQuantileDMatrix, matrix, ref, arguments.pop("max_bin", None), -1, encoded, arguments)


def matrix(
    data: Any,
    label: Any = None,
    *,
    ref: Reference | QuantileDMatrix | ExtMemQuantileDMatrix | None = None,
    max_bin: int | None = None,
    weight: Any = None,
    device: str | None = None,
    encoded: bool = False,
    **arguments: Any,
) -> QuantileDMatrix:
    """A `QuantileDMatrix` of the table, which XGBoost bins under our cuts and does not sketch.

    Args:
        data: A table, or a quantized matrix, which is read a page at a time and brings its labels, weights and groups.
        label, weight: Arrays with a value for each row.
        ref: Cuts, a quantized matrix or a path; for a validation set, the training set's result of this function. By
            default, cuts are made.
        max_bin: For those cuts, 256 by default. With `ref` it can only be that of its cuts.
        device: "cuda" or "cuda:N" makes a dense host table's matrix on that GPU, for training there. It needs CuPy.
        encoded: Says that the booster will be given only encoded rows, as `Model` gives it. Otherwise a sparse table is
            refused if the booster would misread that table's own categories or absent cells.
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
    gpu = device_number(device, -1)
    room = free_bytes(gpu) if gpu >= 0 and not on_gpu(data) else None
    if isinstance(data, QuantizedMatrix):
        arguments |= {"label": label, "weight": weight}
        return _from_bins(QuantileDMatrix, data, ref, max_bin, gpu, encoded, arguments)
    arguments.pop("enable_categorical", None)  # The table's types say which features are categorical.
    given = arguments.pop("missing", None)
    missing = [value for value in numbers_of("missing", [] if given is None else given) if not np.isnan(value)]
    declared = arguments.pop("feature_types", None)
    categorical = [at for at, kind in enumerate(declared or []) if kind == "c"]
    threads = max(arguments.get("nthread") or 0, 0)
    if ref is None:
        is_ranking = arguments.get("qid") is not None or arguments.get("group") is not None  # Its groups have weights.
        sketch = Sketch(
            _DEFAULT_MAX_BIN if max_bin is None else max_bin, categorical=categorical, missing=missing, threads=threads
        )
        cuts = sketch.push(data, weight=None if is_ranking else weight).cuts()
    else:
        cuts = cuts_of(ref)
        for value in missing:
            cuts = Cuts(cuts._core.with_missing(value))
    if declared is not None and (len(declared) != len(cuts) or categorical != cuts.categorical):
        raise UsageError(f"feature_types must have {len(cuts)} types, with 'c' at the positions {cuts.categorical}")
    bins = _bins_of(cuts, ref, max_bin, declared_categories(data), lazy=gpu < 0 and not on_gpu(data))
    as_it_is = _is_read_as_it_is(data, cuts)
    if as_it_is:
        rows, names = data, _feature_names(cuts, None)
    else:
        rows, names = _encoded(data, cuts, bins.labels if room is None else None, threads)
    if is_sparse(rows):
        _check_absent_cells(cuts, "make the rows dense")
    if not encoded and not isinstance(ref, _OnCuts) and (names is None or is_sparse(rows)):
        cuts._check_recoded_numbers(is_sparse(rows), stacklevel=4)
    names = arguments.pop("feature_names", None) or bins.ref.feature_names or names
    arguments |= {"label": label, "weight": weight, "feature_names": names}

    def through_our_bins() -> QuantileDMatrix:
        own = quantize(data, ref=cuts, threads=threads)
        train = ref if isinstance(ref, _OnCuts) else None
        where = max(gpu, own._core.device)
        # The table has been checked above.
        return _from_bins(QuantileDMatrix, own, train, max_bin, where, encoded=True, arguments=arguments)

    if room is not None and isinstance(rows, np.ndarray):
        if 2 * rows.nbytes > room:  # XGBoost's bins must fit beside it.
            return through_our_bins()
        rows = upload(rows, gpu, threads)
    code = {"missing": next(iter(cuts._core.missing), None)} if as_it_is else {}
    try:
        return bins.mark(QuantileDMatrix(rows, feature_types=bins.types, **bins.arguments, **arguments, **code))
    except xgboost.core.XGBoostError as error:
        # It refuses infinities, which are too rare for every table to be searched for them first.
        if "`inf`" not in str(error):
            raise
    return through_our_bins()

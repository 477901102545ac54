"""Quantizing a table, and the result."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._cuda import on_gpu
from ._cuts import Cuts, Out, read_bins
from ._errors import DataError, FormatError, UsageError
from ._frames import Form, borrowed, declared_categories, form_of, is_path
from ._names import Column
from ._reading import FileOptions, Reading, checked_options
from ._reuse import Histogram, Lazy, per_row, row_numbers, without_roles
from ._settings import CutSettings, Progress, byte_count, device_number, progress_callback, thread_count, whole_number
from ._source import Source


def _kept_array(cells: Any, time: str) -> NDArray[Any]:
    if isinstance(cells, list):
        return np.array(cells, object)
    values: NDArray[Any] = cells[0]
    if time:
        values = values.astype("M8[ns]" if time == "instant" else "m8[ns]")
    elif len(cells[1]):
        values = values.astype(object)
    if len(cells[1]):
        values[cells[1]] = None
    return values


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


_UNCHANGED: Any = object()


class QuantizedMatrix:
    """A table's bins with its labels, weights and groups: in memory, on a GPU or in a file.

    The arrays of its properties are read-only, since a change to one would reach neither a trainer nor a file.
    What is made from a matrix in a file goes to a temporary file, with its kept columns. It pickles with all its bins.
    """

    def __init__(self, core: _core.Matrix, classes: Sequence[str] = ()) -> None:
        """Not for users: a matrix comes from `quantize` or `open`."""
        self._core = core
        self.cuts = Cuts(core.cuts)
        self.classes: tuple[str, ...] | None = tuple(classes or core.classes()) or None
        """If the label was text: the word that each of its numbers stands for."""
        # What a booster needs to know of the frame that this was made from, to score that frame or refuse it.
        self._declared_categories: dict[str, Any] = {}
        self._form: Form = "other"

    @property
    def shape(self) -> tuple[int, int]:
        return self._core.rows, len(self.cuts)

    @property
    def device(self) -> str:
        """It is "cuda:N" if the bins are on a GPU, and "cpu" if they are in host memory or a file."""
        return "cpu" if (number := self._core.device) < 0 else f"cuda:{number}"

    @property
    def unseen(self) -> int:
        """How many cells became missing because the cuts lack their category."""
        return self._core.unseen

    @overload
    def bins(self, out: None = None) -> NDArray[np.signedinteger[Any]]: ...
    @overload
    def bins(self, out: Out) -> Out: ...
    def bins(self, out: Any = None) -> Any:
        """A new host array, rows by features, of the narrowest signed integers, with -1 for missing.

        Args:
            out: A NumPy or CUDA array to fill and return instead: contiguous, row-major, and of any integers that hold
                every bin. In unsigned ones a missing cell is the largest value. Bins on a GPU go to an array on that
                GPU without passing through the host.
        """
        return read_bins(self._core, out)

    @functools.cached_property
    def _bin_counts(self) -> _core.BinCounts:
        """Kept, since one reference is compared with many tables."""
        return _core.BinCounts.of_matrix(self._core)

    @functools.cached_property
    def _row_data(self) -> dict[str, NDArray[Any]]:
        return {role: _read_only(values) for role, values in self._core.row_data().items()}

    def _per_row(self, role: str) -> NDArray[np.float64] | None:
        values, rows = self._row_data[role], self._core.rows
        return None if values.size == 0 else values if values.size == rows else values.reshape(rows, -1)

    @property
    def label(self) -> NDArray[np.float64] | None:
        return self._per_row("label")

    @property
    def weight(self) -> NDArray[np.float64] | None:
        return self._per_row("weight")

    @property
    def base_margin(self) -> NDArray[np.float64] | None:
        return self._per_row("base_margin")

    @property
    def group_sizes(self) -> NDArray[np.int64] | None:
        """The rows in each ranking group."""
        offsets = self._row_data["group_offsets"]
        return _read_only(np.diff(offsets).astype(np.int64)) if offsets.size > 1 else None

    @functools.cached_property
    def kept(self) -> dict[str, NDArray[Any]]:
        """The columns that were given to `keep`. Text, and numbers of which some are missing, are objects with None."""
        return {name: _read_only(_kept_array(cells, time)) for name, time, cells in self._core.kept()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.qbin` file that appears whole or not at all, for `quantbin.open` and the tool."""
        if not os.fspath(path):
            raise UsageError("the path is empty")
        _core.save_matrix(self._core, os.fsencode(path), self.classes or ())

    def __getstate__(self) -> dict[str, Any]:
        with tempfile.TemporaryDirectory(prefix="quantbin-") as folder:
            self.save(path := Path(folder, "matrix.qbin"))
            frame = self._declared_categories, self._form
            return {"stored": path.read_bytes(), "in_file": self._core.in_file, "frame": frame}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with tempfile.NamedTemporaryFile(prefix="quantbin-") as file:  # It stays open once it is removed.
            file.write(state["stored"])
            file.flush()
            core = _core.Matrix.open(os.fsencode(file.name), 0, 1)
        QuantizedMatrix.__init__(self, core if state["in_file"] else _core.concat([core], False), core.classes())
        self._declared_categories, self._form = state["frame"]

    def _like_this(self, core: _core.Matrix) -> "QuantizedMatrix":
        result = QuantizedMatrix(core, self.classes or ())
        result._declared_categories, result._form = self._declared_categories, self._form
        return result

    def take(self, rows: Any) -> "QuantizedMatrix":
        """Some rows, by their positions, which may repeat, by a flag for each, or by a slice.

        Adjacent rows of one ranking group stay a group.
        """
        return self._like_this(_core.subset(self._core, row_numbers(rows, self._core.rows)))

    def select(self, columns: Column | Iterable[Column]) -> "QuantizedMatrix":
        """Some features, in the given order, under `cuts.select(columns)`. Bins on a GPU come to the host."""
        features = self.cuts._columns.positions(columns, "select")
        result = self._like_this(_core.select_features(self._core, features))
        if self.cuts.names is None:  # Columns then go by their positions.
            known = self._declared_categories
            result._declared_categories = {
                str(to): known[str(at)] for to, at in enumerate(features) if str(at) in known
            }
        return result

    def replace(
        self,
        *,
        label: Any = _UNCHANGED,
        weight: Any = _UNCHANGED,
        group: Any = _UNCHANGED,
        base_margin: Any = _UNCHANGED,
        classes: Sequence[str] | None = None,
    ) -> "QuantizedMatrix":
        """The same bins and cuts with other values for the rows, as arrays. None removes a role.

        A label of text is numbered by `classes`, or else as this matrix's is. Bins in memory are shared, not copied.
        As a `ref`, the result ignores the columns that these roles were read from.
        """
        roles = {"label": label, "weight": weight, "group": group, "base_margin": base_margin}
        roles = {role: values for role, values in roles.items() if values is not _UNCHANGED}
        if any(isinstance(values, str) for values in roles.values()):
            raise UsageError("give a value for each row; a kept column's are in `kept`")
        if classes is not None and roles.get("label") is None:
            raise UsageError("`classes` number a new label of text; give that label too")
        if classes is None and roles.get("label") is not None and not on_gpu(label):
            classes = None if np.asarray(label).dtype.kind in "biuf" else self.classes
        # The values are read and checked as those of any table. Those on a GPU need one there, which may be themselves.
        table = next(filter(on_gpu, roles.values()), np.zeros((self._core.rows, 1), np.uint8))
        if table.shape[:1] != (self._core.rows,):
            raise DataError(
                f"the values have the shape {tuple(table.shape)}, but the matrix has {self._core.rows} rows"
            )
        donor = quantize(table, classes=classes, **roles)
        cuts = without_roles(self.cuts._core, roles, donor.classes or ())
        result = self._like_this(_core.replace_roles(self._core, donor._core, list(roles), cuts))
        if "label" in roles:
            result.classes = donor.classes
        return result

    def folds(
        self, count: int = 5, *, seed: int = 0, shuffle: bool = True
    ) -> Sequence[tuple["QuantizedMatrix", "QuantizedMatrix"]]:
        """A training and a held-out matrix for each fold, made when they are asked for. Ranking groups stay whole.

        A seed gives the same folds on every machine. Without `shuffle`, each fold is a run of adjacent rows.
        """
        options = whole_number("count", count, 2, 2**32 - 1), bool(shuffle), whole_number("seed", seed, 0, 2**64 - 1)
        _core.fold_rows(self._core, 0, *options)  # So that too many folds fail here.

        def split(index: int) -> tuple[QuantizedMatrix, QuantizedMatrix]:
            train, test = _core.fold_rows(self._core, index, *options)
            return self.take(train), self.take(test)

        return Lazy(count, split)

    def histogram(self, gradients: Any, hessians: Any = None, rows: Any = None) -> Histogram:
        """Sums two values of each row by bin. The matrix's own weights play no part.

        Args:
            gradients, hessians: A value for each row of the matrix. The hessians are 1 by default, and so count rows.
                CUDA arrays are summed on the GPU, where the matrix must be too. They must be contiguous, and both
                float32 or both float64.
            rows: Those to sum over, as for `take` but with none repeated; by default, all. With such gradients they
                may be a CUDA array of rising int64 positions.
        """
        count = self._core.rows
        rows_on_gpu = on_gpu(gradients) and on_gpu(rows)
        listed = None if rows is None or rows_on_gpu else np.sort(row_numbers(rows, count))
        rising = rows if rows_on_gpu else listed
        if rising is not None and (rising[1:] == rising[:-1]).any():
            raise UsageError("rows has a row twice; scale its gradient and hessian instead")
        if on_gpu(gradients):
            pair = borrowed(gradients), borrowed(gradients * 0 + 1 if hessians is None else hessians)
            positions = borrowed(rows) if rows_on_gpu else None if listed is None else listed.view(np.int64)
            return Histogram(self.cuts, _core.device_histogram(self._core, *pair, positions))
        second = np.ones(count) if hessians is None else per_row("hessians", hessians, count)
        return Histogram(self.cuts, _core.histogram(self._core, per_row("gradients", gradients, count), second, listed))

    def __repr__(self) -> str:
        return f"<quantbin.QuantizedMatrix: {self.shape[0]} rows, {self.shape[1]} features>"

    def _repr_html_(self) -> str:
        return f"<p>{self.shape[0]:,} rows</p>{self.cuts._repr_html_()}"


_MAX_ERROR = 0.125

Reference: TypeAlias = QuantizedMatrix | Cuts | str | os.PathLike[str]


def cuts_of(ref: Reference) -> Cuts:
    if isinstance(ref, str | os.PathLike):
        return Cuts.load(ref)
    if not isinstance(cuts := getattr(ref, "cuts", ref), Cuts):
        raise UsageError(f"ref is a {type(ref).__name__}; give a quantized matrix, cuts, or the path of either")
    return cuts


def _classes_of(ref: Reference | None, cuts: Cuts | None) -> Sequence[str] | None:
    if isinstance(ref, str | os.PathLike):
        with contextlib.suppress(FormatError):  # Cuts and sketches only remember them.
            ref = open(ref)
    remembered = None if cuts is None else _core.remembered(cuts._core, "classes/0")
    return getattr(ref, "classes", None) or remembered or None


def quantize(
    data: Any,
    *,
    max_bin: int | None = None,
    label: Any = None,
    weight: Any = None,
    group: Any = None,
    base_margin: Any = None,
    classes: Sequence[str] | None = None,
    ref: Reference | None = None,
    exact: bool = False,
    max_error: float = _MAX_ERROR,
    categorical: Column | Iterable[Column] | None = None,
    columns: Mapping[Column, Mapping[str, Any]] | None = None,
    max_categories: int | None = None,
    ignore: Column | Iterable[Column] | None = None,
    keep: Column | Iterable[Column] | None = None,
    missing: float | str | Iterable[float | str] | None = None,
    absent: Literal["missing", "zero"] | None = None,
    unseen: Literal["missing", "error"] = "missing",
    path: str | os.PathLike[str] | None = None,
    memory: int | str | None = None,
    device: str | None = None,
    threads: int | None = None,
    progress: bool | Progress = False,
    **options: Unpack[FileOptions],
) -> QuantizedMatrix:
    """Makes cuts for a table and bins it, or bins it under the cuts of `ref`.

    Args:
        data: A NumPy array, a pandas, Polars or Arrow table, a SciPy sparse matrix, a CUDA array, a path, or an
            iterable of those. Without `ref`, it is iterated more than once.
        max_bin: The most bins in a numeric feature, 2 to 65,536; 256 by default.
        label, weight, group, base_margin: An array with a value for each row, or a column. A label or base
            margin may have several columns. Adjacent rows with one id, which may be text, are a ranking group.
        classes: The words of a label of text, which are numbered from 0. By default they are those of `ref`, or else
            the label's own in byte order.
        ref: A quantized matrix, cuts, or the path of either. It brings its own `max_bin`, `categorical`,
            `columns`, `max_categories`, `missing` and `absent`, and takes no `exact` or `max_error`. Columns that
            had a role in its table have it here too, unless they or that role are given.
        exact: Spends more passes, for cuts with no rank error.
        max_error: Otherwise the most certified rank error, in bins.
        categorical: Features that get a bin for each value, as text and categorical types always do.
        columns: A feature's own `max_bin`, forced `cuts`, `special` values that get a bin each, `missing` values or
            words, and `max_categories`, as in `{"score": {"max_bin": 10, "cuts": [600], "special": [999]}}`.
        max_categories: The most bins in any categorical feature. Rare and unseen categories share the last.
        missing: Numbers and words that mean missing, besides NaN. For files, under `ref` they add to its own.
        absent: What a cell is that a sparse row leaves out; "missing" by default.
        ignore: Columns to leave out.
        keep: Columns that are no features, and are stored beside the bins: in a temporary file, without `path`.
        unseen: What becomes of a category that `ref` lacks.
        path: A `.qbin` file to keep the bins in.
        memory: The library's memory budget, such as "1G". Without `path`, the bins go to a temporary file.
        device: "cpu", "cuda" or "cuda:N"; by default, where the table is.
        threads: By default, all cores.
        progress: True for a tqdm bar, or a function of the stage, the rows done, and all the rows or else 0. The
            stages are "sketch", "reduce", "cuts", "refine" and "pack"; a call need not report them all.
        options: How the table is read, as in the tool: `features`, `text`, `doubles`, `weight_file` and
            `group_file`; and for files `header`, `delimiter`, `quote`, `escape`, `decimal`, `thousands`,
            `date_format`, `encoding`, `skip_rows`, `keep_empty_rows` and `index_base`. `ref` brings its own.

    >>> import quantbin as qb
    >>> train = qb.quantize([[1, 10], [2, 20], [3, float("nan")]], label=[0, 1, 1])
    >>> qb.quantize([[2.5, 99]], ref=train).bins().tolist()
    [[1, 1]]
    """
    if unseen not in ("missing", "error"):
        raise UsageError(f"unseen is {unseen!r}; it must be 'missing' or 'error'")
    cuts = None if ref is None else cuts_of(ref)
    inputs = [Path(part) for part in (data if isinstance(data, list | tuple) else [data]) if is_path(part)]
    if cuts is not None and (
        max_bin not in (None, cuts.max_bin)
        or absent not in (None, "zero" if cuts._core.absent_is_zero else "missing")
        or any(given is not None for given in (categorical, columns, max_categories, None if inputs else missing))
    ):
        raise UsageError(
            "`ref` brings its own max_bin, categorical, columns, max_categories, missing and absent; omit them"
        )
    if cuts is not None and (exact or max_error != _MAX_ERROR):
        raise UsageError("`exact` and `max_error` are for making cuts, and `ref` brings its own; omit them")
    if path is not None and any(Path(path).resolve().is_relative_to(part.resolve()) for part in inputs):
        raise UsageError(f"{path} is an input, or in a folder that is one; give another path")
    settings = CutSettings(
        max_bin=256 if max_bin is None else max_bin,
        max_error=max_error,
        categorical=categorical,
        columns=columns,
        missing=missing,
        absent="missing" if absent is None else absent,
        max_categories=max_categories,
        exact=exact,
    )
    if classes is not None and (isinstance(classes, str) or not all(isinstance(word, str) for word in classes)):
        raise UsageError(f"classes must be strings, not {classes!r}")
    given = checked_options(options) | {"ignore": ignore, "keep": keep}
    if label is None and cuts is not None:  # For the label that the reference brings.
        given["classes"] = classes
    source = Source(
        data,
        Reading(settings if cuts is None else cuts._core, given, missing, thread_count(threads), byte_count(memory)),
        replayed=cuts is None,
        classes=_classes_of(ref, cuts) if classes is None else classes,
        label=label,
        weight=weight,
        group=group,
        base_margin=base_margin,
    )
    how = source.cut_options(settings) if cuts is None else source.cuts(cuts._core)
    store = None
    if path is not None or memory is not None or source.plan.keeps_columns:
        store = _core.Store(os.fsencode(path or ""), byte_count(memory))
        source.describe_labels(store)
    with progress_callback(progress) as callback:
        matrix = QuantizedMatrix(
            _core.quantize(
                source.table(),
                how,
                store,
                unseen == "error",
                device_number(device, source.device),
                thread_count(threads),
                callback,
            ),
            source.classes,
        )
    matrix._declared_categories, matrix._form = declared_categories(data), form_of(data)
    return matrix


def open(path: str | os.PathLike[str], *, part: int | None = None, parts: int | None = None) -> QuantizedMatrix:
    """Opens a `.qbin` file, or a folder of them that a cluster wrote. Its pages are read when they are needed.

    Args:
        part, parts: A worker's rank, and the number of workers. The rows are divided into that many even runs, which
            split no ranking group, and only this one is opened.
    """
    if (part is None) != (parts is None):
        raise UsageError("give both `part` and `parts`, or neither")
    count = 1 if parts is None else whole_number("parts", parts, 1, 2**32 - 1)
    own = 0 if part is None else whole_number("part", part, 0, count - 1)
    return QuantizedMatrix(_core.Matrix.open(os.fsencode(path), own, count))


def concat(matrices: Iterable[QuantizedMatrix]) -> QuantizedMatrix:
    """The rows of matrices with the same cuts, one after another: in a temporary file if any is in a file, and
    otherwise in host memory. If one starts with the group id that the last ended with, that is one group."""
    parts = list(matrices) if isinstance(matrices, Iterable) else []
    if not parts or not all(isinstance(part, QuantizedMatrix) for part in parts):
        raise UsageError("give a list of quantized matrices, with at least one")
    if other := [part.classes for part in parts if part.classes != parts[0].classes]:
        raise DataError(f"the labels have the classes {parts[0].classes} and {other[0]}; quantize both under one `ref`")
    return parts[0]._like_this(_core.concat([part._core for part in parts], any(part._core.in_file for part in parts)))

"""Cuts: every feature's bins."""

import functools
import html
import itertools
import os
import warnings
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar, Unpack, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core
from ._cuda import on_gpu
from ._errors import UsageError
from ._frames import borrowed, is_immutable
from ._names import Column, Columns
from ._reading import FileOptions, Reading, checked_options
from ._settings import device_number, thread_count
from ._source import Source

Real: TypeAlias = type[np.float32] | type[np.float64]

_MOST_SHOWN = 60

Out = TypeVar("Out")


@dataclass(frozen=True, eq=False, kw_only=True)
class Feature:
    """What cuts know of one feature. Its cuts or categories are its `values`. Times are nanoseconds since 1970."""

    name: str
    kind: Literal["numeric", "categorical"]
    bins: int
    values: NDArray[Any] | list[str]
    """The categories, or else the cuts: a value's bin is the number of cuts at or below it."""
    representatives: NDArray[np.float64]
    """A value in each bin."""
    minimum: float
    maximum: float
    rank_error: float
    """Certified, as a share of the feature's weight."""
    present: int
    """The cells that were not missing."""
    pooled: bool
    """Whether the last bin takes all other categories. The last of `values` is then the heaviest of those."""
    time: Literal["instant", "time_of_day", "duration"] | None


def bin_type(cuts: _core.Cuts) -> np.dtype[Any]:
    return np.min_scalar_type(-max(cuts.most_bins, 1))


def _check_out(out: Any) -> None:
    if isinstance(out, np.ndarray):
        if not out.dtype.isnative or not out.flags.writeable:
            raise UsageError("`out` must be writable, and in the machine's byte order")
    elif not on_gpu(out):
        raise UsageError(f"`out` is a {type(out).__name__} that is not on a GPU; give a NumPy or CUDA array")
    elif is_immutable(out):
        raise UsageError("`out` is a JAX array, which must never change; give a CuPy or PyTorch one")


def read_bins(matrix: _core.Matrix, out: Any = None) -> Any:
    """Returns `out`, or a new array."""
    if out is None:
        out = np.empty((matrix.rows, matrix.cuts.features), bin_type(matrix.cuts))
    elif isinstance(out, np.ndarray) and out.dtype.kind not in "iu":
        raise UsageError(f"`out` holds {out.dtype}; give integers")
    else:
        _check_out(out)
    matrix.read_bins(borrowed(out))
    return out


class Cuts:
    """Every feature's bins. They are immutable, and pickle as their stored bytes.

    >>> import quantbin as qb
    >>> cuts = qb.quantize([[1.0], [2.0], [3.0], [4.0]], max_bin=2).cuts
    >>> cuts[0].values.tolist()
    [3.0]
    >>> cuts.transform([[2.5], [9.0], [float("nan")]]).ravel().tolist()
    [0, 1, -1]
    """

    def __init__(self, core: _core.Cuts) -> None:
        """Not for users: cuts come from `quantize`, a `Sketch`, `load` or `from_bytes`."""
        self._core = core
        self._encoders: dict[Real, _core.FloatEncoder] = {}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Cuts":
        """The cuts of any file that quantbin wrote: cuts, a sketch or a `.qbin` matrix."""
        return cls(_core.Cuts.load(os.fsencode(path)))

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Cuts":
        return cls(_core.Cuts.from_bytes(bytes(stored)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file that appears whole or not at all, and that the tool takes as `--ref`."""
        self._core.save(os.fsencode(path))

    def to_bytes(self) -> bytes:
        return self._core.to_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return Cuts.from_bytes, (self.to_bytes(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cuts) and self._core.equals(other._core)

    def __hash__(self) -> int:
        return hash(self._core.offsets.tobytes())

    @functools.cached_property
    def names(self) -> tuple[str, ...] | None:
        """None if the table's columns had none."""
        return tuple(self._core.names) or None

    @functools.cached_property
    def _columns(self) -> Columns:
        return Columns(self.names, len(self))

    @property
    def max_bin(self) -> int:
        return self._core.max_bin

    @property
    def categorical(self) -> list[int]:
        """The positions of the categorical features."""
        return self._core.categorical

    def __len__(self) -> int:
        return self._core.features

    def __getitem__(self, column: Column) -> Feature:
        """By name or position."""
        at = self._columns.position(column, "cuts")
        inside = self._core.representatives(at)
        minimum, maximum, rank_error, present = self._core.stats(at)
        return Feature(
            name=self._name(at),
            kind="categorical" if self._core.is_categorical(at) else "numeric",
            bins=len(inside),
            values=self._core.values(at),
            representatives=inside,
            minimum=minimum,
            maximum=maximum,
            rank_error=rank_error,
            present=present,
            pooled=self._core.is_pooled(at),
            time=self._core.time_kind(at) or None,
        )

    def __iter__(self) -> Iterator[Feature]:
        return (self[at] for at in range(len(self)))

    def select(self, columns: Column | Iterable[Column]) -> "Cuts":
        """Those of some features, in the given order. Unless they have names, they are for tables with only those."""
        return Cuts(self._core.select(self._columns.positions(columns, "select")))

    def _name(self, at: int) -> str:
        return self.names[at] if self.names else f"f{at}"

    def _column_name(self, at: int) -> str:
        """A feature as a frame's column: its name, or else its position, as pandas labels an array's."""
        return self.names[at] if self.names else str(at)

    def _warn(self, features: Sequence[int], fault: str, stacklevel: int = 3) -> None:
        if features:
            names = ", ".join(repr(self._name(at)) for at in features[:10]) + ", ..." * (len(features) > 10)
            warnings.warn(f"{fault}: {names}", stacklevel=stacklevel)

    def _warn_of_merged_bins(self, merged: Iterable[int], trainer: str, much_merged: Container[int] = ()) -> None:
        """Doubles that differ only beyond a float32's digits are common, and seldom meant to differ. Integers are."""
        core = self._core
        lost = [
            at
            for at in merged
            if not core.time_kind(at) and (at in much_merged or (np.mod(core.values(at), 1) == 0).all())
        ]
        fault = (
            f"{trainer} reads float32, in which bins of these merge; subtract an offset, or give times a type of time"
        )
        self._warn(lost, fault, stacklevel=5)

    def _has_own_codes(self, at: int) -> bool:
        """Whether each of a feature's categories is the number that stands for it in a trainer."""
        return not self._core.is_pooled(at) and self._core.category_codes(at) == list(self._core.values(at))

    def _check_recoded_numbers(self, refuse: bool, looked_up: Container[str] = (), stacklevel: int = 5) -> None:
        """For categories that are plain numbers with other numbers for their codes, which a booster cannot tell apart.

        It does find those in `looked_up`. `refuse` says that it would misread the very table that it is trained on.
        """
        core = self._core
        recoded = [
            at
            for at in self.categorical
            if not (isinstance(core.values(at), list) or core.is_pooled(at) or core.time_kind(at))
            and not self._has_own_codes(at)
            and self._column_name(at) not in looked_up
        ]
        if recoded and refuse:
            raise UsageError(
                f"the booster alone would take the categories of {self._name(recoded[0])!r} for their codes, and "
                "misscore this table; pass encoded=True and score through quantbin.Model, or number them from 0"
            )
        fault = "score through quantbin.Model, since the booster alone would take these categories for their codes"
        self._warn(recoded, fault, stacklevel)

    def _source(self, data: Any, options: FileOptions | None = None, threads: int | None = None) -> Source:
        given = checked_options(options) | {"features_only": True}
        return Source(data, Reading(self._core, given, threads=thread_count(threads)))

    @overload
    def transform(
        self,
        data: Any,
        *,
        out: None = None,
        sparse: Literal[False] = False,
        device: str | None = None,
        threads: int | None = None,
        **options: Unpack[FileOptions],
    ) -> NDArray[np.signedinteger[Any]]: ...
    @overload
    def transform(
        self,
        data: Any,
        *,
        out: Out,
        device: str | None = None,
        threads: int | None = None,
        **options: Unpack[FileOptions],
    ) -> Out: ...
    @overload
    def transform(
        self, data: Any, *, sparse: bool, threads: int | None = None, **options: Unpack[FileOptions]
    ) -> Any: ...
    def transform(
        self,
        data: Any,
        *,
        out: Any = None,
        sparse: bool = False,
        device: str | None = None,
        threads: int | None = None,
        **options: Unpack[FileOptions],
    ) -> Any:
        """Each cell's bin in the narrowest signed integers, with -1 for a missing cell or an unseen category.

        Named columns are matched by name, and others may be there too. `out` is as for `QuantizedMatrix.bins`.
        Files are read as the cuts' own were, but for the `options` that are given.
        With `sparse`, sparse rows give a SciPy `csr_array` of their stored cells' bins, in which a 0 is stored too.
        """
        source = self._source(data, options, threads)
        if sparse:
            if out is not None or device not in (None, "cpu"):
                raise UsageError("sparse=True gives a new matrix on the host, so it takes no `out` or `device`")
            return self._stored_bins(source.batches(), thread_count(threads))
        return read_bins(
            _core.quantize(
                source.table(),
                self._core,
                None,
                False,
                device_number(device, source.device),
                thread_count(threads),
                None,
            ),
            out,
        )

    def _stored_bins(self, batches: Iterable[_core.Batch], threads: int) -> Any:
        import scipy.sparse

        parts, dtype = [], bin_type(self._core)
        for batch in batches:
            if not batch.is_sparse:
                raise UsageError("sparse=True keeps the pattern of sparse rows, but these are dense")
            bins = _core.entry_bins(batch, self._core, threads).astype(dtype)
            offsets, indices = _core.sparse_pattern(batch)
            parts.append(scipy.sparse.csr_array((bins, indices, offsets), shape=(batch.rows, len(self))))
        return parts[0] if len(parts) == 1 else scipy.sparse.vstack(parts, format="csr")

    @overload
    def encode(
        self,
        data: Any,
        dtype: DTypeLike = np.float64,
        *,
        out: None = None,
        threads: int | None = None,
        **options: Unpack[FileOptions],
    ) -> NDArray[np.floating[Any]]: ...
    @overload
    def encode(self, data: Any, *, out: Out, threads: int | None = None, **options: Unpack[FileOptions]) -> Out: ...
    def encode(
        self,
        data: Any,
        dtype: DTypeLike = np.float64,
        *,
        out: Any = None,
        threads: int | None = None,
        **options: Unpack[FileOptions],
    ) -> Any:
        """Raw rows as a model trained on these cuts takes them: float64 for LightGBM, and float32 for XGBoost.

        A time is in nanoseconds, a category is its code, and what is missing or unseen is NaN. Numbers stay, unless
        the trainer would then give them another bin than it was trained with. `Model` does this and scores the rows.

        Args:
            out: A NumPy or CUDA array to fill and return instead: contiguous, row-major, and of float32 or float64,
                which then stands for `dtype`. Rows on a GPU go to an array there without passing through the host.
        """
        if out is not None:
            _check_out(out)
            dtype = np.float32 if out.dtype.itemsize == 4 else np.float64
        if np.dtype(dtype).kind != "f":
            raise UsageError(f"dtype is {np.dtype(dtype)}; only floats have a NaN for missing cells")
        real: Real = np.float32 if np.dtype(dtype).itemsize <= 4 else np.float64
        parts, rows = [], 0
        for batch in self._source(data, options, threads).batches():
            if batch.is_sparse:
                raise UsageError("sparse rows would become dense; score them with quantbin.Model, or make them dense")
            first, rows = rows, rows + batch.rows
            if out is None:
                parts.append(self._encode_densely(batch, real, thread_count(threads)))
            elif tuple(out.shape[1:]) == (len(self),) and rows <= out.shape[0]:
                self._encoder(real).encode_rows(batch, borrowed(out[first:rows]), thread_count(threads))
        if out is None:
            return (parts[0] if len(parts) == 1 else np.concatenate(parts)).astype(dtype, copy=False)
        if tuple(out.shape) != (rows, len(self)):
            raise UsageError(f"`out` must have the shape ({rows}, {len(self)})")
        return out

    def _encoder(self, real: Real) -> _core.FloatEncoder:
        if real not in self._encoders:
            self._encoders[real] = (_core.FloatEncoder if real is np.float32 else _core.DoubleEncoder)(self._core)
        return self._encoders[real]

    def _encode_densely(self, batch: _core.Batch, real: Real, threads: int = 0) -> NDArray[Any]:
        rows = np.empty((batch.rows, len(self)), real)
        self._encoder(real).encode_rows(batch, rows, threads)
        return rows

    def _encode(self, batch: _core.Batch, real: Real, threads: int = 0) -> Any:
        """An array, or for a sparse batch a SciPy matrix."""
        if not batch.is_sparse:
            return self._encode_densely(batch, real, threads)
        import scipy.sparse

        offsets, indices = _core.sparse_pattern(batch)
        entries = np.empty(len(indices), real)
        self._encoder(real).encode_entries(batch, entries, threads)
        return scipy.sparse.csr_matrix((entries, indices, offsets), shape=(batch.rows, len(self)))

    def to_sql(self, table: str, *, schema: str = "", keep: Sequence[str] = ()) -> str:
        """One SELECT over the table that gives each feature's bin, or NULL, and the columns in `keep` as they are."""
        return self._core.to_sql(table, schema, [keep] if isinstance(keep, str) else keep)

    def __repr__(self) -> str:
        return f"<quantbin.Cuts: {len(self)} features, {self._core.offsets[-1]} bins>"

    def _show(self, at: int, value: float) -> str:
        return _core.scalar_text(value, time) if (time := self._core.time_kind(at)) else f"{value:.6g}"

    def _repr_html_(self) -> str:
        def row(tag: str, *cells: object) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

        rows = [row("th", "feature", "kind", "bins", "min", "max", "rank error", "cuts or categories")]
        for at, own in enumerate(itertools.islice(self, _MOST_SHOWN)):
            ends = [self._show(at, end) if own.kind == "numeric" else "" for end in (own.minimum, own.maximum)]
            shown = own.values[: min(5, len(own.values) - own.pooled)]
            first = ", ".join(value[:30] if isinstance(value, str) else self._show(at, value.item()) for value in shown)
            rows.append(
                row(
                    "td",
                    own.name,
                    own.kind,
                    own.bins,
                    *ends,
                    f"{own.rank_error:.3%}",
                    first + ", ..." * (len(own.values) > len(shown)),
                )
            )
        more = f"<p>and {len(self) - _MOST_SHOWN} more features</p>" if len(self) > _MOST_SHOWN else ""
        return f"<table>{''.join(rows)}</table>{more}"

    def plot(self, features: Sequence[Column] | None = None) -> Any:
        """A matplotlib figure of each bin's value against its number, by default for the first 12 numeric features."""
        from matplotlib import pyplot

        numeric = itertools.islice((own for own in self if own.kind == "numeric"), 12)
        shown = list(numeric) if features is None else [self[column] for column in features]
        if not shown:
            raise UsageError("there are no features to plot")
        across = min(len(shown), 4)
        down = -(-len(shown) // across)
        figure = pyplot.figure(figsize=(3 * across, 2.4 * down), layout="constrained")
        for place, own in enumerate(shown, 1):
            axes = figure.add_subplot(down, across, place, xlabel="value", ylabel="bin")
            axes.set_title(own.name, parse_math=False)
            values = own.representatives
            axes.plot(
                (values / 1e6).astype("M8[ms]") if own.time == "instant" else values,
                np.arange(own.bins),
                marker=".",
                markersize=3,
            )
        return figure

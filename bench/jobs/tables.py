"""Makes a job's table, and hands it over in the form that the job asks for."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from catalog import FILES, FRAMES, Job, Shape
from numpy.typing import NDArray

T = TypeVar("T")

MISSING_CODE = 1.0
"""What the jobs with a `missing` or `special` setting name. Many kinds of column hold it."""


def in_parallel(work: Callable[[range], T], count: int, step: int) -> list[T]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(work, (range(first, min(first + step, count)) for first in range(0, count, step))))


def _values(kind: str, rows: int, chance: np.random.Generator) -> NDArray[Any]:
    """Categories and text are whole numbers here, of which the small ones are the commonest."""
    if ":" in kind:
        return np.floor(int(kind.partition(":")[2]) * chance.random(rows) ** 2)
    if kind == "integers":
        return chance.integers(0, chance.choice([7, 31, 350, 1440, 8000]), rows)
    if kind == "flag":
        return chance.random(rows) < 0.03
    if kind == "sorted":
        return np.cumsum(chance.random(rows))
    normal = chance.standard_normal(rows)
    kinds: dict[str, Callable[[], NDArray[Any]]] = {
        "normal": lambda: normal,
        "skewed": lambda: np.exp(normal),
        "decimals": lambda: np.exp(normal).round(3),
        "counts": lambda: np.floor(np.exp(2.5 * normal)),
        "zeros": lambda: np.where(chance.random(rows) < 0.9, 0, np.exp(normal)),
        "gaps": lambda: np.where(chance.random(rows) < chance.choice([0.05, 0.2, 0.8]), np.nan, normal),
        "clipped": lambda: normal.clip(-1, 1),
        "clustered": lambda: chance.choice(chance.uniform(0, 1000, 12), rows) + normal,
        "drifting": lambda: np.cumsum(normal),
    }
    return kinds[kind]()


class Values:
    """A shape's cells. They are the oracle's copy, and the source of every form."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        real = np.float64 if shape.doubles else np.float32
        chance = np.random.default_rng(shape.seed)
        self.roles: dict[str, NDArray[Any]] = {
            "label": (chance.random(shape.rows) < 0.3).astype(np.float32),
            "weight": np.exp(chance.standard_normal(shape.rows)).astype(np.float32),
            "group": np.arange(shape.rows) // 20,
        }
        if shape.per_row:
            self.csr = self._hashed(chance, real)
            return
        self.columns = np.empty((shape.cols, shape.rows), real)

        def fill(columns: range) -> None:
            own = np.random.default_rng([shape.seed, columns.start])
            for at in columns:
                self.columns[at] = _values(shape.kind(at), shape.rows, own)

        in_parallel(fill, shape.cols, max(100_000 // shape.rows, 1))

    def _hashed(self, chance: np.random.Generator, real: type) -> Any:
        """As in hashed text, a column's share of the cells falls with its rank, and ranks are scattered."""
        import scipy.sparse

        shape = self.shape
        column_of = chance.permutation(shape.cols).astype(np.int32)

        def some(rows: range) -> Any:
            own = np.random.default_rng([shape.seed, rows.start])
            ranks = ((shape.cols + 1.0) ** own.random((len(rows), shape.per_row))).astype(np.int32) - 1
            indices = np.sort(column_of[ranks])
            kept = np.diff(indices, prepend=-1) > 0
            offsets, indices = np.concatenate([[0], kept.sum(1).cumsum()]), indices[kept]
            cells: NDArray[Any] = np.empty(len(indices), real)
            for place, kind in enumerate(shape.kinds):
                of_kind = indices % len(shape.kinds) == place
                cells[of_kind] = _values(kind, int(of_kind.sum()), own)
            return scipy.sparse.csr_matrix((cells, indices, offsets), (len(rows), shape.cols))

        return scipy.sparse.vstack(in_parallel(some, shape.rows, 10**6 // shape.per_row), "csr")

    def column(self, at: int) -> tuple[NDArray[Any], NDArray[Any] | slice]:
        """Its cells, and the rows that they are in."""
        if not self.shape.per_row:
            return self.columns[at], slice(None)
        places = np.flatnonzero(self.csr.indices == at)
        return self.csr.data[places], np.searchsorted(self.csr.indptr, places, "right") - 1

    @functools.cached_property
    def row_major(self) -> NDArray[Any]:
        rows = np.empty(self.columns.shape[::-1], self.columns.dtype)

        def copy(part: range) -> None:
            rows[part.start : part.stop] = self.columns[:, part.start : part.stop].T

        in_parallel(copy, len(rows), max(100_000 // self.shape.cols, 16))
        return rows

    def frame(self, library: str, extra: dict[str, NDArray[Any]]) -> Any:
        """Whole numbers are integers, and categories have the library's own type for them, with words as values."""
        columns: dict[str, Any] = {}
        for at, cells in enumerate(self.columns):
            family, _, count = self.shape.kind(at).partition(":")
            if count:
                cells = _categories(library, cells.astype(np.int32), int(count), family == "text")
            elif family in ("integers", "counts", "flag"):
                cells = cells.astype(np.int64 if self.shape.doubles else np.int32)
            columns[f"x{at}"] = cells
        if library == "arrow":
            import pyarrow

            return pyarrow.table(columns | extra)
        return __import__(library).DataFrame(columns | extra)


@functools.lru_cache(4)
def _words(count: int) -> list[str]:
    return [f"w{number}" for number in range(count)]


def _categories(library: str, codes: NDArray[np.int32], count: int, as_text: bool) -> Any:
    if library == "pandas":
        import pandas

        column = pandas.Categorical.from_codes(codes, _words(count))
        return pandas.Series(column).astype("str") if as_text else column
    if library == "polars":
        import polars

        words = polars.Series(_words(count))
        return (words if as_text else words.cast(polars.Categorical(polars.Categories.random()))).gather(codes)
    import pyarrow

    coded = pyarrow.DictionaryArray.from_arrays(codes, _words(count))
    return coded.dictionary_decode() if as_text else coded


values_of = functools.lru_cache(2)(Values)


class Table:
    """What a job's call is given: `data`, and an array for each of `roles`."""

    def __init__(self, job: Job, cuda: bool, folder: Path) -> None:
        self.job, self.cuda, self.folder = job, cuda, folder
        self.values = values = values_of(job.shape)
        self.on_device = cuda and not job.on_host
        self.roles = {role: self._placed(values.roles[role]) for role in job.roles if role != "keep"}
        self.whole: Any
        if job.input == "csr":
            self.whole = values.csr
        elif job.input in FRAMES:
            self.whole = values.frame(job.input, {"id": np.arange(job.shape.rows)} if "keep" in job.roles else {})
        elif job.input in FILES:
            self.whole = folder / f"{job.shape.seed}.{job.input}"
            getattr(values.frame("polars", {}), f"write_{job.input}")(self.whole)
        else:
            self.whole = self._placed(values.row_major) if job.input == "rows" else self._placed(values.columns).T
        ends = [job.shape.rows * batch // job.batches for batch in range(job.batches + 1)]
        self.spans = [slice(*pair) for pair in itertools.pairwise(ends)]
        self.parts = [self.whole] if job.batches == 1 else [self.whole[span] for span in self.spans]
        self.data = self.whole if job.batches == 1 else self.parts

    def _placed(self, array: NDArray[Any]) -> Any:
        if not self.on_device:
            return array
        import torch

        return torch.from_numpy(array).cuda()

    @functools.cached_property
    def training(self) -> "Table":
        """For a job under a reference: the other table, of the same kinds, that the reference is made from."""
        shape = self.job.shape
        categories = max((int(kind.partition(":")[2] or 0) for kind in shape.kinds), default=0)
        rows = max(min(shape.rows, 100_000), min(max(5000, 4 * categories), 2_000_000 // (shape.per_row or shape.cols)))
        other = replace(shape, rows=rows, seed=shape.seed + 1)
        job = replace(self.job, shape=other, batches=1, roles=("label",), setting="", result="matrix")
        return Table(job, self.cuda, self.folder)

    @functools.cached_property
    def with_own_setting(self) -> Iterable[int]:
        """The columns that a `missing` or `special` setting is for."""
        return self.job.shape.columns(categorical=False)[::4] if self.job.setting in ("missing", "special") else []

"""A job as a call of quantbin, and as a call of each peer. Whatever a user would have done before is done here."""

import functools
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from catalog import FILES, FRAMES
from tables import MISSING_CODE, Table

import quantbin as qb

Call: TypeAlias = Callable[[], Any]

CAP = 64


def _settings(table: Table) -> dict[str, Any]:
    job = table.job
    settings: dict[str, Any] = {"max_bin": job.max_bin}
    if job.input in ("rows", "columns"):
        settings["categorical"] = job.shape.columns(categorical=True) or None
    if job.setting in ("missing", "special"):
        settings["columns"] = {at: {job.setting: [MISSING_CODE]} for at in table.with_own_setting}
    if job.setting == "exact":
        settings["exact"] = True
    if job.setting == "cap":
        settings["max_categories"] = CAP
    return settings


@functools.lru_cache(1)
def reference(table: Table) -> qb.QuantizedMatrix:
    matrix: qb.QuantizedMatrix = ours(table.training)()
    return matrix


@functools.lru_cache(1)
def booster(table: Table) -> Any:
    import lightgbm

    return lightgbm.train({"verbose": -1}, qb.lightgbm.dataset(reference(table)), 20)


def ours(table: Table, threads: int | None = None) -> Call:
    """A call for bins returns the cuts with them."""
    job, data = table.job, table.data
    where: dict[str, Any] = {"device": "cuda" if table.cuda else None, "threads": threads}

    def out() -> Any:
        if not table.on_device:
            return None
        import torch

        wide = any(":" in kind for kind in job.shape.kinds)
        return torch.empty((job.shape.rows, job.shape.cols), dtype=torch.int32 if wide else torch.int16, device="cuda")

    arguments: dict[str, Any] = table.roles | where | ({"keep": "id"} if "keep" in job.roles else {})
    if job.setting == "reference":
        arguments["ref"] = matrix = reference(table)
        cuts = matrix.cuts
        if job.result == "bins":
            return lambda: (cuts, cuts.transform(data, out=out(), **where))
        if job.result == "drift":
            return lambda: qb.compare(matrix, data, **where)
        if job.result == "encode":
            return lambda: cuts.encode(data)
        if job.result == "predict":
            return functools.partial(qb.Model(booster(table), cuts).predict, data)
    elif job.result == "cuts":
        settings = _settings(table) | where
        return lambda: qb.Sketch(**settings).push(data, **table.roles).cuts()
    else:
        arguments |= _settings(table)
    if job.result == "file":
        arguments["path"] = table.folder / "result.qbin"
    if job.result != "bins":
        return lambda: qb.quantize(data, **arguments)

    def bins() -> Any:
        made = qb.quantize(data, **arguments)
        return made.cuts, made.bins(out())

    return bins


def _for_xgboost(table: Table, part: Any) -> Any:
    """It takes text only as categories, so its user has to convert that."""
    job = table.job
    if table.on_device:
        import cupy

        return cupy.asarray(part)
    if job.input not in FRAMES:
        return part
    if "keep" in job.roles:
        part = part.drop(columns="id") if job.input == "pandas" else part.drop("id")
    if not any(kind.startswith("text") for kind in job.shape.kinds):
        return part
    text = [at for at in range(job.shape.cols) if job.shape.kind(at).startswith("text")]
    if job.input == "pandas":
        return part.astype({f"x{at}": "category" for at in text})
    if job.input == "polars":
        import polars

        return part.with_columns(polars.nth(at).cast(polars.Categorical(polars.Categories.random())) for at in text)
    for at in text:
        part = part.set_column(at, f"x{at}", part[at].dictionary_encode())
    return part


def _xgboost(table: Table) -> Call | None:
    """A `QuantileDMatrix`, which is its nearest to every job from memory. It has no exact mode or column settings."""
    import xgboost

    job = table.job
    if job.input in FILES or job.result not in ("matrix", "cuts", "bins"):
        return None
    if table.cuda and not xgboost.build_info()["USE_CUDA"]:
        return None
    types = None
    if job.input in ("rows", "columns") and job.shape.columns(categorical=True):
        types = ["c" if ":" in job.shape.kind(at) else "q" for at in range(job.shape.cols)]
    uploads = table.cuda and not table.on_device

    def placed(array: Any) -> Any:
        return __import__("cupy").asarray(array) if table.cuda else array

    def batch(at: int) -> dict[str, Any]:
        roles = {role.replace("group", "qid"): placed(own[table.spans[at]]) for role, own in table.roles.items()}
        data = _for_xgboost(table, table.parts[at])
        return {"data": placed(data) if uploads else data, "feature_types": types, **roles}

    class Batches(xgboost.DataIter):  # type: ignore[misc]
        done = 0

        def reset(self) -> None:
            self.done = 0

        def next(self, give: Callable[..., None]) -> bool:
            if self.done == job.batches:
                return False
            give(**batch(self.done))
            self.done += 1
            return True

    arguments = {"max_bin": job.max_bin, "enable_categorical": True, "nthread": len(os.sched_getaffinity(0))}
    if job.setting == "reference" and (train := _xgboost(table.training)):
        arguments["ref"] = train()
    return lambda: xgboost.QuantileDMatrix(**(batch(0) if job.batches == 1 else {"data": Batches()}), **arguments)


def _is_plain(table: Table) -> bool:
    """Whether a peer without weights or sparse rows can do it."""
    job = table.job
    return job.input != "csr" and "weight" not in job.roles and job.result in ("matrix", "cuts", "bins", "drift")


def _polars_read(table: Table) -> Call:
    import polars

    return lambda: getattr(polars, f"read_{table.job.input}")(table.whole)


def _polars(table: Table) -> Call | None:
    """`bin_quantiles` of each column. A table of another library is first made a frame, as its user would have to."""
    import polars

    job = table.job
    if not _is_plain(table) or job.setting == "reference":
        return None
    selection = [polars.selectors.numeric().bin_quantiles(job.max_bin, labels=False)]
    if job.input in FRAMES + FILES and job.shape.columns(categorical=True):
        selection.append((~polars.selectors.numeric()).cast(polars.Categorical).to_physical())
    if job.input in FILES:
        read = _polars_read(table)
        return lambda: read().select(selection)
    as_frame = polars.DataFrame if job.input in FRAMES else functools.partial(polars.from_numpy, orient="row")
    return lambda: polars.concat(map(as_frame, table.parts)).select(selection)


def _is_plain_array(table: Table) -> bool:
    job = table.job
    return (
        _is_plain(table) and job.input not in FILES and (job.input not in FRAMES or ":" not in "".join(job.shape.kinds))
    )


def _as_array(table: Table) -> Any:
    def convert(part: Any) -> Any:
        return np.asarray(part) if table.job.input in FRAMES else part

    return convert(table.whole) if table.job.batches == 1 else np.concatenate([convert(part) for part in table.parts])


def _quantiles(columns: Any, max_bin: int) -> Any:
    return np.sort(columns)[:, np.arange(1, max_bin) * columns.shape[1] // max_bin]


def _numpy(table: Table) -> Call | None:
    """A sort, and `searchsorted` of each column."""
    job = table.job
    if not _is_plain_array(table) and job.result != "drift" or job.input == "csr" or job.input in FILES:
        return None
    given = _quantiles(table.training.values.columns, job.max_bin) if job.setting == "reference" else None

    def call() -> Any:
        columns = np.ascontiguousarray(_as_array(table).T) if _is_plain_array(table) else table.values.columns
        cuts = _quantiles(columns, job.max_bin) if given is None else given
        if job.result == "cuts":
            return cuts
        bins = [np.searchsorted(own, column, "right") for own, column in zip(cuts, columns, strict=False)]
        return list(map(np.bincount, bins)) if job.result == "drift" else bins

    return call


def _scikit_learn(table: Table) -> Call | None:
    """The binner of its histogram gradient boosting, which fits a sample of 200,000 rows."""
    from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper

    job = table.job
    if not _is_plain_array(table) or job.max_bin > 256 or job.result == "drift" or "keep" in job.roles:
        return None
    if job.setting == "reference":
        fitted = _BinMapper(job.max_bin).fit(table.training.values.row_major)
        return lambda: fitted.transform(table.whole if job.batches == 1 else _as_array(table))
    return lambda: getattr(_BinMapper(job.max_bin), "fit" if job.result == "cuts" else "fit_transform")(
        _as_array(table)
    )


def _pytorch(table: Table) -> Call | None:
    """A sort and `searchsorted` on the GPU."""
    import torch

    job = table.job
    if not _is_plain(table):
        return None

    def columns(of: Table) -> Any:
        parts = [torch.as_tensor(part).cuda() for part in of.parts]
        return (parts[0] if len(parts) == 1 else torch.cat(parts)).T.contiguous()

    def quantiles(of: Any) -> Any:
        return of.sort().values[:, torch.arange(1, job.max_bin, device="cuda") * of.shape[1] // job.max_bin]

    given = quantiles(columns(table.training)) if job.setting == "reference" else None

    def call() -> Any:
        own = columns(table)
        cuts = quantiles(own) if given is None else given
        return cuts if job.result == "cuts" else torch.searchsorted(cuts, own, right=True, out_int32=True)

    return call


def _factorize(table: Table) -> Call:
    import pandas

    return functools.partial(pandas.factorize, table.values.frame("pandas", {})["x0"])


def _get_indexer(table: Table) -> Call:
    known = table.training.whole["x0"].cat.categories
    return lambda: known.get_indexer(table.whole["x0"])


def _to_numpy(table: Table) -> Call:
    frame = table.whole
    named = [f"x{at}" for at in table.job.shape.columns(categorical=True)]
    return lambda: frame.assign(**{name: frame[name].cat.codes for name in named}).to_numpy(np.float64)


def _plain_call(table: Table) -> Call:
    return ours(Table(replace(table.job, batches=1, roles=("label",)), table.cuda, table.folder))


PEERS: dict[str, Callable[[Table], Call | None]] = {
    "XGBoost": _xgboost,
    "Polars": _polars,
    "NumPy": _numpy,
    "scikit-learn": _scikit_learn,
    "PyTorch": _pytorch,
    "Polars' read": _polars_read,
    "NumPy's sort": lambda table: functools.partial(np.sort, table.values.columns),
    "pd.factorize": _factorize,
    "get_indexer": _get_indexer,
    "to_numpy": _to_numpy,
    "the booster alone": lambda table: functools.partial(booster(table).predict, table.whole),
    "the plain call": _plain_call,
    "one thread": lambda table: ours(table, threads=1),
}
"""Each gives None for a job that it cannot do, and raises ImportError if it is not installed."""

OURSELVES = ("the plain call", "one thread")

"""Checks a job's result with NumPy, on one column of each kind and the last."""

from typing import Any

import numpy as np
from calls import CAP, booster, reference
from numpy.typing import NDArray
from tables import MISSING_CODE, Table, in_parallel

import quantbin as qb


class WrongResult(Exception):
    pass


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise WrongResult(what)


def _categories(feature: qb.Feature) -> NDArray[Any]:
    if isinstance(feature.values, list):
        return np.array([int(word[1:]) for word in feature.values], float)
    return feature.values


def _expected_bins(feature: qb.Feature, cells: NDArray[Any]) -> NDArray[Any]:
    if feature.kind == "numeric":
        cuts = np.asarray(feature.values)
        # A text file's decimals are read as floats of either width, which are compared in the narrower.
        if np.float32 in (cuts.dtype, cells.dtype) and cuts.dtype.kind == "f":
            cuts, cells = cuts.astype(np.float32), cells.astype(np.float32)
        return np.where(np.isnan(cells), -1, np.searchsorted(cuts, cells, "right"))
    known = _categories(feature)
    bin_of = np.full(int(max(known.max(initial=0), cells.max())) + 1, len(known) - 1 if feature.pooled else -1)
    bin_of[known.astype(int)] = np.arange(len(known))
    bins: NDArray[Any] = bin_of[cells.astype(int)]
    return bins


def _check_cuts(table: Table, feature: qb.Feature, cells: NDArray[Any], weights: NDArray[Any], forced: bool) -> None:
    job, present = table.job, ~np.isnan(cells)
    cells, weights = cells[present], weights[present].astype(np.float64)
    repeats = np.unique(cells, return_counts=True)[1]
    distinct = len(repeats)
    _require(feature.present == len(cells), "the count of present cells")
    if feature.kind == "categorical":
        return _require(feature.bins == min(distinct, CAP if job.setting == "cap" else distinct), "the categories")
    if forced or job.input == "csv":
        return _require(feature.bins <= job.max_bin, "the number of bins")
    in_bins = np.bincount(_expected_bins(feature, cells), weights, feature.bins)
    _require(feature.bins == max(min(distinct, job.max_bin), 1), "the number of bins")
    _require(distinct == 0 or in_bins.all(), "an empty bin")
    _require(feature.rank_error <= (0 if job.setting == "exact" else 0.125 / job.max_bin), "the certified error")
    if distinct < len(cells) // 2 or distinct <= job.max_bin:
        return None
    # Where no value is heavy, each cut aims at a multiple of the even share.
    heaviest = repeats.max() * weights.max() / weights.sum()
    if heaviest < 0.75 / job.max_bin:
        errors = np.abs(in_bins.cumsum()[:-1] / weights.sum() - np.arange(1, job.max_bin) / job.max_bin)
        _require(errors.max() <= feature.rank_error + heaviest + 1e-9, "a cut's rank")
    return None


def _check_matrix(table: Table, matrix: qb.QuantizedMatrix) -> None:
    shape, roles = table.job.shape, table.job.roles
    _require(matrix.shape == (shape.rows, shape.cols), "the shape")
    for role in {"label", "weight"}.intersection(roles):
        _require(np.array_equal(getattr(matrix, role), table.values.roles[role]), f"the {role}s")
    if "group" in roles:
        sizes = matrix.group_sizes
        _require(sizes is not None and np.array_equal(sizes, np.bincount(table.values.roles["group"])), "the groups")
    if "keep" in roles:
        _require(np.array_equal(matrix.kept["id"], np.arange(shape.rows)), "the kept column")


def check(table: Table, result: Any) -> None:
    """Raises WrongResult."""
    job, shape = table.job, table.job.shape
    bins, drift = None, None
    if job.result in ("matrix", "file"):
        _check_matrix(table, result)
        cuts = result.cuts
        if shape.per_row:  # Its bins would not fit as an array, so their counts stand for them.
            drift = qb.compare(result, result)
        else:
            bins = result.bins()
    elif job.result == "bins":
        cuts, bins = result
    elif job.result == "cuts":
        cuts = result
    elif job.result == "predict":
        return _require(np.array_equal(result, booster(table).predict(table.whole)), "the scores")
    else:
        cuts = reference(table).cuts
        drift = result if job.result == "drift" else None

    checked = {*range(min(len(shape.kinds), shape.cols)), shape.cols - 1}
    if shape.per_row:
        checked |= set(table.values.csr.indices[:3].tolist())

    def check_column(at: int) -> None:
        feature, (cells, rows) = cuts[at], table.values.column(at)
        own_setting = job.setting if at in table.with_own_setting else ""
        if own_setting == "missing":
            cells = np.where(cells == MISSING_CODE, np.nan, cells)
        if job.setting != "reference":
            weights = table.values.roles["weight"][rows] if "weight" in job.roles else np.ones(len(cells))
            _check_cuts(table, feature, cells, weights, own_setting == "special")
        expected = _expected_bins(feature, cells)
        if bins is not None:
            column = bins[:, at] if isinstance(bins, np.ndarray) else bins[:, at].cpu().numpy()
            _require(np.array_equal(column, expected), f"the bins of column {at}")
        if drift is not None:
            counts = np.bincount(expected[expected >= 0], minlength=feature.bins)
            _require(np.array_equal(drift[at].counts, counts), f"the counts of column {at}")
        if job.result == "encode":
            codes = cells if feature.kind == "numeric" else np.where(expected < 0, np.nan, expected)
            _require(np.allclose(result[:, at], codes, 1e-15, equal_nan=True), f"the encoded column {at}")

    in_parallel(lambda place: check_column(sorted(checked)[place.start]), len(checked), 1)
    return None
